package plan

import "github.com/pingcap/tidb/pkg/parser/ast"

// The server flattens IN and EXISTS subqueries and simple derived tables into one join, and searches for the best
// order of its tables. A union of shards has no index or statistics by which to cut that search short, so each
// further one multiplies the time: a join of eight is planned in a fraction of a second, one of ten in many seconds.
const maxJoinedUnions = 8

// noLimit changes no result, but keeps the server from flattening a derived table.
const noLimit = " LIMIT 18446744073709551615"

// joinSizes follows the joins that the server will make of a statement.
type joinSizes struct {
	apart  map[*block]bool // written so that the enclosing join sees one table
	unions map[*block]int  // by the outermost block of a join
}

// flattens reports whether the server may turn the subquery b, which the walker stands at, into a join.
func (w *walker) flattens(b *block) bool {
	switch w.parent(1).(type) {
	case *ast.PatternInExpr, *ast.ExistsSubqueryExpr, *ast.CompareSubqueryExpr:
		return !b.aggregated && !b.windowed && w.isConjunct()
	}
	return false
}

// isConjunct reports whether the walker's parent is a whole condition, apart from a NOT.
func (w *walker) isConjunct() bool {
	_, negated := w.parent(2).(*ast.UnaryOperationExpr)
	return w.parent(2) == nil || negated && w.parent(3) == nil
}

// nestedInJoin reports whether b would be flattened through two levels or more. Such a block is set apart,
// so that a chain of subqueries is a chain of small joins. EXISTS is not, as it stops at its first row.
func (b *block) nestedInJoin() bool {
	return !b.exists && b.joinedInto != nil && b.joinedInto.joinedInto != nil
}

// setApart notes that b is being written as a derived table that the server cannot flatten.
func (r *renderer) setApart(b *block) {
	if !r.joins.apart[b] && b.joinedInto != nil {
		mark(&r.joins.apart, b, true)
		r.countUnion(b.joinedInto)
	}
}

// countUnion adds a union to the join that b is part of. Outer joins are not counted: their order is mostly fixed.
func (r *renderer) countUnion(b *block) {
	for b.joinedInto != nil && !r.joins.apart[b] {
		b = b.joinedInto
	}
	mark(&r.joins.unions, b, r.joins.unions[b]+1)
	if r.joins.unions[b] > maxJoinedUnions {
		r.fail(r.unsupported("one join, with its IN and EXISTS subqueries, is past the limit of %d tables that each span shards, "+
			"which the server would take very long to plan; join by the shard key, narrow by it, or use several queries", maxJoinedUnions))
	}
}
