package catalog

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// Configured is what a program's code says of a table that may be sharded.
type Configured struct {
	// Wanted is the layout in the program's code. The catalog's wins over it.
	Wanted *layout.Layout
	IDs    idsource.Source
	// UniquePerShard accepts unique indexes that hold only within each shard.
	UniquePerShard bool
}

// Check refuses a stored layout that places rows otherwise than the code expects.
func (c *Configured) Check(stored *layout.Layout) error {
	wanted := c.Wanted
	differs := func(field string, code, catalog any) error {
		return fmt.Errorf("shard: table %s: %s is %v in the code, but the rows are stored with %v; change the code to match", wanted.Table, field, code, catalog)
	}
	switch {
	case !strings.EqualFold(wanted.Key, stored.Key):
		return differs("Key", wanted.Key, stored.Key)
	case wanted.Rule != stored.Rule:
		return differs("Rule", wanted.Rule, stored.Rule)
	case wanted.TextKey != stored.TextKey:
		return differs("whether Key is a string", wanted.TextKey, stored.TextKey)
	case !strings.EqualFold(wanted.ID, stored.ID):
		return differs("the ID column of Model", cmp.Or(wanted.ID, "none"), cmp.Or(stored.ID, "none"))
	case wanted.IDsCarrySlot() != stored.IDsCarrySlot():
		return fmt.Errorf("%w, and keep a source that suits it: PlainIDs is fixed when a table is first sharded", differs("PlainIDs", wanted.PlainIDs, stored.PlainIDs))
	}
	return nil
}
