package plan

import (
	"cmp"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

// MySQL 8.4 has two faults with an IN subquery that reads a derived table, as a UNION of shards, an import or a pushdown is.
// The caller's own text has no such table, so the plugin must write around them.

// mergesWrongly reports whether the inner level of a subquery's pushdown must be kept from being merged into the outer.
// If it has an expression, the server may go on to make a join of the subquery, and lose the comparison with that.
func (p *Plan) mergesWrongly(b *block, s *pushdown) bool {
	if p.env.Mode.MariaDB || b.depth == 0 || b.exists {
		return false
	}
	for key := range s.atomOf {
		if key.column == nil {
			return true
		}
	}
	return false
}

// The other fault is in "(a, b) IN (SELECT ..)". The server makes an index on one of the derived table's columns, and then does not
// compare the others. It takes that shortcut only for a single table, so the subquery's result is joined with a table of one row.

// A rowSubquery is one with several columns, in which a row is looked for.
type rowSubquery struct {
	span  span // with its parentheses
	width int
}

// noteRowSubquery comes after a subquery has been found to have that many columns.
func (w *walker) noteRowSubquery(n *ast.SubqueryExpr, width int) {
	var row ast.ExprNode
	switch test := w.parent(1).(type) {
	case *ast.PatternInExpr:
		row = test.Expr
	case *ast.CompareSubqueryExpr:
		row = test.L
	}
	if row == nil || row == ast.ExprNode(n) {
		return
	}
	if values, isRow := elements(row); isRow { // the columns behind a * may not be known
		width = len(values)
	}
	switch at, p := w.syntax.start(n), w.queries.plan; {
	case width <= 1 || p.env.Mode.MariaDB:
	case p.env.Vitess: // vtgate runs the subquery first, and keeps only its first column
		p.hazard.form = cmp.Or(p.hazard.form, "a row of values IN a subquery")
	case w.syntax.expect(w.text.Is(at, "(")):
		p.edits.at(at).rows = &rowSubquery{span{From: at, To: w.text.After(at)}, width}
	}
}

// rowSubquery writes the join, and reports whether the subquery may read a derived table of the plugin's, which calls for it.
func (r *renderer) rowSubquery(q *rowSubquery) bool {
	p := r.plan
	isDerived := func(s *source) bool {
		return (q.span.Has(s.span.From) || p.text.Mentions(p.text.All(), "WITH")) && (r.shards.several(s) || r.shards.imported(s) || p.imports.covers(s.span.From))
	}
	if r.shards.describing || !slices.ContainsFunc(p.sources, isDerived) && !slices.ContainsFunc(p.joinable, isDerived) {
		return false
	}
	r.out.write("(SELECT _gs_row.* FROM ((")
	r.emit(r.text.Inside(q.span.From))
	r.out.write(")", noLimit, ") AS _gs_row (") // merged, it would meet the first fault
	for i := range r.out.list(",", q.width) {
		r.out.write(atomName(i))
	}
	r.out.write("),(SELECT 1) AS _gs_one)")
	return true
}
