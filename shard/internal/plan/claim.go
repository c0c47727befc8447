package plan

import (
	"database/sql/driver"
	"strconv"
)

// A Claim runs "LIMIT n FOR UPDATE SKIP LOCKED" so that it locks n rows, not n
// in every shard, which would starve the other workers of a queue.
type Claim struct {
	Rows int // how many rows to lock

	plan *Plan
	args []driver.NamedValue
}

// Candidates finds the first n rows without locking them.
func (c *Claim) Candidates(n int) (Statement, error) {
	return c.statement(nil, c.plan.root.claim, func(*run) (cutoff, string) {
		return cutoff{textPiece(" LIMIT " + strconv.Itoa(n)), uint64(n)}, ""
	})
}

// Lock locks and gives those of the candidates that are free and still match.
func (c *Claim) Lock(candidates [][]driver.Value) (Statement, error) {
	return c.statement(candidates, c.plan.root.claim, func(r *run) (cutoff, string) { return cutoff{}, r.lock(r.root) })
}

// Read is the caller's query on the rows that were locked.
func (c *Claim) Read(locked [][]driver.Value) (Statement, error) {
	return c.statement(append([][]driver.Value{}, locked...), c.plan.root.split, func(r *run) (cutoff, string) {
		return r.limitOf(r.root), r.lock(r.root)
	})
}

func (c *Claim) statement(rows [][]driver.Value, s *split, closing func(*run) (cutoff, string)) (Statement, error) {
	r, err := c.plan.newRun(c.args)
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
