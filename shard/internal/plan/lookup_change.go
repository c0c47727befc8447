package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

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
		if a.column.source == s && strings.EqualFold(a.column.name, name) {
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

// planLookups has the Pick of a change that alters lookups give images.
func (c *change) planLookups(p *Plan) error {
	target, deletes := c.target(), c.sets.Empty()
	if !deletes && slices.ContainsFunc(c.targets[1:], func(t *source) bool { return len(c.altered(t)) > 0 }) {
		return p.unsupported("a column of a global unique index is set in a second table; write one table per statement, in a transaction")
	}
	uniques := c.altered(target)
	if len(uniques) > 0 && c.pick != nil && len(c.targets) == 1 && !target.nullable && !p.text.Contains(c.verb, "IGNORE") && !c.block.assigns {
		if images := imagePushdown(p, c.block, target, uniques); images != nil {
			c.pick, c.lookups = images, uniques
		}
	}
	// An entry that outlives its row does no harm, so a DELETE of any form can run.
	if len(uniques) > 0 && c.lookups == nil && !deletes {
		return p.unsupported("the unique index %s cannot be kept over all shards by an UPDATE with IGNORE, variables or several tables; "+
			"select the IDs, then update by ID", uniques[0].Index)
	}
	return nil
}

func (c *change) lookupChange(r *renderer) *LookupChange {
	table := c.target().table
	lookupChange := &LookupChange{Uniques: c.lookups, Deletes: c.sets.Empty(), Sets: map[int]driver.Value{}}
	columns, first := lookup.ImageColumns(table, c.lookups), 1+len(table.Primary)
	for at := first; at < len(columns) && lookupChange.Sets != nil && !lookupChange.Deletes; at++ {
		switch set, def := c.assignedTo(c.target(), columns[at]), table.Column(columns[at]); {
		case def.Computed || set != nil && (!set.known || set.value.value(r.args) == nil && def.NotNull):
			lookupChange.Sets = nil
		case set != nil:
			lookupChange.Sets[at] = set.value.value(r.args)
		}
	}
	if lookupChange.Sets == nil && slices.ContainsFunc(table.Primary, func(name string) bool {
		return !strings.EqualFold(name, table.Layout.ID) && c.assignedTo(c.target(), name) != nil
	}) {
		r.errs.refuse("the primary key and an expression for the unique index %s are set at once; use two statements", c.lookups[0].Index)
	}
	if r.plan.singleShard == strayLastID { // the Pick would call it in the write's place
		r.errs.refuse("LAST_INSERT_ID(expr) must be in the SET of a write that changes a global unique index")
	}
	return lookupChange
}
