package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// An UPDATE of one table makes its assignments from left to right, so a later one reads the new value of an earlier one.
// An UPDATE that the server runs as a join may read the old value instead, and shards change the server's plan.
const oldOrNew = "SET reads a column that it has just changed, and beside a join or subquery the server's plan decides if that is the old or the new value; " +
	"repeat the expression for the new value, or read the column before setting it for the old"

// checkReadsOfAssigned makes sure that the answer does not depend on the server's plan. Either the order is certain, or
// old and new are the same, as they are when GORM assigns the foreign key of a loaded association.
func (a *changeAnalyzer) checkReadsOfAssigned(list []*ast.Assignment) {
	c := a.change
	// With one mention of a sharded table, the server's plan is as good as the one for a plain table.
	certain := len(a.plan.sources) == 1 || a.assignsInOrder()
	for _, read := range a.readsOfAssigned(list) {
		// A subquery can sit beside a row by its key only as long as the key stays.
		places := len(a.plan.sources) > 1 && read.source.sharded() && read.source.table.Layout.Places(read.name)
		if certain && !places {
			a.forgetJoinsTo(read)
			continue
		}
		assignments := 0
		for _, n := range list {
			if set, _ := a.names.find(a.inside, n.Column); set == read {
				assignments++
			}
		}
		set := c.assignedTo(read.source, read.name)
		if set == nil || !set.known || assignments > 1 {
			a.errs.refuse(oldOrNew)
			return
		}
		c.moves = append(c.moves, move{column: read, value: set.value, unchanged: true})
	}
}

// readsOfAssigned returns the columns that an assignment uses after an earlier one has set them, in the order of the SET.
func (a *changeAnalyzer) readsOfAssigned(list []*ast.Assignment) []*column {
	written, setUpTo := a.text.List(a.change.sets), map[*column]int{}
	if !a.syntax.expect(len(written) == len(list)) {
		return nil
	}
	for i, n := range slices.Backward(list) { // the first of two that set a column counts
		if set, _ := a.names.find(a.inside, n.Column); set != a.names.columnOf(n.Expr) {
			setUpTo[set] = written[i].To
		}
	}
	found := map[*column]bool{}
	for reference, read := range a.names.resolved {
		if from, isSet := setUpTo[read]; isSet && (span{From: from, To: a.change.sets.To}).Has(a.syntax.start(reference)) {
			found[read] = true
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(x, y *column) int { return setUpTo[x] - setUpTo[y] })
}

// assignsInOrder reports whether the server runs the UPDATE as one of a single table. It may make a join of a subquery
// outside the SET, and MariaDB does so of any that reads the table which is written.
func (a *changeAnalyzer) assignsInOrder() bool {
	c := a.change
	if len(c.block.sources) != 1 || !c.with.Empty() || a.text.Mentions(span{From: c.sets.To, To: a.syntax.end}, "SELECT") {
		return false
	}
	target := c.block.sources[0].table
	return target != nil && !slices.ContainsFunc(a.text.Tables(), func(ref sqltext.TableRef) bool {
		return c.sets.Has(ref.At) && strings.EqualFold(ref.Name, target.Name)
	})
}

// forgetJoinsTo keeps the WHERE, which speaks of a column's old value, from choosing the shards of a subquery that reads
// the new one.
func (a *changeAnalyzer) forgetJoinsTo(c *column) {
	for _, b := range a.queries.blocks {
		for _, s := range b.sources {
			s.joins = slices.DeleteFunc(s.joins, func(j join) bool { return j.other == c && a.change.sets.Has(b.span.From) })
		}
	}
}
