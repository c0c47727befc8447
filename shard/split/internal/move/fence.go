package move

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// ownRename starts the statements of the fence, which the binlog repeats to us.
const ownRename = "RENAME /* shardctl */ TABLE "

const (
	interrupted  = 1317
	liftAttempts = 5
)

// errNotNow reports a cut-over that was given up in good order, and may be tried again.
var errNotNow = errors.New("the cut-over must wait")

func renaming(from, to []table.Part, on *server.Server) string {
	var pairs []string
	for i := range from {
		if from[i].Server == on {
			pairs = append(pairs, from[i].Quoted()+" TO "+to[i].Quoted())
		}
	}
	return ownRename + strings.Join(pairs, ", ")
}

// intend tells the plugin to wait if it misses a source.
func (s *Session) intend(ctx context.Context) error {
	ctx, cancel := steady(ctx)
	defer cancel()
	err := catalog.Store(ctx, s.main(), catalog.Entry{Table: s.Table, State: catalog.Moving, Layout: s.Job.From})
	if err == nil {
		s.report(Progress{Step: "intent"})
	}
	return err
}

// raise renames the sources away. Writers queue behind a RENAME that waits for
// an open transaction, so it is given up after patience.
func (s *Session) raise(ctx context.Context, patience time.Duration) error {
	ctx, cancel := steady(ctx)
	defer cancel()
	var group errgroup.Group
	for _, on := range table.Servers(s.sources) {
		group.Go(func() error {
			err := rename(ctx, s.holds[on], renaming(s.sources, table.Retired(s.sources), on), patience)
			if fault.Is(err, interrupted, fault.LockWaitTimeout, fault.Deadlock) {
				return fmt.Errorf("%w: a transaction on server %s is using the table", errNotNow, on.Name)
			} else if err != nil {
				return on.Failed(fmt.Errorf("rename the table away: %w", err))
			}
			s.report(Progress{Step: "fence", Note: on.Name})
			return nil
		})
	}
	return group.Wait()
}

// rename ends a wait itself, as the server's own timeout is a second at least.
func rename(ctx context.Context, hold *server.Hold, statement string, patience time.Duration) error {
	done := make(chan error)
	go func() {
		_, err := hold.ExecContext(ctx, statement)
		done <- err
	}()
	for wait := patience; ; wait = patience / 10 {
		select {
		case err := <-done:
			return err
		case <-time.After(wait):
		}
		// If either statement fails, the server's timeout ends the wait.
		thread, _ := hold.Server.Record(ctx, "SELECT state FROM information_schema.processlist WHERE id = ?", hold.ID)
		if strings.HasPrefix(thread["state"], "Waiting for") && strings.HasSuffix(thread["state"], "lock") {
			_, _ = hold.Server.DB.ExecContext(ctx, "KILL QUERY ?", hold.ID)
		}
	}
}

// fenced goes by which tables exist, since a RENAME can run after its client has died.
func (s *Session) fenced(ctx context.Context, on *server.Server) (away []table.Part, err error) {
	exists, err := on.Tables(ctx)
	if err != nil {
		return nil, err
	}
	for i, retired := range table.Retired(s.sources) {
		switch p := s.sources[i]; {
		case p.Server != on || !exists(retired.Name):
		case exists(p.Name):
			return nil, fmt.Errorf("the rows are in %s, and something has made a new %s; move that away, and run the command again", retired, p.Name)
		default:
			away = append(away, p)
		}
	}
	return away, nil
}

// Recover ends a cut-over that an earlier run left unfinished, so that the
// application can go on. It keeps the whole fence of an offline split, and reports that.
func (s *Session) Recover(ctx context.Context) (fenced bool, err error) {
	entry, err := s.entry(ctx)
	if err != nil || entry.State != catalog.Moving {
		return false, err
	}
	var away []table.Part
	for _, on := range table.Servers(s.sources) {
		here, _ := s.fenced(ctx, on) // lift meets the same error
		away = slices.Concat(away, here)
	}
	if s.Job.Offline && len(away) == len(s.sources) {
		return true, nil
	}
	if err = s.lift(ctx); err == nil {
		s.note("recover", "an earlier run stopped in its cut-over; the table is in service again")
	}
	return false, err
}

// lift puts the sources back and withdraws the intent, unless the catalog has been flipped.
func (s *Session) lift(ctx context.Context) error {
	ctx, cancel := steady(ctx)
	defer cancel()
	if err := s.tryLift(ctx); err != nil {
		return fmt.Errorf("the table may be out of service; run this command again, or %s: %w", advice.Command("abort", s.Table), err)
	}
	return nil
}

func (s *Session) tryLift(ctx context.Context) error {
	if err := s.hold(ctx, s.Fleet.Main); err != nil {
		return err
	}
	entry, err := s.entry(ctx)
	if err != nil || entry.State != catalog.Moving {
		return err
	}
	if stored, err := job.Load(ctx, s.Fleet.Main, s.Table); err != nil || stored == nil || stored.To.Generation != s.Job.To.Generation {
		return errors.Join(err, errors.New("another run has taken over"))
	}
	for _, on := range table.Servers(s.sources) {
		err = errors.Join(err, s.putBack(ctx, on))
	}
	if err != nil {
		return err
	}
	return s.locked(ctx, func() error {
		if s.Job.From == nil {
			return catalog.Remove(ctx, s.main(), s.Table)
		}
		return catalog.Store(ctx, s.main(), catalog.Entry{Table: s.Table, State: catalog.Ready, Layout: s.Job.From})
	})
}

func (s *Session) putBack(ctx context.Context, on *server.Server) error {
	for attempt := 1; ; attempt++ {
		if err := s.hold(ctx, on); err != nil {
			return err
		}
		away, err := s.fenced(ctx, on)
		if err != nil || len(away) == 0 {
			return err
		}
		_, err = s.holds[on].ExecContext(ctx, renaming(table.Retired(away), away, on))
		if attempt == liftAttempts || !fault.Is(err, interrupted, fault.LockWaitTimeout, fault.Deadlock) {
			return on.Failed(err)
		}
	}
}
