package repo

import (
	"cmp"
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/exact"
)

// An entry is a row as the index has it.
type entry[ID comparable] struct {
	id ID
	at position
}

// A reader reads the index entries of one page of a walk.
type reader[ID comparable] struct {
	walk            walk
	db              *gorm.DB // with the model and the call's context
	table, idColumn string
}

// next returns the n entries after from, or fewer at the end.
func (r reader[ID]) next(from position, n int) ([]entry[ID], error) {
	if r.walk.vitess {
		return r.nextOnVitess(from, n)
	}
	after, held := r.walk.scan.order.after(from)
	return r.inRange(after, held, n)
}

// inRange returns the first n entries that meet a condition, which holds some leading keys to one value each.
// The ORDER BY leaves those out, because with them the server sorts all the remaining rows.
func (r reader[ID]) inRange(condition clause.Expression, held, n int) ([]entry[ID], error) {
	s := r.walk.scan
	// MariaDB does not know that a unique index goes on in ID order. Only NULLs
	// tie in one, so without them the ID is not needed.
	if held < s.uniqueKeys {
		keys := s.order[held:s.uniqueKeys]
		if r.walk.vitess { // which runs on MySQL, and whose shards may each have a value once
			keys = s.order[held:]
		}
		entries, err := r.read(condition, keys.orderBy(), n)
		if !slices.ContainsFunc(entries, func(e entry[ID]) bool { return e.at.hasNull() }) {
			return entries, err
		}
	}
	by := s.order[held:].orderBy()
	// MySQL reads the NULLs of a unique index forwards when it is asked for
	// backwards. An expression makes it sort them.
	if s.uniqueKeys > 0 && s.order[len(s.order)-1].term.desc {
		by[len(by)-1].SQL = "COALESCE(?) DESC"
	}
	return r.read(condition, by, n)
}

// read forces the index, as the optimizer may prefer one that makes it
// sort or skip every earlier row.
func (r reader[ID]) read(condition clause.Expression, by []clause.Expr, n int) (entries []entry[ID], err error) {
	w := r.walk
	db := r.db.Session(&gorm.Session{}).
		Table("? FORCE INDEX (?)", clause.Table{Name: r.table}, clause.Column{Name: w.scan.index}).
		Clauses(clause.Select{Expression: w.selection(r.idColumn)}, clause.OrderBy{Expression: join(by, ", ")}).
		Limit(n)
	rows, err := where(where(db, w.filter), condition).Rows()
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	for rows.Next() {
		e := entry[ID]{at: make(position, len(w.scan.order))}
		targets := []any{&e.id, new(bool)}
		for i := range e.at {
			targets = append(targets, (*any)(&e.at[i]))
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		for i, key := range w.scan.order {
			if e.at[i], err = key.typ.carried.Carry(e.at[i]); err != nil {
				return nil, err
			}
		}
		entries = append(entries, e)
	}
	return entries, rows.Err()
}

// selection is a row's ID, an unused flag, and its position. The flag is there to read a column outside the
// index. If the index covered the query, MySQL could choose to read it from the start instead of by ranges.
func (w walk) selection(idColumn string) clause.Expr {
	items := []clause.Expr{
		{SQL: "?", Vars: []any{column(idColumn)}},
		{SQL: "? IS NULL AS ignored_flag", Vars: []any{column(cmp.Or(w.scan.outside, idColumn))}},
	}
	for i, key := range w.scan.order {
		items = append(items, withColumn(exact.Expr{SQL: fmt.Sprintf("%s AS position_%d", key.typ.carried.Read(columnMark), i)}, key.term.name))
	}
	return join(items, ", ")
}
