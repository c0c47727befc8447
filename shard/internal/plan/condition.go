package plan

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

func (a *analyzer) where(expr ast.ExprNode, written span, inside *scope) {
	inside.block.where = written
	if expr != nil {
		inside.block.filtersAfterJoin = !a.condition(expr, written, inside.block.sources, inside)
	}
}

// condition hands each conjunct of a WHERE or ON to the sources whose rows it
// can rule out. It reports whether each concerned a single, required source.
func (a *analyzer) condition(expr ast.ExprNode, written span, narrowed []*source, inside *scope) (allPushed bool) {
	allPushed = true
	a.syntax.eachConjunct(expr, written, func(conjunct ast.ExprNode, written span) {
		held := a.walk(conjunct, inside, inCondition)
		for _, s := range held.sources {
			if slices.Contains(narrowed, s) {
				a.conditions[s] = append(a.conditions[s], conjunct)
			}
		}
		if equality, ok := conjunct.(*ast.BinaryOperationExpr); ok && equality.Op == opcode.EQ {
			noteEquality(a.names.columnOf(equality.L), a.names.columnOf(equality.R), narrowed)
		}
		local := len(held.sources) == 1 && slices.Contains(narrowed, held.sources[0]) &&
			!held.outer && !held.subquery && !held.volatile && !held.inseparable
		if local && (!held.sources[0].nullable || a.names.rejectsNull(conjunct)) {
			held.sources[0].pushed = append(held.sources[0].pushed, written)
		}
		allPushed = allPushed && local && !held.sources[0].nullable
	})
	return allPushed
}

// eachConjunct visits the operands of the ANDs at the top of a condition.
func (x *syntax) eachConjunct(expr ast.ExprNode, written span, visit func(ast.ExprNode, span)) {
	switch e := expr.(type) {
	case *ast.ParenthesesExpr:
		if x.expect(x.text.Parenthesized(written)) {
			x.eachConjunct(e.Expr, x.text.Inside(written.From), visit)
		}
		return
	case *ast.BinaryOperationExpr:
		if e.Op != opcode.LogicAnd {
			break
		}
		if right := x.start(e.R); x.expect(x.text.Is(right-1, "AND", "&&") && written.Has(right)) {
			x.eachConjunct(e.L, span{From: written.From, To: right - 1}, visit)
			x.eachConjunct(e.R, span{From: right, To: written.To}, visit)
		}
		return
	}
	visit(expr, written)
}

// rejectsNull reports whether a condition surely fails for a row that an outer
// join made up. Only then may it filter the optional side before the join.
func (r *resolver) rejectsNull(expr ast.ExprNode) bool {
	switch e := expr.(type) {
	case *ast.BinaryOperationExpr:
		return isComparison(e.Op) && e.Op != opcode.NullEQ && (r.columnOf(e.L) != nil || r.columnOf(e.R) != nil)
	case *ast.PatternInExpr:
		return r.columnOf(e.Expr) != nil
	case *ast.PatternLikeOrIlikeExpr:
		return r.columnOf(e.Expr) != nil
	case *ast.BetweenExpr:
		return r.columnOf(e.Expr) != nil
	}
	return false
}

func isComparison(op opcode.Op) bool {
	return slices.Contains([]opcode.Op{opcode.EQ, opcode.NullEQ, opcode.NE, opcode.LT, opcode.LE, opcode.GT, opcode.GE}, op)
}

// noteEquality records the join that x = y is, for each side whose rows it can rule out.
func noteEquality(x, y *column, narrowed []*source) {
	if x == nil || y == nil || x.source == y.source {
		return
	}
	for _, j := range []join{{x, y}, {y, x}} {
		if slices.Contains(narrowed, j.own.source) {
			j.own.source.joins = append(j.own.source.joins, j)
		}
	}
}

// A join says that rows of own's source matter only where own equals other.
type join struct{ own, other *column }

// namesShard reports whether every value of c tells the shard of its row.
func (c *column) namesShard() bool {
	return c.source.sharded() && c.source.table.Layout.NamesShard(c.name)
}

// classifyJoins finds the sources that s sits beside, and the joins that can narrow it.
func (s *source) classifyJoins() {
	for _, j := range s.joins {
		other := j.other.source
		if s.sharded() && other.sharded() && layout.Aligned(layout.Column{Layout: s.table.Layout, Name: j.own.name}, layout.Column{Layout: other.table.Layout, Name: j.other.name}) {
			s.beside = append(s.beside, other)
		}
		if other.table != nil && !j.other.def.Enumerated() && !j.own.def.Enumerated() {
			s.feeds = append(s.feeds, j)
		}
	}
}

// neighbours returns s and all the sources that it sits beside, through any chain of joins.
func (s *source) neighbours() []*source {
	found := []*source{s}
	for i := 0; i < len(found); i++ {
		for _, t := range found[i].beside {
			found = including(found, t)
		}
	}
	return found
}

// equalColumns returns the other integer columns that joins make equal to c.
func (c *column) equalColumns() []*column {
	equal := []*column{c}
	for i := 0; i < len(equal) && c.def.Bits > 0; i++ {
		for _, j := range equal[i].source.joins {
			if j.own == equal[i] && j.other.source.table != nil && j.other.def.Bits > 0 {
				equal = including(equal, j.other)
			}
		}
	}
	return equal[1:]
}
