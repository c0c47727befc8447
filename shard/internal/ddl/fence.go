package ddl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// FencePrefix starts every statement by which a Fence renames tables, so that a reader of the binlog can tell them from others.
const FencePrefix = "RENAME /* shardctl */ TABLE "

const fenceStepTimeout = 30 * time.Second

// ErrNotNow reports a cut-over that was given up in good order, and may be tried again.
var ErrNotNow = errors.New("the cut-over must wait")

// A Move takes the rows of a logical table out of the physical tables that have them now, its sources.
type Move struct {
	Table   string
	From    *layout.Layout      // From is nil for a plain table
	Sources map[Holder][]string // by server
}

// A Fence stops all reads and writes of some tables, so that their last changes can be copied.
//
// Raise stores the state "moving" in the catalog, and then renames the sources away. A program that misses
// a table reads that state, and waits. The fence ends in one of two ways: Flip stores the new layouts,
// or Lift renames the sources back and restores the old entries.
//
// The invariant is that a source is away only while the catalog says "moving", or after the flip.
// A Fence keeps no state of its own, so a later process can lift one that a killed process has left.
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

// Raise puts the fence up, or else lifts what it has raised. The caller has the migration lock. Between the two steps it calls prepare.
// Writers queue behind a RENAME that waits for an open transaction, so after patience it gives up, with ErrNotNow.
func (f *Fence) Raise(ctx context.Context, patience time.Duration, prepare func() error) error {
	announcing, cancel := Uninterrupted(ctx)
	defer cancel()
	for _, m := range f.Moves {
		if err := f.Main.store(announcing, catalog.Entry{Table: m.Table, State: catalog.Moving, Layout: m.From}); err != nil {
			return f.LiftAfter(ctx, err)
		}
	}
	f.Report("intent", "")
	if err := prepare(); err != nil {
		return f.LiftAfter(ctx, err)
	}
	return f.LiftAfter(ctx, f.renameAway(ctx, patience))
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
// The caller has the migration lock.
func (f *Fence) Flip(ctx context.Context, layouts []*layout.Layout, also func(tx catalog.DB) error) error {
	var entries []catalog.Entry
	for i, m := range f.Moves {
		entries = append(entries, catalog.Entry{Table: m.Table, State: catalog.Ready, Layout: layouts[i]})
	}
	if err := f.Main.commit(ctx, entries, also); err != nil {
		return err
	}
	f.Report("flip", "")
	return nil
}

// Recover lifts a fence that an earlier process has left. If keepWhole is
// true and every source is away, it leaves the fence up instead, and reports that.
func (f *Fence) Recover(ctx context.Context, keepWhole bool) (up bool, err error) {
	moving, err := f.moving(ctx)
	if err != nil || len(moving) == 0 {
		return false, err
	}
	up = keepWhole
	for hold, names := range sourcesOf(f.Moves) {
		away, _ := renamedAway(ctx, hold, names) // Lift meets the same error
		up = up && len(away) == len(names)
	}
	if up {
		return true, nil
	}
	if err := f.Lift(ctx); err != nil {
		return false, err
	}
	f.Report("recover", "an earlier run stopped in its cut-over; the table is in service again")
	return false, nil
}

// LiftAfter lifts the fence if there is a cause, and returns that. If lifting
// fails too, the result does not wrap the cause, so that nobody tries again on an ErrNotNow.
func (f *Fence) LiftAfter(ctx context.Context, cause error) error {
	if cause == nil {
		return nil
	}
	if err := f.Lift(ctx); err != nil {
		return fmt.Errorf("%s; %w", cause.Error(), err)
	}
	return cause
}

// Lift puts the tables in service as they were before Raise, even if ctx has ended. After a Flip it does nothing.
func (f *Fence) Lift(ctx context.Context) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	if err := f.lift(ctx); err != nil {
		return fmt.Errorf("the table may be out of service; run this command again, or %s: %w", advice.Command("abort", f.Moves[0].Table), err)
	}
	return nil
}

func (f *Fence) lift(ctx context.Context) error {
	if err := f.Main.Take(ctx); err != nil {
		return err
	}
	moving, err := f.moving(ctx)
	if err != nil || len(moving) == 0 {
		return err
	}
	if err := f.CheckOwner(ctx); err != nil {
		return err
	}
	for hold, names := range sourcesOf(moving) {
		err = errors.Join(err, putBack(ctx, hold, names))
	}
	if err != nil {
		return err
	}
	// The connection that had the migration lock may have ended.
	return f.Main.UnderLock(ctx, func() error {
		for _, m := range moving {
			if err := f.Main.store(ctx, catalog.Entry{Table: m.Table, State: catalog.Ready, Layout: m.From}); err != nil {
				return err
			}
		}
		return nil
	})
}

// moving returns the moves that have been announced, and neither flipped nor lifted.
func (f *Fence) moving(ctx context.Context) (moving []Move, err error) {
	for _, m := range f.Moves {
		entry, err := f.Main.entry(ctx, m.Table)
		if err != nil {
			return nil, err
		}
		if entry.State == catalog.Moving {
			moving = append(moving, m)
		}
	}
	return moving, nil
}

// renamedAway returns those of the tables that are renamed away. It goes by which exist, since a RENAME can run after its client has died.
func renamedAway(ctx context.Context, h Holder, names []string) (away []string, err error) {
	exists, err := h.tables(ctx)
	if err != nil {
		return nil, failedOn(h, err)
	}
	for _, name := range names {
		switch retired := layout.Retired(name); {
		case !exists(retired):
		case exists(name):
			if h.name() != layout.MainServer {
				retired += " on " + h.name()
			}
			return nil, fmt.Errorf("the rows are in %s, and something has made a new %s; move that away, and run the command again", retired, name)
		default:
			away = append(away, name)
		}
	}
	return away, nil
}

func putBack(ctx context.Context, h Holder, names []string) error {
	for attempt := 1; ; attempt++ {
		if err := h.Take(ctx); err != nil {
			return err
		}
		away, err := renamedAway(ctx, h, names)
		if err != nil || len(away) == 0 {
			return err
		}
		err = h.Rename(ctx, away, true)
		if attempt == putBackAttempts || !lostLockWait(err) {
			return failedOn(h, err)
		}
	}
}

func sourcesOf(moves []Move) map[Holder][]string {
	sources := map[Holder][]string{}
	for _, m := range moves {
		for hold, names := range m.Sources {
			sources[hold] = append(sources[hold], names...)
		}
	}
	return sources
}
