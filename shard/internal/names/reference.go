package names

import (
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A reference is a place where a statement reads one of the views.
type reference struct {
	from, to int // the tokens of the name, with its database
	view     view
	alias    int // its token, which is that of the view's name if it has none
}

// afterTable has the words that can follow a table's name, and so are no alias.
var afterTable = strings.Fields("CROSS DO EXCEPT FETCH FOR GROUP HAVING INNER INTERSECT INTO JOIN LEFT LIMIT LOCK NATURAL OFFSET ON ORDER " +
	"PROCEDURE RETURNING RIGHT SET STRAIGHT_JOIN UNION USING WHERE WINDOW")

// referencesIn finds the references of a statement. current is the session's default database.
func referencesIn(text *sqltext.Text, current string) (found []reference) {
	for table := range text.EachTable() {
		ref, database := reference{from: table.At, to: table.At + 1, alias: table.At}, current
		if table.Database != "" {
			ref.from, database = table.At-2, table.Database
		}
		at := slices.IndexFunc(views, func(v view) bool { return strings.EqualFold(v.name, table.Name) })
		if at < 0 || !strings.EqualFold(database, informationSchema) || !text.Is(ref.from-1, "FROM", "JOIN", "STRAIGHT_JOIN", ",", "(", "TABLE") {
			continue
		}
		if text.Is(ref.to, "AS") {
			ref.alias = ref.to + 1
		} else if text.IsName(ref.to) && !text.Is(ref.to, afterTable...) {
			ref.alias = ref.to
		}
		ref.view = views[at]
		found = append(found, ref)
	}
	return found
}

// replaceViews returns the statement with a derived table for each reference that needs one, or nothing if none does.
func (q *question) replaceViews() (string, error) {
	text, edits := q.text, map[int]edit{}
	for _, ref := range referencesIn(text, q.env.Current) {
		query, err := q.logicalView(ref.view, q.onlyTable(ref))
		if err != nil {
			return "", err
		} else if query == "" {
			continue
		}
		e := edit{to: ref.to, sql: " (" + query + ")"}
		if ref.alias < ref.to {
			e.sql += " AS " + sqltext.Quote(text.Value(ref.alias))
		}
		if text.Is(ref.from-1, "TABLE") {
			ref.from, e.sql = ref.from-1, "SELECT * FROM"+e.sql
		}
		edits[ref.from] = e
	}
	if len(edits) == 0 {
		return "", nil
	}
	var sql strings.Builder
	copied := 0
	for i := range text.Len() {
		e, edited := edits[i]
		if text.IsName(i) && strings.EqualFold(text.Value(i), informationSchema) && text.Is(i+1, ".") && text.Is(i+3, ".") {
			e, edited = edit{to: i + 2}, true // a column of a derived table has no database
		}
		if edited {
			sql.WriteString(text.SQL[copied:text.Start(i)] + e.sql)
			copied = text.End(e.to - 1)
		}
	}
	return sql.String() + text.SQL[copied:], nil
}

// An edit replaces the tokens from some token up to, but not including, to.
type edit struct {
	to  int
	sql string
}

// onlyTable returns the name in "FROM view WHERE .. AND table_name = name AND ..", or nothing for any other form.
// Most questions have that form. Those about other tables then cost nothing, and need no other server.
func (q *question) onlyTable(ref reference) (name string) {
	text, where := q.text, max(ref.alias+1, ref.to)
	if !text.Is(ref.from-1, "FROM") || !text.Is(where, "WHERE") || !ref.view.hasTableName(q.env.Mode) {
		return ""
	}
	ends := func(i int) bool {
		return text.Kind(i) == sqltext.None || text.Is(i, ")", ";", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT", "INTO")
	}
	for i, depth := where, 0; i < text.Len() && (depth > 0 || !ends(i)); i++ {
		switch {
		case text.Is(i, "("):
			depth++
		case text.Is(i, ")"):
			depth--
		case depth > 0:
		case text.Is(i, "OR", "XOR", "||", ":=", "CASE", "BETWEEN"):
			return ""
		case text.Is(i, "WHERE", "AND"):
			column := i + 1
			if text.Is(column+1, ".") && text.Value(column) == text.Value(ref.alias) {
				column += 2
			}
			value, isString := q.stringAt(column + 2)
			if isString && text.IsName(column) && strings.EqualFold(text.Value(column), tableName) && text.Is(column+1, "=") &&
				(text.Is(column+3, "AND") || ends(column+3)) {
				name = value
			}
		}
	}
	return name
}

// header returns the query with LIMIT 0, or nothing for another statement. A server names a column by
// its text, and spells those of a derived table otherwise than those of a view.
func (q *question) header() plan.Statement {
	text := q.text
	if !text.Is(text.Verb(), "SELECT", "WITH") || text.Mentions(text.All(), "INTO") || text.Mentions(text.All(), ";") || strings.Contains(text.SQL, "/*!") {
		return plan.Statement{}
	}
	end, params := 0, 0
	for depth := 0; end < text.Len() && (depth > 0 || !text.Is(end, "LIMIT", "OFFSET", "FETCH", "FOR", "LOCK")); end++ {
		switch {
		case text.Is(end, "("):
			depth++
		case text.Is(end, ")"):
			depth--
		case text.Kind(end) == sqltext.Param:
			params++
		}
	}
	return plan.Statement{SQL: text.Slice(sqltext.Span{To: end}) + " LIMIT 0", Args: q.args[:min(params, len(q.args))]}
}
