package plan

import (
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

// An assigned is a column that an UPDATE sets.
type assigned struct {
	column *column
	value  operand
	known  bool // the value is not an expression
}

// A LookupChange tells that a change alters lookups. Its Route then has a Pick, whose
// rows are images: the key, the primary key, and the columns of each Unique.
type LookupChange struct {
	Uniques []layout.Unique
	Deletes bool
	// Sets has the values that the columns get, by their place in an image.
	// It is nil if the rows must be read again to learn them.
	Sets map[int]driver.Value
}

func (c *change) assignedTo(s *source, name string) (last *assigned) {
	for i, a := range c.assigned {
		if a.column.source == s && foldEqual(a.column.name, name) {
			last = &c.assigned[i]
		}
	}
	return last
}

// altered returns the lookups that the change of a target can alter.
func (c *change) altered(target *source) []layout.Unique {
	if !target.sharded() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(target.table.Uniques), func(u layout.Unique) bool {
		return !c.sets.Empty() && !slices.ContainsFunc(u.Columns, func(name string) bool {
			return c.assignedTo(target, name) != nil || target.table.Column(name).Computed
		})
	})
}

// planLookupChange has the Pick of a change give images.
func (a *analyzer) planLookupChange() {
	c := a.change
	if c == nil {
		return
	}
	target, deletes := c.targets[0], c.sets.Empty()
	uniques := c.altered(target)
	if !deletes && slices.ContainsFunc(c.targets[1:], func(t *source) bool { return len(c.altered(t)) > 0 }) {
		a.refuse("a column of a global unique index is set in a second table; write one table per statement, in a transaction")
	}
	if len(uniques) == 0 {
		return
	}
	var images *pushdown
	ignores := a.text.FindWord(c.verb, "IGNORE") < c.verb.To
	if c.pick != nil && len(c.targets) == 1 && !target.nullable && !ignores && !c.block.assigns {
		images = a.imagePushdown(c.block, target, uniques)
	}
	// An entry that outlives its row does no harm, so a DELETE of any form can run.
	if images != nil {
		c.pick, c.rekeyed = images, uniques
	} else if !deletes {
		a.refuse("the unique index %s cannot be kept over all shards by an UPDATE with IGNORE, variables or several tables; "+
			"select the IDs, then update by ID", uniques[0].Index)
	}
}

func (r *renderer) lookupChange() *LookupChange {
	c, table := r.change, r.Target
	lookupChange := &LookupChange{Uniques: c.rekeyed, Deletes: c.sets.Empty(), Sets: map[int]driver.Value{}}
	columns, first := lookup.ImageColumns(table, c.rekeyed), 1+len(table.Primary)
	for at := first; at < len(columns) && lookupChange.Sets != nil && !lookupChange.Deletes; at++ {
		switch set, def := c.assignedTo(c.targets[0], columns[at]), table.Column(columns[at]); {
		case def.Computed || set != nil && (!set.known || set.value.value(r.args) == nil && def.NotNull):
			lookupChange.Sets = nil
		case set != nil:
			lookupChange.Sets[at] = set.value.value(r.args)
		}
	}
	if lookupChange.Sets == nil && slices.ContainsFunc(table.Primary, func(name string) bool {
		return !foldEqual(name, table.Layout.ID) && c.assignedTo(c.targets[0], name) != nil
	}) {
		r.fail(r.unsupported("the primary key and an expression for the unique index %s are set at once; use two statements", c.rekeyed[0].Index))
	}
	return lookupChange
}

// Offered returns the values that row i of an INSERT gives some columns, if they can be told before it is stored.
func (b *InsertRows) Offered(i int, columns []string) (values []driver.Value, known bool) {
	r := b.renderer
	for _, name := range columns {
		def := r.Target.Column(name)
		at := slices.IndexFunc(r.insert.names, func(listed string) bool { return foldEqual(listed, name) })
		var value driver.Value
		switch {
		case def.Computed:
			return nil, false
		case foldEqual(name, r.Target.Layout.ID):
			value = b.Rows[i].ID.Value()
		case at >= 0 && b.selected != nil:
			value = b.selected[i][at]
		case at < 0 || r.insert.rows[i][at].To == r.insert.rows[i][at].From+1 && r.text.Is(r.insert.rows[i][at].From, "DEFAULT"):
			if def.HasDefault {
				return nil, false
			}
		default:
			written, ok := r.operandAt(r.insert.rows[i][at])
			if !ok || !r.exactly(written) {
				return nil, false
			}
			value = written.value(r.args)
		}
		if value == nil && def.NotNull {
			return nil, false
		}
		values = append(values, value)
	}
	return values, true
}

// exactly is false for a decimal literal, which an operand holds only as a float.
func (p *Plan) exactly(o operand) bool {
	_, rounded := o.literal.(float64)
	return !rounded
}

// Slot returns the slot of row i's key.
func (b *InsertRows) Slot(i int) int {
	if l := b.renderer.Target.Layout; l.KeyedByID() {
		return l.IntSlot(b.Rows[i].ID)
	}
	return b.Rows[i].slot
}

// Redirect sends the upsert of row i to the slot of the stored row that it clashes with.
func (b *InsertRows) Redirect(i, slot int) error {
	r := b.renderer
	l := r.Target.Layout
	if r.insert.takesKey && !l.KeyedByID() {
		return r.moveRefusal(r.Target, l.Key, "of the row that holds the unique value")
	}
	b.Rows[i].Shard = l.Shard(slot)
	return nil
}

// Ignores is true if the INSERT turns errors into warnings.
func (b *InsertRows) Ignores() bool {
	verb := b.renderer.insert.verb
	return b.renderer.text.FindWord(verb, "IGNORE") < verb.To
}

// UpdatesPrimaryKey reports whether an upsert may give the stored row another primary key.
func (b *InsertRows) UpdatesPrimaryKey() bool {
	r := b.renderer
	const keywords = 4 // ON DUPLICATE KEY UPDATE
	return slices.ContainsFunc(r.text.List(span{From: r.insert.updates.From + keywords, To: r.insert.updates.To}), func(set span) bool {
		at := r.text.FindWord(set, "=", ":=")
		name := r.text.Value(at - 1)
		unchanged := set.To == at+2 && r.text.IsName(at+1) && foldEqual(r.text.Value(at+1), name)
		return !unchanged && slices.ContainsFunc(r.Target.Primary, func(part string) bool { return foldEqual(part, name) })
	})
}
