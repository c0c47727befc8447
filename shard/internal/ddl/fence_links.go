package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/fault"

	"github.com/gormshard/gormshard/shard/internal/catalog"
)

// A foreign key to a table outside the fence must be on the tables that are in service, and on no others: the stale rows
// of a copy or of a retired table would keep the application from deleting a parent. No statement moves a key, so
// the new tables gain it behind the fence, and whichever side loses drops it before anything is in service again.
//
// The table gormshard_relinks has a row for each table of such a cut-over, so that any process can take that last step.
// A flip then takes two commits. The first decides it, and the catalog follows once the retired tables have lost their keys.

// hasLinks reports whether any of the tables has a foreign key to one outside the fence.
func (f *Fence) hasLinks() bool {
	return slices.ContainsFunc(f.Moves, func(m Move) bool { return len(m.NewLinks) > 0 })
}

// Announce comes before Raise, and says whether any of the tables has a foreign key. The tables come back one by one at
// the end of an unsplit, and when a fence is healed, so even a key between two of them can then tie one that is in service.
func (f *Fence) Announce(ctx context.Context, related, unsplit bool) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	if related {
		if _, err := f.Main.ExecContext(ctx, createRelinks); err != nil {
			return err
		}
	}
	for _, m := range f.Moves {
		err := forgetRelink(ctx, f.Main, m.Table)
		if related {
			err = relink{}.store(ctx, f.Main, m.Table, unsplit)
		}
		if err != nil && !fault.Is(err, fault.NoSuchTable) {
			return err
		}
	}
	return nil
}

// announceLinks comes before the sources are renamed away.
func (f *Fence) announceLinks(ctx context.Context) error {
	for i := 0; i < len(f.Moves) && f.hasLinks(); i++ {
		if err := (relink{Drop: f.Moves[i].NewLinks}).store(ctx, f.Main, f.Moves[i].Table, true); err != nil {
			return err
		}
	}
	return nil
}

// Link gives the new tables their foreign keys to the outside, while the fence is up. The sessions must not check foreign
// keys, so that no row is read. It then waits for the transactions that may have cascaded into the old tables alone.
func (f *Fence) Link(ctx context.Context) error {
	announcing, cancel := Uninterrupted(ctx)
	defer cancel()
	if err := f.announceLinks(announcing); err != nil { // again, as a process that failed to heal this fence may have emptied the rows
		return err
	}
	for _, m := range f.Moves {
		err := f.eachLinks(ctx, m.NewLinks, addKeys)
		if err == nil {
			err = f.eachLinks(ctx, m.OldLinks, awaitCascades)
		}
		if lostLockWait(err) {
			return fmt.Errorf("%w: a transaction is using a table that %s refers to", ErrNotNow, m.Table)
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// eachLinks takes a step on each one's server. A key holds both before and after a move, so that server has a source.
func (f *Fence) eachLinks(ctx context.Context, all []Links, step func(context.Context, Holder, Links) error) error {
	byName := map[string]Holder{}
	for hold := range f.holders() {
		byName[hold.name()] = hold
	}
	for _, links := range all {
		hold := byName[links.Server]
		if hold == nil {
			return fmt.Errorf("server %s has a foreign key to move, and none of the old tables", links.Server)
		}
		ctx, cancel := Uninterrupted(ctx)
		err := step(ctx, hold, links)
		cancel()
		if err != nil {
			return failedOn(hold, fmt.Errorf("move the foreign keys of %s: %w", links.Table, err))
		}
	}
	return nil
}

// addKeys leaves out the keys that an earlier run has added behind the same fence.
func addKeys(ctx context.Context, on Holder, l Links) error {
	d, err := definitionOf(ctx, on, l.Table)
	if err != nil {
		return err
	}
	var clauses []string
	for _, wanted := range l.Keys {
		if !slices.ContainsFunc(d.ForeignKeys(), func(has StoredKey) bool { return has.Key.Name == wanted.Key.Name }) {
			clauses = append(clauses, "ADD "+wanted.Clause())
		}
	}
	return alterPhysical(ctx, on, l.Table, clauses...)
}

// awaitCascades takes the table's exclusive lock, with a statement that does nothing on InnoDB.
func awaitCascades(ctx context.Context, on Holder, l Links) error {
	if !l.Unawaited {
		return nil
	}
	return alterPhysical(ctx, on, l.Table, "ENABLE KEYS")
}

func dropKeys(ctx context.Context, on Holder, l Links) error {
	for attempt := 1; ; attempt++ {
		if err := on.Take(ctx); err != nil {
			return err
		}
		err := DropForeignKeys(ctx, on, l.Table, func(stored StoredKey) bool { return slices.Contains(l.Parents, stored.ParentName()) })
		if attempt == putBackAttempts || !lostLockWait(err) {
			return err
		}
	}
}

// commit stores the entries of a flip, one for each move, and whatever also writes.
func (f *Fence) commit(ctx context.Context, entries []catalog.Entry, also func(tx catalog.DB) error) error {
	if !f.hasLinks() {
		return f.Main.commit(ctx, entries, also)
	}
	err := f.Main.commit(ctx, nil, func(tx catalog.DB) error {
		for i, m := range f.Moves {
			if err := (relink{Drop: m.OldLinks, State: entries[i].State, Layout: entries[i].Layout}).store(ctx, tx, m.Table, true); err != nil {
				return err
			}
		}
		return also(tx)
	})
	if err != nil {
		return err
	}
	f.Report("decided", "")
	_, err = f.finishRelinks(ctx)
	return err
}

// finishRelinks drops the keys of the side that has lost, and stores the entries that are due. It returns those.
func (f *Fence) finishRelinks(ctx context.Context) (due []catalog.Entry, err error) {
	if exists, err := f.Main.tables(ctx); err != nil || !exists(relinks) {
		return nil, err
	}
	// The rows do not say which are one family. Those of no cut-over are written anew by the next.
	if _, err := f.Main.ExecContext(ctx, "UPDATE "+relinks+" SET urgent = TRUE"); err != nil {
		return nil, err
	}
	var tables []string
	for _, m := range f.Moves {
		h, err := loadRelink(ctx, f.Main, m.Table)
		if err != nil {
			return nil, err
		} else if h == nil || len(h.Drop) == 0 && h.State == "" {
			continue
		}
		if err := f.eachLinks(ctx, h.Drop, dropKeys); err != nil {
			return nil, err
		}
		tables = append(tables, m.Table)
		if h.State != "" {
			due = append(due, catalog.Entry{Table: m.Table, State: h.State, Layout: h.Layout})
		}
	}
	if len(tables) == 0 {
		return nil, nil
	}
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	return due, f.Main.UnderLock(ctx, func() error {
		return f.Main.commit(ctx, due, func(tx catalog.DB) (err error) {
			for _, table := range tables {
				err = cmp.Or(err, relink{}.store(ctx, tx, table, true)) // renames may follow
			}
			return err
		})
	})
}
