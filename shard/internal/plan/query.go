package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

func (a *analyzer) rootQuery(node ast.Node) (columns []*column) {
	if subquery, ok := node.(*ast.SubqueryExpr); ok {
		node = subquery.Query
	}
	columns, a.root = a.query(node, nil)
	return columns
}

// query analyses a SELECT or a UNION. It returns the columns that it gives
// and, for a single SELECT, its block.
func (a *analyzer) query(node ast.Node, outer *scope) ([]*column, *block) {
	switch q := node.(type) {
	case *ast.SelectStmt:
		b := a.selectBlock(q, a.with(q.With, outer))
		columns := make([]*column, len(b.fields))
		for i, field := range b.fields {
			columns[i] = &column{name: field.name, givenBy: b}
			if origin := cmp.Or(field.column, field.member); origin != nil {
				columns[i].origin, columns[i].def = origin, origin.def
			}
		}
		return columns, b
	case *ast.SubqueryExpr:
		return a.query(q.Query, outer)
	case *ast.SetOprStmt:
		return a.setOperation([]ast.Node{q.SelectList}, q.OrderBy, a.with(q.With, outer)), nil
	case *ast.SetOprSelectList:
		return a.setOperation(q.Selects, q.OrderBy, a.with(q.With, outer)), nil
	}
	a.expect(false)
	return nil, nil
}

// innerQuery is query for a subquery, a derived table or a CTE.
func (a *analyzer) innerQuery(node ast.Node, outer *scope) ([]*column, *block) {
	a.depth++
	defer func() { a.depth-- }()
	return a.query(node, outer)
}

func (a *analyzer) setOperation(parts []ast.Node, order *ast.OrderByClause, outer *scope) []*column {
	result := &source{}
	for i, part := range parts {
		if columns, _ := a.query(part, outer); i == 0 {
			for _, c := range columns {
				result.columns = append(result.columns, &column{name: c.name, source: result})
			}
		}
	}
	if order != nil {
		result.block = &block{sources: []*source{result}}
		a.walk(order, &scope{parent: outer, block: result.block}, inOther)
	}
	return result.columns
}

func (a *analyzer) with(clause *ast.WithClause, outer *scope) *scope {
	if clause == nil {
		return outer
	}
	for _, definition := range clause.CTEs {
		cte := &commonTable{name: nameOf(definition.Name), open: true, scope: outer}
		for _, name := range definition.ColNameList {
			cte.columns = append(cte.columns, &column{name: nameOf(name)})
		}
		inside, after := outer, &scope{parent: outer, cte: cte}
		if clause.IsRecursive {
			inside = after
		}
		before := a.calls
		columns, query := a.innerQuery(definition.Query, inside)
		cte.changing = a.calls.changing > before.changing
		for i := range min(len(columns), len(cte.columns)) {
			columns[i].name = cte.columns[i].name
		}
		cte.columns, cte.query, cte.open, outer = columns, query, false, after
	}
	return outer
}

// clauses are the parts of a block, each without its keywords.
type clauses struct {
	fields, from, where, group, having, window, order, limit, lock span
	end                                                            int
}

func (a *analyzer) startsClause(i int) bool {
	text := a.text
	return text.Is(i, "FROM", "WHERE", "HAVING", "LIMIT", "INTO", "UNION", "EXCEPT", "INTERSECT", "LOCK", "PROCEDURE", "FETCH") ||
		text.Is(i, "GROUP", "ORDER") && !text.Is(i-1, "FOR") ||
		text.Is(i, "WINDOW") && text.Is(i+2, "AS") ||
		text.Is(i, "FOR") && text.Is(i+1, "UPDATE", "SHARE") ||
		text.Is(i, "ON") && text.Is(i+1, "DUPLICATE") && text.Is(i+2, "KEY")
}

// cutClauses reads from token at to the end of the block. The flags say which
// closing clauses are the block's own rather than those of a UNION around it.
func (a *analyzer) cutClauses(at int, hasOrder, hasLimit bool) clauses {
	var c clauses
	text := a.text
	next := func(keywords int) span {
		s := span{From: at + keywords, To: text.Find(span{From: at + keywords, To: a.end}, a.startsClause)}
		at = s.To
		return s
	}
	c.fields = next(0)
	for _, part := range []struct {
		word     string
		keywords int
		span     *span
		own      bool
	}{
		{"FROM", 1, &c.from, true}, {"WHERE", 1, &c.where, true}, {"GROUP", 2, &c.group, true}, {"HAVING", 1, &c.having, true},
		{"WINDOW", 1, &c.window, true}, {"ORDER", 2, &c.order, hasOrder}, {"LIMIT", 1, &c.limit, hasLimit},
	} {
		if *part.span = (span{From: at, To: at}); part.own && text.Is(at, part.word) {
			*part.span = next(part.keywords)
		}
	}
	if c.lock = (span{From: at, To: at}); text.Is(at, "FOR", "LOCK") {
		c.lock.To = next(1).To
	}
	c.end = at
	return c
}

