package differential_test

import (
	"fmt"
	"slices"
	"strings"
)

// An expr is SQL for one value.
type expr struct {
	sql   string
	class class
	// like draws values that it may equal.
	like func(*gen) any
}

// A source is one entry of a FROM clause.
type source struct {
	table     *table // nil for a derived table
	qualifier string // with its dot, if it is needed
	columns   []column
	unique    []column
}

// A scope is the sources that an expression can use.
type scope []source

func (s source) expr(c column) expr { return expr{s.qualifier + c.name, c.class, c.draw} }

func sourceOf(t *table, qualifier string) source {
	return source{t, qualifier, t.columns, t.primary()}
}

// column picks a column of one of the classes, or of any if none is given or found.
func (g *gen) column(in scope, classes ...class) expr {
	s := pick(g, in...)
	suitable := slices.DeleteFunc(slices.Clone(s.columns), func(c column) bool { return !slices.Contains(classes, c.class) })
	if len(suitable) == 0 {
		suitable = s.columns
	}
	return s.expr(pick(g, suitable...))
}

// number picks a numeric column. Every source's first is an integer.
func (g *gen) number(in scope) expr {
	if e := g.column(in, integer, decimal, double); e.class <= double {
		return e
	}
	return in[0].expr(in[0].columns[0])
}

// scalar is a column, or sometimes an expression over columns.
func (g *gen) scalar(in scope) expr {
	e := g.column(in)
	if !g.chance(25) {
		return e
	}
	apply := func(class class, formats ...string) expr {
		return expr{fmt.Sprintf(pick(g, formats...), e.sql), class, e.like}
	}
	switch e.class {
	case integer:
		return apply(integer, "%s + 1", "%s %% 3", "%s * 2", "COALESCE(%s, 0)", "%s IS NULL", "CASE WHEN %s > 3 THEN 1 ELSE 0 END", "ABS(%s)", "%s DIV 2")
	case decimal:
		return apply(decimal, "%s * 2", "- %s", "ROUND(%s, 1)", "IFNULL(%s, 1.5)", "%s + 0.0001")
	case double:
		return apply(double, "%s * 2", "%s + 1")
	case folded:
		return apply(folded, "UPPER(%s)", "LEFT(%s, 1)", "COALESCE(%s, 'none')", "TRIM(%s)", "CONCAT('users', %s)")
	case exact:
		// No NULLIF: MariaDB loses rows of a DISTINCT that is ordered by one.
		return apply(exact, "CONCAT(%s, '.')", "HEX(%s)", "IFNULL(%s, 'a')")
	case member:
		return apply(folded, "CONCAT(%s)", "UPPER(%s)", "COALESCE(%s, 'none')")
	}
	if g.chance(50) {
		return apply(moment, "DATE(%s)", "%s + INTERVAL 1 DAY")
	}
	e.like = upTo(1, 29)
	return apply(integer, "DAY(%s)", "EXTRACT(HOUR FROM %s)")
}

// operand returns a value to compare e with. Keys also arrive as text, as they do from a URL.
func (g *gen) operand(e expr) string {
	value := e.like(g)
	if _, ok := value.(int64); ok && g.chance(6) {
		value = pick[any](g, fmt.Sprint(value), float64(value.(int64)), nil)
	}
	if e.class == decimal {
		return fmt.Sprint(value) // a string would be compared as a double
	}
	return g.value(value)
}

// condition is a predicate, with subqueries up to the given depth.
func (g *gen) condition(in scope, depth int) string {
	join := func(operator string) func() string {
		return func() string { return g.predicate(in, depth) + operator + g.predicate(in, depth) }
	}
	return weighted(g,
		option[string]{12, func() string { return g.predicate(in, depth) }},
		option[string]{4, join(" AND ")},
		option[string]{3, join(" OR ")},
		option[string]{1, func() string { return "(" + join(" OR ")() + ") AND " + g.predicate(in, depth) }},
		option[string]{1, func() string { return "NOT (" + join(pick(g, " AND ", " OR "))() + ")" }})
}

func (g *gen) predicate(in scope, depth int) string {
	return weighted(g,
		option[string]{5, func() string { return g.comparison(g.scalar(in)) }},
		option[string]{4, func() string { return g.keyPredicate(pick(g, in...)) }},
		option[string]{min(depth, 1) * 2, func() string { return g.subqueryPredicate(in, depth-1) }})
}

