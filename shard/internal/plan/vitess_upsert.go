package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Vitess sends an upsert's row to the shard of its own key. If a lookup says that a row in another
// shard has one of its values, or only that one had, Vitess drops it and reports success.
// So such a row is looked for first, and the upsert becomes an INSERT or an UPDATE.

// MeetsOtherShards reports whether the rows of an INSERT that handles conflicts must each go through a Meeting.
func (b *InsertRows) MeetsOtherShards() bool {
	l, in := b.table.Layout, b.insert
	if l.Vitess == nil || b.Conflict == Fail {
		return false
	}
	// Of the key and the ID, Vitess accepts only the offered values.
	all := in.assignments(b.plan.text)
	setsPlace := slices.ContainsFunc(all, func(s span) bool {
		return len(withoutPlaces(b.plan.text, []span{s}, l)) == 0 && !b.plan.text.Contains(s, "VALUES")
	})
	return len(l.Vitess.Lookups) > 0 || l.ID != "" && b.table.OtherUnique || setsPlace
}

func (in *insert) assignments(text *sqltext.Text) []span {
	const keywords = 4 // ON DUPLICATE KEY UPDATE
	if in.updates.Empty() {
		return nil
	}
	return text.List(span{From: in.updates.From + keywords, To: in.updates.To})
}

// checkForVitess refuses rows that Vitess would store otherwise than MySQL, or where it would not find them.
func (b *InsertRows) checkForVitess() error {
	l, in := b.table.Layout, b.insert
	switch {
	case b.Conflict == Replace:
		return b.plan.unsupported("Vitess has no REPLACE on a sharded table; use ON DUPLICATE KEY UPDATE")
	case b.MeetsOtherShards() && in.alias.To > in.alias.From+2:
		return b.plan.unsupported("a row alias cannot rename columns here; use VALUES(column)")
	}
	for at, name := range in.names {
		def := b.table.Column(name)
		for i := 0; at == in.keyAt && def.Is("binary") && i < len(b.Rows); i++ {
			if key, _ := b.cell(i, at, name); len(exact.Printed(key)) != def.Length { // it was read without error before
				return b.plan.unsupported("a row's %s is shorter than its column, whose padding Vitess would not see; pad it", name)
			}
		}
	}
	for _, lookup := range l.Vitess.Lookups {
		for _, name := range lookup.Columns {
			at, def := indexFold(in.names, name), b.table.Column(name)
			isLeftOut := func(row []span) bool { return at < len(row) && b.isDefault(row[at]) }
			if def != nil && def.HasDefault && (at < 0 || slices.ContainsFunc(in.rows, isLeftOut)) {
				return b.plan.unsupported("Vitess would store NULL and not the default of %s, which is in a unique index; give it a value", name)
			}
		}
	}
	return nil
}

// Touch says what the INSERT does to the lookups of the table that it names, which is "" if there are none to mind.
func (b *InsertRows) Touch() (table string, touch Touch) {
	v := b.table.Layout.Vitess
	if !slices.ContainsFunc(v.Lookups, isApart) {
		return "", 0
	}
	if slices.ContainsFunc(withoutPlaces(b.plan.text, b.insert.assignments(b.plan.text), b.table.Layout), func(s span) bool {
		return slices.ContainsFunc(v.Of(assignee(b.plan.text, s)), isApart)
	}) {
		touch = Removes
	}
	return b.table.Name, touch | Adds | Consults
}

// A Meeting is the search for a stored row that has the same values as an offered one in one unique index.
type Meeting struct {
	rows   *InsertRows
	row    int
	index  schema.Index
	values []exact.Expr
}

// Meetings returns one for each index in which row i can clash, in the order in which a server tries them.
// It leaves out an index whose values only the server can tell.
func (b *InsertRows) Meetings(i int) (meetings []Meeting) {
	id := b.table.Layout.ID
	for _, x := range b.table.Indexes {
		m, columns := Meeting{rows: b, row: i, index: x}, lists.Map(x.Parts, func(p schema.Part) string { return p.Column })
		if slices.Contains(columns, "") || b.Rows[i].NeedsID && indexFold(columns, id) >= 0 {
			continue
		}
		offered, _ := b.Offered(i, columns)
		for at, value := range offered {
			stored, cast, known := b.table.Column(columns[at]).Stored(b.plan.env.Session(), value)
			if !known || stored == nil {
				break
			}
			written := exact.Write(stored)
			if cast != "" {
				written.SQL = "CAST(" + written.SQL + " AS " + cast + ")"
			}
			m.values = append(m.values, written)
		}
		if len(m.values) == len(columns) {
			meetings = append(meetings, m)
		}
	}
	return meetings
}

// A Search is how surely a Meeting looks for its row.
type Search uint8

// The kinds of Search.
const (
	// Quick takes no locks, and may miss a row that is newer than the transaction.
	Quick Search = iota
	// Thorough locks the row, and asks every shard unless the index has the key.
	Thorough
)

// Find returns a query for the stored row's key and ID. If stored is what an earlier one has given, it looks only there.
func (m Meeting) Find(search Search, stored []driver.Value) Statement {
	b, r, l := m.rows, m.rows.renderer, m.rows.table.Layout
	statement := r.statement(func() {
		r.out.write("SELECT ", sqltext.Quote(l.Key))
		if l.ID != "" {
			r.out.write(",", sqltext.Quote(l.ID))
		}
		r.out.write(" FROM ", b.insert.prefix, b.table.Physical(0))
		m.writeWhere(search == Thorough, stored)
		r.out.write(map[Search]string{Quick: " LIMIT 1", Thorough: " LIMIT 1 FOR UPDATE"}[search])
	})
	statement.CallersValues = stored == nil && statement.CallersValues
	return statement
}

