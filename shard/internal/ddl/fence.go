package ddl

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// FencePrefix starts every statement by which a Fence renames tables, so that a reader of the binlog can tell them from others.
const FencePrefix = "RENAME /* shardctl */ TABLE "

const (
	queryInterrupted = 1317
	putBackAttempts  = 5
	fenceStepTimeout = 30 * time.Second
)

// ErrNotNow reports a cut-over that was given up in good order, and may be tried again.
var ErrNotNow = errors.New("the cut-over must wait")

// A Hold is a connection to one server that has the sole right to move the tables. A RENAME sent over it
// cannot outlive that right, even if the process is killed.
type Hold interface {
	ServerName() string
	Connection() *sql.Conn
	// Renew takes the right again if the connection has ended.
	Renew(ctx context.Context) error
	Tables(ctx context.Context) (exists func(name string) bool, err error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	// ExecWithin kills the statement if it is waiting for a lock once patience is over.
	ExecWithin(ctx context.Context, patience time.Duration, statement string) error
}

// A Move takes the rows of a logical table out of the physical tables that have them now, its sources.
type Move struct {
	Table   string
	From    *layout.Layout // nil for a plain table
	Sources []Source
}

// A Source is a physical table.
type Source struct {
	Hold Hold
	Name string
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
	moves      []Move
	main       Hold
	catalog    fenceCatalog
	checkOwner func(context.Context) error
	report     func(step, note string)
}

// NewFence does no I/O. It reads the catalog through pool and writes it over main. Before it lifts
// the fence it calls checkOwner, which must fail if another process has taken the moves over.
func NewFence(moves []Move, main Hold, pool catalog.DB, checkOwner func(context.Context) error, report func(step, note string)) *Fence {
	return &Fence{moves, main, heldCatalog{main, pool}, checkOwner, report}
}

// Uninterrupted returns a context for a step that the caller must not cut short.
// Cancelling a statement closes its connection, which would free that connection's locks.
func Uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), fenceStepTimeout)
}

// Raise puts the fence up, or else lifts what it has raised. The caller has the migration lock. Between the two steps it calls prepare.
// Writers queue behind a RENAME that waits for an open transaction, so after patience it gives up, with ErrNotNow.
func (f *Fence) Raise(ctx context.Context, patience time.Duration, prepare func() error) error {
	err := f.announce(ctx)
	if err == nil {
		err = prepare()
	}
	if err == nil {
		err = f.renameAway(ctx, patience)
	}
	if err != nil {
		return f.LiftAfter(ctx, err)
	}
	return nil
}

func (f *Fence) announce(ctx context.Context) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	for _, m := range f.moves {
		if err := f.catalog.store(ctx, catalog.Entry{Table: m.Table, State: catalog.Moving, Layout: m.From}); err != nil {
			return err
		}
	}
	f.report("intent", "")
	return nil
}

func (f *Fence) renameAway(ctx context.Context, patience time.Duration) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	var group errgroup.Group
	for _, on := range sourcesByServer(f.moves) {
		group.Go(func() error {
			err := on.hold.ExecWithin(ctx, patience, renameStatement(on.names, false))
			if lostLockWait(err) {
				return fmt.Errorf("%w: a transaction on server %s is using the table", ErrNotNow, on.hold.ServerName())
			} else if err != nil {
				return on.failed(fmt.Errorf("rename the table away: %w", err))
			}
			f.report("fence", on.hold.ServerName())
			return nil
		})
	}
	return group.Wait()
}

// Flip puts the tables in service with their new layouts. It stores them, and whatever also writes, in one commit.
// The caller has the migration lock.
func (f *Fence) Flip(ctx context.Context, layouts []*layout.Layout, also func(tx catalog.DB) error) error {
	entries := make([]catalog.Entry, len(f.moves))
	for i, m := range f.moves {
		entries[i] = catalog.Entry{Table: m.Table, State: catalog.Ready, Layout: layouts[i]}
	}
	err := f.catalog.commit(ctx, entries, also)
	if err == nil {
		f.report("flip", "")
	}
	return err
}

// Recover lifts a fence that an earlier process has left. If keepWhole is
// true and every source is away, it leaves the fence up instead, and reports that.
func (f *Fence) Recover(ctx context.Context, keepWhole bool) (up bool, err error) {
	moving, err := f.moving(ctx)
	if err != nil || len(moving) == 0 {
		return false, err
	}
	inService := func(on serverSources) bool {
		away, _ := on.away(ctx) // Lift meets the same error
		return len(away) < len(on.names)
	}
	if keepWhole && !slices.ContainsFunc(sourcesByServer(f.moves), inService) {
		return true, nil
	}
	if err := f.Lift(ctx); err != nil {
		return false, err
	}
	f.report("recover", "an earlier run stopped in its cut-over; the table is in service again")
	return false, nil
}

// LiftAfter lifts the fence because of a failure, and returns that. If lifting
// fails too, the result does not wrap the cause, so that nobody tries again on an ErrNotNow.
func (f *Fence) LiftAfter(ctx context.Context, cause error) error {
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
		return fmt.Errorf("the table may be out of service; run this command again, or %s: %w", advice.Command("abort", f.moves[0].Table), err)
	}
	return nil
}

func (f *Fence) lift(ctx context.Context) error {
	if err := f.main.Renew(ctx); err != nil {
		return err
	}
	moving, err := f.moving(ctx)
	if err != nil || len(moving) == 0 {
		return err
	}
	if err := f.checkOwner(ctx); err != nil {
		return err
	}
	for _, on := range sourcesByServer(moving) {
		err = errors.Join(err, on.putBack(ctx))
	}
	if err != nil {
		return err
	}
	return f.catalog.restore(ctx, moving)
}

// moving returns the moves that have been announced, and neither flipped nor lifted.
func (f *Fence) moving(ctx context.Context) (moving []Move, err error) {
	for _, m := range f.moves {
		entry, err := f.catalog.get(ctx, m.Table)
		if err != nil {
			return nil, err
		}
		if entry.State == catalog.Moving {
			moving = append(moving, m)
		}
	}
	return moving, nil
}