func (a *analyzer) selectBlock(s *ast.SelectStmt, outer *scope) *block {
	b := &block{distinct: s.Distinct, depth: a.depth}
	if s.Kind != ast.SelectStmtKindSelect || s.SelectIntoOpt != nil {
		a.refuse("TABLE, VALUES and SELECT .. INTO are not routed; use a plain SELECT")
	}
	if a.err != nil {
		return b
	}
	text := a.text
	first := a.tokenAt(s.Fields.Fields[0].Offset)
	keyword := first - 1
	for keyword > 0 && !text.Is(keyword, "SELECT") {
		keyword--
	}
	c := a.cutClauses(first, s.OrderBy != nil, s.Limit != nil)
	if !a.expect(text.Is(keyword, "SELECT") && (s.Where == nil) == c.where.Empty()) {
		return b
	}
	b.span, b.options = span{From: keyword, To: c.end}, span{From: keyword, To: first}
	b.hint = hintAfter(text, keyword)
	if a.depth == 0 && a.isQuery && !a.hinted {
		a.readHints(b)
	}
	a.edits.at(keyword).block, a.blockOf[s] = b, b
	inside := &scope{parent: outer, block: b}
	nestedFrom := len(a.sources)

	var star []*column
	if s.From != nil {
		star = a.from(s.From, c.from, inside)
	}
	a.where(s.Where, c.where, inside)
	a.fields(s.Fields.Fields, c.fields, star, inside)
	if s.GroupBy != nil {
		if b.rollup = s.GroupBy.Rollup; b.rollup {
			c.group.To -= 2
		}
		b.aggregated, b.groups = true, a.byItems(s.GroupBy.Items, c.group, inside, inGroup)
	}
	if s.Having != nil {
		b.having = a.item(s.Having.Expr, c.having, inside, inHaving)
	}
	for i := range s.WindowSpecs {
		if b.windows == nil {
			b.windows = &item{span: c.window}
		}
		b.windows.content.leaves = append(b.windows.content.leaves, a.walk(&s.WindowSpecs[i], inside, inFields).leaves...)
	}
	a.closingClauses(s.OrderBy, s.Limit, c, inside)
	a.register(b, nestedFrom)
	return b
}

func (a *analyzer) closingClauses(order *ast.OrderByClause, parsed *ast.Limit, c clauses, inside *scope) {
	b := inside.block
	b.lock = c.lock
	// The parser moves the clauses of "(SELECT ..) ORDER BY .." inside.
	if order != nil && c.order.Empty() || parsed != nil && c.limit.Empty() || a.text.Is(c.end, "FETCH") {
		b.opaque, b.limit = true, &limit{}
		if order != nil {
			a.walk(order, inside, inOrder)
		}
		return
	}
	if order != nil {
		b.orders = a.byItems(order.Items, c.order, inside, inOrder)
	}
	if parsed == nil {
		return
	}
	count, offset := c.limit.From, -1
	if a.text.Is(count+1, ",") {
		count, offset = count+2, count
	} else if a.text.Is(count+1, "OFFSET") {
		offset = count + 2
	}
	b.limit = &limit{span: c.limit, offset: literal(int64(0))}
	b.limit.count, _ = operandAt(a.text, span{From: count, To: count + 1})
	if offset >= 0 {
		b.limit.offset, _ = operandAt(a.text, span{From: offset, To: offset + 1})
	}
}

// register notes a finished block, and the sharded sources read since nestedFrom.
func (a *analyzer) register(b *block, nestedFrom int) {
	a.blocks = append(a.blocks, b)
	for _, s := range a.sources[nestedFrom:] {
		if s.block != b {
			b.nested = append(b.nested, s)
		}
	}
}

func (a *analyzer) fields(parsed []*ast.SelectField, list span, star []*column, inside *scope) {
	b, spans := inside.block, a.text.List(list)
	if !a.expect(len(spans) == len(parsed)) {
		return
	}
	for i, field := range parsed {
		if field.WildCard != nil {
			a.wildcard(field.WildCard, spans[i], star, b)
			continue
		}
		expr := spans[i]
		if field.AsName.O != "" {
			if expr.To--; a.text.Is(expr.To-1, "AS") {
				expr.To--
			}
		}
		before := len(a.sources)
		it := a.item(field.Expr, expr, inside, inFields)
		switch reference, isColumn := unparenthesized(field.Expr).(*ast.ColumnNameExpr); {
		case field.AsName.O != "":
			it.name, it.named = a.text.Value(spans[i].To-1), true
		case isColumn:
			it.name, it.named = nameOf(reference.Name.Name), true
		case expr.To == expr.From+1:
			it.name = a.text.Value(expr.From)
		default:
			it.name = a.text.Slice(expr)
		}
		if !it.named {
			it.name = strings.Map(inName, it.name)
		}
		// Only the statement's own fields may have names longer than a column's.
		if !it.named && len(it.name) > layout.MaxNameLength && a.depth > 0 {
			it.name = "Name_exp_" + strconv.Itoa(len(b.fields)+1)
		} else if !it.named && len(it.name) > longestFieldName {
			it.name = strings.ToValidUTF8(it.name[:longestFieldName], "")
		}
		if !it.named && len(a.sources) > before {
			b.renamed = append(b.renamed, it)
		}
		b.fields = append(b.fields, it)
	}
}

