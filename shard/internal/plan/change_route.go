package plan

import (
	"database/sql/driver"
	"slices"
	"strings"
)

// fill completes the Route of an UPDATE or a DELETE. Usually each shard gets the caller's statement.
// Where that would differ from what one table does, a Pick locks the rows first, and they are then changed by primary key.
func (c *change) fill(r *renderer) {
	target, route := c.target(), r.route
	if !target.sharded() {
		route.Steps = []Statement{r.framed(func() { r.emit(r.text.All()) })}
		return
	}
	shards, rereads := r.shards.of(target), c.rereads(r.plan)
	c.checkTargets(r, shards)
	if c.block.where.Empty() && c.block.limit == nil {
		r.noteScan(target)
	}
	r.shards.each(target, shards, func(int) { c.addProbes(r) })

	// LAST_INSERT_ID(expr) keeps the value of the last row, whose shard must therefore come last.
	keepsLast := r.plan.SetsLastID && (len(c.block.sources) == 1 && c.pick != nil || !c.order.Empty())
	route.Ordered = len(shards) > 1 && (keepsLast || c.setsInTurn && !c.order.Empty())
	// Shard by shard, a LIMIT would count anew each time, and a subquery would
	// see the changes made so far. So the rows are chosen first.
	choosesFirst := route.Ordered || len(shards) > 1 && (c.block.limit != nil || len(rereads) > 0 || c.block.volatileInside)
	if choosesFirst {
		c.checkPick(r, rereads)
	}
	picks := choosesFirst || c.lookups != nil
	c.checkSetVars(r, picks)
	if c.lookups != nil {
		route.LookupChange = c.lookupChange(r)
	}
	if r.errs.err != nil {
		return
	}
	if picks {
		r.rootLock = " FOR UPDATE"
		route.Pick = new(r.rootBranches(c.with, c.pick, c.block.cutoff(r.args), r.lock(c.block)))
		r.rootLock = ""
	} else {
		r.shards.each(target, shards, func(int) { route.Steps = append(route.Steps, r.framed(func() { c.writeOneShard(r) })) })
	}
	if len(rereads) > 0 || len(r.unions.merged) > 0 || picks && len(r.plan.sources) > 1 {
		r.shards.describeOn = target.table.Layout.Server(shards[0])
		r.shards.each(target, shards[:1], func(int) { route.Describe = r.describe(func() { c.writeOneShard(r) }) })
	}
}

// rereads returns the sources that read a written table outside the shard being written.
func (c *change) rereads(p *Plan) []*source {
	return slices.DeleteFunc(slices.Clone(p.sources), func(s *source) bool {
		sameTable := slices.ContainsFunc(c.targets, func(t *source) bool { return t.table == s.table })
		return !sameTable || slices.Contains(s.neighbours(), c.target())
	})
}

// checkTargets refuses a statement that would change a row once per shard.
func (c *change) checkTargets(r *renderer, shards []int) {
	for _, t := range c.targets[1:] {
		beside := t.sharded() && slices.Contains(t.neighbours(), c.target()) && !c.target().nullable
		if !beside && (len(shards) > 1 || r.shards.several(t)) {
			r.errs.refuse("%s does not sit on the same shard, so both cannot be written at once; write one table per statement, in a transaction", t.alias)
		}
	}
	switch {
	case len(shards) == 1:
	case c.block.assigns:
		r.errs.refuse("a variable or row number would count shard by shard; select the IDs, then update by ID")
	case c.setsOnce:
		r.errs.refuse(computedOnce)
	case r.plan.Returning && !c.order.Empty():
		r.errs.refuse("RETURNING cannot keep an order over several shards; select the rows FOR UPDATE, then delete them")
	}
}

func (c *change) checkPick(r *renderer, rereads []*source) {
	// The second step of an UPDATE still evaluates its SET, its joins and any CTE of theirs.
	setsRead := slices.ContainsFunc(rereads, func(s *source) bool {
		return c.sets.Has(s.span.From) || c.with.Has(s.span.From) && strings.Contains(strings.ToUpper(r.text.Slice(c.sets)), "SELECT")
	})
	if c.pick == nil || len(c.targets) > 1 || !c.sets.Empty() && (len(c.block.sources) > 1 && c.setsFromOthers || setsRead) {
		r.errs.refuse("the statement reads rows that it changes in other shards; select the IDs and values first, then write by ID")
	}
}

