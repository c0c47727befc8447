package move

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Cleanup drops the retired tables, unless confirm, which gets those that still exist, returns an error.
func (s *Session) Cleanup(ctx context.Context, confirm func([]table.Part) error) error {
	if s.Job != nil {
		return fmt.Errorf("a split is unfinished; finish it, or run %s", advice.Command("abort", s.Table))
	}
	unreadable := map[string]error{}
	retired, err := job.Retired(ctx, s.Fleet.Main, unreadable)
	if err = cmp.Or(err, unreadable[s.Table]); err != nil {
		return err
	}
	entries, err := catalog.Load(ctx, s.Fleet.Main.DB)
	if err != nil {
		return err
	}
	var parts []table.Part
	for _, old := range retired[s.Table] {
		on, err := s.Fleet.Find(old.Server)
		if err != nil {
			return err
		}
		if !inUse(entries, old.Name) {
			parts = append(parts, table.Part{Server: on, Name: old.Name})
		}
	}
	existing, err := table.Existing(ctx, parts)
	if err = cmp.Or(s.checkLive(ctx, entries[s.Table]), err); err != nil {
		return err
	}
	referrers, err := retiredReferrers(ctx, existing, retired)
	if err != nil {
		return err
	}
	if err := confirm(existing); err != nil {
		return err
	}
	// A key that lost its parent would attach itself to the next table of that name.
	for _, child := range referrers {
		err := ddl.DropForeignKeys(ctx, child.Server.DB, child.Name, func(stored ddl.StoredKey) bool {
			return stored.Database == "" && table.Find(existing, child.Server, stored.Key.Parent) >= 0
		})
		if err != nil {
			return child.Server.Failed(err)
		}
	}
	for _, p := range parts {
		if err := drop(ctx, p); err != nil {
			return err
		}
		if err := job.Forget(ctx, s.main(), p); err != nil {
			return err
		}
	}
	return nil
}

// retiredReferrers returns the other retired tables with a foreign key to one of the parts. It refuses if any table in use has one.
func retiredReferrers(ctx context.Context, parts []table.Part, retired map[string][]job.Old) (referrers []table.Part, err error) {
	all := slices.Concat(slices.Collect(maps.Values(retired))...)
	for _, on := range table.Servers(parts) {
		references, err := on.References(ctx)
		if err != nil {
			return nil, err
		}
		for _, r := range references {
			if table.Find(parts, on, r.Parent) < 0 {
				continue
			}
			isChild := func(old job.Old) bool { return old.Server == on.Name && on.Facts.SameName(old.Name, r.Child) }
			if !on.Facts.SameName(r.Database, on.Database()) || !slices.ContainsFunc(all, isChild) {
				return nil, fmt.Errorf("%s refers to the old table %s; on server %s, run ALTER TABLE %s.%s DROP FOREIGN KEY %s",
					r.Child, r.Parent, on.Name, sqltext.Quote(r.Database), sqltext.Quote(r.Child), sqltext.Quote(r.Name))
			}
			if table.Find(parts, on, r.Child) < 0 && table.Find(referrers, on, r.Child) < 0 {
				referrers = append(referrers, table.Part{Server: on, Name: r.Child})
			}
		}
	}
	return referrers, nil
}

// inUse is true of a lookup that a later migration has taken up again.
func inUse(entries map[string]catalog.Entry, name string) bool {
	isLookup := func(u layout.Unique) bool { return u.Table == name }
	for _, entry := range entries {
		if l := entry.Layout; l != nil && (slices.Contains(l.Names(), name) || slices.ContainsFunc(l.Uniques, isLookup)) {
			return true
		}
	}
	return false
}

// checkLive keeps the old tables while they may have the only copy of some rows.
func (s *Session) checkLive(ctx context.Context, entry catalog.Entry) error {
	if entry.Layout == nil {
		return entry.Err
	}
	shards, err := table.Parts(s.Fleet, s.Table, entry.Layout)
	if err != nil {
		return err
	}
	present, err := table.Existing(ctx, shards)
	if err == nil && len(present) < len(shards) {
		err = fmt.Errorf("%d of its shards are missing, so the old tables are kept; see %s", len(shards)-len(present), advice.Command("status", s.Table))
	}
	return err
}

// oldCopies returns the retired plain table that a first split of a table has left, if it is still there, and then those of earlier ones.
func (s *Session) oldCopies(ctx context.Context, name string) (copies []table.Part, err error) {
	retired, err := job.Retired(ctx, s.Fleet.Main, map[string]error{})
	if err != nil {
		return nil, err
	}
	for old := layout.Retired(name); slices.Contains(retired[name], job.Old{Server: layout.MainServer, Name: old}); old = layout.Retired(old) {
		copies = append(copies, table.Part{Server: s.Fleet.Main, Name: old})
	}
	return table.Existing(ctx, copies)
}

// makeRoom frees the names that a member needs and that a retired table has. An unsplit
// needs the names of its constraints, and the next split after it the name of the table itself.
func (s *Session) makeRoom(ctx context.Context, m *job.Member) error {
	copies, err := s.oldCopies(ctx, m.Table)
	switch {
	case err != nil || len(copies) == 0 || copies[0].Name != layout.Retired(m.Table):
		return err
	case m.Plain:
		return ddl.DropConstraints(ctx, s.main(), copies[0].Name)
	case m.From != nil:
		return nil
	}
	if err := job.Retire(ctx, s.main(), m.Table, table.Retired(copies)); err != nil {
		return err
	}
	slices.Reverse(copies)
	return s.main().Rename(ctx, lists.Map(copies, func(p table.Part) string { return p.Name }), false)
}
