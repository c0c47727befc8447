// Package family describes the tables that move together, and the foreign keys that tie them to each other and to the rest.
//
// A [Table] is a logical table: a member of the job, or one outside it that stays as it is. A [Link] is a foreign
// key between two of them. It acts if the server changes its child when its parent changes.
//
// The invariant is that a [Family] has every link of a member, and every acting link by which a change can reach a
// member through tables outside. So no row of a member changes but by a write to one of the family's tables.
package family

import (
	"context"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// A Table is a logical table before and after the job. For one outside the job, the two are the same.
type Table struct {
	Name             string
	Member           *job.Member    // nil outside the job
	From, To         *layout.Layout // nil for a plain table
	Sources, Targets []table.Part
	// Schema is that of the first source. It is nil for a table of another database, or one that does not exist.
	Schema *schema.Table
}

// A Family is the tables of a job, and what they depend on.
type Family struct {
	Members []*Table // a parent comes before its children, unless they form a cycle
	Outside []*Table
	Links   []*Link

	fleet   *server.Fleet
	entries map[string]catalog.Entry
	away    bool
}

// Read describes the members of a job. If away is true, their sources have their retired names.
func Read(ctx context.Context, fleet *server.Fleet, members []*job.Member, away bool) (_ *Family, err error) {
	f := &Family{fleet: fleet, away: away}
	if f.entries, err = catalog.Load(ctx, fleet.Main.DB); err != nil {
		return nil, err
	}
	for _, m := range members {
		t := &Table{Name: m.Table, Member: m, From: m.From, To: m.Final()}
		if t.Sources, err = m.Sources(fleet); err != nil {
			return nil, err
		}
		if t.Targets, err = m.Targets(fleet); err != nil {
			return nil, err
		}
		if t.Schema, err = f.Now(t)[0].Describe(ctx); err != nil {
			return nil, err
		}
		f.Members = append(f.Members, t)
	}
	for queue := slices.Clone(f.Members); len(queue) > 0; queue = queue[1:] {
		first := len(f.Links)
		if err := f.readLinks(ctx, queue[0]); err != nil {
			return nil, err
		}
		for _, l := range f.Links[first:] {
			read := slices.Contains(queue, l.Parent) || slices.ContainsFunc(f.Links, func(other *Link) bool { return other.Child == l.Parent })
			if l.Acts() && l.Parent.Member == nil && l.Parent.Schema != nil && !read {
				queue = append(queue, l.Parent)
			}
		}
	}
	f.sortMembers()
	return f, nil
}

// Now returns a table's sources under the names that they had when the family was read.
func (f *Family) Now(t *Table) []table.Part {
	if f.away && t.Member != nil {
		return table.Retired(t.Sources)
	}
	return t.Sources
}

// readLinks adds the foreign keys of a table. Outside the job, only those that act matter.
func (f *Family) readLinks(ctx context.Context, child *Table) error {
	source := f.Now(child)[0]
	definition, err := source.Definition(ctx)
	if err != nil {
		return err
	}
	for _, stored := range definition.Unretired(child.Sources[0].Name).Logical(child.From, 0).ForeignKeys() {
		l := &Link{Key: stored.Key, Database: stored.Database, Child: child, Parent: &Table{Name: stored.Key.Parent}}
		if child.Member == nil && !l.Acts() {
			continue
		}
		if l.Database == "" {
			if l.Parent, err = f.tableOf(ctx, source.Server, stored.Key.Parent); err != nil {
				return err
			}
		}
		l.Key.Child, l.Key.Parent, l.Key.ChildIndexes = child.Name, l.Parent.Name, lookup.IndexesOf(child.Schema)
		f.Links = append(f.Links, l)
	}
	return nil
}

// Owner returns the member that has a physical table as a source, or nil.
func (f *Family) Owner(on *server.Server, physical string) *Table {
	for _, t := range f.Members {
		if table.Find(f.Now(t), on, physical) >= 0 {
			return t
		}
	}
	return nil
}

// Logical returns the name and the layout of the logical table that a physical one outside the job belongs to, and which of its shards that is.
func (f *Family) Logical(on *server.Server, physical string) (name string, l *layout.Layout, shard int) {
	for name, entry := range f.entries {
		for shard := 0; entry.Layout != nil && shard < entry.Layout.Shards; shard++ {
			if on.Facts.SameName(entry.Layout.Name(shard), physical) {
				return name, entry.Layout, shard
			}
		}
	}
	return physical, nil, 0
}

// tableOf returns the logical table of a physical one, and adds it to Outside if it is new.
func (f *Family) tableOf(ctx context.Context, on *server.Server, physical string) (*Table, error) {
	if member := f.Owner(on, physical); member != nil {
		return member, nil
	}
	name, l, _ := f.Logical(on, physical)
	if at := slices.IndexFunc(f.Outside, func(t *Table) bool { return t.Name == name }); at >= 0 {
		return f.Outside[at], nil
	}
	parts, err := table.Parts(f.fleet, name, l)
	if err != nil {
		return nil, err
	}
	tables, err := schema.ReadAll(parts[0].Server.Query(ctx), parts[0].Name)
	t := &Table{Name: name, From: l, To: l, Sources: parts, Targets: parts, Schema: tables[parts[0].Name]}
	f.Outside = append(f.Outside, t)
	return t, err
}

func (f *Family) sortMembers() {
	var sorted []*Table
	seen := map[*Table]bool{}
	var visit func(*Table)
	visit = func(t *Table) {
		if t.Member == nil || seen[t] {
			return
		}
		seen[t] = true
		for _, l := range f.LinksOf(t) {
			visit(l.Parent)
		}
		sorted = append(sorted, t)
	}
	for _, t := range f.Members {
		visit(t)
	}
	f.Members = sorted
}

// LinksOf returns the foreign keys of a child.
func (f *Family) LinksOf(child *Table) []*Link {
	return slices.DeleteFunc(slices.Clone(f.Links), func(l *Link) bool { return l.Child != child })
}

// Parts returns the sources and the targets of all members.
func (f *Family) Parts() (sources, targets []table.Part) {
	for _, t := range f.Members {
		sources, targets = append(sources, t.Sources...), append(targets, t.Targets...)
	}
	return sources, targets
}

// Rewritten reports whether the action of another link can change the values that l refers to.
func (f *Family) Rewritten(l *Link) bool {
	return slices.ContainsFunc(f.LinksOf(l.Parent), func(above *Link) bool { return above.Rewrites(l.Key.References) })
}
