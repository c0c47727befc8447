package plan

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"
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
