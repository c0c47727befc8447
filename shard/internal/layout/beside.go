package layout

import "strings"

// A Column is a column of a table with that layout.
type Column struct {
	Layout *Layout
	Name   string
}

// NamesShard reports whether every value of a column tells the shard of its row.
func (l *Layout) NamesShard(column string) bool {
	_, placed := l.PlacementOf(column)
	return placed
}

// Aligned reports whether rows with equal values in a and b are always in shards of the same number,
// so that a join on the two columns can go shard by shard.
func Aligned(a, b Column) bool {
	ours, placed := a.Layout.PlacementOf(a.Name)
	theirs, alsoPlaced := b.Layout.PlacementOf(b.Name)
	return placed && alsoPlaced && ours == theirs
}

// Beside reports whether the rows that one shard of child refers to are all in one shard of parent,
// so that a server can enforce a foreign key between the two columns. ParentShard says which shard that is.
func Beside(child, parent Column) bool {
	ours, placed := child.Layout.PlacementOf(child.Name)
	theirs, alsoPlaced := parent.Layout.PlacementOf(parent.Name)
	return parent.Layout.Shards == 1 || placed && alsoPlaced && ours.Within(theirs)
}

// ParentShard returns the shard of l that a shard of a child table refers to, if the child is Beside l.
func (l *Layout) ParentShard(childShard int) int { return childShard % l.Shards }

// Subdivides reports whether each shard of l takes all its rows from one shard of an earlier layout of the table.
func (l *Layout) Subdivides(earlier *Layout) bool { return l.Shards%earlier.Shards == 0 }

// Placement is how a column's value decides its row's shard. Equal values in
// columns of equal Placement are in shards of the same number.
type Placement struct {
	Rule          Rule
	Text          bool
	Slots, Shards int
}

// PlacementOf returns the Placement of a column that always names its row's shard.
func (l *Layout) PlacementOf(column string) (Placement, bool) {
	switch {
	case strings.EqualFold(column, l.Key) && l.DecimalText:
		return Placement{l.Rule + "+decimal", true, l.Slots, l.Shards}, true
	case strings.EqualFold(column, l.Key):
		return Placement{l.Rule, l.TextKey, l.Slots, l.Shards}, true
	case strings.EqualFold(column, l.ID) && l.IDsCarrySlot() && l.Floor == 0:
		return Placement{Modulo, false, l.Slots, l.Shards}, true
	}
	return Placement{}, false
}

// Within reports whether shard i under p has all its values in shard i%q.Shards under q.
func (p Placement) Within(q Placement) bool {
	if q.Shards == 1 {
		return true
	}
	evenly := p.Slots%p.Shards == 0 && q.Slots%q.Shards == 0
	return p.Rule == q.Rule && p.Text == q.Text && p.Shards%q.Shards == 0 && (p.Slots == q.Slots || evenly)
}
