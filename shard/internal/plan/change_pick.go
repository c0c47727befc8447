package plan

import (
	"database/sql/driver"
	"slices"
)

// maxAlternatives bounds the rows that one statement names with OR, as the server tests each row against them all.
const maxAlternatives = 500

// pick writes the query that locks the rows to change.
func (cr changeRouter) pick() *Statement {
	r, c := cr.r, cr.change
	r.rootLock = " FOR UPDATE"
	pick := r.query(func() {
		r.emit(c.with)
		r.out.write(" ")
		r.branches(c.block, c.pick, c.block.cutoff(r.args), r.lock(c.block))
	})
	r.rootLock = ""
	pick.Reads = c.pick.reads
	return &pick
}

// Picked returns the statements that change the rows that Pick gave.
func (route *Route) Picked(rows [][]driver.Value) ([]Statement, error) {
	cr := newChangeRouter(route.renderer)
	together := func(a, b []driver.Value) bool {
		first, firstOK := cr.target.table.Layout.KeyShard(a[0])
		second, secondOK := cr.target.table.Layout.KeyShard(b[0])
		return firstOK && secondOK && first == second
	}
	// If the rows must be changed in their order, each run of rows in one shard gets a statement.
	var steps []Statement
	from := 0
	for i := 1; i < len(rows) && route.Ordered && cr.change.setsInTurn; i++ {
		if !together(rows[i], rows[from]) {
			steps = append(steps, cr.changeRows(rows[from:i])...)
			from = i
		}
	}
	steps = append(steps, cr.changeRows(rows[from:])...)
	return steps, cr.r.errs.err
}

func (cr changeRouter) changeRows(rows [][]driver.Value) (steps []Statement) {
	r, target := cr.r, cr.target
	r.shards.restrictTo(target, rows)
	shards := r.shards.of(target)
	if r.route.Ordered && len(rows) > 0 {
		if last, ok := target.table.Layout.KeyShard(rows[len(rows)-1][0]); ok {
			shards = append(slices.DeleteFunc(shards, func(shard int) bool { return shard == last }), last)
		}
	}
	r.shards.each(target, shards, func(i int) {
		batches := [][][]driver.Value{r.shards.picked[shards[i]]}
		if rows := batches[0]; !listable(rows) && len(cr.plan.sources) == 1 {
			batches = slices.Collect(slices.Chunk(rows, maxAlternatives))
		}
		for _, batch := range batches {
			r.shards.picked[shards[i]] = batch
			steps = append(steps, r.framed(func() { cr.writePicked(shards[i]) }))
		}
	})
	return steps
}

// writePicked writes the statement for the picked rows of one shard. It leaves out the other tables if it can.
func (cr changeRouter) writePicked(shard int) {
	r, c, target := cr.r, cr.change, cr.target
	r.written = cr.renamedTarget()
	var kept span // of the caller's WHERE
	switch {
	case len(c.block.sources) == 1:
		r.emit(c.head)
	case !c.sets.Empty() && !c.setsFromOthers:
		r.verb(c.verb)
		r.out.write(" ")
		r.source(target)
		r.out.write(" SET ")
		r.emit(c.sets)
	case !c.sets.Empty(): // the WHERE may be what joins the tables
		r.emit(c.head)
		kept = c.block.where
	default:
		r.verb(c.verb)
		r.noteTable(target.table, shard)
		r.out.write(" FROM ", qualifier(target.prefix, target.table, shard), target.table.Physical(shard))
	}
	where := newWhere(r, kept)
	where.andPicked(target)
	cr.guardMoves(where)
	for _, rest := range []span{c.order, c.tail} {
		r.out.write(" ")
		r.emit(rest)
	}
	r.written = ""
}
