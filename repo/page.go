package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/anyshard"
	"github.com/gormshard/gormshard/internal/lists"
)

var (
	// ErrBadCursor means that a cursor is damaged, or belongs to another table,
	// order or version. Start again from the first page.
	ErrBadCursor = errors.New("bad cursor")

	// ErrBadQuery means that a Query is malformed, or that no index gives its order.
	ErrBadQuery = errors.New("bad query")
)

// A Query selects and orders rows for [Repo.Page] and [Repo.All]. The zero
// Query is every row, in ID order.
type Query struct {
	// Order lists columns or fields, each with an optional direction, as in
	// "status, created_at desc". An index must start with them, in those
	// directions; one that is all ascending serves all descending too. Ties go
	// by the rest of that index, which ends with the ID.
	Order string

	// Where is an optional filter, such as gorm.Expr("total > ?", 100). Columns
	// that it fixes with a [clause.Eq], alone or in a [clause.And], may come
	// before those of Order in the index.
	Where clause.Expression

	// PageSize is how many rows are read at a time, up to 10,000. Zero means 100.
	PageSize int
}

// Page returns the rows that follow cursor, and the cursor of the next page.
// An empty cursor asks for the first page; an empty next marks the last. A page
// is short of q.PageSize only at the end, or if rows go while it is being read.
//
// A cursor is URL-safe and does not expire. It is neither secret nor signed: it
// holds the values that its page's last row is ordered by.
func (r *Repo[T, ID]) Page(ctx context.Context, q Query, cursor string) (rows []T, next string, err error) {
	w, err := r.newWalk(ctx, q)
	if err != nil {
		return nil, "", r.describe("page", err)
	}
	var from position
	if cursor != "" {
		if from, err = decodeCursor(cursor, r.model.Table, w.scan.order); err != nil {
			return nil, "", r.describe("page", err)
		}
	}
	rows, last, err := r.readPage(ctx, w, from)
	if last != nil {
		next = encodeCursor(last, r.model.Table, w.scan.order)
	}
	return rows, next, r.describe("page", err)
}

// All yields every row of q, a page at a time. No connection is held while the
// loop's body runs. An error is yielded once, with a zero row, and ends the loop.
//
// Outside a transaction it is not a snapshot: a row whose place in the order
// changes meanwhile may be missed or seen twice. Every other row is seen once.
func (r *Repo[T, ID]) All(ctx context.Context, q Query) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		w, err := r.newWalk(ctx, q)
		var from position
		for err == nil {
			var rows []T
			rows, from, err = r.readPage(ctx, w, from)
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			if err == nil && from == nil {
				return
			}
		}
		var none T
		yield(none, r.describe("page", err))
	}
}

const (
	defaultPageSize = 100
	maxPageSize     = 10000
)

// A walk is a Query that has been checked against the table.
type walk struct {
	scan     scan
	filter   clause.Expression
	pageSize int
	vitess   bool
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
	t, err := inspectTable(r.session(anyshard.Allow(ctx)), r.model.Table)
	if err != nil {
		return walk{}, err
	}
	scan, err := t.chooseScan(wanted, fixedColumns(q.Where), r.idField.DBName)
	if err != nil {
		return walk{}, err
	}
	vitess, err := r.server.isVitess(r.session(ctx))
	return walk{scan, q.Where, cmp.Or(q.PageSize, defaultPageSize), vitess}, err
}

// readPage returns the rows after from, and the position of the last one unless it is the end. Positions
// are not taken from the model's fields, which can lose NULLs and digits, and which a hook can rewrite.
func (r *Repo[T, ID]) readPage(ctx context.Context, w walk, from position) ([]T, position, error) {
	entries, err := reader[ID]{w, r.session(ctx).Model(new(T)), r.model.Table, r.idField.DBName}.next(from, w.pageSize+1)
	if err != nil {
		return nil, nil, err
	}
	var last position
	if len(entries) > w.pageSize {
		entries, last = entries[:w.pageSize], entries[w.pageSize-1].at
	}
	ids := lists.Map(entries, func(e entry[ID]) ID { return e.id })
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
