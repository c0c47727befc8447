package ddl

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// FencePrefix starts every statement by which a Fence renames tables, so that a reader of the binlog can tell them from others.
const FencePrefix = "RENAME /* shardctl */ TABLE "

const (
	fenceStepTimeout = 30 * time.Second
	preparePause     = 20 * time.Millisecond
)

// ErrNotNow reports a cut-over that was given up in good order, and may be tried again.
var ErrNotNow = errors.New("the cut-over must wait")

// A Move takes the rows of a logical table out of the physical tables that have them now, its sources.
type Move struct {
	Table   string
	From    *layout.Layout      // From is nil for a plain table
	Sources map[Holder][]string // by server
	// OldLinks and NewLinks are the foreign keys to tables outside the fence: of the sources once they are retired, and of their successors.
	OldLinks, NewLinks []Links
}

// A Fence stops all reads and writes of some tables, so that their last changes can be copied.
//
// Raise stores the state "moving" in the catalog, and then renames the sources away. A program that misses
// a table reads that state, and waits. The fence ends in one of two ways: Flip stores the new layouts,
// or Lift renames the sources back and restores the old entries.
//
// The invariant is that a source is away only while the catalog says "moving", or after the flip.
// A Fence keeps no state of its own, so a later process can lift one that a killed process has left; see Heal.
type Fence struct {
	Moves []Move
	// Main carries the writes to the catalog, so that none of a killed process can land during the next one's run.
	Main Holder
	// CheckOwner is called before the fence is lifted. It must fail if another process has taken the moves over.
	CheckOwner func(context.Context) error
	Report     func(step, note string)
}

// Uninterrupted returns a context for a step that the caller must not cut short.
// Cancelling a statement closes its connection, which would free that connection's locks.
func Uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), fenceStepTimeout)
}

// Raise puts the fence up, or else lifts what it has raised. The caller has the migration lock. Between the two steps it calls prepare, once or more.
// Writers queue behind a RENAME that waits for an open transaction, so after patience it gives up, with ErrNotNow.
func (f *Fence) Raise(ctx context.Context, patience time.Duration, prepare func() error) error {
	announcing, cancel := Uninterrupted(ctx)
	defer cancel()
	if err := f.tieToProcess(announcing); err != nil {
		return f.LiftAfter(ctx, err)
	}
	for _, m := range f.Moves {
		if err := f.Main.store(announcing, catalog.Entry{Table: m.Table, State: catalog.Moving, Layout: m.From}); err != nil {
			return f.LiftAfter(ctx, err)
		}
	}
	if err := f.announceLinks(announcing); err != nil {
		return f.LiftAfter(ctx, err)
	}
	f.Report("intent", "")
	return f.LiftAfter(ctx, f.prepareAndRename(ctx, patience, prepare))
}

func (f *Fence) prepareAndRename(ctx context.Context, patience time.Duration, prepare func() error) error {
	// A process that still takes a table for plain must expect its view before it can meet it.
	noticed := time.Now().Add(catalog.NoticeTime)
	firstView, err := f.oweViews(ctx)
	for ; err == nil; err = pause.For(ctx, preparePause) {
		if err := prepare(); err != nil {
			return err
		}
		if !firstView || time.Now().After(noticed) {
			return f.renameAway(ctx, patience)
		}
	}
	return err
}

// oweViews reports whether a table that is plain now is going to have a view.
func (f *Fence) oweViews(ctx context.Context) (first bool, err error) {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	for _, m := range f.Moves {
		owed, err := m.oweView(ctx, f.Main)
		if lostLockWait(err) {
			return false, fmt.Errorf("%w: a transaction is using the view %s", ErrNotNow, m.Table)
		}
		f.reportView(m.Table, err)
		first = first || owed && m.From == nil
	}
	return first, nil
}

// end follows a flip or a lift. The tables are in service, so a view that cannot be made is only reported.
func (f *Fence) end(ctx context.Context) {
	for _, m := range f.Moves {
		f.reportView(m.Table, settleView(ctx, f.Main, m.Table))
	}
	for hold := range f.holders() {
		hold.untie()
	}
}

func (f *Fence) reportView(table string, err error) {
	if err != nil {
		f.Report("view", fmt.Sprintf("%s is left without a view of its shards (%v); afterwards, %s", table, err, viewAdvice(table)))
	}
}

// holders yields the main server's Holder, and those of the sources.
func (f *Fence) holders() iter.Seq[Holder] {
	all := sourcesOf(f.Moves)
	all[f.Main] = nil
	return maps.Keys(all)
}

func (f *Fence) tieToProcess(ctx context.Context) error {
	for hold := range f.holders() {
		if err := hold.tieToProcess(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fence) renameAway(ctx context.Context, patience time.Duration) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	var group errgroup.Group
	for hold, names := range sourcesOf(f.Moves) {
		group.Go(func() error {
			err := hold.renameAway(ctx, names, patience)
			if lostLockWait(err) {
				return fmt.Errorf("%w: a transaction on server %s is using the table", ErrNotNow, hold.name())
			} else if err != nil {
				return failedOn(hold, fmt.Errorf("rename the table away: %w", err))
			}
			f.Report("fence", hold.name())
			return nil
		})
	}
	return group.Wait()
}

// Flip puts the tables in service with their new layouts. It stores them, and whatever also writes, in one commit.
// For a nil layout, the table that is named by Returning becomes the plain table. The caller has the migration lock.
func (f *Fence) Flip(ctx context.Context, layouts []*layout.Layout, also func(tx catalog.DB) error) error {
	if moving, _, err := f.moving(ctx); err != nil {
		return err
	} else if len(moving) < len(f.Moves) {
		return errors.New("another process has lifted the fence; run the command again")
	}
	entries := make([]catalog.Entry, len(f.Moves))
	for i, m := range f.Moves {
		entries[i] = catalog.Entry{Table: m.Table, State: catalog.Ready, Layout: layouts[i]}
		if layouts[i] != nil {
			continue
		}
		entries[i].State, entries[i].Layout = catalog.Moving, m.From.Vacated()
		if err := catalog.StoreDropped(ctx, f.Main, m.From); err != nil {
			return err
		}
	}
	if err := f.commit(ctx, entries, also); err != nil {
		return err
	}
	f.Report("flip", "")
	for i, m := range f.Moves {
		if layouts[i] != nil {
			continue
		}
		if err := finishUnsplit(ctx, f.Main, m.Table); err != nil {
			return err
		}
	}
	f.end(ctx)
	return nil
}
