package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

// vtgate chooses shards by whatever a condition equates with a vindex's column: a bound value, an expression that it works
// out itself, or what a subquery or a joined row has given it. It goes by how that value is printed, where MySQL would
// convert it. So it finds no shard for 4/2, which is 2.0000, and the wrong one for the number 7 if the text is "007".

// An equation is what one condition equates with a column by which Vitess routes.
type equation struct {
	column *column
	// values must each be readable for the column, and integers are the parts of an expression that must be bound as such.
	values, integers []operand
	// foreign is true if the other side may be of another type, whatever is bound.
	foreign bool
	// hideable is true if an OR around the statement's own WHERE keeps Vitess from routing by it, and does no harm.
	hideable bool
}

// A term is an expression or a column. The zero term is one of which nothing is known.
type term struct {
	expr   ast.ExprNode
	column *column
}

// An equationFinder reads a statement's equations from its syntax tree, once the names are resolved.
type equationFinder struct {
	*analyzer
	found []equation
	// derived has the queries of the derived tables and the CTEs, by each name that they go by.
	derived map[string][]ast.Node
	// aliases has the fields that the names in a HAVING stand for.
	aliases map[*ast.ColumnNameExpr]term
	// following has the columns of derived tables that are being traced, as a recursive CTE leads back to its own.
	following []*column
}

func findEquations(a *analyzer, statement ast.Node) []equation {
	f := &equationFinder{analyzer: a, derived: map[string][]ast.Node{}, aliases: map[*ast.ColumnNameExpr]term{}}
	eachNode(statement, f.noteNames)
	eachNode(statement, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.SelectStmt:
			f.readBlock(a.blockOf[n], n.From, n.Where)
			if n.Having != nil {
				f.readCondition(n.Having.Expr, a.blockOf[n], false, false)
			}
		case *ast.UpdateStmt:
			f.readBlock(a.plan.root, n.TableRefs, n.Where)
		case *ast.DeleteStmt:
			f.readBlock(a.plan.root, n.TableRefs, n.Where)
		}
	})
	return f.found
}

// A visitor is called for a node and for all those below it.
type visitor func(ast.Node)

func (v visitor) Enter(node ast.Node) (ast.Node, bool) {
	v(node)
	return node, false
}

func (v visitor) Leave(node ast.Node) (ast.Node, bool) { return node, true }

func eachNode(node ast.Node, visit visitor) { node.Accept(visit) }

// holds reports whether an expression, which may be nil, has a node that passes a test.
func holds(expr ast.ExprNode, test func(any) bool) (found bool) {
	if expr != nil {
		eachNode(expr, func(node ast.Node) { found = found || test(node) })
	}
	return found
}

func (f *equationFinder) noteNames(node ast.Node) {
	define := func(name ast.CIStr, queries ...ast.Node) {
		key := strings.ToLower(nameOf(name))
		f.derived[key] = append(f.derived[key], queries...)
	}
	switch n := node.(type) {
	case *ast.CommonTableExpression:
		define(n.Name, n.Query)
	case *ast.TableSource:
		if name, ok := n.Source.(*ast.TableName); ok {
			define(n.AsName, f.derived[strings.ToLower(nameOf(name.Name))]...)
		} else {
			define(n.AsName, n.Source)
		}
	case *ast.SelectStmt:
		if b := f.blockOf[n]; b != nil && n.Having != nil {
			eachNode(n.Having, func(inner ast.Node) {
				if name, ok := inner.(*ast.ColumnNameExpr); ok && f.names.resolved[name] == nil {
					f.aliases[name] = f.results(n, slices.Index(b.fields, b.field(nameOf(name.Name.Name))))[0]
				}
			})
		}
	}
}

func (f *equationFinder) readBlock(b *block, from *ast.TableRefsClause, where ast.ExprNode) {
	f.readCondition(where, b, false, b == f.plan.root)
	if from != nil && b != nil {
		f.readJoin(from.TableRefs, b)
	}
}

func (f *equationFinder) readJoin(node ast.ResultSetNode, b *block) {
	n, ok := node.(*ast.Join)
	if !ok {
		return
	}
	f.readJoin(n.Left, b)
	f.readJoin(n.Right, b)
	if n.On != nil {
		f.readCondition(n.On.Expr, b, false, false)
	}
	if !n.NaturalJoin && len(n.Using) == 0 {
		return
	}
	for _, s := range b.sources {
		for _, j := range s.joins {
			if j.other.source.block == b {
				f.equate(term{column: j.own}, []term{{column: j.other}}, b, false)
				f.equate(term{column: j.other}, []term{{column: j.own}}, b, false)
			}
		}
	}
}

// readCondition goes through the logic that vtgate rewrites, as it makes id = 1 of NOT id <> 1.
func (f *equationFinder) readCondition(condition ast.ExprNode, b *block, negated, hideable bool) {
	switch e := unparenthesized(condition).(type) {
	case *ast.UnaryOperationExpr:
		f.readCondition(e.V, b, negated != (e.Op == opcode.Not || e.Op == opcode.Not2), hideable)
	case *ast.BinaryOperationExpr:
		switch {
		case e.Op == opcode.LogicAnd, e.Op == opcode.LogicOr, e.Op == opcode.LogicXor:
			for _, side := range []ast.ExprNode{e.L, e.R} {
				if f.readCondition(side, b, negated, hideable); e.Op == opcode.LogicXor {
					f.readCondition(side, b, !negated, hideable)
				}
			}
		case negated && e.Op == opcode.NE, !negated && (e.Op == opcode.EQ || e.Op == opcode.NullEQ):
			f.readComparison(e.L, []ast.ExprNode{e.R}, b, hideable)
			f.readComparison(e.R, []ast.ExprNode{e.L}, b, hideable)
		}
	case *ast.PatternInExpr:
		if e.Not == negated && e.Sel != nil {
			f.readComparison(e.Expr, []ast.ExprNode{e.Sel}, b, hideable)
		} else if e.Not == negated {
			f.readComparison(e.Expr, e.List, b, hideable)
		}
	case *ast.ColumnNameExpr: // vtgate puts a field's expression in the place of its name
		f.trace(term{expr: e}, func(t term) { f.readCondition(t.expr, b, negated, false) })
	}
}

