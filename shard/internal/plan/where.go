package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A whereClause writes the conditions of one WHERE, or nothing if there are none.
type whereClause struct {
	r       *renderer
	started bool
}

// newWhere starts a WHERE with those of the caller's conditions that are not empty.
func newWhere(r *renderer, conditions ...span) whereClause {
	where := whereClause{r: r}
	for _, condition := range conditions {
		if !condition.Empty() {
			where.and(func() { r.emit(condition) })
		}
	}
	return where
}

func (w *whereClause) and(write func()) {
	if w.started {
		w.r.out.write(" AND (")
	} else {
		w.r.out.write(" WHERE (")
	}
	w.started = true
	write()
	w.r.out.write(")")
}

// andPicked adds that a row of s is one of those that were picked from the shard at hand.
func (w *whereClause) andPicked(s *source) {
	r := w.r
	var columns []string
	for _, name := range s.table.Primary {
		column := sqltext.Quote(name)
		if len(s.block.sources) > 1 && r.plan.Updates() {
			column = sqltext.Quote(s.alias) + "." + column
		}
		columns = append(columns, column)
	}
	w.and(func() { matchRows(&r.out, columns, r.shards.picked[r.shards.of(s)[0]]) })
}

// matchRows writes the condition that the columns have the values of one of the rows.
func matchRows(out *writer, columns []string, rows [][]driver.Value) {
	switch {
	case len(rows) == 0:
		out.write("FALSE")
	case listable(rows):
		out.write("(", strings.Join(columns, ","), ") IN ((")
		for i := range out.list("),(", len(rows)) {
			for at := range out.list(",", len(rows[i])) {
				out.bind(rows[i][at])
			}
		}
		out.write("))")
	default:
		for i := range out.list(" OR ", len(rows)) {
			out.expr(exact.Match(columns, rows[i]))
		}
	}
}

// listable reports whether IN can name the rows. That is better than OR, whose cost for each row grows with their number.
func listable(rows [][]driver.Value) bool {
	return !slices.ContainsFunc(rows, func(row []driver.Value) bool {
		return slices.ContainsFunc(row, func(value driver.Value) bool { return !exact.Listable(value) })
	})
}
