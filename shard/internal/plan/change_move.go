package plan

import (
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A move is an assignment that could put a row in the wrong shard, as one to a key or an ID can.
// Unless the WHERE proves it harmless, a Probe looks for a row that it would move.
type move struct {
	column *column
	value  operand
	// unchanged is true if the assignment, to any column, must give each row the value that it has.
	unchanged bool
}

// stays reports whether the WHERE proves that a move leaves every row in place.
// A key may change within its slot; an ID may not change at all.
func (m move) stays(values matcher) bool {
	s, value := m.column.source, m.value.value(values.args)
	l := s.table.Layout
	if m.unchanged {
		return false
	}
	if strings.EqualFold(m.column.name, l.ID) {
		id, ok := layout.ParseInt(value)
		return ok && s.filter.pins(!l.KeyedByID(), id, values.args)
	}
	values.bySlot = true
	slot, ok := values.slot(value, false)
	slots := values.eval(s.filter)
	only, single := slots.Only()
	return ok && m.column.def.Holds(value) && (single && only == slot || !slots.All && slots.Len() == 0)
}

// writeStays writes the condition under which a move leaves a row in place.
func (m move) writeStays(out *writer, values matcher) {
	l, name, value := m.column.source.table.Layout, m.column.qualified(), m.value.value(values.args)
	if m.unchanged {
		out.write(name, " <=> ")
		out.bind(value)
		if m.column.def.Bits == 0 { // a collation finds different strings equal
			out.write(" AND CAST(", name, " AS BINARY) <=> CAST(")
			out.bind(value)
			out.write(" AS BINARY)")
		}
		return
	}
	out.write(name, " IS NULL") // a row that an outer join made up
	if strings.EqualFold(m.column.name, l.ID) {
		if id, ok := layout.ParseInt(value); ok {
			out.write(" OR ", name, " = ")
			out.bind(id.Value())
		}
	} else if _, ok := values.slot(value, false); ok && m.column.def.Holds(value) {
		left, right := l.SameSlot(name, value)
		out.write(" OR ", left, " = ")
		out.bind(right)
	}
}

// guardMoves ends a WHERE by keeping out a row that came to match after the probes, as it can at READ COMMITTED.
func (cr changeRouter) guardMoves(where whereClause) {
	for _, m := range cr.change.moves {
		if values := cr.r.matcher(m.column.source); !m.stays(values) {
			where.and(func() { m.writeStays(&cr.r.out, values) })
		}
	}
}

// addProbes adds the probes for the shard at hand.
func (cr changeRouter) addProbes() {
	r, c := cr.r, cr.change
	for _, m := range c.moves {
		values := r.matcher(m.column.source)
		if m.stays(values) {
			continue
		}
		probe := r.statement(func() {
			r.emit(c.with)
			r.out.write(" SELECT ", cr.plan.setVars.hint, m.column.qualified(), " FROM ")
			r.emit(c.block.from)
			where := newWhere(r, c.block.where)
			where.and(func() {
				r.out.write("NOT (")
				m.writeStays(&r.out, values)
				r.out.write(")")
			})
			r.out.write(" LIMIT 1 FOR UPDATE")
		})
		refusal := cr.plan.moveRefusal(m.column.source.table, m.column.name, "in SET")
		if m.unchanged {
			refusal = cr.plan.unsupported(oldOrNew)
		}
		r.route.Probes = append(r.route.Probes, Probe{probe, refusal})
	}
}
