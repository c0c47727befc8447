// Package unique writes and checks the lookup entries of rows.
package unique

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// A Lookup is the table behind one global unique index.
type Lookup struct {
	Index string

	part    table.Part
	entry   *table.Shape // the index's columns, then the slot
	columns []int        // where the index's columns are in a row
	key     int
	layout  *layout.Layout
}

// Indexed reports whether a column is in one of the indexes.
func Indexed(uniques []layout.Unique, c *table.Column) bool {
	return slices.ContainsFunc(uniques, func(u layout.Unique) bool { return slices.Contains(u.Columns, c.Name) })
}

// Lookups returns the lookups of some of a layout's indexes, for rows of a shape that are placed by the value at key.
func Lookups(main *server.Server, l *layout.Layout, uniques []layout.Unique, shape *table.Shape, key int) (lookups []*Lookup, err error) {
	for _, u := range uniques {
		k := &Lookup{Index: u.Index, part: table.Part{Server: main, Name: u.Table}, entry: &table.Shape{}, key: key, layout: l}
		for _, name := range u.Columns {
			at := shape.Index(name)
			if at < 0 {
				return nil, fmt.Errorf("the unique index %s has the column %s, which the table lacks; run AutoMigrate", u.Index, name)
			}
			column := *shape.Columns[at]
			column.Generated = false
			k.columns, k.entry.Columns = append(k.columns, at), append(k.entry.Columns, &column)
		}
		k.entry.Columns = append(k.entry.Columns, table.Integer(lookup.SlotColumn))
		lookups = append(lookups, k)
	}
	return lookups, nil
}

// Values returns what a row has in the index.
func (k *Lookup) Values(row table.Row) table.Row { return row.Pick(k.columns) }

// entryOf returns nil for a row with a NULL in the index, and for one without a key, which no slot holds.
func (k *Lookup) entryOf(row table.Row) table.Row {
	values := k.Values(row)
	slot, ok := k.layout.KeySlot(row[k.key])
	if !ok || slices.Contains(values, nil) {
		return nil
	}
	return append(values, int64(slot))
}

// Write points the rows' entries at them. An entry that a row has left behind stays, and is harmless.
func (k *Lookup) Write(ctx context.Context, rows []table.Row) error {
	var entries []table.Row
	for _, row := range rows {
		if entry := k.entryOf(row); entry != nil {
			entries = append(entries, entry)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return table.Transact(ctx, k.part.Server, func(tx *sql.Tx) error { return k.entry.Upsert(ctx, tx, k.part, entries) })
}

// Unserved returns the rows whose entry is missing or names another slot.
func (k *Lookup) Unserved(ctx context.Context, rows []table.Row) (unserved []table.Row, err error) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(row table.Row) bool { return k.entryOf(row) == nil })
	for batch := range slices.Chunk(rows, table.BatchSize) {
		stored, err := k.read(ctx, batch)
		if err != nil {
			return nil, err
		}
		exact := map[string]bool{}
		for _, entry := range stored {
			exact[entry.Identity()] = true
		}
		for _, row := range batch {
			want := k.entryOf(row)
			if exact[want.Identity()] {
				continue
			}
			// The entry may have other bytes that the collation takes for the same.
			if stored, err = k.read(ctx, []table.Row{row}); err != nil {
				return nil, err
			}
			if slot := len(want) - 1; len(stored) == 0 || stored[0][slot] != want[slot] {
				unserved = append(unserved, row)
			}
		}
	}
	return unserved, nil
}

func (k *Lookup) read(ctx context.Context, rows []table.Row) ([]table.Row, error) {
	values := make([]table.Row, len(rows))
	for i, row := range rows {
		values[i] = k.Values(row)
	}
	return (&table.Reader{Shape: k.entry}).Read(ctx, k.part, table.Among(k.entry.Columns[:len(k.columns)], values))
}