// readComparison takes a column, or a row of them, that must equal one of the candidates.
func (f *equationFinder) readComparison(names ast.ExprNode, candidates []ast.ExprNode, b *block, hideable bool) {
	columns, _ := elements(names)
	for i, name := range columns {
		var others []term
		for _, candidate := range candidates {
			if values, _ := elements(candidate); len(values) == len(columns) {
				others = append(others, term{expr: values[i]})
			} else {
				others, hideable = append(others, f.results(unparenthesized(candidate), i)...), false
			}
		}
		f.equate(term{expr: name}, others, b, hideable)
	}
}

// equate notes an equation for each column of a vindex that name stands for.
func (f *equationFinder) equate(name term, others []term, b *block, hideable bool) {
	named := f.resolve(name).column
	f.trace(name, func(t term) {
		if t.column == nil || !t.column.routes() {
			return
		}
		e := equation{column: t.column, hideable: hideable && t.column == named}
		known := slices.DeleteFunc(slices.Clone(others), func(other term) bool { return named != nil && f.needsRowOf(named.source, other, b) })
		for _, other := range known {
			// vtgate can get a subquery under an OR wrong.
			e.hideable = e.hideable && !holds(other.expr, is[*ast.SubqueryExpr])
			e.foreign = !f.fits(other, &e, false) || e.foreign
		}
		if len(known) > 0 {
			f.found = append(f.found, e)
		}
	})
}

// routes reports whether Vitess can choose shards by a column of a table.
func (c *column) routes() bool {
	if !c.source.sharded() {
		return false
	}
	l := c.source.table.Layout
	return l.Places(c.name) || slices.ContainsFunc(l.Vitess.Of(c.name), func(u layout.Lookup) bool { return u.Routes })
}

// needsRowOf reports whether a term in a condition of b has no value until s has been read, so that it cannot route s.
func (f *equationFinder) needsRowOf(s *source, t term, b *block) bool {
	comesLater := func(c *column) bool {
		// A condition on the optional side lets vtgate make an inner join of an outer one, and turn that round.
		return c != nil && (c.source == s || c.source.block == b && (s.block != b || c.source.nullable && !s.nullable && !b.filtersAfterJoin && b.having == nil))
	}
	return comesLater(t.column) || holds(t.expr, func(node any) bool {
		name, _ := node.(*ast.ColumnNameExpr)
		return comesLater(f.names.resolved[name])
	})
}

// resolve drops what changes no value, and turns a name into its column or its field.
func (f *equationFinder) resolve(t term) term {
	switch e := t.expr.(type) {
	case *ast.ParenthesesExpr:
		return f.resolve(term{expr: e.Expr})
	case *ast.UnaryOperationExpr:
		if e.Op == opcode.Plus {
			return f.resolve(term{expr: e.V})
		}
	case *ast.ColumnNameExpr:
		if c := f.names.resolved[e]; c != nil {
			return term{column: c}
		}
		return f.resolve(f.aliases[e])
	}
	return t
}

// trace visits the expressions and the tables' columns that a term stands for, through any derived tables.
func (f *equationFinder) trace(t term, visit func(term)) {
	t = f.resolve(t)
	c := t.column
	if c == nil || c.source.table != nil {
		visit(t)
		return
	}
	if slices.Contains(f.following, c) {
		return
	}
	f.following = append(f.following, c)
	queries := f.derived[strings.ToLower(c.source.alias)]
	for query, b := range f.blockOf {
		if b == c.source.query { // only a UNION must go by its name, which others may share
			queries = []ast.Node{query}
		}
	}
	if len(queries) == 0 {
		visit(term{})
	}
	for _, query := range queries {
		for _, result := range f.results(query, slices.Index(c.source.columns, c)) {
			f.trace(result, visit)
		}
	}
	f.following = f.following[:len(f.following)-1]
}

// results returns what each SELECT of a query gives at a position.
func (f *equationFinder) results(query ast.Node, at int) (all []term) {
	switch q := query.(type) {
	case *ast.SubqueryExpr:
		return f.results(q.Query, at)
	case *ast.SetOprStmt:
		return f.results(q.SelectList, at)
	case *ast.SetOprSelectList:
		for _, part := range q.Selects {
			all = append(all, f.results(part, at)...)
		}
		return all
	case *ast.SelectStmt:
		b := f.blockOf[q]
		if b == nil || at < 0 || at >= len(b.fields) {
			break
		}
		field := b.fields[at]
		if field.column != nil {
			return []term{{column: field.column}}
		}
		for _, written := range q.Fields.Fields {
			if written.WildCard == nil && f.syntax.tokenAt(written.Offset) == field.span.From {
				return []term{{expr: written.Expr}}
			}
		}
	}
	return []term{{}}
}
