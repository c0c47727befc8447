package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// from analyses a FROM clause and returns the columns that * stands for.
func (a *analyzer) from(clause *ast.TableRefsClause, written span, inside *scope) []*column {
	inside.block.from = written
	_, star := a.tableExpression(clause.TableRefs, inside)
	return star
}

func (a *analyzer) tableExpression(node ast.ResultSetNode, inside *scope) (sources []*source, star []*column) {
	switch n := node.(type) {
	case *ast.Join:
		if n.Right == nil {
			return a.tableExpression(n.Left, inside)
		}
		return a.join(n, inside)
	case *ast.TableSource:
		s := a.source(n, inside)
		inside.block.sources = append(inside.block.sources, s)
		return []*source{s}, visible(s.columns)
	}
	a.syntax.expect(false)
	return nil, nil
}

func (a *analyzer) join(n *ast.Join, inside *scope) ([]*source, []*column) {
	left, leftStar := a.tableExpression(n.Left, inside)
	right, rightStar := a.tableExpression(n.Right, inside)
	sources := slices.Concat(left, right)
	// The ON condition can rule out rows of an optional side only.
	narrowed, optional := sources, []*source(nil)
	switch n.Tp {
	case ast.LeftJoin:
		narrowed, optional = right, right
	case ast.RightJoin:
		narrowed, optional = left, left
	}
	if n.On != nil {
		start := a.syntax.start(n.On.Expr)
		a.syntax.expect(a.text.Is(start-1, "ON"))
		end := a.text.Find(span{From: start, To: inside.block.from.To}, a.endsJoinCondition)
		// The condition sees its own tables only.
		a.condition(n.On.Expr, span{From: start, To: end}, narrowed, &scope{parent: inside.parent, block: inside.block, only: sources})
	}
	for _, s := range optional {
		s.nullable = true
	}
	if !n.NaturalJoin && len(n.Using) == 0 {
		return sources, slices.Concat(leftStar, rightStar)
	}
	if n.Tp == ast.RightJoin {
		// A shared name then means the right side's column, not the first one.
		inside.block.opaque, inside.block.rightUsing = true, true
		leftStar, rightStar = rightStar, leftStar
	}
	var shared, rest []*column
	for _, c := range leftStar {
		sameName := func(name string) bool { return strings.EqualFold(name, c.name) }
		at := slices.IndexFunc(rightStar, func(other *column) bool { return sameName(other.name) })
		listed := slices.ContainsFunc(n.Using, func(using *ast.ColumnName) bool { return sameName(nameOf(using.Name)) })
		if at < 0 || !n.NaturalJoin && !listed {
			rest = append(rest, c)
			continue
		}
		noteEquality(c, rightStar[at], narrowed)
		c.source.allColumns, rightStar[at].source.allColumns, a.expands = true, true, true
		shared, rightStar = append(shared, c), slices.Delete(slices.Clone(rightStar), at, at+1)
	}
	return sources, slices.Concat(shared, rest, rightStar)
}

func (a *analyzer) endsJoinCondition(i int) bool {
	return a.text.Is(i, ",", "JOIN", "INNER", "CROSS", "STRAIGHT_JOIN", "NATURAL", "ON", "USING") ||
		a.text.Is(i, "LEFT", "RIGHT") && !a.text.Is(i+1, "(")
}

func (a *analyzer) source(n *ast.TableSource, inside *scope) *source {
	s := &source{block: inside.block, alias: nameOf(n.AsName), aliased: n.AsName.O != ""}
	adopt := func(columns []*column) {
		s.columns = lists.Map(columns, func(c *column) *column { return &column{name: c.name, source: s, def: c.def, origin: c.origin} })
	}
	name, isTable := n.Source.(*ast.TableName)
	if !isTable {
		// A derived table cannot see its neighbours.
		before := a.calls
		columns, query := a.innerQuery(n.Source, &scope{parent: inside.parent, block: inside.block, only: []*source{}})
		if a.calls.changing > before.changing {
			a.calls.readChanging(inside)
		}
		adopt(columns)
		s.query = query
		if query != nil && !query.aggregated && !query.distinct && !query.windowed && query.limit == nil {
			query.joinedInto = inside.block
		}
		return s
	}
	table, at := unmark(name.Name)
	s.alias = cmp.Or(s.alias, table)
	if cte := inside.commonTable(table); cte != nil && name.Schema.O == "" {
		adopt(cte.columns)
		s.query = cte.query
		if cte.changing {
			a.calls.readChanging(inside)
		}
		inside.eachBlock(cte.scope, func(b *block) { b.usesOuterCTE = true })
		// A recursive reference must not be put inside a derived table.
		inside.block.opaque = inside.block.opaque || cte.open
		return s
	}
	a.names.tableSource(s, name.Schema.O, table)
	if s.sharded() && a.syntax.expect(at >= 0) {
		a.shardedSource(s, at)
	}
	return s
}

func (a *analyzer) shardedSource(s *source, nameAt int) {
	if a.text.Is(nameAt+1, "PARTITION") {
		a.errs.refuse("PARTITION is not routed; filter in WHERE instead")
	}
	s.span, s.hints = s.writtenAt(a.text, nameAt)
	s.index = len(a.plan.sources)
	a.plan.sources = append(a.plan.sources, s)
	a.plan.edits.at(s.span.From).source = s
}

// writtenAt returns all the tokens of a source whose table is named at a token, and those of its index hints.
func (s *source) writtenAt(text *sqltext.Text, nameAt int) (whole, hints span) {
	end := nameAt + 1
	if text.Is(end, "PARTITION") {
		end = text.After(end + 1)
	}
	if s.aliased {
		if text.Is(end, "AS") {
			end++
		}
		end++
	}
	hints.From = end
	for text.Is(end, "USE", "FORCE", "IGNORE") && text.Is(end+1, "INDEX", "KEY") {
		end = text.After(text.FindWord(span{From: end, To: text.Len()}, "("))
	}
	hints.To, whole = end, span{From: nameAt, To: end}
	if s.prefix != "" {
		whole.From -= 2
	}
	return whole, hints
}
