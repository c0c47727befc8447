package plan

import (
	"cmp"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// vtgate refuses most of what it cannot put together from the shards' answers. This file has the forms that it
// accepts and can answer wrongly, which the differential test has found. Each is right if one shard runs it whole.

// A hazard is such a form in a statement.
type hazard struct {
	form string
	// always is true if vtgate may take the statement apart even when the conditions leave only one key.
	always bool
	// equations are hazards only if Vitess cannot read their values, which may depend on what is bound.
	equations []equation
}

// findHazard completes the plan's hazard, which has its equations and what the walk has found. The form is empty if there is none.
func findHazard(p *Plan, blocks []*block) hazard {
	found := p.hazard
	if found.always {
		return found
	}
	for _, b := range blocks {
		if form := cmp.Or(joinHazard(p, b), subqueryHazard(p, b, blocks)); form != "" {
			return hazard{form, true, found.equations}
		}
		found.form = cmp.Or(found.form, narrowingHazard(p, b), groupHazard(p, b))
	}
	found.form = cmp.Or(found.form, hazardInText(p))
	found.always = found.form != "" && slices.ContainsFunc(blocks, func(b *block) bool { return len(b.sources) > 1 && !joinsByKey(b) })
	return found
}

// noteTestedComparison looks for "(a = 5) IN ..". vtgate writes it without the parentheses, and MySQL then reads "a = (5 IN ..)".
func noteTestedComparison(p *Plan, node ast.Node) {
	var tested ast.ExprNode
	switch n := node.(type) {
	case *ast.PatternInExpr:
		tested = n.Expr
	case *ast.BetweenExpr:
		tested = n.Expr
	case *ast.PatternLikeOrIlikeExpr:
		tested = n.Expr
	case *ast.PatternRegexpExpr:
		tested = n.Expr
	}
	comparison, ok := unparenthesized(tested).(*ast.BinaryOperationExpr)
	if !ok || !is[*ast.ParenthesesExpr](tested) {
		return
	}
	if _, orders := mirrored[comparison.Op]; orders || comparison.Op == opcode.NE || comparison.Op == opcode.NullEQ {
		p.hazard.form, p.hazard.always = "a comparison in parentheses before IN, BETWEEN, LIKE or REGEXP, unlike IF(a = b, 1, 0),", true
	}
}

func hazardInText(p *Plan) string {
	text := p.text
	isEnum := func(i int) bool {
		return text.IsName(i) && slices.ContainsFunc(p.Uses, func(t *schema.Table) bool { return t.Column(text.Value(i)).Enumerated() })
	}
	if p.setVars.any() {
		return "a SET_VAR hint"
	}
	for i := range text.Len() {
		switch {
		case text.Is(i, "OVER") && text.Is(i-1, ")"):
			return "a window function"
		case text.Is(i, "ROLLUP") && text.Is(i-1, "WITH"):
			return "WITH ROLLUP"
		case text.Is(i, "ANY", "SOME", "ALL") && text.Is(i+1, "(") && text.Kind(i-1) == sqltext.Symbol:
			return "ANY or ALL"
		case text.Is(i, "UNION") && text.Mentions(span{From: i, To: text.Len()}, "ORDER"):
			return "ORDER BY on a UNION"
		case !text.Is(i, "("):
			continue
		}
		switch inside := text.Inside(i); {
		case text.Is(i-1, "GROUP_CONCAT") && text.Contains(inside, "ORDER", "DISTINCT"):
			return "GROUP_CONCAT with ORDER BY or DISTINCT"
		case text.Is(i-1, "MIN", "MAX") && text.Find(inside, isEnum) < inside.To:
			return "the MIN or MAX of an ENUM or a SET"
		case (text.Is(i-1, "UNION") || text.Is(i-2, "UNION") || text.Is(inside.To+1, "UNION") && !text.IsName(i-1)) && text.Contains(inside, "LIMIT"):
			return "a LIMIT inside a part of a UNION"
		}
	}
	return ""
}

// joinsByKey reports whether each shard can run a block's join by itself, as vtgate sees it.
func joinsByKey(b *block) bool {
	joined := b.sources[:1]
	for i := 0; i < len(joined) && joined[0].sharded(); i++ {
		for _, s := range b.sources {
			if !slices.Contains(joined, s) && (tiesKeys(s, joined[i]) || tiesKeys(joined[i], s)) {
				joined = append(slices.Clip(joined), s)
			}
		}
	}
	return len(joined) == len(b.sources)
}

func tiesKeys(s, other *source) bool {
	return s.sharded() && other.sharded() && s.table.Layout.Hashed() == other.table.Layout.Hashed() && slices.ContainsFunc(s.joins, func(j join) bool {
		return j.other.source == other && j.own == s.column(s.table.Layout.Key) && j.other == other.column(other.table.Layout.Key)
	})
}

func joinHazard(p *Plan, b *block) string {
	isOptional := func(s *source) bool { return s.nullable }
	firstOptional, computes := slices.IndexFunc(b.sources, isOptional), b.aggregated || b.distinct
	if len(b.sources) == 1 && b.sources[0].query != nil && b.sources[0].query.limit != nil && (computes || !b.where.Empty()) {
		return "a condition or an aggregate on a derived table with a LIMIT"
	}
	switch {
	case len(b.sources) < 2:
		return ""
	case slices.ContainsFunc(b.sources, func(s *source) bool { return s.table == nil }):
		return "a join with a derived table or a CTE"
	case firstOptional >= 0 && slices.ContainsFunc(b.sources[firstOptional:], func(s *source) bool { return !s.nullable }):
		return "a RIGHT JOIN, or an inner join after a LEFT JOIN"
	case joinsByKey(b):
		return ""
	case firstOptional >= 0 && (b != p.root || p.change != nil):
		return "a LEFT JOIN that is not by the keys, in a write, a UNION or a subquery"
	case computes && countDistinct(p, b) > 0:
		return "an aggregate with DISTINCT over a join that is not by the keys"
	case firstOptional < 0:
		return ""
	case b.filtersAfterJoin && p.text.Mentions(b.where, "OR"):
		return "an OR over a LEFT JOIN that is not by the keys"
	case computes && !onlyCounts(b):
		return "GROUP BY, DISTINCT or an aggregate over a LEFT JOIN that is not by the keys"
	case slices.ContainsFunc(slices.Concat(b.fields, b.orders), func(it *item) bool {
		return it.target().column == nil && slices.ContainsFunc(it.target().content.sources, isOptional)
	}):
		return "an expression on the optional side of a LEFT JOIN that is not by the keys"
	}
	return ""
}

// onlyCounts reports whether a block that aggregates is a plain SELECT COUNT(*).
func onlyCounts(b *block) bool {
	return len(b.groups) == 0 && !b.distinct && b.having == nil && len(b.fields) == 1 && len(b.fields[0].content.sources) == 0
}

// bareAggregate returns nil unless an item is one aggregate and nothing more.
func bareAggregate(it *item) *aggregate {
	if all := it.content.aggregates; len(all) == 1 && all[0].span.From == it.span.From && all[0].span.To == it.span.To {
		return all[0]
	}
	return nil
}

// selectsTwice reports whether two of a block's fields are the same column or the same aggregate.
func selectsTwice(p *Plan, b *block) bool {
	type value struct {
		column    *column
		aggregate string
	}
	seen := map[value]bool{}
	for _, field := range b.fields {
		v := value{column: field.column}
		if a := bareAggregate(field); a != nil && !p.text.Mentions(a.span, "?") {
			v.aggregate = strings.ToLower(a.name)
			for i := a.args.From; i < a.args.To; i++ {
				if p.text.Is(i, ".") || p.text.Is(i+1, ".") && len(b.sources) == 1 { // a qualifier then tells nothing
					continue
				}
				v.aggregate += " " + strings.ToLower(strings.Trim(p.text.Token(i), "`"))
			}
		}
		if v != (value{}) && seen[v] {
			return true
		}
		seen[v] = true
	}
	return false
}

// groupsByKey reports whether each of a block's groups lies in one shard, which can then finish it.
func groupsByKey(b *block) bool {
	return joinsByKey(b) && slices.ContainsFunc(b.groups, func(g *item) bool {
		c := g.target().column
		return c != nil && c.source.sharded() && c.source.table.Layout.Places(c.name)
	})
}

// countDistinct counts the aggregates with DISTINCT in a block, and in its subqueries.
func countDistinct(p *Plan, b *block) (n int) {
	for i := b.span.From; i < b.span.To; i++ {
		if p.text.Is(i, "DISTINCT") && p.text.Is(i-1, "(") && !p.text.Is(i-2, "MIN", "MAX") {
			n++
		}
	}
	return n
}

func subqueryHazard(p *Plan, b *block, blocks []*block) string {
	if b.correlated && (b.depth > 1 || slices.ContainsFunc(blocks, func(other *block) bool { return len(other.sources) > 1 && !joinsByKey(other) })) {
		return "a correlated subquery beside a join or inside another subquery"
	}
	isTied := len(b.sources) > 0 && slices.ContainsFunc(b.sources[0].joins, func(j join) bool { return j.other.source.block != b && tiesKeys(b.sources[0], j.other.source) })
	if b.correlated && !isTied && slices.ContainsFunc(blocks, func(outer *block) bool {
		return outer.depth == 0 && (outer.distinct || outer.aggregated && !onlyCounts(outer) || countDistinct(p, outer) > 0 || isUnderOr(p.text, outer.where, b.span.From))
	}) {
		return "a correlated subquery that is not by the keys, under OR or beside an aggregate"
	}
	if p.change != nil && b != p.root && b.depth == 1 && b.joinedInto == nil && slices.ContainsFunc(b.sources, func(s *source) bool { return s.table == p.Target }) {
		return "a write whose subquery reads the same table"
	}
	return ""
}

// narrowingHazard looks for a subquery whose key could make vtgate leave out shards that the outer query needs.
func narrowingHazard(p *Plan, b *block) string {
	if b.depth == 0 || !slices.ContainsFunc(b.sources, func(s *source) bool { return s.sharded() && s.filter.narrows(true) }) {
		return ""
	}
	inWhere := p.root != nil && p.root.where.Has(b.span.From)
	if !inWhere && b.correlated || inWhere && (isUnderOr(p.text, p.root.where, b.span.From) || negates(p.text, p.root.where)) {
		return "a subquery that names a key, under NOT or OR or outside the WHERE"
	}
	return ""
}

// isUnderOr reports whether an OR stands beside a token of a condition, or beside any parentheses around it.
func isUnderOr(text *sqltext.Text, condition span, at int) bool {
	for condition.Has(at) {
		if text.Contains(condition, "OR") {
			return true
		}
		open := text.Find(condition, func(i int) bool { return text.Is(i, "(") && text.Inside(i).Has(at) })
		if open == condition.To || open+1 == at {
			break
		}
		condition = text.Inside(open)
	}
	return false
}

func negates(text *sqltext.Text, s span) bool {
	for i := s.From; i < s.To; i++ {
		if text.Is(i, "NOT") && !text.Is(i-1, "IS") {
			return true
		}
	}
	return false
}

func groupHazard(p *Plan, b *block) string {
	items := slices.Concat(b.fields, b.orders)
	if b.having != nil {
		items = append(items, b.having)
	}
	aggregates := 0
	for _, it := range items {
		aggregates += len(it.content.aggregates)
	}
	if countDistinct(p, b) > 0 && (aggregates > 1 || p.text.Mentions(span{From: b.span.From + 1, To: b.span.To}, "SELECT")) {
		return "an aggregate with DISTINCT beside another, or beside a subquery"
	}
	if (b.aggregated || b.distinct && len(b.sources) > 1) && selectsTwice(p, b) {
		return "a grouped query that selects one value twice"
	}
	isAverage := func(it *item) bool {
		a := bareAggregate(it.target())
		return a != nil && strings.EqualFold(a.name, "avg")
	}
	if len(b.groups) > 0 && slices.ContainsFunc(b.orders, isAverage) && !groupsByKey(b) {
		return "ORDER BY AVG(x), unlike ORDER BY SUM(x)/COUNT(x),"
	}
	grouped := b.groups
	if b.distinct {
		grouped = b.fields
	}
	// vtgate compares such a value under its own collation.
	isOtherText := func(l leaf) bool {
		return l.column != nil && l.column.def != nil && l.column.def.Collation != "" && l.column.def.Collation != vitessCollation
	}
	for _, it := range slices.Concat(grouped, items) {
		it, inAggregate := it.target(), func(l leaf) bool { return l.inAggregate && isOtherText(l) }
		isExtreme := slices.ContainsFunc(it.content.aggregates, func(a *aggregate) bool {
			return (strings.EqualFold(a.name, "min") || strings.EqualFold(a.name, "max")) && p.text.Mentions(a.args, "(")
		})
		isGrouped := it.column == nil && slices.ContainsFunc(grouped, func(g *item) bool { return g.target() == it })
		if isGrouped && slices.ContainsFunc(it.content.leaves, isOtherText) || isExtreme && slices.ContainsFunc(it.content.leaves, inAggregate) {
			return "GROUP BY, DISTINCT, MIN or MAX of an expression on text that is not in " + vitessCollation
		}
	}
	for _, it := range b.orders {
		if it = it.target(); it.column == nil && slices.ContainsFunc(it.content.leaves, func(l leaf) bool { return isOtherText(l) && l.column.def.IsLong() }) {
			return "ORDER BY an expression on a TEXT that is not in " + vitessCollation
		}
	}
	// It takes each value of these columns to be in one shard, and NULL is in any.
	for _, it := range grouped {
		c := it.target().column
		for c != nil && c.origin != nil && c.source.table == nil {
			c = c.origin
		}
		if c == nil || !c.source.sharded() {
			continue
		}
		l := c.source.table.Layout
		isUnique := l.Places(c.name) || slices.ContainsFunc(l.Vitess.Of(c.name), func(u layout.Lookup) bool { return len(u.Columns) == 1 })
		if isUnique && (c.source.nullable || !c.def.NotNull && !l.Places(c.name)) {
			return "GROUP BY or DISTINCT on a key or a unique column that can be NULL"
		}
	}
	return ""
}

// checkHazard refuses the statement if it has a hazard, or a call that needs all its rows in one shard.
func (d *Delegation) checkHazard() {
	switch p := d.plan; {
	case p.hazard.always:
		d.r.errs.refuse("Vitess can give a wrong answer for %s; use Preload or two statements", p.hazard.form)
	case p.hazard.form == "" && p.singleShard == "" || d.confined():
	case p.singleShard != "":
		d.r.errs.refuse("%s", p.singleShard)
	default:
		d.r.errs.refuse("Vitess can give a wrong answer for %s over several shards; narrow the statement to one key, or do that part in Go", p.hazard.form)
	}
}

// confined reports whether the conditions leave only the rows of one key.
func (d *Delegation) confined() bool {
	p := d.plan
	if d.blind || slices.ContainsFunc(p.Uses, func(t *schema.Table) bool { return t.Layout == nil }) {
		return false
	}
	if len(p.sources) == 1 && d.OneRow {
		return true
	}
	var keys []string
	for _, s := range p.sources {
		key, ok := s.filter.onlyKey(d.r.args)
		if keys = append(keys, strings.ToLower(exact.Printed(key))); !ok {
			return false
		}
	}
	return len(slices.Compact(keys)) <= 1
}

// onlyKey returns the key that f requires, if there is one.
func (f *filter) onlyKey(args []driver.NamedValue) (driver.Value, bool) {
	if f != nil && f.kind == allOf {
		for _, part := range f.parts {
			if key, ok := part.onlyKey(args); ok {
				return key, true
			}
		}
	}
	if f == nil || f.kind != oneOf || f.byID || len(f.values) != 1 {
		return nil, false
	}
	return f.values[0].value(args), true
}
