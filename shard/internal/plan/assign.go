package plan

import (
	"fmt"
	"math"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// Assign is Number with the errors of an ID source. It keeps the ID within its column too.
func (b *InsertRows) Assign(i int, n, highest int64) error {
	table := b.table
	if n <= 0 {
		return fmt.Errorf("shard: insert %s: the ID source gave the number %d; a source must give positive numbers", table.Name, n)
	}
	highest = min(highest, table.Column(table.Layout.ID).MaxInt())
	if !b.Number(i, n, highest) {
		return exhausted(table, n, highest)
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
