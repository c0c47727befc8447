package move

import (
	"context"
	"slices"
	"time"

	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/table"

	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/mirror"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

// A Runner takes a session's job to its end. Its settings may differ from one run of the job to the next.
type Runner struct {
	Session        *Session
	Workers        int
	Limits         throttle.Limits // without its Servers
	Postpone       bool
	CutOverTimeout time.Duration

	family  *family.Family
	mirror  *mirror.Mirror
	arrival *arrival // nil unless the job is a hand-over
}

// Run copies and compares while the table is in service, and raises the fence only for the last changes.
// An offline job does everything behind the fence, and so needs no binlog.
func (r *Runner) Run(ctx context.Context) error {
	s := r.Session
	if s.Job.Offline {
		return s.fence.LiftAfter(ctx, inOrder(ctx, r.startOffline, r.readFamily(true), r.openMirror, r.link, r.fillWithCheckpoints, r.finishOffline))
	}
	if err := inOrder(ctx, s.checkUnchanged, r.readFamily(false), r.create, r.openMirror); err != nil {
		return err
	}
	defer r.mirror.Close()
	if err := r.mirror.Follow(ctx, s.Job.Positions); err != nil {
		return err
	}
	if err := inOrder(ctx, r.fillWithCheckpoints, s.enter(job.Cutting)); err != nil {
		return err
	}
	s.note("cutover", "")
	return r.retryFence(ctx, r.cutOver)
}

// readFamily returns the step that describes the tables, and tells the fence of their foreign keys to the outside.
func (r *Runner) readFamily(fenced bool) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		s := r.Session
		if r.family, err = family.Read(ctx, s.Fleet, s.Job.Members, fenced); err != nil {
			return err
		}
		for _, t := range r.family.Members {
			move := &s.fence.Moves[slices.Index(s.Job.Members, t.Member)]
			move.OldLinks, move.NewLinks = r.family.Outward(t)
		}
		return nil
	}
}

// startOffline begins with empty targets, as nothing tells what has changed while no fence was up.
func (r *Runner) startOffline(ctx context.Context) error {
	s := r.Session
	if s.Fenced {
		return nil
	}
	for _, m := range s.Job.Members {
		m.Through, m.Copied, m.Rows = nil, false, 0
	}
	if err := inOrder(ctx, s.enter(job.Creating), r.readFamily(false), r.dropCopies, r.create); err != nil {
		return err
	}
	return r.retryFence(ctx, func(ctx context.Context, patience time.Duration) error {
		if err := s.checkUnchanged(ctx); err != nil {
			return err
		}
		return r.raise(ctx, patience, func() error { return nil })
	})
}

func (r *Runner) finishOffline(ctx context.Context) error {
	r.Session.note("cutover", "")
	return r.Session.main().UnderLock(ctx, func() error { return r.finish(ctx) })
}

func (r *Runner) openMirror(context.Context) (err error) {
	s := r.Session
	r.Limits.Servers = table.Servers(slices.Concat(r.family.Parts()))
	config := mirror.Config{
		Family: r.family, Main: s.Fleet.Main, Workers: r.Workers,
		Throttle: throttle.New(r.Limits, func(reason string) { s.note("throttle", reason) }),
	}
	if r.arrival != nil {
		config.VSchema = r.arrival.wanted
	}
	r.mirror, err = mirror.New(config)
	return err
}
