package engine

import (
	"fmt"
	"math"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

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
