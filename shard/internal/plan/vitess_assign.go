package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A guard is a condition that each row of an UPDATE must meet for Vitess to change it rightly.
// It is added to the WHERE, and a probe refuses the statement if some row fails it.
type guard struct {
	write    func()
	refusal  error
	namesKey bool // Vitess can route by it
}

// probe returns the guard's, given a function that writes a query for the rows of the UPDATE.
func (g guard) probe(r *renderer, rows func() *whereClause) Probe {
	return Probe{r.statement(func() {
		rows().and(func() {
			r.out.write("(")
			g.write()
			r.out.write(") IS NOT TRUE")
		})
		r.out.write(" LIMIT 1 FOR UPDATE")
	}), g.refusal}
}

// readAssignments takes those to the key and the ID out of an UPDATE. They must give each row the value that it has.
func (d *Delegation) readAssignments() {
	r, c := d.r, d.plan.change
	if slices.ContainsFunc(c.moves, func(m move) bool { return m.unchanged }) {
		r.errs.refuse(oldOrNew)
	}
	if d.subject == nil {
		if slices.ContainsFunc(c.assigned, func(a assigned) bool {
			return comparesOtherwise(a.column.source.table, a.column.name) || d.entersLookup(a.column.source)
		}) {
			r.errs.refuse("Vitess could miss a change to a unique column in an UPDATE of several tables; select the IDs, then update by ID")
		}
		return
	}
	table, all := d.subject.table, r.text.List(c.sets)
	kept := withoutPlaces(r.text, all, table.Layout)
	if len(kept) < len(all) || slices.ContainsFunc(kept, func(s span) bool {
		_, isNumber := numberAsText(r, table, s)
		return isNumber || comparesOtherwise(table, assignee(r.text, s))
	}) {
		d.sets, d.Idle = kept, len(kept) == 0
	}
	for _, m := range c.moves {
		value, isKey := m.value.value(r.args), strings.EqualFold(m.column.name, table.Layout.Key)
		if number, isInt := layout.ParseInt(value); isInt && m.column.def.Bits > 0 && d.subject.filter.allowsOnly(!isKey, number, r.args) {
			continue
		}
		d.guards = append(d.guards, guard{func() {
			name := sqltext.Quote(m.column.name)
			r.out.write(name, " = ")
			r.out.bind(value)
			if m.column.def.Collation != "" { // which finds different strings equal
				r.out.write(" AND ")
				writeSameBytes(r, name, value)
			}
		}, r.plan.moveRefusal(table, m.column.name, "in SET"), isKey})
	}
	d.guards = append(d.guards, lookupGuards(r, table, kept, func(value span) { copyText(r, value) })...)
	for _, g := range d.guards {
		r.route.Probes = append(r.route.Probes, g.probe(r, func() *whereClause {
			d.writeSelect(table.Layout.Key)
			return d.writeWhere(d.blind)
		}))
	}
}

// checkIgnore refuses an IGNORE on a write that changes a lookup. Vitess changes the entries first, and knows of no IGNORE there.
// So it fails on a clash, and loses track of a row that the shard then skips or whose value it cuts.
func (d *Delegation) checkIgnore() {
	c := d.plan.change
	if c == nil || !d.r.text.Contains(c.verb, "IGNORE") {
		return
	}
	deletes := c.sets.Empty() && slices.ContainsFunc(c.targets, func(s *source) bool { return s.sharded() && len(s.table.Layout.Vitess.Lookups) > 0 })
	if deletes || slices.ContainsFunc(c.assigned, func(a assigned) bool {
		l := a.column.source.table.Layout
		return !l.Places(a.column.name) && len(l.Vitess.Of(a.column.name)) > 0
	}) {
		d.r.errs.refuse("Vitess cannot skip a row in a write that changes a lookup; leave out IGNORE, and handle the error row by row")
	}
}

// writeSameBytes writes that a column of text has just that spelling.
func writeSameBytes(r *renderer, quoted string, value driver.Value) {
	r.out.write("CAST(CONVERT(", quoted, " USING utf8mb4) AS BINARY) = CAST(")
	r.out.bind(value)
	r.out.write(" AS BINARY)")
}

