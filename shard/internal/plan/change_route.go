package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

func (r *renderer) routeChange() {
	c, route := r.change, r.route
	target := c.targets[0]
	if !target.sharded() {
		route.Steps = []Statement{r.framed(func() { r.emit(r.all()) })}
		return
	}
	shards := r.place(target)
	rereads := r.rereads()
	r.checkTargets(shards)
	if c.block.where.Empty() && c.block.limit == nil {
		r.noteScan(target)
	}
	r.eachShard(target, shards, func(int) { r.addProbes() })

	// Shard by shard, a LIMIT would count anew each time, and a subquery would
	// see the changes made so far. So the rows are chosen first.
	choosesFirst := len(shards) > 1 && (c.block.limit != nil || len(rereads) > 0 || c.block.volatileInside)
	// LAST_INSERT_ID(expr) keeps the value of the last row, whose shard must therefore come last.
	keepsLast := r.SetsLastID && (len(c.block.sources) == 1 && c.pick != nil || !c.order.Empty())
	if len(shards) > 1 && (keepsLast || c.setsInTurn && !c.order.Empty()) {
		choosesFirst, route.Ordered = true, true
	}
	if choosesFirst {
		r.checkPick(rereads)
	}
	r.checkSetVarsOfChange(choosesFirst)
	if c.rekeyed != nil {
		route.LookupChange = r.lookupChange()
		if r.sequential == strayLastID { // the Pick would call it in the write's place
			r.fail(r.unsupported("LAST_INSERT_ID(expr) must be in the SET of a write that changes a global unique index"))
		}
	}
	if r.err != nil {
		return
	}
	if choosesFirst || c.rekeyed != nil {
		r.rootLock = " FOR UPDATE"
		pick := r.query(func() {
			r.emit(c.with)
			r.write(" ")
			r.branches(c.block, c.pick, r.limitOf(c.block), r.lock(c.block))
		})
		pick.Reads = c.pick.reads
		route.Pick, r.rootLock = &pick, ""
	} else {
		r.eachShard(target, shards, func(int) { route.Steps = append(route.Steps, r.framed(r.changeOneShard)) })
	}
	if len(rereads) > 0 || len(r.merged) > 0 || route.Pick != nil && len(r.sources) > 1 {
		r.describeOn = target.table.Layout.Server(shards[0])
		r.eachShard(target, shards[:1], func(int) { route.Describe = r.describe(r.changeOneShard) })
	}
}

// rereads returns the sources that read a written table outside the shard being written.
func (r *renderer) rereads() []*source {
	c := r.change
	return slices.DeleteFunc(slices.Clone(r.sources), func(s *source) bool {
		sameTable := slices.ContainsFunc(c.targets, func(t *source) bool { return t.table == s.table })
		return !sameTable || slices.Contains(r.neighbours(s), c.targets[0])
	})
}

// checkTargets refuses a statement that would change a row once per shard.
func (r *renderer) checkTargets(shards []int) {
	c := r.change
	for _, t := range c.targets[1:] {
		beside := t.sharded() && slices.Contains(r.neighbours(t), c.targets[0]) && !c.targets[0].nullable
		if !beside && (len(shards) > 1 || r.spansShards(t)) {
			r.fail(r.unsupported("%s does not sit on the same shard, so both cannot be written at once; write one table per statement, in a transaction", t.alias))
		}
	}
	switch {
	case len(shards) == 1:
	case c.block.assigns:
		r.fail(r.unsupported("a variable or row number would count shard by shard; select the IDs, then update by ID"))
	case c.setsOnce:
		r.fail(r.unsupported(computedOnce))
	case r.Returning && !c.order.Empty():
		r.fail(r.unsupported("RETURNING cannot keep an order over several shards; select the rows FOR UPDATE, then delete them"))
	}
}

