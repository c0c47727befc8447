package plan

import (
	"database/sql/driver"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Selection is the query of an INSERT .. SELECT. Its Route has that query as the caller wrote it. The rows
// pass through this process, so Query wraps it in one that reads each value without loss.
type Selection struct {
	Route *Route
	// Shape is the query with the types of its columns, and if possible without rows.
	Shape Statement
	// AsWritten is true on Vitess, which could not answer such a query. There is no Shape, and the rows are the Route's.
	AsWritten bool

	// By column: how it is read, and the table's column that it fills.
	types, targets []exact.Type
}

// Selection returns the query of an INSERT .. SELECT, or nil. As in the server, it takes shared locks.
func (p *Plan) Selection(args []driver.NamedValue, explain bool) (*Selection, error) {
	query := p.insert.query
	if query.Empty() {
		return nil, nil
	}
	if p.env.Vitess {
		return selectionOnVitess(p, args, explain)
	}
	if err := p.checkArgs(args); err != nil {
		return nil, err
	}
	r := newRenderer(p, args, explain)
	r.rootLock = " LOCK IN SHARE MODE"
	s := &Selection{Route: r.route}
	s.Shape = r.query(func() { s.write(query) })
	s.Route.Steps = []Statement{s.Shape}
	if shape := r.describeQuery(query, s.Shape); shape != nil {
		s.Shape = *shape
	}
	return s, r.errs.err
}

// write writes the query, or the end of it, with its lock.
func (s *Selection) write(query span) {
	r := s.Route.renderer
	r.emit(query)
	if root := r.plan.root; root != nil && !r.unions.branched[root] && root.lock.Empty() && root.span.To == query.To {
		r.out.write(r.rootLock)
	}
}

// afterWith returns a query without its CTEs. The last CTE is the one that no comma follows.
func afterWith(text *sqltext.Text, query span) span {
	for i := query.From; text.Is(query.From, "WITH") && i < query.To; i = text.After(i) {
		if text.Is(i-1, "AS") && text.Is(i, "(") && !text.Is(text.After(i), ",") {
			return span{From: text.After(i), To: query.To}
		}
	}
	return query
}

// limited reports whether a query has a LIMIT, inside any parentheses around it.
func limited(text *sqltext.Text, query span) bool {
	return text.Contains(query, "LIMIT", "FETCH") || text.Parenthesized(query) && limited(text, text.Inside(query.From))
}

// Query returns the statement whose rows Carry takes. It needs the names and the types of Shape's columns, as the driver gives them.
func (s *Selection) Query(resultNames, resultTypes []string) (Statement, error) {
	r, p := s.Route.renderer, s.Route.renderer.plan
	if len(resultTypes) != p.insert.width {
		return Statement{}, wrongWidth(1)
	}
	var names, reads, charsets []string
	s.types, s.targets = nil, nil
	for at, resultType := range resultTypes {
		target := p.Target.Column(p.insert.names[at])
		value, source := copied(atomName(at), resultType, target, p.Target.Layout, p.env.Session())
		names, reads = append(names, atomName(at)), append(reads, source.Read(value))
		s.types, s.targets = append(s.types, source), append(s.targets, target.Carried(p.env.Session()))
		if isString(source) {
			charsets = append(charsets, "CONVERT(CHARSET("+value+") USING binary)")
		}
	}
	// Without a LIMIT the server need not keep the order of a derived table, which decides the IDs.
	body, limit := afterWith(r.text, p.insert.query), ""
	if !limited(r.text, body) {
		limit = " LIMIT " + strconv.FormatInt(math.MaxInt64, 10)
	}
	// MariaDB renames a CTE's columns before it resolves an ORDER BY. A derived table shields them, if their names differ.
	opening, closing := "", ""
	if p.env.Mode.MariaDB && allDiffer(resultNames) {
		opening, closing = "SELECT * FROM (", ") AS _gs"
	}
	r.out.derived = true
	statement := r.query(func() {
		r.out.write("WITH _gs_selected (", strings.Join(names, ","), ") AS (", opening)
		r.emit(span{From: p.insert.query.From, To: body.From}) // MariaDB takes no WITH inside parentheses
		r.out.write(" (")
		s.write(body)
		r.out.write(")", limit, closing, ") SELECT ", strings.Join(append(slices.Clip(reads), charsets...), ","), " FROM _gs_selected")
	})
	return statement, r.errs.err
}

func allDiffer(names []string) bool {
	seen := map[string]bool{}
	for _, name := range names {
		seen[strings.ToLower(name[strings.LastIndex(name, ".")+1:])] = true // the driver may add the table's alias
	}
	return len(seen) == len(names)
}

func isString(t exact.Type) bool { return t == t.Session.Text("binary") }

// copied returns what to read of a selected column, and as which type. A string is read as binary; each row tells its character set.
func copied(column, resultType string, target *schema.Column, l *layout.Layout, session exact.Session) (string, exact.Type) {
	into := target.Carried(session)
	name := strings.TrimPrefix(resultType, "UNSIGNED ")
	if name == "BOOLEAN" {
		name = "TINYINT"
	}
	source := session.Column(name, "")
	isKey := l.TextKey && strings.EqualFold(target.Name, l.Key)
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
				source, charsets = source.Session.Text(string(charset)), charsets[1:]
				if source.Charset() == s.targets[at].Charset() && source.Kind == s.targets[at].Kind {
					source = s.targets[at] // with its collation, so that the value can be looked for there
				}
			}
			var err error
			if row[at], err = source.Carry(row[at]); err != nil {
				return s.Route.renderer.plan.unsupported("%s cannot be copied: %v", s.Route.renderer.plan.insert.names[at], err)
			}
		}
		rows[i] = row[:len(s.types)]
	}
	return nil
}