// assignee returns the column that an assignment sets.
func assignee(text *sqltext.Text, s span) string { return text.Value(text.FindWord(s, "=", ":=") - 1) }

func assignedValue(text *sqltext.Text, s span) span {
	return span{From: text.FindWord(s, "=", ":=") + 1, To: s.To}
}

// withoutPlaces returns the assignments to other columns than the key and the ID.
func withoutPlaces(text *sqltext.Text, assignments []span, l *layout.Layout) []span {
	return slices.DeleteFunc(slices.Clone(assignments), func(s span) bool { return l.Places(assignee(text, s)) })
}

// Vitess leaves the entry of a lookup that it keeps apart as it is if the old and the new value are equal under
// its own collation. If the column's tells them apart, as with "ann" and "Ann", the row could then not be found.
const vitessCollation = "utf8mb4_0900_ai_ci"

// comparesOtherwise reports whether a column is in such a lookup and has another collation.
func comparesOtherwise(t *schema.Table, column string) bool {
	c := t.Column(column)
	return c != nil && c.Collation != "" && c.Collation != vitessCollation && slices.ContainsFunc(t.Layout.Vitess.Of(column), isApart)
}

// comparesBytes reports whether Vitess compares as such a column does if it is given the new value as bytes.
func comparesBytes(c *schema.Column) bool {
	return c.Charset() == "utf8mb4" && strings.HasSuffix(c.Collation, "_bin")
}

// writeSet writes an assignment, whose value writeValue is given.
func writeSet(r *renderer, t *schema.Table, s span, writeValue func(span)) {
	column, value := assignee(r.text, s), assignedValue(r.text, s)
	asBytes := comparesOtherwise(t, column) && comparesBytes(t.Column(column))
	copyText(r, span{From: s.From, To: value.From})
	r.out.write(map[bool]string{true: " CAST(", false: " "}[asBytes])
	if text, isNumber := numberAsText(r, t, s); isNumber {
		r.out.bind(text)
	} else {
		writeValue(value)
	}
	r.out.write(map[bool]string{true: " AS BINARY)"}[asBytes])
}

// numberAsText returns the digits of an integer that is assigned to a column of text in a lookup.
// Vitess leaves the entry alone if MySQL finds the old value equal to the new, and "007" equals 7.
func numberAsText(r *renderer, t *schema.Table, s span) (text string, isNumber bool) {
	c := t.Column(assignee(r.text, s))
	o, ok := operandAt(r.text, assignedValue(r.text, s))
	if !ok || c == nil || !c.Is("char", "varchar", "varbinary") || len(t.Layout.Vitess.Of(c.Name)) == 0 {
		return "", false
	}
	value := o.value(r.args)
	number, _ := layout.ParseInt(value)
	return number.String(), is[int64](value) || is[uint64](value)
}

// lookupGuards returns those for the assignments whose effect Vitess could overlook in spite of writeSet.
func lookupGuards(r *renderer, t *schema.Table, sets []span, writeValue func(span)) (guards []guard) {
	for _, s := range sets {
		c := t.Column(assignee(r.text, s))
		if c == nil || c.Collation == "" || comparesBytes(c) || !slices.ContainsFunc(t.Layout.Vitess.Of(c.Name), isApart) {
			continue
		}
		value := assignedValue(r.text, s)
		if r.text.Mentions(value, "COLLATE") {
			r.errs.refuse("Vitess would compare the new %s with the old one by the value's collation, and could leave its lookup as it is; leave out COLLATE", c.Name)
		}
		if !comparesOtherwise(t, c.Name) {
			continue
		}
		// An assignment converts a value of any collation, and a comparison does not.
		guards = append(guards, guard{write: func() {
			r.out.write("(", c.Quoted(), " <> CONVERT((")
			writeValue(value)
			r.out.write(") USING ", c.Charset(), ") COLLATE ", c.Collation, " AND CONVERT(", c.Quoted(), " USING utf8mb4) COLLATE ", vitessCollation, " = CONVERT((")
			writeValue(value)
			r.out.write(") USING utf8mb4)) IS NOT TRUE")
		}, refusal: r.plan.unsupported("Vitess would take the new %s for the old one, and not enter it in its lookup; "+
			"set it to something else first, in a transaction of its own", c.Name)})
	}
	return guards
}
