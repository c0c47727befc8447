package table

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

// BatchSize is how many keys go in one filter. From 1,000, MariaDB turns a list into a subquery.
const BatchSize = 500

// A Filter is a condition with its values.
type Filter = exact.Expr

// A Range is the keys above After and up to Through. A nil bound is open.
type Range struct{ After, Through Row }

// Keys matches the rows with these primary keys.
func (s *Shape) Keys(keys []Row) Filter { return AnyOf(s.KeyColumns(), keys) }

// AnyOf matches the rows that have one of some tuples in the columns.
func AnyOf(columns []*Column, tuples []Row) Filter {
	names := lists.Map(columns, (*Column).quoted)
	if first := values(columns, tuples[0]); len(first) == 1 && exact.Listable(first[0]) {
		parts := lists.Map(tuples, func(tuple Row) Filter { return exact.Write(columns[0].value(tuple[0])) })
		return exact.Join(",", parts...).Between(names[0]+" IN (", ")")
	}
	parts := lists.Map(tuples, func(tuple Row) Filter { return exact.Match(names, values(columns, tuple)) })
	return exact.Join(" OR ", parts...)
}

// Within matches the rows in a range of primary keys.
func (s *Shape) Within(r Range) Filter {
	columns, parts := lists.Map(s.KeyColumns(), (*Column).quoted), []Filter{{SQL: "TRUE"}}
	if r.After != nil {
		parts = append(parts, lookup.Beyond(columns, exact.Greater, values(s.KeyColumns(), r.After)).Between("(", ")"))
	}
	if r.Through != nil {
		last := values(s.KeyColumns(), r.Through)
		parts = append(parts, exact.Join(" OR ", lookup.Beyond(columns, exact.Less, last), exact.Match(columns, last)).Between("(", ")"))
	}
	return exact.Join(" AND ", parts...)
}

// values returns a row of the columns in the form that package exact writes and compares.
func values(columns []*Column, row Row) []driver.Value {
	converted := make([]driver.Value, len(columns))
	for i, c := range columns {
		converted[i] = c.value(row[i])
	}
	return converted
}

// ErrTooBig reports a read that has spent its budget.
var ErrTooBig = errors.New("too many bytes for one chunk")

// lockedNow is MySQL's answer to NOWAIT. MariaDB's is a lock wait timeout.
const lockedNow = 3572

// A Reader reads rows, without locks.
type Reader struct {
	Shape *Shape
	Dirty bool // it also sees what is not committed
	// Budget, unless 0, is how many bytes all its reads may take. Bytes is what they have taken.
	Budget, Bytes int
}

// Edge returns some rows from the start of the table, or from its end.
func (r *Reader) Edge(ctx context.Context, p Part, n int, end bool) ([]Row, error) {
	order := (*Column).quoted
	if end {
		order = func(c *Column) string { return c.quoted() + " DESC" }
	}
	return r.ByKey(ctx, p, Filter{SQL: "TRUE ORDER BY " + list(r.Shape.KeyColumns(), order) + " LIMIT " + strconv.Itoa(n)})
}

// ByKey returns the rows that match a filter on the primary key.
func (r *Reader) ByKey(ctx context.Context, p Part, f Filter) ([]Row, error) {
	return r.read(ctx, p, " FORCE INDEX (PRIMARY)", f)
}

// Page returns the first n rows above a key that match any filter, in the order of their keys. A nil key is below all.
func (r *Reader) Page(ctx context.Context, p Part, f Filter, after Row, n int) ([]Row, error) {
	limit := " LIMIT " + strconv.Itoa(n)
	if after == nil { // most pages are the only one, and an order can make the server scan the primary key
		if rows, err := r.read(ctx, p, "", f.Between("", limit)); err != nil || len(rows) < n {
			return rows, err
		}
	}
	f = exact.Join(" AND ", f.Between("(", ")"), r.Shape.Within(Range{After: after}))
	return r.read(ctx, p, "", f.Between("", " ORDER BY "+list(r.Shape.KeyColumns(), (*Column).quoted)+limit))
}

func (r *Reader) read(ctx context.Context, p Part, hint string, f Filter) ([]Row, error) {
	db, selected := p.Server.Rows, (*Column).selected
	if p.Server.Stream != nil {
		db, selected = p.Server.Stream, (*Column).unconverted
	} else if r.Dirty {
		db = p.Server.Dirty
	}
	rows, err := db.QueryContext(ctx, "SELECT "+list(r.Shape.Columns, selected)+" FROM "+p.Quoted()+hint+" WHERE "+f.SQL, f.Arguments()...)
	if err != nil {
		return nil, p.failed(err)
	}
	defer rows.Close()
	found, err := r.scan(rows)
	return found, p.failed(err)
}

func (r *Reader) scan(rows *sql.Rows) (found []Row, err error) {
	scanned := make(Row, len(r.Shape.Columns))
	into := make([]any, len(scanned))
	for i := range into {
		into[i] = &scanned[i]
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		row := make(Row, len(scanned))
		for i, value := range scanned {
			if row[i], err = r.Shape.Columns[i].keep(value); err != nil {
				return nil, err
			}
		}
		r.Bytes += row.Size()
		if r.Budget > 0 && r.Bytes > r.Budget {
			return nil, ErrTooBig
		}
		found = append(found, row)
	}
	return found, rows.Err()
}

// A Reading is what Settled found.
type Reading struct {
	Rows   []Row
	Locked []Row // the keys that a transaction is still writing; any other without a row is surely absent
}

// Settled reads rows that the binlog has named. An event can arrive before its
// commit is visible, but its row is locked until then. So the reads lock, and
// they never wait, since a reader that waits holds up the writers behind it.
func (s *Shape) Settled(ctx context.Context, p Part, keys []Row) (Reading, error) {
	var found Reading
	seen := map[string]bool{}
	read := func(keys []Row, how string) error {
		f, lock := s.Keys(keys), " FOR SHARE "
		if p.Server.Facts.MariaDB {
			lock = " LOCK IN SHARE MODE "
		}
		f.SQL += lock + how
		rows, err := (&Reader{Shape: s}).ByKey(ctx, p, f)
		for _, row := range rows {
			if id := s.Key(row).Identity(); !seen[id] {
				seen[id], found.Rows = true, append(found.Rows, row)
			}
		}
		return err
	}
	if err := read(keys, "SKIP LOCKED"); err != nil {
		return found, err
	}
	absent := slices.DeleteFunc(slices.Clone(keys), func(key Row) bool { return seen[key.Identity()] })
	// SKIP LOCKED does not say whether a row is locked or absent. NOWAIT fails if any is locked, so halve the keys until each is known.
	for queue := [][]Row{absent}; len(queue) > 0 && len(absent) > 0; queue = queue[1:] {
		switch keys, err := queue[0], read(queue[0], "NOWAIT"); {
		case err == nil:
		case !fault.Is(err, lockedNow, fault.LockWaitTimeout, fault.Deadlock):
			return found, fmt.Errorf("read changed rows: %w", err)
		case len(keys) == 1:
			found.Locked = append(found.Locked, keys...)
		default:
			queue = append(queue, keys[:len(keys)/2], keys[len(keys)/2:])
		}
	}
	return found, nil
}