func (g *gen) comparison(e expr) string {
	if strings.Contains(e.sql, " ") {
		e.sql = "(" + e.sql + ")"
	}
	switch n := g.n(10); {
	case n == 9:
		return e.sql + " IS " + g.maybe(60, "NOT ") + "NULL"
	case n == 8:
		return e.sql + g.maybe(30, " NOT") + " IN (" + g.list(1, 4, func() string { return g.operand(e) }) + ")"
	case n == 7 && e.class == folded:
		return e.sql + g.maybe(30, " NOT") + " LIKE " + g.value(pick(g, "a%", "%n%", "_o%"))
	case e.class == member: // the server itself orders these one way with an index and another without
		return e.sql + pick(g, " = ", " <> ") + g.operand(e)
	case n == 6:
		return e.sql + g.maybe(30, " NOT") + " BETWEEN " + g.operand(e) + " AND " + g.operand(e)
	}
	return e.sql + pick(g, " = ", " > ", " <> ", " <= ", " >= ", " < ", " <=> ") + g.operand(e)
}

// keyPredicate is a condition on a key or an ID, in each form that can route.
func (g *gen) keyPredicate(s source) string {
	c := s.columns[0]
	if s.table != nil && s.table.name == "accounts" && g.chance(60) {
		return s.qualifier + "email" + pick(g, " = "+g.value(email(g)), " IN ("+g.list(1, 4, func() string { return g.value(email(g)) })+")")
	}
	if s.table != nil && s.table.key != "id" && g.chance(60) {
		c = s.columns[1]
	}
	key := s.expr(c)
	if s.table == events && c.class == moment && g.chance(70) {
		return g.timePredicate(key.sql)
	}
	value := func() string { return g.operand(key) }
	switch g.n(10) {
	case 9:
		other := g.column(scope{s}, integer)
		return fmt.Sprintf("(%s, %s) IN (%s)", key.sql, other.sql, g.list(1, 6, func() string {
			// No NULL: in a prepared statement, MySQL then finds the whole list unknown for every row.
			return "(" + g.value(key.like(g)) + ", " + g.value(other.like(g)) + ")"
		}))
	case 8:
		other := g.number(scope{s})
		return fmt.Sprintf("(%s, %s) %s (%s, %s)", other.sql, key.sql, pick(g, "=", ">", "<="), g.operand(other), value())
	case 7, 6:
		low, isNumber := c.draw(g).(int64)
		if !isNumber {
			return g.comparison(key)
		}
		format := pick(g, "%s BETWEEN %s AND %s", "%s >= %s AND %[1]s < %[3]s", "%[2]s < %[1]s AND %[3]s >= %[1]s")
		return fmt.Sprintf(format, key.sql, g.value(low), g.value(low+int64(g.n(6))))
	case 5, 4, 3:
		return key.sql + " IN (" + g.list(1, 8, value) + ")"
	case 2:
		return value() + " = " + key.sql
	}
	return key.sql + " = " + value()
}

// related picks a table and a condition's two sides that tie it to the scope.
// Most follow a reference, in either direction.
func (g *gen) related(in scope) (t *table, theirs string, ours expr) {
	type edge struct {
		table        *table
		theirs, ours column
	}
	s := pick(g, in...)
	var edges []edge
	for _, t := range g.tables() {
		for _, theirs := range t.columns {
			for _, ours := range s.columns {
				if ours.refers != "" && ours.refers == theirs.refers && (ours.name == "id") != (theirs.name == "id") {
					edges = append(edges, edge{t, theirs, ours})
				}
			}
		}
	}
	if g.joinsByKey && s.table != nil && s.table.key != "" && !s.table.textKey() {
		t = tableNamed(pick(g, "users", "orders", "profiles", "devices", "user_tags"))
		return t, t.key, s.expr(s.table.column(s.table.key))
	}
	if len(edges) == 0 || g.chance(12) {
		t = g.table()
		return t, g.column(scope{sourceOf(t, "")}, integer).sql, s.expr(s.columns[0])
	}
	e := pick(g, edges...)
	return e.table, e.theirs.name, s.expr(e.ours)
}

// subquery returns the FROM of a subquery, its source, and the two sides that tie it to the scope.
func (g *gen) subquery(outer scope) (from string, inner scope, theirs, ours string) {
	t, theirs, own := g.related(outer)
	alias := g.alias()
	// An unqualified name would mean the subquery's own column.
	if !strings.Contains(own.sql, ".") {
		own.sql = outer[0].table.name + "." + own.sql
	}
	return " FROM " + t.name + " " + alias, scope{sourceOf(t, alias+".")}, alias + "." + theirs, own.sql
}

