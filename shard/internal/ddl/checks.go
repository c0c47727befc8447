package ddl

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// Effects are the parts of a Change that may be refused before any shard is touched.
type Effects struct {
	Dropped, Renamed string         // a column, or empty
	Indexes          []lookup.Index // the unique ones that it adds, without the primary key
	ForeignKeys      []ForeignKey   // that it adds
	// HasPrimaryKey is true if the table is known to get or have one. Otherwise the last shard is asked,
	// as a change may describe only a part of the table.
	HasPrimaryKey bool
}

// check refuses a change of the columns that place rows, and an index or a foreign key that could not hold over all shards.
func (r *Runner) check(table string, e Effects) error {
	for _, key := range e.ForeignKeys {
		if err := r.checkForeignKey(key); err != nil {
			return err
		}
	}
	l, err := r.Layout(table)
	if err != nil || l == nil {
		return err
	}
	for verb, column := range map[string]string{"drop": e.Dropped, "rename": e.Renamed} {
		if l.Places(column) {
			return fault.New(fault.ErrUnsupported, "table %s: cannot %s %s, by which its rows are placed and found", l.Table, verb, column)
		}
	}
	for _, x := range r.needingLookups(l, e.Indexes) {
		var stored []lookup.Index
		if !e.HasPrimaryKey {
			stored, err = r.uniqueIndexes(l, l.Shards-1)
		}
		if err := cmp.Or(err, x.Check(l, e.HasPrimaryKey || lookup.HasIndex(stored, schema.PrimaryKey))); err != nil {
			return err
		}
	}
	return nil
}

// needingLookups returns those of some indexes that get a lookup under l, which may be nil.
func (r *Runner) needingLookups(l *layout.Layout, indexes []lookup.Index) []lookup.Index {
	if l == nil || !r.keepsLookups(l) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(indexes), func(x lookup.Index) bool { return !x.NeedsLookup(l) })
}

// A ForeignKey is a constraint on the table Child, whose Columns refer to the References of Parent.
type ForeignKey struct {
	Name                string
	Child, Parent       string
	Columns, References []string
	OnUpdate, OnDelete  string         // in upper case
	ChildIndexes        []lookup.Index // the unique ones
	// Without says how the user can do without the constraint. It ends the text of a refusal.
	Without string
}

// checkForeignKey refuses a foreign key that the server could not enforce shard by shard.
func (r *Runner) checkForeignKey(key ForeignKey) error {
	child, errChild := r.Layout(key.Child)
	parent, errParent := r.Layout(key.Parent)
	if err := cmp.Or(errChild, errParent); err != nil {
		return err
	}
	onePlainTable := &layout.Layout{Shards: 1, On: []string{layout.MainServer}}
	parent = cmp.Or(parent, onePlainTable)
	problem := cmp.Or(key.placementProblem(cmp.Or(child, onePlainTable), parent), key.cascadeProblem(r.needingLookups(child, key.ChildIndexes), parent))
	if problem != "" {
		return fault.New(fault.ErrUnsupported, "table %s: its foreign key %s to %s cannot hold: %s; to do without it, %s",
			key.Child, key.Name, key.Parent, problem, key.Without)
	}
	return nil
}

func (key ForeignKey) placementProblem(child, parent *layout.Layout) string {
	// The key of a sharded parent cannot leave its shard, so a cascade from there is safe.
	rewrites := strings.Contains(key.OnUpdate+key.OnDelete, "SET") || strings.Contains(key.OnUpdate, "CASCADE") && parent.Shards == 1
	together := parent.Shards == 1
	for i, column := range key.Columns {
		if rewrites && child.Places(column) {
			return "its action would change " + column + " and leave the row in the wrong shard"
		}
		together = together || layout.Beside(layout.Column{Layout: child, Name: column}, layout.Column{Layout: parent, Name: key.References[i]})
	}
	if !together {
		return "a row and the row that it refers to can be in different shards"
	}
	for shard := range child.Shards {
		if child.Server(shard) != parent.Server(parent.ParentShard(shard)) {
			return "a row and the row that it refers to can be on different servers"
		}
	}
	return ""
}

// cascadeProblem finds an ON UPDATE by which the server would change a value that is also in a lookup.
func (key ForeignKey) cascadeProblem(withLookups []lookup.Index, parent *layout.Layout) string {
	for i, column := range key.Columns {
		if key.OnUpdate != "CASCADE" || strings.EqualFold(key.References[i], parent.ID) { // an ID never changes
			continue
		}
		for _, x := range withLookups {
			if slices.ContainsFunc(x.Parts, func(p schema.Part) bool { return p.Column == column && p.Prefix == 0 }) {
				return "ON UPDATE CASCADE would change " + column + " without the lookup of the unique index " + x.Name
			}
		}
	}
	return ""
}
