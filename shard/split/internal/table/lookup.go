package table

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// A Lookup connects the rows of one Shape with the lookup of a unique index. Package lookup defines the terms.
type Lookup struct {
	Index string

	part    Part
	sql     lookup.SQL
	layout  *layout.Layout
	columns []*Column // the index's
	at      []int     // where those are in a row
	key     int       // where the shard key is
}

// Indexed reports whether a column is in one of the indexes.
func Indexed(uniques []layout.Unique, c *schema.Column) bool {
	return slices.ContainsFunc(uniques, func(u layout.Unique) bool { return slices.Contains(u.Columns, c.Name) })
}

// Lookups returns the lookups of some of a layout's indexes, for rows of a shape that are placed by the value at key.
func Lookups(main *server.Server, l *layout.Layout, uniques []layout.Unique, shape *Shape, key int) (lookups []*Lookup, err error) {
	for _, u := range uniques {
		k := &Lookup{Index: u.Index, part: Part{main, u.Table}, sql: lookup.SQL{Unique: u}, layout: l, key: key}
		for _, name := range u.Columns {
			at := shape.Index(name)
			if at < 0 {
				return nil, fmt.Errorf("the unique index %s has the column %s, which the table lacks; run AutoMigrate", u.Index, name)
			}
			k.at, k.columns = append(k.at, at), append(k.columns, shape.Columns[at])
			carried := shape.Columns[at].exact
			carried.Session.MariaDB = main.Facts.MariaDB // the rows may come from the other product
			k.sql.Types = append(k.sql.Types, carried)
		}
		lookups = append(lookups, k)
	}
	return lookups, nil
}

// entries returns the entries of some rows, and the rows that have them. A row has
// none if it has a NULL in the index, or if it has no key and so is in no slot.
func (k *Lookup) entries(rows []Row) (entries []lookup.Entry, owners []Row) {
	for _, row := range rows {
		slot, ok := k.layout.KeySlot(row[k.key])
		entry := lookup.NewEntry(values(k.columns, row.Pick(k.at)), slot)
		if ok && entry != nil {
			entries, owners = append(entries, entry), append(owners, row)
		}
	}
	return entries, owners
}

// Write points the rows' entries at them. An entry that a row has left behind stays, and is harmless.
func (k *Lookup) Write(ctx context.Context, rows []Row) error {
	entries, _ := k.entries(rows)
	if len(entries) == 0 {
		return nil
	}
	names := append(lookup.Quoted(k.sql.Unique.Columns), sqltext.Quote(lookup.SlotColumn))
	assignments := lists.Map(names, func(name string) string { return name + "=VALUES(" + name + ")" })
	return Transact(ctx, k.part.Server, func(tx *sql.Tx) error {
		for batch := range slices.Chunk(entries, lookup.BatchSize) {
			statement := k.sql.Insert(batch...).Between("", " ON DUPLICATE KEY UPDATE "+strings.Join(assignments, ","))
			if _, err := tx.ExecContext(ctx, statement.SQL, statement.Arguments()...); err != nil {
				return k.part.failed(err)
			}
		}
		return nil
	})
}

// Unserved returns the rows whose entry is missing or names another slot.
func (k *Lookup) Unserved(ctx context.Context, rows []Row) (unserved []Row, err error) {
	entries, owners := k.entries(rows)
	return uncounted(owners, func(from, to int) (stored int, err error) {
		count := k.sql.Count(entries[from:to]...)
		err = k.part.Server.Rows.QueryRowContext(ctx, count.SQL, count.Arguments()...).Scan(&stored)
		return stored, k.part.failed(err)
	})
}

// Name says which lookup it is, in a message.
func (k *Lookup) Name() string { return k.Index }

// uncounted returns the rows without an entry. The server counts the entries of a stretch of them, since
// only it knows which values are equal. Where the count falls short, each half is counted by itself.
func uncounted(rows []Row, count func(from, to int) (int, error)) (unserved []Row, err error) {
	var queue [][2]int
	for from := 0; from < len(rows); from += lookup.BatchSize {
		queue = append(queue, [2]int{from, min(from+lookup.BatchSize, len(rows))})
	}
	for ; len(queue) > 0; queue = queue[1:] {
		from, to := queue[0][0], queue[0][1]
		switch stored, err := count(from, to); {
		case err != nil:
			return nil, err
		case stored >= to-from:
		case stored == 0:
			unserved = append(unserved, rows[from:to]...)
		default:
			queue = append(queue, [2]int{from, (from + to) / 2}, [2]int{(from + to) / 2, to})
		}
	}
	return unserved, nil
}
