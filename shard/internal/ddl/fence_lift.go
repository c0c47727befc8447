package ddl

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// Recover lifts a fence that an earlier process has left. If keepWhole is
// true and every source is away, it leaves the fence up instead, and reports that.
func (f *Fence) Recover(ctx context.Context, keepWhole bool) (up bool, err error) {
	moving, vacated, err := f.moving(ctx)
	if err != nil || len(moving)+len(vacated) == 0 {
		return false, err
	}
	up = keepWhole && len(moving) == len(f.Moves)
	for hold, names := range sourcesOf(f.Moves) {
		away, _ := renamedAway(ctx, hold, names) // Lift meets the same error
		up = up && len(away) == len(names)
	}
	if up {
		return true, f.tieToProcess(ctx)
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

// Lift puts the tables in service as they were before Raise, even if ctx has ended. After the commit of a Flip
// it only finishes an unsplit.
func (f *Fence) Lift(ctx context.Context) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	defer f.end(ctx)
	if err := f.lift(ctx); err != nil {
		return fmt.Errorf("the table may be out of service; run this command again, or %s: %w", advice.Command("abort", f.Moves[0].Table), err)
	}
	return nil
}

func (f *Fence) lift(ctx context.Context) error {
	if err := f.Main.Take(ctx); err != nil {
		return err
	}
	if _, err := f.finishRelinks(ctx); err != nil { // if the flip is decided, this leaves nothing to lift
		return err
	}
	moving, vacated, err := f.moving(ctx)
	for _, table := range vacated {
		err = errors.Join(err, finishUnsplit(ctx, f.Main, table))
	}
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
// It also returns the tables whose unsplit has been flipped and not finished.
func (f *Fence) moving(ctx context.Context) (moving []Move, vacated []string, err error) {
	for _, m := range f.Moves {
		switch entry, err := f.Main.entry(ctx, m.Table); {
		case err != nil:
			return nil, nil, err
		case entry.Layout.IsVacated():
			vacated = append(vacated, m.Table)
		case entry.State == catalog.Moving:
			moving = append(moving, m)
		}
	}
	return moving, vacated, nil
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
