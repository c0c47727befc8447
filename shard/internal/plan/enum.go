package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// An enumUse is a use of an ENUM or SET column in which its type matters. A UNION turns such a column into a
// string, which sorts by its text and counts as 0 in arithmetic. So an ordering is rewritten, and a number refused.
type enumUse struct {
	column   *column
	ordering bool
	numeric  bool      // the member's number may matter
	extreme  bool      // the use is of the column's MIN or MAX
	compared []operand // it matters if one of these is not a string
}

var (
	textAggregates = []string{"count", "min", "max", "group_concat", "json_arrayagg", "json_objectagg"}
	textFunctions  = []string{"concat", "concat_ws", "upper", "lower", "length", "char_length",
		"find_in_set", "grouping", "left", "right", "substring", "substr", "replace", "trim"}
	// passingFunctions give one of their arguments, which on MySQL keeps its number.
	passingFunctions = []string{"coalesce", "ifnull", "any_value"}
)

// noteEnum notes and returns the use of c, if it is an ENUM or SET whose type matters in n's place.
func (w *walker) noteEnum(c *column, n ast.ExprNode, written span) *enumUse {
	if !c.def.Enumerated() {
		return nil
	}
	var others []ast.ExprNode
	numeric := false
	n, up, extreme := w.outermostCarrier(n)
	switch parent := w.parent(up).(type) {
	case nil:
		numeric = w.in == inCondition || w.in == inHaving || w.in == inOther
	case *ast.ByItem:
		_, ordered := w.parent(up + 1).(*ast.OrderByClause)
		numeric = ordered && extreme
		if ordered && up == 1 {
			w.queries.noteOrdering(c, written)
			return &enumUse{column: c, ordering: true}
		}
	case *ast.CaseExpr:
		others = lists.Map(parent.WhenClauses, func(when *ast.WhenClause) ast.ExprNode { return when.Expr })
	case *ast.IsNullExpr, *ast.PatternLikeOrIlikeExpr, *ast.PatternRegexpExpr, *ast.SetCollationExpr:
	case *ast.AggregateFuncExpr:
		byPosition := parent.Order != nil && slices.ContainsFunc(parent.Order.Items, func(by *ast.ByItem) bool { return is[*ast.PositionExpr](by.Expr) })
		numeric = !slices.Contains(textAggregates, strings.ToLower(parent.F)) || byPosition
	case *ast.WindowFuncExpr:
		numeric = !slices.Contains(textAggregates, strings.ToLower(parent.Name))
	case *ast.FuncCallExpr:
		numeric = !slices.Contains(textFunctions, parent.FnName.L)
	case *ast.BinaryOperationExpr:
		numeric, others = !isComparison(parent.Op), []ast.ExprNode{parent.L, parent.R}
	case *ast.PatternInExpr:
		numeric, others = parent.Sel != nil, append([]ast.ExprNode{parent.Expr}, parent.List...)
	case *ast.BetweenExpr:
		others = []ast.ExprNode{parent.Expr, parent.Left, parent.Right}
	default:
		numeric = true
	}
	use := &enumUse{column: c, numeric: numeric, extreme: extreme}
	for _, other := range others {
		if value, ok := w.syntax.operandOf(other); ok {
			use.compared = append(use.compared, value)
		} else if unparenthesized(other) != n && !w.isTextColumn(other) {
			use.numeric = true
		}
	}
	if !use.numeric && len(use.compared) == 0 {
		return nil
	}
	w.plan.enumUses = append(w.plan.enumUses, *use)
	return use
}

