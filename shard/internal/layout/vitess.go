package layout

import (
	"slices"
	"strings"
)

// Vindexes are what a statement must know of the lookups that Vitess keeps for a table.
type Vindexes struct {
	Lookups []Lookup
}

// A Lookup is one of Vitess's lookup vindexes. It keeps the values of some columns unique over all shards.
type Lookup struct {
	Table   string
	Columns []string
	// Routes is true if Vitess finds rows through it. It then has one column.
	Routes bool
	// Apart is true if Vitess adds and removes its entries in two further transactions, before and after
	// the rows' own. That needs no two-phase commit, but those transactions do not see each other.
	Apart bool
}

// OnVitess returns the layout of a table that Vitess shards: one table under the logical name.
// It keeps the slots, so that IDs are made as before.
func (l *Layout) OnVitess(lookups []Lookup) *Layout {
	whole := *l
	whole.Shards, whole.On, whole.Generation, whole.Uniques, whole.Naming = 1, []string{MainServer}, 1, nil, ""
	whole.Vitess = &Vindexes{lookups}
	return &whole
}

// Of returns the lookups that have a column.
func (v *Vindexes) Of(column string) []Lookup {
	return slices.DeleteFunc(slices.Clone(v.Lookups), func(l Lookup) bool {
		return !slices.ContainsFunc(l.Columns, func(name string) bool { return strings.EqualFold(name, column) })
	})
}

// IDsFollowKey reports whether Vitess puts an ID of the table, taken as a key under Modulo, in the shard of its row.
// It places such keys by their low bits, and an ID shares with its row's key as many of those as divide the slots.
func (l *Layout) IDsFollowKey() bool {
	const fewestShards = 32
	return l.IDsCarrySlot() && !l.Hashed() && l.Floor == 0 && l.Slots%fewestShards == 0
}