// checkSelection gives the errors that no shard would be asked for if the SELECT found no row.
func checkSelection(a *analyzer, target *source, listed []string, selected []*column) {
	for _, name := range listed {
		if target.column(name) == nil {
			a.errs.add(unknownColumn(name))
		}
	}
	// The columns behind a * may have changed since they were read.
	if len(selected) != len(listed) && !a.expands && a.plan.root != nil && !a.plan.root.opaque {
		a.errs.add(wrongWidth(1))
	}
}

// checkConversions looks at the columns that an INSERT .. SELECT copies into columns of other types. The server
// converts some by the column's definition, and a row that passes through this process has only the value.
func checkConversions(a *analyzer, target *source, filled []string, selected []*column) {
	into := lists.Map(filled, target.column)
	for i, c := range selected[:min(len(selected), len(into))] {
		if c.def == nil || into[i] == nil {
			continue
		}
		if into[i].def.Collation == "" {
			a.noteNumber(c)
		}
		if target.sharded() && convertedByDefinition(c.def, into[i].def, a.plan.env) {
			a.errs.refuse("the server copies %s into %s by the column's definition and not by its value; select %[1]s+0 or CONCAT(%[1]s)", c.name, into[i].name)
		}
	}
}

// convertedByDefinition reports whether copying a column can store something else than copying its value does.
func convertedByDefinition(from, to *schema.Column, env Env) bool {
	switch kind := from.Carried(env.Session()).Kind; {
	case from.Enumerated(): // anything but text takes the member's number
		return to.Collation == ""
	case strings.HasSuffix(to.Type, "text") || strings.HasSuffix(to.Type, "blob"): // these take the column as it is displayed
		return kind == exact.Bit || kind == exact.Float && !strings.HasPrefix(from.Type+" ", "double ") || strings.Contains(from.Type, "zerofill")
	case env.Mode.MariaDB:
		return false
	case strings.HasPrefix(to.Type, "year"):
		return kind == exact.Date || kind == exact.DateTime || kind == exact.Timestamp || kind == exact.Time || kind == exact.JSON
	default: // an integer gets six more zeros
		return kind == exact.Date && to.Bits > 0
	}
}
