package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/mirror"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

const (
	checkpointEvery = 250 * time.Millisecond
	// maxComparisons is how often differences are mended before they are taken for a writer that the binlog misses.
	maxComparisons = 3
)

// A Runner takes a session's job to its end. Its settings may differ from one run of the job to the next.
type Runner struct {
	Session        *Session
	Workers        int
	Limits         throttle.Limits
	Postpone       bool
	CutOverTimeout time.Duration

	sources []table.Part // under the names that they have while they are copied
	mirror  *mirror.Mirror
}

// Run copies and compares while the table is in service, and raises the fence only for the last changes.
// An offline job does everything behind the fence, and so needs no binlog.
func (r *Runner) Run(ctx context.Context) error {
	s := r.Session
	if err := s.findTargets(); err != nil {
		return err
	}
	if s.Job.Offline {
		r.sources = table.Retired(s.sources)
		return s.fence.LiftAfter(ctx, inOrder(ctx, r.startOffline, r.openMirror, r.fillWithCheckpoints, r.finishOffline))
	}
	r.sources = s.sources
	if err := inOrder(ctx, s.checkUnchanged, s.create, r.openMirror); err != nil {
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

// startOffline begins with empty targets, as nothing tells what has changed while no fence was up.
func (r *Runner) startOffline(ctx context.Context) error {
	s := r.Session
	if s.Fenced {
		return nil
	}
	s.Job.Through, s.Job.Copied, s.Job.Rows = nil, false, 0
	if err := inOrder(ctx, s.enter(job.Creating), s.dropCopies, s.create); err != nil {
		return err
	}
	return r.retryFence(ctx, func(ctx context.Context, patience time.Duration) error {
		if err := s.checkUnchanged(ctx); err != nil {
			return err
		}
		return s.fence.Raise(ctx, patience, func() error { return nil })
	})
}

func (r *Runner) finishOffline(ctx context.Context) error {
	r.Session.note("cutover", "")
	return r.Session.main().UnderLock(ctx, func() error { return r.finish(ctx) })
}

func (r *Runner) openMirror(ctx context.Context) (err error) {
	s := r.Session
	r.mirror, err = mirror.New(ctx, mirror.Config{
		From: s.Job.From, To: s.Job.To, Sources: r.sources, Targets: s.targets,
		Main: s.Fleet.Main, NewLookups: s.Job.NewLookups(), Workers: r.Workers,
		Throttle: throttle.New(r.Limits, func(reason string) { s.note("throttle", reason) }),
	})
	return err
}

// fillWithCheckpoints runs fill. Meanwhile it applies the changes from the binlog, and saves the checkpoint.
func (r *Runner) fillWithCheckpoints(ctx context.Context) error {
	s := r.Session
	checkpoint := func(j *job.Job) { j.Positions = r.mirror.Checkpoint() }
	group, inner := errgroup.WithContext(ctx)
	done := make(chan struct{})
	group.Go(func() error {
		defer close(done)
		return r.fill(inner)
	})
	group.Go(func() error {
		for {
			select {
			case <-done:
				return nil
			case <-time.After(checkpointEvery):
			}
			if _, err := r.mirror.Apply(inner); err != nil {
				return err
			}
			if err := errors.Join(s.update(inner, checkpoint), s.keepHolds(inner)); err != nil {
				return err
			}
		}
	})
	err := group.Wait()
	// A statement that is cut short can fail in other ways than with the context's error.
	return cmp.Or(ctx.Err(), err, s.update(ctx, checkpoint))
}

// fill copies the rows. It returns once a comparison in this very run has found no difference, and any postponement is over.
func (r *Runner) fill(ctx context.Context) error {
	s := r.Session
	// Forget an order to cut over that was given to an earlier run.
	if err := job.Order(ctx, s.Fleet.Main.DB, s.Table, false); err != nil {
		return err
	}
	if err := inOrder(ctx, r.copy, s.enter(job.Comparing), r.compare); err != nil || !r.Postpone {
		return err
	}
	if err := s.enter(job.Postponed)(ctx); err != nil {
		return err
	}
	s.note("postponed", "the shards are in step; run "+advice.Command("cutover", s.Table)+" to cut over")
	for waited := false; ; waited = true {
		switch ordered, err := job.Ordered(ctx, s.Fleet.Main.DB, s.Table); {
		case err != nil || ordered && !waited:
			return err
		case ordered: // days may have passed
			return inOrder(ctx, s.enter(job.Comparing), r.compare)
		}
		if err := pause.For(ctx, checkpointEvery); err != nil {
			return err
		}
	}
}

func (r *Runner) copy(ctx context.Context) error {
	s := r.Session
	if s.Job.Copied {
		return nil
	}
	s.report(Progress{Step: "copy", Done: s.Job.Rows, Total: max(s.Job.Total, s.Job.Rows+1)})
	return r.mirror.Copy(ctx, s.Job.Through, func(through table.Row, rows int) {
		s.jobMu.Lock()
		j := s.Job
		j.Through, j.Copied, j.Rows = through, through == nil, j.Rows+int64(rows)
		j.Total = max(j.Total, j.Rows+1)
		if j.Copied {
			j.Total = j.Rows
		}
		progress := Progress{Step: "copy", Done: j.Rows, Total: j.Total}
		s.jobMu.Unlock()
		s.report(progress)
	})
}

func (r *Runner) compare(ctx context.Context) error {
	s := r.Session
	for round := 1; ; round++ {
		if _, err := r.mirror.CatchUp(ctx); err != nil {
			return err
		}
		if unlike, err := s.unlikeTarget(ctx, r.sources[0]); err != nil {
			return err
		} else if unlike != "" {
			return fmt.Errorf("%s; %w", unlike, binlog.ErrBroken)
		}
		var done int64
		count := func(_ table.Row, rows int) {
			done += int64(rows)
			s.report(Progress{Step: "compare", Done: done, Total: max(s.Job.Total, done+1)})
		}
		count(nil, 0)
		verdict, err := r.mirror.Compare(ctx, count)
		if err != nil {
			return err
		}
		s.report(Progress{Step: "compare", Done: done, Total: done})
		switch {
		case verdict.Differences == 0:
			return nil
		case round == maxComparisons:
			return fmt.Errorf("the copy still differs after %d comparisons: %s; stop whatever writes to the shards, "+
				"or to the table with sql_log_bin=0, and run the command again", round, verdict.Example)
		}
		s.note("differ", fmt.Sprintf("%d rows differed with no cause in the binlog (%s); they were copied again, and the comparison starts anew",
			verdict.Differences, verdict.Example))
	}
}
