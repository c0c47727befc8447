package plan

import (
	"database/sql/driver"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A Selection is the query of an INSERT .. SELECT. Its Route has that query as the
// caller wrote it. The rows pass through this process, so it is sent inside another, which reads them exactly.
type Selection struct {
	*Route
	// Shape is the query with the types of its columns, and if possible without rows.
	Shape Statement

	renderer *renderer
	// By column: how it is read, and the table's column that it fills.
	types, targets []exact.Type
}

// Selection returns the query of an INSERT .. SELECT, or nil. As in the server, it takes shared locks.
func (p *Plan) Selection(args []driver.NamedValue, explain bool) (*Selection, error) {
	if p.insert.query.Empty() {
		return nil, nil
	}
	r, err := p.newRenderer(args)
	if err != nil {
		return nil, err
	}
	r.explaining, r.rootLock = explain, " LOCK IN SHARE MODE"
	s := &Selection{Route: r.route, Shape: r.query(func() { r.selection(p.insert.query) }), renderer: r}
	s.Steps, r.describeOn = []Statement{s.Shape}, s.Shape.Flat()[0].Server
	shape := r.describe(func() {
		r.emit(span{From: p.insert.query.From, To: r.closingAt(p.insert.query)})
		r.write(" LIMIT 0")
	})
	if shape != nil {
		s.Shape = *shape
	}
	return s, r.err
}

// selection writes the query, or the end of it.
func (r *renderer) selection(query span) {
	if r.emit(query); r.root != nil && !r.branched[r.root] && r.root.lock.Empty() && r.root.span.To == query.To {
		r.write(r.rootLock)
	}
}

// afterWith returns a query without its CTEs, the last of which no comma follows.
func (r *renderer) afterWith(query span) span {
	text := r.text
	for i := query.From; text.Is(query.From, "WITH") && i < query.To; i = text.After(i) {
		if text.Is(i-1, "AS") && text.Is(i, "(") && !text.Is(text.After(i), ",") {
			return span{From: text.After(i), To: query.To}
		}
	}
	return query
}

// limited reports whether a query has a LIMIT, inside any parentheses around it.
func (r *renderer) limited(query span) bool {
	if r.text.FindWord(query, "LIMIT", "FETCH") < query.To {
		return true
	}
	return r.text.Is(query.From, "(") && r.text.After(query.From) == query.To && r.limited(r.text.Inside(query.From))
}

// Query returns the statement whose rows Carry takes. It needs the names and the types of Shape's columns, as the driver gives them.
func (s *Selection) Query(resultNames, resultTypes []string) (Statement, error) {
	r := s.renderer
	if len(resultTypes) != r.insert.width {
		return Statement{}, wrongWidth(1)
	}
	var names, reads, charsets []string
	s.types, s.targets = nil, nil
	for at, resultType := range resultTypes {
		target := r.Target.Column(r.insert.names[at])
		value, source := r.copied(atomName(at), resultType, target)
		names, reads = append(names, atomName(at)), append(reads, source.Read(value))
		if s.types, s.targets = append(s.types, source), append(s.targets, target.Carried(r.env.Session())); isString(source) {
			charsets = append(charsets, "CONVERT(CHARSET("+value+") USING binary)")
		}
	}
	// Without a LIMIT the server need not keep the order of a derived table, which decides the IDs.
	body, limit := r.afterWith(r.insert.query), ""
	if !r.limited(body) {
		limit = " LIMIT " + strconv.FormatInt(math.MaxInt64, 10)
	}
	// MariaDB renames a CTE's columns before it resolves an ORDER BY. A derived table shields them, if their names differ.
	opening, closing := "", ""
	if r.env.Mode.MariaDB && allDiffer(resultNames) {
		opening, closing = "SELECT * FROM (", ") AS _gs"
	}
	r.derived = true
	statement := r.query(func() {
		r.write("WITH _gs_selected (", strings.Join(names, ","), ") AS (", opening)
		r.emit(span{From: r.insert.query.From, To: body.From}) // MariaDB takes no WITH inside parentheses
		r.write(" (")
		r.selection(body)
		r.write(")", limit, closing, ") SELECT ", strings.Join(append(slices.Clip(reads), charsets...), ","), " FROM _gs_selected")
	})
	return statement, r.err
}

func allDiffer(names []string) bool {
	seen := map[string]bool{}
	for _, name := range names {
		seen[strings.ToLower(name[strings.LastIndex(name, ".")+1:])] = true // the driver may add the table's alias
	}
	return len(seen) == len(names)
}

func isString(t exact.Type) bool { return t == t.Text("binary") }

// copied returns what to read of a selected column, and as which type. For a string that is Binary, until a row tells its character set.
func (r *renderer) copied(column, resultType string, target *schema.Column) (string, exact.Type) {
	session, into := r.env.Session(), target.Carried(r.env.Session())
	name := strings.TrimPrefix(resultType, "UNSIGNED ")
	if name == "BOOLEAN" {
		name = "TINYINT"
	}
	source := session.Column(name, "")
	isKey := r.Target.Layout.TextKey && foldEqual(target.Name, r.Target.Layout.Key)
	temporal := source.Kind == exact.Date || source.Kind == exact.DateTime || source.Kind == exact.Timestamp
	switch {
	case isKey && into.Kind == exact.Text:
		return "CONVERT(" + column + " USING utf8mb4)", session.Text("binary")
	case source.Kind == exact.Text || source.Kind == exact.Binary:
		if name == "CHAR" { // which MariaDB's UUID and INET types are called too
			column = "CONCAT(" + column + ")"
		}
		return column, session.Text("binary")
	case temporal && target.Bits > 0: // a fraction of a second is rounded as a time, not as a number
		return "CAST(" + column + " AS SIGNED)", session.Column("bigint", "")
	case temporal && (into.Kind == exact.Float || into.Kind == exact.Decimal):
		return "(" + column + "+0)", session.Column("decimal", "") // which the zero date has too
	case source.Kind == exact.Timestamp && into.Kind != exact.Timestamp:
		return column, session.Column("datetime", "")
	case source.Kind == exact.Integer: // the driver does not tell of ZEROFILL
		return column, session.Column("tinyint", "")
	}
	return column, source
}

// Carry turns the rows of Query into those for InsertRows.
func (s *Selection) Carry(rows [][]driver.Value) error {
	for i, row := range rows {
		charsets := row[len(s.types):]
		for at, source := range s.types {
			if isString(source) {
				charset, _ := charsets[0].([]byte)
				if source, charsets = source.Text(string(charset)), charsets[1:]; source.Charset() == s.targets[at].Charset() && source.Kind == s.targets[at].Kind {
					source = s.targets[at] // with its collation, so that the value can be looked for there
				}
			}
			var err error
			if row[at], err = source.Carry(row[at]); err != nil {
				return s.renderer.unsupported("%s cannot be copied: %v", s.renderer.insert.names[at], err)
			}
		}
		rows[i] = row[:len(s.types)]
	}
	return nil
}

// keepInstants lets MariaDB store a selected TIMESTAMP of the hour that repeats, for which it has no text.
func (b *InsertRows) keepInstants(insert string, rows []int) string {
	r := b.renderer
	later, local := false, false
	for _, i := range rows {
		for at, value := range b.selected[i] {
			if carried, _ := value.(exact.Value); value != nil && r.Target.Column(r.insert.names[at]).IsTimestamp() {
				later, local = later || carried.Later(), local || carried.Type.Kind != exact.Timestamp
			}
		}
	}
	if !later {
		return insert
	}
	if local {
		r.fail(r.unsupported("MariaDB cannot store a TIMESTAMP of the hour that repeats together with a local time; SET time_zone = '+00:00' first"))
	}
	return exact.AtFixedOffset(insert)
}