// outermostCarrier climbs from a column through the expressions that pass its value on, as COALESCE does.
// It returns the last, how far up that one's parent is, and whether MIN or MAX was among them.
func (w *walker) outermostCarrier(n ast.ExprNode) (carrier ast.ExprNode, up int, extreme bool) {
	for up = 1; ; up++ {
		passes := false
		switch parent := w.parent(up).(type) {
		case *ast.AggregateFuncExpr:
			passes = isExtreme(parent)
			extreme = extreme || passes
		case *ast.FuncCallExpr:
			passes = slices.Contains(passingFunctions, parent.FnName.L) || parent.FnName.L == "if" && unparenthesized(parent.Args[0]) != n
		case *ast.CaseExpr:
			passes = unparenthesized(parent.Value) != n
		case *ast.WhenClause:
			passes = unparenthesized(parent.Expr) != n
			if passes {
				up++
			}
		}
		if !passes {
			return n, up, extreme
		}
		n = w.parent(up).(ast.ExprNode)
	}
}

func isExtreme(call *ast.AggregateFuncExpr) bool {
	return strings.EqualFold(call.F, "min") || strings.EqualFold(call.F, "max")
}

// extremeMember returns the ENUM or SET column of which expr is the MIN or MAX, if there is one.
func (r *resolver) extremeMember(expr ast.ExprNode) *column {
	if call, ok := unparenthesized(expr).(*ast.AggregateFuncExpr); ok && isExtreme(call) {
		if c := r.columnOf(call.Args[0]); c != nil && c.def.Enumerated() {
			return c
		}
	}
	return nil
}

// noteCompared classes the columns of a subquery that IN, ANY or ALL compares with other.
func (w *walker) noteCompared(subquery *ast.SubqueryExpr, other ast.ExprNode, columns []*column) {
	if unparenthesized(other) == ast.ExprNode(subquery) || w.isTextColumn(other) {
		return
	}
	for _, c := range columns {
		if c.def.Enumerated() {
			value, isValue := w.syntax.operandOf(other)
			w.plan.enumUses = append(w.plan.enumUses, enumUse{column: c, compared: []operand{value}, numeric: !isValue})
		}
	}
}

func (w *walker) isTextColumn(expr ast.ExprNode) bool {
	reference, ok := unparenthesized(expr).(*ast.ColumnNameExpr)
	for in := w.scope; ok && in != nil; in = in.parent {
		if c, settled := w.names.find(in, reference.Name); settled {
			return c != nil && c.def != nil && c.def.Collation != ""
		}
	}
	return false
}

// rank returns an expression that orders value as the column's type would.
func rank(def *schema.Column, value string) string {
	charset := "utf8mb4"
	if def.ShownIn != "" { // the value loses the same characters as the names have
		charset, value = "binary", "CONVERT(CONVERT(CONVERT("+value+" USING utf8) USING "+def.ShownIn+") USING binary)"
	}
	var terms []string
	for _, name := range def.Members() {
		member := fmt.Sprintf("_%s X'%x'", charset, name)
		if strings.HasPrefix(def.Type, "set") {
			member = fmt.Sprintf("(FIND_IN_SET(%s,%s)>0)<<%d", member, value, len(terms))
		}
		terms = append(terms, member)
	}
	if strings.HasPrefix(def.Type, "set") {
		return "(" + strings.Join(terms, "|") + ")"
	}
	return fmt.Sprintf("IF(%s IS NULL,NULL,FIELD(%[1]s,%s))", value, strings.Join(terms, ","))
}

// check refuses a use that a string in the column's place would change.
func (use enumUse) check(args []driver.NamedValue, route *Route, errs *firstError) {
	route.RanksMembers = route.RanksMembers || use.ordering
	if def := use.column.def; use.ordering && def.ShownIn != "" {
		if names := slices.Sorted(slices.Values(def.Members())); len(slices.Compact(names)) < len(names) {
			errs.refuse("the server shows several members of %s alike, so merged rows cannot be ordered by it; order by %[1]s+0", use.column.name)
		}
	}
	numeric := use.numeric || slices.ContainsFunc(use.compared, func(o operand) bool {
		value := o.value(args)
		return value != nil && !is[string](value) && !is[[]byte](value)
	})
	if numeric {
		errs.refuse("%s is an ENUM or SET and may be used as a number after shards are merged; "+
			"compare it with strings, or select %[1]s+0 in a derived table", use.column.name)
	}
}
