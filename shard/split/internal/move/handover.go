package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// A Handover moves every table of a database into a keyspace. It fills that as a Runner fills shards, and cuts over behind a ddl.Seal.
//
// No commit spans both sides. So the keyspace carries the job's token, for which programs refuse it, until the old database
// has stored the decision. The invariant is that at most one of the two takes writes, and that it has every row.
type Handover struct {
	Session *Session
	// Keyspace may be nil for Recover and Abort.
	Keyspace *server.Keyspace
}

// BeginHandover is Begin for all the tables. The caller closes the Session.
func BeginHandover(ctx context.Context, fleet *server.Fleet, names []string, progress func(Progress)) (*Session, error) {
	s, err := lock(ctx, fleet, names[0], progress, names[1:])
	if err == nil && s.Job != nil && s.Job.Destination == nil {
		s.Close()
		return nil, fmt.Errorf("a split of %s is unfinished; finish or abort that first", s.Job.Members[0].Table)
	}
	return s, err
}

func (h Handover) seal() (*ddl.Seal, error) {
	s := h.Session
	seal := &ddl.Seal{Main: s.main(), Sources: map[*ddl.Hold][]string{}, CheckOwner: h.checkOwner, Report: s.note}
	for _, m := range s.Job.Members {
		sources, err := m.Sources(s.Fleet)
		if err != nil {
			return nil, err
		}
		for _, p := range sources {
			hold := s.hold(p.Server)
			seal.Sources[hold] = append(seal.Sources[hold], p.Name)
		}
		if m.From != nil {
			seal.Sharded = append(seal.Sharded, m.From)
		}
	}
	return seal, nil
}

var errDecided = errors.New("the hand-over is decided and cannot be undone, as the keyspace may have newer rows; run it again if it has not said that it is done")

// checkOwner goes by the stored job, as another run can end or replace it while the lock's connection is down.
func (h Handover) checkOwner(ctx context.Context) error {
	s := h.Session
	stored, err := job.Load(ctx, s.Fleet.Main, s.Table)
	switch {
	case err != nil:
		return err
	case stored == nil || stored.Destination == nil || stored.Destination.Token != s.Job.Destination.Token:
		return errors.New("another run has taken over")
	case stored.Phase == job.HandedOver:
		return errDecided
	}
	return nil
}

// Recover puts the tables back in service, if an earlier run has left them sealed and has not decided.
func (h Handover) Recover(ctx context.Context) error {
	lifted, err := h.lift(ctx)
	if lifted && err == nil {
		h.Session.note("recover", "an earlier run stopped in its cut-over; the tables are in service again")
	}
	return err
}

func (h Handover) lift(ctx context.Context) (lifted bool, err error) {
	seal, err := h.seal()
	if err == nil {
		lifted, err = seal.Lift(ctx)
	}
	if err != nil && !errors.Is(err, errDecided) {
		err = fmt.Errorf("the tables may be out of service; run this command again, or with --abort: %w", err)
	}
	return lifted, err
}

// liftAfter is like ddl.Fence.LiftAfter.
func (h Handover) liftAfter(ctx context.Context, cause error) error {
	if cause == nil {
		return nil
	}
	if _, err := h.lift(ctx); err != nil {
		return fmt.Errorf("%s; %w", cause.Error(), err)
	}
	return cause
}

// Run takes the job to its end, with the settings of r. unchanged must fail if the database no longer has just the job's tables.
func (h Handover) Run(ctx context.Context, r *Runner, unchanged func(context.Context) error) error {
	s := h.Session
	seal, err := h.seal()
	if err != nil {
		return err
	}
	if s.Job.Phase != job.HandedOver {
		if err := h.fillAndDecide(ctx, r, seal, unchanged); err != nil {
			return err
		}
	}
	if err := cmp.Or(newArrival(h, nil).keyspace.Release(ctx, s.Job.Destination.Token), seal.TakeNames(ctx)); err != nil {
		return fmt.Errorf("the hand-over is decided, and the old tables are out of service; run the command again to finish it: %w", err)
	}
	s.note("flip", "")
	return nil
}

