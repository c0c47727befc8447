package plan

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	tidb "github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/opcode"
)

// This file tells whether the other side of an equation is surely an integer, or surely text. What it does not know is neither.

var (
	integerGivers = []string{"count", "bit_count", "length", "char_length", "character_length", "crc32", "last_insert_id", "sign", "ascii", "ord",
		"locate", "instr", "field", "find_in_set", "year", "month", "day", "dayofmonth", "hour", "minute", "second", "datediff", "timestampdiff", "to_days",
		"row_number", "rank", "dense_rank", "json_length", "inet_aton"}
	textGivers = []string{"concat", "concat_ws", "group_concat", "lower", "lcase", "upper", "ucase", "trim", "ltrim", "rtrim", "left", "right", "substring", "substr",
		"mid", "substring_index", "replace", "reverse", "repeat", "lpad", "rpad", "convert", "hex", "unhex", "md5", "sha1", "sha2", "to_base64", "from_base64",
		"uuid_to_bin", "bin_to_uuid", "inet6_aton", "json_unquote", "date_format", "elt"}
	// These give one of their arguments.
	choosingFunctions = []string{"min", "max", "any_value", "coalesce", "ifnull", "nullif", "greatest", "least"}
	// These give whole numbers for whole numbers. A DECIMAL without a fraction is printed as an integer is.
	wholeFunctions = []string{"sum", "abs", "mod", "floor", "ceil", "ceiling", "round", "truncate", "bit_and", "bit_or", "bit_xor"}
)

// fits reports whether a term is surely of the type of e's column, provided that the operands which it adds to e are.
// inside is true for a part of an expression.
func (f *equationFinder) fits(whole term, e *equation, inside bool) bool {
	fits := true
	f.trace(whole, func(t term) {
		switch {
		case t.expr != nil:
			fits = f.expressionFits(t.expr, e, inside) && fits
		case t.column == nil:
			fits = false
		case e.column.def.Bits > 0:
			def := t.column.def
			fits = fits && (def.Bits > 0 || def.Is("decimal") && strings.Contains(def.Type, ",0)")) && !strings.Contains(def.Type, "zerofill")
		default:
			def := t.column.def
			fits = fits && (def.Collation != "" || strings.HasSuffix(def.Kind, "binary") || strings.HasSuffix(def.Kind, "blob"))
		}
	})
	return fits
}

func (f *equationFinder) expressionFits(expr ast.ExprNode, e *equation, inside bool) bool {
	integer := e.column.def.Bits > 0
	all := func(parts ...ast.ExprNode) bool {
		return !slices.ContainsFunc(parts, func(part ast.ExprNode) bool { return part != nil && !f.fits(term{expr: part}, e, true) })
	}
	call := func(name string, args []ast.ExprNode) bool {
		switch name = strings.ToLower(name); {
		case name == "if" && len(args) > 0:
			return all(args[1:]...)
		case slices.Contains(choosingFunctions, name), integer && slices.Contains(wholeFunctions, name):
			return all(args...)
		}
		return integer && slices.Contains(integerGivers, name) || !integer && slices.Contains(textGivers, name)
	}
	if value, ok := f.syntax.operandOf(expr); ok && integer && inside {
		e.integers = append(e.integers, value)
		return true
	} else if ok {
		e.values = append(e.values, value)
		return true
	}
	switch n := expr.(type) {
	case ast.ValueExpr: // such as 0x02, or a string with a character set
		return integer == is[int64](n.GetValue())
	case *ast.SubqueryExpr:
		return !slices.ContainsFunc(f.results(n, 0), func(t term) bool { return !f.fits(t, e, true) })
	case *ast.UnaryOperationExpr:
		return integer && all(n.V)
	case *ast.BinaryOperationExpr:
		// The other operators give integers whatever their operands are.
		asOperands := slices.Contains([]opcode.Op{opcode.Plus, opcode.Minus, opcode.Mul, opcode.Mod, opcode.And, opcode.Or, opcode.Xor, opcode.LeftShift, opcode.RightShift}, n.Op)
		return integer && n.Op != opcode.Div && (!asOperands || all(n.L, n.R))
	case *ast.CaseExpr:
		return all(n.ElseClause) && !slices.ContainsFunc(n.WhenClauses, func(when *ast.WhenClause) bool { return !all(when.Result) })
	case *ast.SetCollationExpr:
		return !integer && all(n.Expr)
	case *ast.FuncCastExpr:
		kind := n.Tp.GetType()
		return integer && kind == tidb.TypeLonglong || !integer && (kind == tidb.TypeVarString || kind == tidb.TypeString)
	case *ast.FuncCallExpr:
		return n.Schema.O == "" && call(n.FnName.O, n.Args)
	case *ast.AggregateFuncExpr:
		return call(n.F, n.Args)
	case *ast.WindowFuncExpr:
		return call(n.Name, n.Args)
	}
	return false
}
