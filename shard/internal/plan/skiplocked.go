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
}

// Candidates finds the first n rows without locking them.
func (c *SkipLocked) Candidates(n int) (Statement, error) {
	return c.statement(nil, c.plan.root.skipLocked, func(*renderer) (cutoff, string) {
		return cutoff{textPiece(" LIMIT " + strconv.Itoa(n)), uint64(n)}, ""
	})
}

// Lock locks and gives those of the candidates that are free and still match.
func (c *SkipLocked) Lock(candidates [][]driver.Value) (Statement, error) {
	return c.statement(candidates, c.plan.root.skipLocked, func(r *renderer) (cutoff, string) { return cutoff{}, r.lock(r.root) })
}

// Read is the caller's query on the rows that were locked.
func (c *SkipLocked) Read(locked [][]driver.Value) (Statement, error) {
	return c.statement(append([][]driver.Value{}, locked...), c.plan.root.pushdown, func(r *renderer) (cutoff, string) {
		return r.limitOf(r.root), r.lock(r.root)
	})
}

func (c *SkipLocked) statement(rows [][]driver.Value, s *pushdown, closing func(*renderer) (cutoff, string)) (Statement, error) {
	r, err := c.plan.newRenderer(c.args)
	if err != nil {
		return Statement{}, err
	}
	if rows != nil {
		r.restrictTo(r.root.sources[0], rows)
	}
	cut, lock := closing(r)
	statement := r.query(func() {
		r.emit(span{From: 0, To: r.root.span.From})
		r.write(" ")
		r.branches(r.root, s, cut, lock)
	})
	statement.Reads = s.reads
	return statement, r.err
}
