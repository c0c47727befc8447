package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Assign gives row i the ID made from number n of the table's sequence, unless it is above highest.
func (b *InsertRows) Assign(i int, n, highest int64) error {
	row, table := &b.Rows[i], b.renderer.Target
	l := table.Layout
	if n <= 0 {
		return fmt.Errorf("shard: insert %s: the ID source gave the number %d; a source must give positive numbers", table.Name, n)
	}
	highest = min(highest, table.Column(l.ID).MaxInt())
	id, fits := l.MakeID(n, row.slot)
	if !fits || id > highest {
		return exhausted(table, n, highest)
	}
	row.ID, row.IDLacksSlot = layout.Signed(id), !l.KeyedByID() && l.PlainIDs && l.Shards > 1
	if l.KeyedByID() {
		row.Shard = l.Shard(l.IntSlot(row.ID))
	}
	return nil
}

// exhausted returns the error for a number whose ID would be above highest.
func exhausted(table *schema.Table, n, highest int64) error {
	l := table.Layout
	hint, advice := "", "widen the field and the column"
	if l.IDsCarrySlot() {
		hint = fmt.Sprintf(" (an ID is its number times %d, plus a slot)", l.Slots)
	}
	if highest == math.MaxInt64 {
		advice = "no ID is wider, so copy the rows into a new table that has Table.PlainIDs"
	}
	return fmt.Errorf("shard: insert %s: %w: its number %d%s does not fit %s, which holds 1 to %d; %s",
		table.Name, idsource.ErrExhausted, n, hint, l.ID, highest, advice)
}

// HoldsAny writes a query that gives a row if the rows' shard, which they must share, has one of their IDs.
func (b *InsertRows) HoldsAny(rows []int) (Statement, error) {
	r, shard := b.renderer, b.Rows[rows[0]].Shard
	table, l := r.Target, r.Target.Layout
	among := func(column string, bind func(i int)) {
		r.write(sqltext.Quote(column), " IN (")
		for n, i := range rows {
			if n > 0 {
				r.write(",")
			}
			bind(i)
		}
		r.write(")")
	}
	statement := r.statement(func() {
		r.runOn(l.Server(shard))
		r.write("SELECT 1 FROM ", r.InHome(table, shard), " WHERE ")
		among(l.ID, func(i int) { r.bind(b.Rows[i].ID.Value()) })
		// If only a primary key that includes the shard key can clash, naming the key too spares a scan.
		if !l.KeyedByID() && !table.OtherUnique && slices.ContainsFunc(table.Primary, func(name string) bool { return foldEqual(name, l.Key) }) {
			r.write(" AND ")
			among(l.Key, func(i int) {
				key, _ := b.cell(i, r.insert.keyAt, l.Key) // it was read without error before
				r.bind(key)
			})
		}
		r.write(" LIMIT 1")
	})
	return statement, r.err
}
