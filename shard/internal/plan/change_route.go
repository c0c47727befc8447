package plan

import (
	"slices"
	"strings"
)

// A changeRouter writes the statements of an UPDATE or a DELETE. Usually each shard gets the caller's statement.
// Where that would differ from what one table does, a Pick locks the rows first, and they are then changed by primary key.
type changeRouter struct {
	r      *renderer
	plan   *Plan
	change *change
	target *source // the first that is written
}

func newChangeRouter(r *renderer) changeRouter {
	return changeRouter{r: r, plan: r.plan, change: r.plan.change, target: r.plan.change.targets[0]}
}

// fill completes the Route.
func (cr changeRouter) fill() {
	r, c, target, route := cr.r, cr.change, cr.target, cr.r.route
	if !target.sharded() {
		route.Steps = []Statement{r.framed(func() { r.emit(r.text.All()) })}
		return
	}
	shards, rereads := r.shards.of(target), cr.rereads()
	cr.checkTargets(shards)
	if c.block.where.Empty() && c.block.limit == nil {
		r.noteScan(target)
	}
	r.shards.each(target, shards, func(int) { cr.addProbes() })

	// LAST_INSERT_ID(expr) keeps the value of the last row, whose shard must therefore come last.
	keepsLast := cr.plan.SetsLastID && (len(c.block.sources) == 1 && c.pick != nil || !c.order.Empty())
	route.Ordered = len(shards) > 1 && (keepsLast || c.setsInTurn && !c.order.Empty())
	// Shard by shard, a LIMIT would count anew each time, and a subquery would
	// see the changes made so far. So the rows are chosen first.
	choosesFirst := route.Ordered || len(shards) > 1 && (c.block.limit != nil || len(rereads) > 0 || c.block.volatileInside)
	if choosesFirst {
		cr.checkPick(rereads)
	}
	picks := choosesFirst || c.lookups != nil
	cr.checkSetVars(picks)
	if c.lookups != nil {
		route.LookupChange = cr.lookupChange()
	}
	if r.errs.err != nil {
		return
	}
	if picks {
		route.Pick = cr.pick()
	} else {
		r.shards.each(target, shards, func(int) { route.Steps = append(route.Steps, r.framed(cr.writeOneShard)) })
	}
	if len(rereads) > 0 || len(r.unions.merged) > 0 || picks && len(cr.plan.sources) > 1 {
		r.shards.describeOn = target.table.Layout.Server(shards[0])
		r.shards.each(target, shards[:1], func(int) { route.Describe = r.describe(cr.writeOneShard) })
	}
}

// rereads returns the sources that read a written table outside the shard being written.
func (cr changeRouter) rereads() []*source {
	return slices.DeleteFunc(slices.Clone(cr.plan.sources), func(s *source) bool {
		sameTable := slices.ContainsFunc(cr.change.targets, func(t *source) bool { return t.table == s.table })
		return !sameTable || slices.Contains(s.neighbours(), cr.target)
	})
}

// checkTargets refuses a statement that would change a row once per shard.
func (cr changeRouter) checkTargets(shards []int) {
	r, c := cr.r, cr.change
	for _, t := range c.targets[1:] {
		beside := t.sharded() && slices.Contains(t.neighbours(), cr.target) && !cr.target.nullable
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

func (cr changeRouter) checkPick(rereads []*source) {
	r, c := cr.r, cr.change
	// The second step of an UPDATE still evaluates its SET, its joins and any CTE of theirs.
	setsRead := slices.ContainsFunc(rereads, func(s *source) bool {
		return c.sets.Has(s.span.From) || c.with.Has(s.span.From) && strings.Contains(strings.ToUpper(r.text.Slice(c.sets)), "SELECT")
	})
	if c.pick == nil || len(c.targets) > 1 || !c.sets.Empty() && (len(c.block.sources) > 1 && c.setsFromOthers || setsRead) {
		r.errs.refuse("the statement reads rows that it changes in other shards; select the IDs and values first, then write by ID")
	}
}

func (cr changeRouter) checkSetVars(picks bool) {
	switch p := cr.plan; {
	case p.setVars.any() && cr.change.lookups != nil && p.Updates():
		cr.r.errs.add(p.setVarRefusal("a write to a global unique index"))
	case p.setVars.unpassed != "" && (picks || len(cr.r.route.Probes) > 0):
		cr.r.errs.add(p.setVarRefusal("a write that selects its rows first"))
	}
}

// writeOneShard writes the caller's statement for the shard at hand.
func (cr changeRouter) writeOneShard() {
	r, c := cr.r, cr.change
	r.written = cr.renamedTarget()
	r.emit(c.head)
	cr.guardMoves(newWhere(r, c.block.where))
	if rest := (span{From: c.order.From, To: c.tail.To}); !rest.Empty() {
		r.out.write(" ")
		r.emit(rest)
	}
	r.written = ""
}

// renamedTarget returns the shard at hand if the target takes no alias, so that its columns must be qualified by that.
func (cr changeRouter) renamedTarget() string {
	if !cr.target.unaliased {
		return ""
	}
	return cr.target.table.Physical(cr.r.shards.of(cr.target)[0])
}

// writeAsQuery writes a query that has all the names which the statement reads.
// MariaDB does not look at the ORDER BY of a write when it prepares one.
func (cr changeRouter) writeAsQuery() {
	r, c := cr.r, cr.change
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
