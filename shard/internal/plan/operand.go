package plan

import (
	"database/sql/driver"
	"strconv"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// An operand is a literal or a placeholder.
type operand struct {
	param   int // counted from 1; 0 for a literal
	literal driver.Value
}

func literal(value driver.Value) operand { return operand{literal: value} }

func (o operand) value(args []driver.NamedValue) driver.Value {
	if o.param > 0 {
		return args[o.param-1].Value
	}
	return o.literal
}

// exact is false for a decimal literal, which an operand holds only as a float.
func (o operand) exact() bool {
	_, rounded := o.literal.(float64)
	return !rounded
}

// operandAt reads the tokens of s, if they are exactly one operand.
func operandAt(text *sqltext.Text, s span) (operand, bool) {
	for text.Parenthesized(s) {
		s = text.Inside(s.From)
	}
	sign := ""
	if text.Is(s.From, "-", "+") && text.Kind(s.From+1) == sqltext.Number {
		sign, s.From = text.Token(s.From), s.From+1
	}
	if s.To != s.From+1 {
		return operand{}, false
	}
	switch text.Kind(s.From) {
	case sqltext.Param:
		return operand{param: text.Ordinal(s.From) + 1}, true
	case sqltext.String:
		return literal(text.Value(s.From)), true
	case sqltext.Number:
		written := sign + text.Token(s.From)
		if number, ok := layout.ParseInt(written); ok {
			return literal(number.Value()), true
		}
		number, err := strconv.ParseFloat(written, 64)
		return literal(number), err == nil
	}
	return literal(nil), text.Is(s.From, "NULL")
}

func (x *syntax) operandOf(expr ast.ExprNode) (operand, bool) {
	expr = unparenthesized(expr)
	value, length := expr, 1
	if signed, ok := expr.(*ast.UnaryOperationExpr); ok {
		value, length = signed.V, 2
	}
	if !is[ast.ValueExpr](value) {
		return operand{}, false
	}
	at := x.start(expr)
	// Adjacent strings are one literal, and a word before one changes its meaning.
	if x.text.Kind(at+length) == sqltext.String {
		return operand{}, false
	}
	return operandAt(x.text, span{From: at, To: at + length})
}
