package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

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
	a.expect(false)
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
		start := a.start(n.On.Expr)
		a.expect(a.text.Is(start-1, "ON"))
		end := a.text.Find(span{From: start, To: inside.block.from.To}, a.endsJoinCondition)
		a.condition(n.On.Expr, span{From: start, To: end}, narrowed, inside.seeing(sources))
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
		a.noteEquality(c, rightStar[at], narrowed)
		a.whole[c.source], a.whole[rightStar[at].source] = true, true
		shared, rightStar = append(shared, c), slices.Delete(slices.Clone(rightStar), at, at+1)
	}
	return sources, slices.Concat(shared, rest, rightStar)
}

// seeing returns the scope of an ON condition, which sees its own tables only.
func (s *scope) seeing(sources []*source) *scope {
	return &scope{parent: s.parent, block: s.block, only: sources}
}

func (a *analyzer) endsJoinCondition(i int) bool {
	return a.text.Is(i, ",", "JOIN", "INNER", "CROSS", "STRAIGHT_JOIN", "NATURAL", "ON", "USING") ||
		a.text.Is(i, "LEFT", "RIGHT") && !a.text.Is(i+1, "(")
}

func (a *analyzer) source(n *ast.TableSource, inside *scope) *source {
	s := &source{block: inside.block, alias: nameOf(n.AsName)}
	adopt := func(columns []*column) {
		for _, c := range columns {
			s.columns = append(s.columns, &column{name: c.name, source: s, def: c.def, origin: c.origin})
		}
	}
	name, isTable := n.Source.(*ast.TableName)
	if !isTable {
		// A derived table cannot see its neighbours.
		before := a.calls
		columns, query := a.innerQuery(n.Source, &scope{parent: inside.parent, block: inside.block, only: []*source{}})
		if a.calls.changing > before.changing {
			a.readChanging(inside)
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
			a.readChanging(inside)
		}
		inside.eachBlock(cte.scope, func(b *block) { b.usesOuterCTE = true })
		// A recursive reference must not be put inside a derived table.
		inside.block.opaque = inside.block.opaque || cte.open
		return s
	}
	a.tableSource(s, name.Schema.O, table)
	if s.sharded() && a.expect(at >= 0) {
		a.shardedSource(s, at, n.AsName.O != "")
	}
	return s
}

func (a *analyzer) tableSource(s *source, database, name string) {
	if s.table = a.describe(database, name); database != "" {
		s.prefix = sqltext.Quote(database) + "."
	}
	for i := range s.table.Columns {
		def := &s.table.Columns[i]
		s.columns = append(s.columns, &column{name: def.Name, source: s, def: def})
	}
}

func (a *analyzer) shardedSource(s *source, nameAt int, aliased bool) {
	text := a.text
	end := nameAt + 1
	if text.Is(end, "PARTITION") {
		a.refuse("PARTITION is not routed; filter in WHERE instead")
	}
	if aliased {
		if end++; text.Is(end-1, "AS") {
			end++
		}
	}
	s.hints.From = end
	for text.Is(end, "USE", "FORCE", "IGNORE") && text.Is(end+1, "INDEX", "KEY") {
		end = text.After(text.FindWord(span{From: end, To: a.end}, "("))
	}
	s.hints.To, s.span = end, span{From: nameAt, To: end}
	if s.prefix != "" {
		s.span.From -= 2
	}
	s.index = len(a.sources)
	a.sources = append(a.sources, s)
	a.edits.at(s.span.From).source = s
}

func (a *analyzer) where(expr ast.ExprNode, written span, inside *scope) {
	if inside.block.where = written; expr != nil {
		a.loose[inside.block] = !a.condition(expr, written, inside.block.sources, inside)
	}
}

// condition hands each conjunct of a WHERE or ON to the sources whose rows it
// can rule out. It reports whether each concerned a single, required source.
func (a *analyzer) condition(expr ast.ExprNode, written span, narrowed []*source, inside *scope) (allPushed bool) {
	allPushed = true
	a.eachConjunct(expr, written, func(conjunct ast.ExprNode, written span) {
		held := a.walk(conjunct, inside, inCondition)
		for _, s := range held.sources {
			if slices.Contains(narrowed, s) {
				a.conditions[s] = append(a.conditions[s], conjunct)
			}
		}
		if equality, ok := conjunct.(*ast.BinaryOperationExpr); ok && equality.Op == opcode.EQ {
			a.noteEquality(a.columnOf(equality.L), a.columnOf(equality.R), narrowed)
		}
		local := len(held.sources) == 1 && slices.Contains(narrowed, held.sources[0]) &&
			!held.outer && !held.subquery && !held.volatile && !held.inseparable
		if local && (!held.sources[0].nullable || a.rejectsNull(conjunct)) {
			held.sources[0].pushed = append(held.sources[0].pushed, written)
		}
		allPushed = allPushed && local && !held.sources[0].nullable
	})
	return allPushed
}

func (a *analyzer) eachConjunct(expr ast.ExprNode, written span, visit func(ast.ExprNode, span)) {
	switch e := expr.(type) {
	case *ast.ParenthesesExpr:
		if a.expect(a.text.Parenthesized(written)) {
			a.eachConjunct(e.Expr, a.text.Inside(written.From), visit)
		}
		return
	case *ast.BinaryOperationExpr:
		if e.Op != opcode.LogicAnd {
			break
		}
		if right := a.start(e.R); a.expect(a.text.Is(right-1, "AND", "&&") && written.Has(right)) {
			a.eachConjunct(e.L, span{From: written.From, To: right - 1}, visit)
			a.eachConjunct(e.R, span{From: right, To: written.To}, visit)
		}
		return
	}
	visit(expr, written)
}

// rejectsNull reports whether a condition surely fails for a row that an outer
// join made up. Only then may it filter the optional side before the join.
func (a *analyzer) rejectsNull(expr ast.ExprNode) bool {
	switch e := expr.(type) {
	case *ast.BinaryOperationExpr:
		return isComparison(e.Op) && e.Op != opcode.NullEQ && (a.columnOf(e.L) != nil || a.columnOf(e.R) != nil)
	case *ast.PatternInExpr:
		return a.columnOf(e.Expr) != nil
	case *ast.PatternLikeOrIlikeExpr:
		return a.columnOf(e.Expr) != nil
	case *ast.BetweenExpr:
		return a.columnOf(e.Expr) != nil
	}
	return false
}

func isComparison(op opcode.Op) bool {
	return slices.Contains([]opcode.Op{opcode.EQ, opcode.NullEQ, opcode.NE, opcode.LT, opcode.LE, opcode.GT, opcode.GE}, op)
}

func (a *analyzer) noteEquality(x, y *column, narrowed []*source) {
	if x == nil || y == nil || x.source == y.source {
		return
	}
	for _, j := range []join{{x, y}, {y, x}} {
		if slices.Contains(narrowed, j.own.source) {
			a.joins[j.own.source] = append(a.joins[j.own.source], j)
		}
	}
}
