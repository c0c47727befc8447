package plan

import (
	"cmp"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/internal/lists"
)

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
	a.syntax.expect(false)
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
		columns, _ := a.query(part, outer)
		if i == 0 {
			result.columns = lists.Map(columns, func(c *column) *column { return &column{name: c.name, source: result} })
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
		cte.columns = lists.Map(definition.ColNameList, func(name ast.CIStr) *column { return &column{name: nameOf(name)} })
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

func (x *syntax) startsClause(i int) bool {
	text := x.text
	return text.Is(i, "FROM", "WHERE", "HAVING", "LIMIT", "INTO", "UNION", "EXCEPT", "INTERSECT", "LOCK", "PROCEDURE", "FETCH") ||
		text.Is(i, "GROUP", "ORDER") && !text.Is(i-1, "FOR") ||
		text.Is(i, "WINDOW") && text.Is(i+2, "AS") ||
		text.Is(i, "FOR") && text.Is(i+1, "UPDATE", "SHARE") ||
		text.Is(i, "ON") && text.Is(i+1, "DUPLICATE") && text.Is(i+2, "KEY")
}

// cutClauses reads from token at to the end of the block. The flags say which
// closing clauses are the block's own rather than those of a UNION around it.
func (x *syntax) cutClauses(at int, hasOrder, hasLimit bool) (c clauses) {
	text := x.text
	next := func(present bool, keywords int) span {
		s := span{From: at, To: at}
		if present {
			s = span{From: at + keywords, To: text.Find(span{From: at + keywords, To: x.end}, x.startsClause)}
		}
		at = s.To
		return s
	}
	c.fields = next(true, 0)
	c.from = next(text.Is(at, "FROM"), 1)
	c.where = next(text.Is(at, "WHERE"), 1)
	c.group = next(text.Is(at, "GROUP"), 2)
	c.having = next(text.Is(at, "HAVING"), 1)
	c.window = next(text.Is(at, "WINDOW"), 1)
	c.order = next(hasOrder && text.Is(at, "ORDER"), 2)
	c.limit = next(hasLimit && text.Is(at, "LIMIT"), 1)
	c.end = next(text.Is(at, "FOR", "LOCK"), 1).To
	c.lock = span{From: c.limit.To, To: c.end} // with its keywords
	return c
}

func (a *analyzer) selectBlock(s *ast.SelectStmt, outer *scope) *block {
	b := &block{distinct: s.Distinct, depth: a.depth}
	if s.Kind != ast.SelectStmtKindSelect || s.SelectIntoOpt != nil {
		a.errs.refuse("TABLE, VALUES and SELECT .. INTO are not routed; use a plain SELECT")
	}
	if a.errs.err != nil {
		return b
	}
	text := a.text
	firstField := a.syntax.tokenAt(s.Fields.Fields[0].Offset)
	keyword := firstField - 1
	for keyword > 0 && !text.Is(keyword, "SELECT") {
		keyword--
	}
	c := a.syntax.cutClauses(firstField, s.OrderBy != nil, s.Limit != nil)
	if !a.syntax.expect(text.Is(keyword, "SELECT") && (s.Where == nil) == c.where.Empty()) {
		return b
	}
	b.span, b.options = span{From: keyword, To: c.end}, span{From: keyword, To: firstField}
	b.hint, b.countsAll = hintAfter(text, keyword), text.Contains(b.options, "SQL_CALC_FOUND_ROWS")
	if a.depth == 0 && a.plan.isQuery && !a.hinted {
		a.plan.hint, a.plan.TimeLimit, a.hinted = b.hint, timeLimit(b.hint, text.Mode), true
	}
	a.plan.edits.at(keyword).block, a.blockOf[s] = b, b
	inside := &scope{parent: outer, block: b}
	nestedFrom := len(a.plan.sources)

	var star []*column
	if s.From != nil {
		star = a.from(s.From, c.from, inside)
	}
	a.where(s.Where, c.where, inside)
	a.fields(s.Fields.Fields, c.fields, star, inside)
	if s.GroupBy != nil {
		b.rollup = s.GroupBy.Rollup
		if b.rollup {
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
	b.nested = slices.DeleteFunc(slices.Clone(a.plan.sources[nestedFrom:]), func(s *source) bool { return s.block == b })
}