func (m Meeting) writeWhere(blind bool, stored []driver.Value) *whereClause {
	r, key := m.rows.renderer, m.rows.table.Layout.Key
	where := newWhere(r)
	for at, part := range m.index.Parts {
		where.and(func() {
			name, value := sqltext.Quote(part.Column), m.values[at]
			if part.Prefix > 0 {
				length := ", " + layout.Signed(int64(part.Prefix)).String() + ")"
				name, value.SQL = "LEFT("+name+length, "LEFT("+value.SQL+length
			}
			r.out.write(name, " = ")
			r.out.expr(value)
			if blind && !strings.EqualFold(part.Column, key) {
				r.out.write(everyShard)
			}
		})
	}
	if stored != nil {
		where.and(func() {
			r.out.write(sqltext.Quote(key), " = ")
			r.out.bind(stored[0])
		})
	}
	return &where
}

// Update returns the UPDATE that does to a stored row, as Find gave it, what the upsert would. Its SQL is empty if that is nothing.
// If it changes no row, the probes tell whether it has left out one that Vitess would change wrongly.
func (m Meeting) Update(stored []driver.Value) (update Statement, probes []Probe, _ error) {
	b, r, in, l := m.rows, m.rows.renderer, m.rows.insert, m.rows.table.Layout
	if in.takesKey {
		keys := lists.Map(in.newKeys, func(o operand) driver.Value { return o.value(r.args) })
		if len(keys) == 0 {
			offered, _ := b.cell(m.row, in.keyAt, l.Key) // it was read without error before
			keys = append(keys, offered)
		}
		if slices.ContainsFunc(keys, func(key driver.Value) bool { return exact.Printed(key) != exact.Printed(stored[0]) }) {
			return update, nil, b.plan.moveRefusal(b.table, l.Key, "in ON DUPLICATE KEY UPDATE")
		}
	}
	sets := withoutPlaces(r.text, in.assignments(r.text), l)
	if len(sets) == 0 {
		return update, nil, nil
	}
	guards := lookupGuards(r, b.table, sets, m.writeValue)
	for _, g := range guards {
		probes = append(probes, g.probe(r, func() *whereClause {
			r.out.write("SELECT 1 FROM ", in.prefix, b.table.Physical(0))
			return m.writeWhere(true, stored)
		}))
	}
	update = r.framed(func() {
		r.out.write("UPDATE ", in.prefix, b.table.Physical(0), " SET ")
		for i := range r.out.list(",", len(sets)) {
			writeSet(r, b.table, sets[i], m.writeValue)
		}
		where := m.writeWhere(true, stored)
		for _, g := range guards {
			where.and(g.write)
		}
	})
	update.CallersValues = false
	return update, probes, r.errs.err
}

// writeValue writes what ON DUPLICATE KEY UPDATE assigns, with the offered row's values in the place of references to them.
func (m Meeting) writeValue(s span) {
	r, in := m.rows.renderer, m.rows.insert
	text, copied := r.text, s.From
	for i := s.From; i < s.To; i++ {
		var reference span
		switch {
		case text.Is(i, "VALUES", "VALUE") && text.Is(i+1, "("):
			reference = span{From: i, To: text.After(i + 1)}
		case !in.alias.Empty() && text.IsName(i) && text.Value(i) == text.Value(in.alias.From+1) && text.Is(i+1, "."):
			reference = span{From: i, To: i + 3}
		default:
			continue
		}
		name := reference.To - 1
		if text.Is(name, ")") {
			name--
		}
		copyText(r, span{From: copied, To: reference.From})
		r.out.write(" ")
		m.writeOffered(text.Value(name), reference == s && strings.EqualFold(text.Value(s.From-2), text.Value(name)))
		r.out.write(" ")
		copied, i = reference.To, reference.To-1
	}
	copyText(r, span{From: copied, To: s.To})
}

// writeOffered writes what the row offers for a column. whole is true if that is all that the same column is assigned.
func (m Meeting) writeOffered(column string, whole bool) {
	b, r, in := m.rows, m.rows.renderer, m.rows.insert
	switch at, def := indexFold(in.names, column), b.table.Column(column); {
	case at >= 0 && at == in.idAt:
		r.out.bind(b.Rows[m.row].ID.Value())
	case at >= 0 && b.selected != nil:
		r.out.bind(b.selected[m.row][at])
	case at >= 0 && !b.isDefault(in.rows[m.row][at]):
		r.out.write("(")
		copyText(r, in.rows[m.row][at])
		r.out.write(")")
	case def != nil && !def.HasDefault && !def.NotNull:
		r.out.write("NULL")
	case whole:
		r.out.write("DEFAULT")
	default:
		r.out.write("DEFAULT(", sqltext.Quote(column), ")")
	}
}

// PruneID returns a query for the row that has the ID of row i, and the statement that deletes the ID's entry if there
// is none. A cascade or a TRUNCATE leaves such entries, and Vitess itself replaces them only in a lookup that it keeps apart.
func (b *InsertRows) PruneID(i int) (holder, prune Statement, ok bool) {
	r, l := b.renderer, b.table.Layout
	lookups := l.Vitess.Of(l.ID)
	if len(lookups) != 1 || lookups[0].Apart || !strings.HasPrefix(lookups[0].Table, "gormshard_") || b.Rows[i].NeedsID {
		return holder, prune, false
	}
	id := b.Rows[i].ID.String()
	holder = r.statement(func() {
		r.out.write("SELECT 1 FROM ", b.table.Physical(0), " WHERE ", sqltext.Quote(l.ID), " = ", id, " FOR UPDATE")
	})
	prune = r.statement(func() { r.out.write("DELETE FROM ", sqltext.Quote(lookups[0].Table), " WHERE c1 = ", id) })
	return holder, prune, true
}
