package plan

import (
	"cmp"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// MySQL 8.4 has two faults with an IN subquery that reads a derived table, as a UNION of shards, an import or a pushdown is.
// The caller's own text has no such table, so the plugin must write around them.

// soughtIn returns what IN, ANY or ALL compares with the rows of the subquery that the walker stands at, or nil.
func (w *walker) soughtIn(n *ast.SubqueryExpr) (sought ast.ExprNode) {
	switch test := w.parent(1).(type) {
	case *ast.PatternInExpr:
		sought = test.Expr
	case *ast.CompareSubqueryExpr:
		sought = test.L
	}
	if sought == ast.ExprNode(n) {
		return nil
	}
	return sought
}

// noteSearched marks the blocks of such a subquery, which has that many columns.
func (w *walker) noteSearched(sought ast.ExprNode, blocks []*block, width int) {
	p := w.queries.plan
	if _, isRow := elements(sought); p.env.Vitess && (isRow || width > 1) { // vtgate runs the subquery first, and keeps only its first column
		p.hazard.form = cmp.Or(p.hazard.form, "a row of values IN a subquery")
	}
	for _, b := range blocks {
		if b.depth == w.queries.depth+1 { // and not deeper inside it
			b.searched = !p.env.Mode.MariaDB && !p.env.Vitess
		}
	}
}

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

// In the other fault, the server makes an index on one of the derived table's columns, and looks the value up there. It then
// drops every other condition: the subquery's WHERE, and the comparison of a row's further columns. It takes that shortcut
// only for a single table, so the subquery gets a second one, of one row.
const oneRow = ",(SELECT 1) AS _gs_one"

// needsOneRow reports whether a block that keeps the caller's text has a single table that may be a derived one of the plugin's.
func (r *renderer) needsOneRow(b *block) bool {
	if !b.searched || len(b.sources) != 1 || r.shards.describing {
		return false
	}
	p, only := r.plan, b.sources[0]
	isDerived := func(s *source) bool {
		return (s == only || only.table == nil) && (r.gathering || r.shards.several(s) || r.shards.imported(s) || p.imports.covers(s.span.From))
	}
	return slices.ContainsFunc(p.sources, isDerived) || slices.ContainsFunc(p.joinable, isDerived)
}

// keepStar writes a block's * so that it leaves out the column of oneRow.
func (r *renderer) keepStar(b *block) {
	if r.needsOneRow(b) {
		r.out.write(" ", sqltext.Quote(b.sources[0].alias), ".")
	}
	r.out.write("*")
}
