package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// clause is where an expression stands, which decides what its names mean.
type clause uint8

const (
	inOther clause = iota
	inCondition
	inFields
	inGroup
	inHaving
	inOrder
)

var mergeableFunctions = []string{"count", "sum", "avg", "min", "max", "bit_and", "bit_or", "bit_xor"}

// A walker finds the content of one expression.
type walker struct {
	queries *analyzer // for subqueries
	plan    *Plan
	text    *sqltext.Text
	syntax  *syntax
	names   *resolver
	calls   *calls

	found   content
	scope   *scope
	in      clause
	parents []ast.Node
	// aggregate is the call whose arguments are being read.
	aggregate *aggregate
	// Columns seen so far: of the block itself, of enclosing blocks, and of the
	// block as seen from its subqueries.
	own, enclosing, fromInside int
	ownBefore, enclosingBefore int // at the start of aggregate
	// seeds has, for each RAND whose seed is being read, the columns seen before it.
	seeds []int
}

// Enter implements ast.Visitor.
func (w *walker) Enter(node ast.Node) (ast.Node, bool) {
	skip := w.queries.errs.err != nil
	if p := w.queries.plan; p.env.Vitess {
		noteTestedComparison(p, node)
	}
	switch n := node.(type) {
	case *ast.ColumnNameExpr:
		w.columnReference(n)
		skip = true
	case *ast.SubqueryExpr:
		w.subqueryExpression(n)
		skip = true
	case *ast.AggregateFuncExpr:
		w.enterAggregate(n)
	case *ast.WindowFuncExpr:
		w.found.windowed, w.scope.block.windowed = true, true
	case *ast.FuncCallExpr:
		w.enterCall(n)
	case *ast.BinaryOperationExpr:
		// A quotient has hidden digits, which a partial sum would round away.
		if n.Op == opcode.Div && w.aggregate != nil {
			w.aggregate.mergeable = false
		}
		w.found.divides = w.found.divides || n.Op == opcode.Div
	case *ast.VariableExpr:
		if n.Value != nil {
			w.found.volatile = true
			w.scope.eachBlock(nil, func(b *block) { b.opaque, b.assigns = true, true })
		}
	case *ast.MatchAgainst:
		w.match(n)
	case *ast.ValuesExpr:
		skip = true
	case *ast.DefaultExpr:
		w.found.inseparable = w.found.inseparable || n.Name != nil
	}
	w.parents = append(w.parents, node)
	return node, skip
}

// Leave implements ast.Visitor.
func (w *walker) Leave(node ast.Node) (ast.Node, bool) {
	w.parents = w.parents[:len(w.parents)-1]
	switch n := node.(type) {
	case *ast.AggregateFuncExpr:
		// An aggregate over an enclosing block's columns belongs to that block.
		if w.own == w.ownBefore && w.enclosing > w.enclosingBefore {
			w.scope.eachBlock(nil, func(b *block) { b.opaque = true })
		}
		w.aggregate = nil
	case *ast.FuncCallExpr:
		w.leaveCall(n)
	case *ast.PatternInExpr:
		w.membership(n)
	}
	return node, true
}

// parent returns the nth node above the current one, looking through parentheses.
func (w *walker) parent(n int) ast.Node {
	for _, node := range slices.Backward(w.parents) {
		if is[*ast.ParenthesesExpr](node) {
			continue
		}
		n--
		if n == 0 {
			return node
		}
	}
	return nil
}

func (w *walker) enterAggregate(n *ast.AggregateFuncExpr) {
	at := w.syntax.start(n)
	if !w.syntax.expect(w.text.Is(at+1, "(")) {
		return
	}
	name := strings.ToLower(n.F)
	w.aggregate = &aggregate{
		name: name, span: span{From: at, To: w.text.After(at + 1)}, args: w.text.Inside(at + 1),
		mergeable: !n.Distinct && slices.Contains(mergeableFunctions, name),
	}
	// An expression could tell apart two strings that a column's collation does not.
	w.aggregate.ofSet = (n.Distinct && slices.Contains(mergeableFunctions, name) || isExtreme(n)) &&
		!slices.ContainsFunc(n.Args, func(arg ast.ExprNode) bool { return !is[*ast.ColumnNameExpr](unparenthesized(arg)) })
	w.found.aggregates = append(w.found.aggregates, w.aggregate)
	w.scope.block.aggregated = true
	w.ownBefore, w.enclosingBefore = w.own, w.enclosing
}

func (w *walker) columnReference(n *ast.ColumnNameExpr) {
	qualifier, name := nameOf(n.Name.Table), nameOf(n.Name.Name)
	written := span{From: w.syntax.start(n)}
	written.To = written.From + 1
	for w.text.Is(written.To, ".") {
		written.To += 2
	}
	if !w.syntax.expect(strings.EqualFold(w.text.Value(written.To-1), name)) {
		return
	}
	if field := w.aliasNamed(qualifier, name); field != nil {
		w.addLeaf(leaf{span: written, field: field, column: field.column}, n)
		return
	}
	for in := w.scope; in != nil; in = in.parent {
		c, settled := w.names.findColumn(in, qualifier, name)
		if c == nil && !settled && (in == w.scope || in.block == nil || qualifier != "" || in.block.field(name) == nil) {
			continue
		}
		if c == nil {
			break
		}
		w.names.resolved[n] = c
		w.names.noteQualifier(written, c.source)
		if in == w.scope {
			w.own++
			w.found.sources = including(w.found.sources, c.source)
			w.addLeaf(leaf{span: written, column: c}, n)
			return
		}
		w.enclosing++
		w.found.outer = true
		w.scope.eachBlock(in, func(b *block) { b.correlated = true })
		w.noteEnum(c, n, written)
		w.instantUse(c, written)
		if in.current != nil {
			in.current.fromInside++
			in.current.found.sources = including(in.current.found.sources, c.source)
		}
		return
	}
	w.plan.unknownName = true
	w.found.inseparable, w.names.unresolved = true, true
	w.scope.eachBlock(nil, func(b *block) { b.opaque = true })
}

