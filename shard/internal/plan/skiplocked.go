package plan

import (
	"database/sql/driver"
	"strconv"
)

// SkipLocked runs "LIMIT n FOR UPDATE SKIP LOCKED" so that it locks n rows, not n
// in every shard, which would starve the other workers of a queue.
type SkipLocked struct {
	Rows int // how many rows to lock

	plan *Plan
	args []driver.NamedValue
	lock string // the caller's clause
}

// Candidates finds the first n rows without locking them.
func (c *SkipLocked) Candidates(n int) (Statement, error) {
	return c.statement(nil, c.plan.root.skipLocked, cutoff{textPiece(" LIMIT " + strconv.Itoa(n)), uint64(n)}, "")
}

// Lock locks and gives those of the candidates that are free and still match.
func (c *SkipLocked) Lock(candidates [][]driver.Value) (Statement, error) {
	return c.statement(candidates, c.plan.root.skipLocked, cutoff{}, c.lock)
}

// Read is the caller's query on the rows that were locked.
func (c *SkipLocked) Read(locked [][]driver.Value) (Statement, error) {
	return c.statement(append([][]driver.Value{}, locked...), c.plan.root.pushdown, c.plan.root.cutoff(c.args), c.lock)
}

// statement writes the query with the fields of s. If rows is not nil, it can match only those.
func (c *SkipLocked) statement(rows [][]driver.Value, s *pushdown, cut cutoff, lock string) (Statement, error) {
	r, b := newRenderer(c.plan, c.args, false), c.plan.root
	if rows != nil {
		r.shards.restrictTo(b.sources[0], rows)
	}
	statement := r.rootBranches(span{To: b.span.From}, s, cut, lock)
	return statement, r.errs.err
}