func (g *gen) subqueryPredicate(outer scope, depth int) string {
	from, inner, theirs, ours := g.subquery(outer)
	form := g.n(8)
	if g.joinsByKey {
		form %= 6
	}
	switch form {
	case 7:
		return fmt.Sprintf("%s %s (SELECT %s%s%s)", ours, pick(g, "> ALL", "= ANY", "< ANY"), theirs, from, g.where(inner, 80, depth))
	case 6:
		// No "= AVG": through a non-unique index, MySQL itself finds 5 equal to 4.5.
		return fmt.Sprintf("%s %s(%s)%s%s)", ours, pick(g, "= (SELECT MAX", "= (SELECT MIN", "> (SELECT AVG", "<= (SELECT AVG"), theirs, from, g.where(inner, 50, depth))
	case 5:
		return fmt.Sprintf("(SELECT COUNT(*)%s WHERE %s = %s) > %d", from, theirs, ours, g.n(3))
	case 4, 3:
		return fmt.Sprintf("%sEXISTS (SELECT 1%s WHERE %s = %s AND (%s))", g.maybe(35, "NOT "), from, theirs, ours, g.condition(inner, depth))
	}
	if form == 0 && g.n(2) == 0 { // correlated, by a condition that no shard can be given
		return fmt.Sprintf("%s%s IN (SELECT %s%s WHERE (%[3]s = %[1]s) = (%[5]s))", ours, g.maybe(50, " NOT"), theirs, from, g.condition(inner, 0))
	} else if form == 1 && g.n(3) == 0 {
		return fmt.Sprintf("(%s) IN (SELECT (%s)%s%s)", g.condition(outer, 0), g.condition(inner, 0), from, g.where(inner, 75, depth))
	} else if form == 2 {
		ours, theirs = fmt.Sprintf("(%s, (%s))", ours, g.condition(outer, 0)), fmt.Sprintf("%s, (%s)", theirs, g.condition(inner, 0))
		return fmt.Sprintf("%s%s IN (SELECT %s%s%s)", ours, g.maybe(50, " NOT"), theirs, from, g.where(inner, 50, depth))
	}
	return fmt.Sprintf("%s%s IN (SELECT %s%s%s%s)", ours, g.maybe(25, " NOT"), theirs, from, g.where(inner, 75, depth),
		g.maybe(15, " GROUP BY "+theirs+" HAVING COUNT(*) > 1"))
}

// correlated is a subquery that gives one value for each row of the scope.
func (g *gen) correlated(outer scope) expr {
	from, inner, theirs, ours := g.subquery(outer)
	tied, value := from+" WHERE "+theirs+" = "+ours, g.column(inner, integer)
	if g.chance(30) {
		return expr{"(SELECT " + value.sql + tied + " ORDER BY " + strings.Join(inner.identity(), " DESC, ") + " LIMIT 1)", integer, value.like}
	}
	return expr{"(SELECT " + pick(g, "COUNT", "MAX", "MIN") + "(" + value.sql + ")" + tied + ")", integer, value.like}
}

func (g *gen) where(in scope, percent, depth int) string {
	if !g.chance(percent) {
		return ""
	}
	return " WHERE " + g.condition(in, depth)
}

// identity lists expressions that tell any two rows apart.
func (in scope) identity() (columns []string) {
	for _, s := range in {
		for _, c := range s.unique {
			columns = append(columns, s.qualifier+c.name)
		}
	}
	return columns
}

func (g *gen) aggregate(in scope) expr {
	distinct := g.maybe(20, "DISTINCT ")
	switch g.n(12) {
	case 11:
		e := g.column(in, integer)
		if len(in) > 1 {
			// On plain tables too, MySQL concatenates the NULLs of a bare column if ON fixes its outer table's primary key.
			e.sql = "COALESCE(" + e.sql + ")"
		}
		return expr{fmt.Sprintf("GROUP_CONCAT(%s%s ORDER BY %[2]s)", distinct, e.sql), exact, among("1")}
	case 10:
		return expr{"SUM(" + g.comparison(g.column(in)) + ")", integer, upTo(0, 3)}
	case 9, 8, 7:
		e := g.scalar(in)
		if g.folds = g.folds || e.class == folded; e.class == member {
			e.class = folded
		}
		return expr{pick(g, "MIN(", "MAX(") + distinct + e.sql + ")", e.class, e.like}
	case 6, 5, 4, 3:
		e := g.number(in)
		return expr{pick(g, "SUM(", "AVG(") + distinct + e.sql + ")", e.class, e.like}
	case 2:
		return expr{"COUNT(" + g.maybe(50, "DISTINCT ") + g.scalar(in).sql + ")", integer, upTo(0, 3)}
	}
	return expr{pick(g, "COUNT(*)", "count(*)", "COUNT(1)"), integer, upTo(0, 3)}
}