// aliasNamed returns the field that a name inside an expression stands for.
func (w *walker) aliasNamed(qualifier, name string) *item {
	b := w.scope.block
	field := b.field(name)
	if qualifier != "" || field == nil || w.in != inHaving && w.in != inOrder && w.in != inGroup {
		return nil
	}
	own, _ := w.names.findColumn(w.scope, "", name)
	grouped := slices.ContainsFunc(b.groups, func(group *item) bool { return group.column == own })
	if own == nil || w.in == inHaving && w.aggregate == nil && !grouped {
		return field
	}
	return nil
}

func (w *walker) addLeaf(l leaf, n ast.ExprNode) {
	l.inAggregate = w.aggregate != nil
	if l.inAggregate && l.field != nil {
		w.found.inseparable = true
	}
	if l.column != nil {
		l.enum = w.noteEnum(l.column, n, l.span)
		l.instant = w.instantUse(l.column, l.span)
	}
	w.found.leaves = append(w.found.leaves, l)
}

func (w *walker) subqueryExpression(n *ast.SubqueryExpr) {
	w.found.subquery = true
	before, earlier, firstBlock := w.fromInside, *w.calls, len(w.queries.blocks)
	columns, b := w.queries.innerQuery(n.Query, w.scope)
	if w.calls.cached > earlier.cached && (b == nil || !b.correlated) {
		w.calls.once++
	}
	if is[*ast.ExistsSubqueryExpr](w.parent(1)) && b != nil {
		b.exists = true
	}
	if b != nil && w.in == inCondition && w.flattens(b) {
		b.joinedInto = w.scope.block
	}
	if sought := w.soughtIn(n); sought != nil {
		w.noteCompared(n, sought, columns)
		w.noteSearched(sought, w.queries.blocks[firstBlock:], len(columns))
	}
	if w.fromInside == before {
		return
	}
	at := w.syntax.start(n)
	for w.text.Is(at, "NOT") {
		at++
	}
	if w.text.Is(at, "EXISTS") {
		at++
	}
	if !w.syntax.expect(w.text.Is(at, "(")) {
		return
	}
	written := span{From: at, To: w.text.After(at)}
	switch {
	case w.text.Is(at-1, "EXISTS"):
		written.From--
	case w.text.Is(at-1, "IN", "ANY", "SOME", "ALL"), w.text.Is(at-1, "(") && w.text.Is(at-2, "IN"):
		w.found.setValued = true
	}
	w.addLeaf(leaf{span: written}, n)
}

// membership notes that in "x IN (SELECT y ..)" only rows whose y equals x matter.
func (w *walker) membership(n *ast.PatternInExpr) {
	subquery, _ := n.Sel.(*ast.SubqueryExpr)
	x := w.names.columnOf(n.Expr)
	if subquery == nil || x == nil || x.source.nullable || w.in != inCondition || w.scope.only != nil {
		return
	}
	selected, _ := subquery.Query.(*ast.SelectStmt)
	b := w.queries.blockOf[selected]
	if b == nil || len(b.fields) != 1 || b.limit != nil || b.opaque || b.windowed || b.rollup {
		return
	}
	y := b.fields[0].column
	if y == nil || y.source.nullable || b.aggregated && !slices.ContainsFunc(b.groups, func(g *item) bool { return g.column == y }) {
		return
	}
	// With a NULL on either side, the other rows decide between false and NULL. That cannot happen if both
	// columns name a shard, as those are never NULL. It does not matter if the IN is a whole condition.
	if x.namesShard() && y.namesShard() || len(w.parents) == 0 && !n.Not {
		y.source.joins = append(y.source.joins, join{y, x})
	}
}

// match refuses a full-text search whose score matters: each shard weighs
// words by its own rows.
func (w *walker) match(n *ast.MatchAgainst) {
	c, _ := w.names.find(w.scope, n.ColumnNames[0])
	w.found.inseparable = true
	if c != nil {
		c.source.inPlace = true
	}
	if c == nil || !c.source.sharded() || c.source.table.Layout.Shards == 1 {
		return
	}
	asCondition := w.in == inCondition && !slices.ContainsFunc(w.parents, func(node ast.Node) bool {
		logic, isBinary := node.(*ast.BinaryOperationExpr)
		unary, isUnary := node.(*ast.UnaryOperationExpr)
		keepsTruth := is[*ast.ParenthesesExpr](node) || isUnary && unary.Op == opcode.Not ||
			isBinary && (logic.Op == opcode.LogicAnd || logic.Op == opcode.LogicOr)
		return !keepsTruth
	})
	if !asCondition || n.Modifier.WithQueryExpansion() {
		w.queries.errs.refuse("full-text scores differ from shard to shard; use MATCH only as a condition, without query expansion")
	}
	w.scope.block.ranked = w.scope.block.ranked || !n.Modifier.IsBooleanMode()
}

// flattens reports whether the server may turn the subquery b, which the walker stands at, into a join.
func (w *walker) flattens(b *block) bool {
	switch w.parent(1).(type) {
	case *ast.PatternInExpr, *ast.ExistsSubqueryExpr, *ast.CompareSubqueryExpr:
		// The test must be a whole condition, apart from a NOT.
		whole := w.parent(2) == nil || is[*ast.UnaryOperationExpr](w.parent(2)) && w.parent(3) == nil
		return !b.aggregated && !b.windowed && whole
	}
	return false
}
