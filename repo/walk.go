package repo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/exact"
)

const (
	defaultPageSize = 100
	maxPageSize     = 10000
)

// A walk is a Query that has been checked against the table.
type walk struct {
	scan     scan
	filter   clause.Expression
	pageSize int
}

// newWalk reads the table's definition each time. A cached list of ENUM members, or a cached
// NOT NULL, would make pages skip rows after an ALTER TABLE.
func (r *Repo[T, ID]) newWalk(ctx context.Context, q Query) (walk, error) {
	if q.PageSize < 0 || q.PageSize > maxPageSize {
		return walk{}, fmt.Errorf("%w: the page size is %d; want 1 to %d", ErrBadQuery, q.PageSize, maxPageSize)
	}
	wanted, err := parseOrder(q.Order, r.model)
	if err != nil {
		return walk{}, err
	}
	t, err := inspectTable(r.session(ctx), r.model.Table)
	if err != nil {
		return walk{}, err
	}
	scan, err := t.chooseScan(wanted, fixedColumns(q.Where), r.idField.DBName)
	return walk{scan, q.Where, cmp.Or(q.PageSize, defaultPageSize)}, err
}

// readPage returns the rows after from, and the position of the last one unless it is the end. Positions
// are not taken from the model's fields, which can lose NULLs and digits, and which a hook can rewrite.
func (r *Repo[T, ID]) readPage(ctx context.Context, w walk, from position) ([]T, position, error) {
	ids, positions, err := r.nextEntries(ctx, w, from)
	if err != nil {
		return nil, nil, err
	}
	var last position
	if len(ids) > w.pageSize {
		ids, last = ids[:w.pageSize], positions[w.pageSize-1]
	}
	byID, err := r.load(ctx, ids, w.filter)
	if err != nil {
		return nil, nil, err
	}
	rows := make([]T, 0, len(ids))
	for _, id := range ids {
		if row, ok := byID[id]; ok {
			rows = append(rows, row)
		}
	}
	return rows, last, nil
}

// nextEntries returns the index entries after from: a page of them and one more. The ORDER BY leaves
// out the keys that are held to one value, because with them the server sorts all the remaining rows.
func (r *Repo[T, ID]) nextEntries(ctx context.Context, w walk, from position) ([]ID, []position, error) {
	after, held := w.scan.order.after(from)
	// MariaDB does not know that a unique index goes on in ID order. Only NULLs
	// tie in one, so without them the ID is not needed.
	if held < w.scan.uniqueKeys {
		ids, positions, err := r.readIndex(ctx, w, after, w.scan.order[held:w.scan.uniqueKeys].orderBy())
		if !slices.ContainsFunc(positions, position.hasNull) {
			return ids, positions, err
		}
	}
	by := w.scan.order[held:].orderBy()
	// MySQL reads the NULLs of a unique index forwards when it is asked for
	// backwards. An expression makes it sort them.
	if w.scan.uniqueKeys > 0 && w.scan.order[len(w.scan.order)-1].term.desc {
		by[len(by)-1].SQL = "COALESCE(?) DESC"
	}
	return r.readIndex(ctx, w, after, by)
}

// readIndex forces the index, as the optimizer may prefer one that makes it
// sort or skip every earlier row.
func (r *Repo[T, ID]) readIndex(ctx context.Context, w walk, after clause.Expression, by []clause.Expr) (ids []ID, positions []position, err error) {
	db := r.session(ctx).Model(new(T)).
		Table("? FORCE INDEX (?)", clause.Table{Name: r.model.Table}, clause.Column{Name: w.scan.index}).
		Clauses(clause.Select{Expression: w.selection(r.idField.DBName)}, clause.OrderBy{Expression: join(by, ", ")}).
		Limit(w.pageSize + 1)
	rows, err := where(where(db, w.filter), after).Rows()
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()

	for rows.Next() {
		var id ID
		at := make(position, len(w.scan.order))
		targets := []any{&id, new(bool)}
		for i := range at {
			targets = append(targets, (*any)(&at[i]))
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, nil, err
		}
		for i, key := range w.scan.order {
			if at[i], err = key.typ.carried.Carry(at[i]); err != nil {
				return nil, nil, err
			}
		}
		ids, positions = append(ids, id), append(positions, at)
	}
	return ids, positions, rows.Err()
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