func (r *renderer) checkPick(rereads []*source) {
	c := r.change
	// The second step of an UPDATE still evaluates its SET, its joins and any CTE of theirs.
	setsRead := slices.ContainsFunc(rereads, func(s *source) bool {
		return c.sets.Has(s.span.From) || c.with.Has(s.span.From) && strings.Contains(strings.ToUpper(r.text.Slice(c.sets)), "SELECT")
	})
	if c.pick == nil || len(c.targets) > 1 || !c.sets.Empty() && (len(c.block.sources) > 1 && c.setsFromOthers || setsRead) {
		r.fail(r.unsupported("the statement reads rows that it changes in other shards; select the IDs and values first, then write by ID"))
	}
}

func (r *renderer) changeOneShard() {
	c := r.change
	r.writeTarget(func() {
		r.emit(c.head)
		where := conditions{renderer: r}
		where.andSpan(c.block.where)
		r.guardMoves(&where)
		if rest := (span{From: c.order.From, To: c.tail.To}); !rest.Empty() {
			r.write(" ")
			r.emit(rest)
		}
	})
}

func (r *renderer) writeTarget(body func()) {
	if target := r.change.targets[0]; target.bare {
		r.written = target.table.Physical(r.place(target)[0])
	}
	body()
	r.written = ""
}

// maxAlternatives bounds the rows that one statement names with OR, as the server tests each row against them all.
const maxAlternatives = 500

// Picked returns the statements that change the rows that Pick gave.
func (route *Route) Picked(rows [][]driver.Value) ([]Statement, error) {
	r := route.renderer
	if !route.Ordered || !r.change.setsInTurn {
		steps := route.changeRows(rows)
		return steps, r.err
	}
	// Each run of rows in one shard gets a statement, so that all are changed in their order.
	l := r.Target.Layout
	together := func(a, b []driver.Value) bool {
		first, firstOK := l.KeySlot(a[0])
		second, secondOK := l.KeySlot(b[0])
		return firstOK && secondOK && l.Shard(first) == l.Shard(second)
	}
	var steps []Statement
	from := 0
	for i := 1; i < len(rows); i++ {
		if !together(rows[i], rows[from]) {
			steps = append(steps, route.changeRows(rows[from:i])...)
			from = i
		}
	}
	steps = append(steps, route.changeRows(rows[from:])...)
	return steps, r.err
}

func (route *Route) changeRows(rows [][]driver.Value) []Statement {
	r := route.renderer
	target := r.change.targets[0]
	r.restrictTo(target, rows)
	shards := r.place(target)
	if route.Ordered && len(rows) > 0 && r.err == nil {
		l := target.table.Layout
		if slot, ok := l.KeySlot(rows[len(rows)-1][0]); ok {
			last := l.Shard(slot)
			shards = append(slices.DeleteFunc(shards, func(shard int) bool { return shard == last }), last)
		}
	}
	var steps []Statement
	r.eachShard(target, shards, func(int) {
		shard := r.place(target)[0]
		batches := [][][]driver.Value{r.only[shard]}
		if rows := batches[0]; !listable(rows) && len(r.sources) == 1 {
			batches = slices.Collect(slices.Chunk(rows, maxAlternatives))
		}
		for _, r.only[shard] = range batches {
			steps = append(steps, r.framed(func() { r.writeTarget(r.changePicked) }))
		}
	})
	return steps
}

func (r *renderer) changePicked() {
	c, target := r.change, r.change.targets[0]
	where := conditions{renderer: r}
	switch shard := r.place(target)[0]; {
	case len(c.block.sources) == 1:
		r.emit(c.head)
	case !c.sets.Empty() && !c.setsFromOthers:
		r.verb(c.verb)
		r.write(" ")
		r.source(target)
		r.write(" SET ")
		r.emit(c.sets)
	case !c.sets.Empty(): // the WHERE may be what joins the tables
		r.emit(c.head)
		where.andSpan(c.block.where)
	default:
		r.verb(c.verb)
		r.noteTable(target.table, shard)
		r.write(" FROM ", qualifier(target.prefix, target.table, shard), target.table.Physical(shard))
	}
	where.and(func() { r.restriction(target) })
	r.guardMoves(&where)
	for _, rest := range []span{c.order, c.tail} {
		r.write(" ")
		r.emit(rest)
	}
}