func (h Handover) fillAndDecide(ctx context.Context, r *Runner, seal *ddl.Seal, unchanged func(context.Context) error) error {
	s := h.Session
	prepare := func(ctx context.Context) error {
		r.arrival = newArrival(h, r.family)
		return h.create(ctx, r)
	}
	if err := inOrder(ctx, s.checkUnchanged, unchanged, r.readFamily(false), prepare, r.openMirror); err != nil {
		return err
	}
	defer r.mirror.Close()
	raise := func(ctx context.Context, patience time.Duration) error {
		if err := inOrder(ctx, s.checkUnchanged, unchanged, r.arrival.checkKept, r.arrival.checkAlike, r.narrowLag); err != nil {
			return err
		}
		if err := h.liftAfter(ctx, seal.Raise(ctx, patience)); err != nil {
			return err
		}
		r.mirror.Fenced(true)
		return nil
	}
	decide := func(ctx context.Context) error {
		defer r.mirror.Fenced(false) // for the next attempt
		if err := h.liftAfter(ctx, inOrder(ctx, r.drain, h.noting("drain"), r.arrival.carryCounters, r.arrival.checkKept, context.Context.Err)); err != nil {
			return err
		}
		return h.decide(ctx, seal)
	}
	if s.Job.Offline {
		for _, m := range s.Job.Members { // nothing tells what has changed while the tables were in service
			m.Through, m.Copied, m.Rows = nil, false, 0
		}
		if err := inOrder(ctx, s.enter(job.Copying), seal.Prepare); err != nil {
			return err
		}
		if err := r.retryFence(ctx, raise); err != nil {
			return err
		}
		if err := h.liftAfter(ctx, inOrder(ctx, r.fillWithCheckpoints, h.noting("cutover"))); err != nil {
			return err
		}
		return s.main().UnderLock(ctx, func() error { return decide(ctx) })
	}
	if err := r.mirror.Follow(ctx, s.Job.Positions); err != nil {
		return err
	}
	if err := inOrder(ctx, r.fillWithCheckpoints, s.enter(job.Cutting), h.noting("cutover"), seal.Prepare); err != nil {
		return err
	}
	return r.retryFence(ctx, func(ctx context.Context, patience time.Duration) error {
		if err := raise(ctx, patience); err != nil {
			return err
		}
		return decide(ctx)
	})
}

func (h Handover) noting(step string) func(context.Context) error {
	return func(context.Context) error {
		h.Session.note(step, "")
		return nil
	}
}

// create makes the keyspace's tables, unless an earlier run has. If Vitess does not take one as it is, it undoes the job.
func (h Handover) create(ctx context.Context, r *Runner) error {
	if err := r.arrival.want(ctx); err != nil || h.Session.Job.Phase != job.Creating {
		return err
	}
	h.Session.note("create", "")
	err := r.arrival.create(ctx)
	if errors.Is(err, ErrUnfit) {
		if failure := h.Abort(ctx); failure != nil {
			return errors.Join(err, failure)
		}
		return fmt.Errorf("%w; nothing was copied, and the hand-over is undone; change that part of the table", err)
	} else if err != nil {
		return err
	}
	return r.startCopying(ctx)
}

// decide leaves the seal up whatever happens, as the commit may have been made.
func (h Handover) decide(ctx context.Context, seal *ddl.Seal) error {
	j := h.Session.Job
	var configured []*layout.Layout
	for _, m := range j.Members {
		if !m.Pinned {
			configured = append(configured, m.To)
		}
	}
	j.Phase = job.HandedOver
	if err := seal.Decide(ctx, configured, func(tx catalog.DB) error { return j.Save(context.WithoutCancel(ctx), tx) }); err != nil {
		return fmt.Errorf("the old tables are out of service; run the command again: %w", err)
	}
	h.Session.note("decided", "")
	return nil
}

// Abort puts the tables back in service and removes the job. It empties the keyspace if it has that, and if every source is there.
func (h Handover) Abort(ctx context.Context) error {
	s := h.Session
	if _, err := h.lift(ctx); err != nil {
		return err
	}
	seal, err := h.seal()
	if err != nil {
		return err
	}
	if err := inOrder(ctx, s.enter(job.Aborting), seal.Discard); err != nil {
		return err
	}
	if h.Keyspace != nil {
		if err := inOrder(ctx, h.checkSources, newArrival(h, nil).discard); err != nil {
			return fmt.Errorf("the tables are in service, but the copies remain; run the command again, or without --to to leave them: %w", err)
		}
	}
	return s.Job.Remove(ctx, s.main())
}

func (h Handover) checkSources(ctx context.Context) error {
	for _, m := range h.Session.Job.Members {
		sources, err := m.Sources(h.Session.Fleet)
		present, failure := table.Existing(ctx, sources)
		if err = cmp.Or(err, failure); err != nil {
			return err
		} else if len(present) < len(sources) {
			return fmt.Errorf("a table of %s is gone from this database, so the keyspace may have the only copy of its rows", m.Table)
		}
	}
	return nil
}