const longestFieldName = 255 // bytes

func (a *analyzer) wildcard(w *ast.WildCardField, written span, star []*column, b *block) {
	if qualifier := nameOf(w.Table); qualifier != "" {
		at := slices.IndexFunc(b.sources, func(s *source) bool { return a.env.SameName(s.alias, qualifier) })
		if at < 0 {
			b.opaque = true
			return
		}
		star = visible(b.sources[at].columns)
		a.noteQualifier(written, b.sources[at])
	}
	for _, s := range b.sources {
		a.whole[s] = a.whole[s] || w.Table.O == "" || a.env.SameName(s.alias, nameOf(w.Table))
	}
	for _, c := range star {
		b.fields = append(b.fields, columnItem(c))
	}
}

func columnItem(c *column) *item {
	return &item{column: c, name: c.name, named: true, content: content{leaves: []leaf{{column: c}}}}
}

func visible(columns []*column) []*column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *column) bool {
		return c.source.table != nil && c.def.Invisible
	})
}

func (a *analyzer) byItems(parsed []*ast.ByItem, list span, inside *scope, in clause) []*item {
	b, spans := inside.block, a.text.List(list)
	if !a.expect(len(spans) == len(parsed)) {
		return nil
	}
	items := make([]*item, len(parsed))
	for i, by := range parsed {
		expr := spans[i]
		if a.text.Is(expr.To-1, "ASC", "DESC") {
			expr.To--
			b.opaque = b.opaque || in == inGroup
		}
		if field := a.fieldNamedBy(by.Expr, expr, inside, in); field != nil {
			items[i] = &item{span: expr, field: field, column: field.column}
		} else {
			items[i] = a.item(by.Expr, expr, inside, in)
		}
		if items[i].desc = by.Desc; in == inOrder {
			a.noteOrdering(items[i].column, expr)
			if member := items[i].target().member; member != nil {
				a.noteNumber(&column{name: member.name, def: member.def, origin: member, givenBy: b})
			}
		}
	}
	return items
}

// fieldNamedBy returns the field that a position or a bare alias stands for.
func (a *analyzer) fieldNamedBy(expr ast.ExprNode, written span, inside *scope, in clause) *item {
	b := inside.block
	switch e := unparenthesized(expr).(type) {
	case *ast.PositionExpr:
		if e.N >= 1 && e.N <= len(b.fields) && a.text.Kind(written.From) == sqltext.Number {
			return b.fields[e.N-1]
		}
		b.opaque = true
	case *ast.ColumnNameExpr:
		name := nameOf(e.Name.Name)
		if own, _ := a.findColumn(inside, "", name); e.Name.Table.O == "" && (in == inOrder || own == nil) {
			return b.field(name)
		}
	case ast.ValueExpr: // a bound or parenthesized number is a position on some servers
		b.opaque = b.opaque || !a.text.Is(written.From, "NULL")
	}
	return nil
}

func (b *block) field(name string) *item {
	for _, field := range b.fields {
		if strings.EqualFold(field.name, name) {
			return field
		}
	}
	return nil
}

func (a *analyzer) item(expr ast.ExprNode, written span, inside *scope, in clause) *item {
	if _, isPosition := expr.(*ast.PositionExpr); !isPosition {
		a.expect(written.Has(a.start(expr)))
	}
	it := &item{span: written, content: a.walk(expr, inside, in)}
	if c := a.columnOf(expr); c != nil && c.source.block == inside.block {
		it.column = c
	}
	it.member = a.extremeMember(expr)
	return it
}

func (a *analyzer) columnOf(expr ast.ExprNode) *column {
	reference, _ := unparenthesized(expr).(*ast.ColumnNameExpr)
	return a.resolved[reference]
}

func unparenthesized(expr ast.ExprNode) ast.ExprNode {
	for {
		inner, ok := expr.(*ast.ParenthesesExpr)
		if !ok {
			return expr
		}
		expr = inner.Expr
	}
}

// inName returns a character as the server puts it in the name of a field. Names are utf8mb3, which has no emoji.
func inName(c rune) rune {
	if utf8.RuneLen(c) == utf8.UTFMax {
		return '?'
	}
	return c
}