// stays reports whether the WHERE proves that a move leaves every row in place.
// A key may change within its slot; an ID may not change at all.
func (r *renderer) stays(m move) bool {
	s, value := m.column.source, m.value.value(r.args)
	l := s.table.Layout
	if m.unchanged {
		return false
	}
	if strings.EqualFold(m.column.name, l.ID) {
		id, ok := layout.ParseInt(value)
		return ok && s.filter.pins(!l.KeyedByID(), id, r.args)
	}
	slot, ok := r.slotOf(s.table, false, value)
	slots := s.filter.eval(r.Plan, s.table, r.args, l.Slots)
	return ok && m.column.def.Holds(value) && !slots.all &&
		!slices.ContainsFunc(slots.members(l.Slots), func(other int) bool { return other != slot })
}

// keepsPlace writes the condition under which a move leaves a row in place.
func (r *renderer) keepsPlace(m move) {
	l, name, value := m.column.source.table.Layout, m.column.qualified(), m.value.value(r.args)
	if m.unchanged {
		r.write(name, " <=> ")
		r.bind(value)
		if m.column.def.Bits == 0 { // a collation finds different strings equal
			r.write(" AND CAST(", name, " AS BINARY) <=> CAST(")
			r.bind(value)
			r.write(" AS BINARY)")
		}
		return
	}
	r.write(name, " IS NULL") // a row that an outer join made up
	slot, valid := r.slotOf(m.column.source.table, false, value)
	switch id, isInt := layout.ParseInt(value); {
	case strings.EqualFold(m.column.name, l.ID):
		if isInt {
			r.write(" OR ", name, " = ")
			r.bind(id.Value())
		}
	case !valid || !m.column.def.Holds(value):
	case l.TextKey:
		r.write(" OR ", name, " = ")
		r.bind(value)
	case l.Rule == layout.CRC32:
		r.write(fmt.Sprintf(" OR CRC32(%s+0) MOD %d = ", name, l.Slots))
		r.bind(int64(slot))
	default:
		r.write(fmt.Sprintf(" OR (%s MOD %d + %[2]d) MOD %[2]d = ", name, l.Slots))
		r.bind(int64(slot))
	}
}

// guardMoves keeps out a row that came to match after the probes, as it can at READ COMMITTED.
func (r *renderer) guardMoves(where *conditions) {
	for _, m := range r.change.moves {
		if !r.stays(m) {
			where.and(func() { r.keepsPlace(m) })
		}
	}
}

func (r *renderer) addProbes() {
	c := r.change
	for _, m := range c.moves {
		if r.stays(m) {
			continue
		}
		probe := r.statement(func() {
			r.emit(c.with)
			r.write(" SELECT ", r.setVars.hint, m.column.qualified(), " FROM ")
			r.emit(c.block.from)
			where := conditions{renderer: r}
			where.andSpan(c.block.where)
			where.and(func() {
				r.write("NOT (")
				r.keepsPlace(m)
				r.write(")")
			})
			r.write(" LIMIT 1 FOR UPDATE")
		})
		refusal := r.moveRefusal(m.column.source.table, m.column.name, "in SET")
		if m.unchanged {
			refusal = r.unsupported(oldOrNew)
		}
		r.route.Probes = append(r.route.Probes, Probe{probe, refusal})
	}
}

// moveRefusal says where the statement gives a key or an ID a new value. Like every error, it does not show the value.
func (p *Plan) moveRefusal(t *schema.Table, column, where string) error {
	if strings.EqualFold(column, t.Layout.ID) {
		return p.refusal(fault.ErrKeyChange, "the new %s %s would change the row's ID, which decides where it is found; delete and create it instead", column, where)
	}
	return p.refusal(fault.ErrKeyChange, "the new %s %s would move the row to another shard; delete and create it instead", column, where)
}