func (c *change) checkSetVars(r *renderer, picks bool) {
	switch p := r.plan; {
	case p.setVars.any() && c.lookups != nil && p.Updates():
		r.errs.add(p.setVarRefusal("a write to a global unique index"))
	case p.setVars.unpassed != "" && (picks || len(r.route.Probes) > 0):
		r.errs.add(p.setVarRefusal("a write that selects its rows first"))
	}
}

// writeOneShard writes the caller's statement for the shard at hand.
func (c *change) writeOneShard(r *renderer) {
	r.written = c.renamedTarget(r)
	r.emit(c.head)
	c.guardMoves(newWhere(r, c.block.where))
	if rest := (span{From: c.order.From, To: r.plan.tail.To}); !rest.Empty() {
		r.out.write(" ")
		r.emit(rest)
	}
	r.written = ""
}

// renamedTarget returns the shard at hand if the target takes no alias, so that its columns must be qualified by that.
func (c *change) renamedTarget(r *renderer) string {
	if !c.target().unaliased {
		return ""
	}
	return c.target().table.Physical(r.shards.of(c.target())[0])
}

// writeAsQuery writes a query that has all the names which the statement reads.
// MariaDB does not look at the ORDER BY of a write when it prepares one.
func (c *change) writeAsQuery(r *renderer) {
	r.emit(c.with)
	r.out.write(" SELECT 1")
	for _, set := range r.text.List(c.sets) {
		r.out.write(",")
		r.emit(span{From: r.text.FindWord(set, "=", ":=") + 1, To: set.To})
	}
	r.out.write(" FROM ")
	r.emit(c.block.from)
	newWhere(r, c.block.where)
	r.out.write(" ")
	r.emit(c.order)
}

// maxAlternatives bounds the rows that one statement names with OR, as the server tests each row against them all.
const maxAlternatives = 500

// Picked returns the statements that change the rows that Pick gave.
func (route *Route) Picked(rows [][]driver.Value) (steps []Statement, _ error) {
	r, c := route.renderer, route.renderer.plan.change
	// If the rows must be changed in their order, each run of rows in one shard gets a statement.
	from, l := 0, c.target().table.Layout
	for i := 1; i < len(rows) && route.Ordered && c.setsInTurn; i++ {
		first, firstOK := l.KeyShard(rows[from][0])
		if next, nextOK := l.KeyShard(rows[i][0]); !firstOK || !nextOK || next != first {
			steps = append(steps, c.changeRows(r, rows[from:i])...)
			from = i
		}
	}
	steps = append(steps, c.changeRows(r, rows[from:])...)
	return steps, r.errs.err
}

func (c *change) changeRows(r *renderer, rows [][]driver.Value) (steps []Statement) {
	target := c.target()
	r.shards.restrictTo(target, rows)
	shards := r.shards.of(target)
	if r.route.Ordered && len(rows) > 0 {
		if last, ok := target.table.Layout.KeyShard(rows[len(rows)-1][0]); ok {
			shards = append(slices.DeleteFunc(shards, func(shard int) bool { return shard == last }), last)
		}
	}
	r.shards.each(target, shards, func(i int) {
		batches := [][][]driver.Value{r.shards.picked[shards[i]]}
		if rows := batches[0]; !listable(rows) && len(r.plan.sources) == 1 {
			batches = slices.Collect(slices.Chunk(rows, maxAlternatives))
		}
		for _, batch := range batches {
			r.shards.picked[shards[i]] = batch
			steps = append(steps, r.framed(func() { c.writePicked(r, shards[i]) }))
		}
	})
	return steps
}

// writePicked writes the statement for the picked rows of one shard. It leaves out the other tables if it can.
func (c *change) writePicked(r *renderer, shard int) {
	target := c.target()
	r.written = c.renamedTarget(r)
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
	c.guardMoves(where)
	for _, rest := range []span{c.order, r.plan.tail} {
		r.out.write(" ")
		r.emit(rest)
	}
	r.written = ""
}
