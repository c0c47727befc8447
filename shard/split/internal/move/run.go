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
	"github.com/gormshard/gormshard/shard/internal/ddl"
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

// Settings may differ from one run of a job to the next.
type Settings struct {
	Workers        int
	Limits         throttle.Limits
	Postpone       bool
	CutOverTimeout time.Duration
}

// A runner is one call of Run.
type runner struct {
	session  *Session
	settings Settings
	mirror   *mirror.Mirror
}

// runOnline copies and compares while the table is in service, and raises the fence only for the last changes.
func (r *runner) runOnline(ctx context.Context) error {
	s := r.session
	if err := s.checkUnchanged(ctx); err != nil {
		return err
	}
	if s.Job.Phase == job.Creating {
		if err := s.create(ctx); err != nil {
			return err
		}
	}
	if err := r.openMirror(ctx, s.sources); err != nil {
		return err
	}
	defer r.mirror.Close()
	if err := r.mirror.Follow(ctx, s.Job.Positions, ddl.FencePrefix); err != nil {
		return err
	}
	if err := r.fillWithCheckpoints(ctx); err != nil {
		return err
	}
	if err := s.enter(ctx, job.Cutting); err != nil {
		return err
	}
	s.report(Progress{Step: "cutover"})
	return r.retryFence(ctx, r.cutOver)
}

func (r *runner) openMirror(ctx context.Context, sources []table.Part) error {
	s := r.session
	t, err := sources[0].Describe(ctx)
	if err != nil {
		return err
	}
	r.mirror, err = mirror.New(mirror.Config{
		From: s.Job.From, To: s.Job.To, Sources: sources, Targets: s.targets, Schema: t,
		Main: s.Fleet.Main, NewLookups: s.Job.NewLookups(), Workers: r.settings.Workers,
		Throttle: throttle.New(r.settings.Limits, func(reason string) { s.report(Progress{Step: "throttle", Note: reason}) }),
	})
	return err
}

// fillWithCheckpoints runs fill. Meanwhile it applies the changes from the binlog, and saves the checkpoint.
func (r *runner) fillWithCheckpoints(ctx context.Context) error {
	s := r.session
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
func (r *runner) fill(ctx context.Context) error {
	s := r.session
	// Forget an order to cut over that was given to an earlier run.
	if err := job.Order(ctx, s.Fleet.Main.DB, s.Table, false); err != nil {
		return err
	}
	if err := r.copy(ctx); err != nil {
		return err
	}
	if err := r.compare(ctx); err != nil || !r.settings.Postpone {
		return err
	}
	if err := s.enter(ctx, job.Postponed); err != nil {
		return err
	}
	s.note("postponed", "the shards are in step; run %s to cut over", advice.Command("cutover", s.Table))
	for waited := false; ; waited = true {
		switch ordered, err := job.Ordered(ctx, s.Fleet.Main.DB, s.Table); {
		case err != nil || ordered && !waited:
			return err
		case ordered: // days may have passed
			return r.compare(ctx)
		}
		if err := pause.For(ctx, checkpointEvery); err != nil {
			return err
		}
	}
}

func (r *runner) copy(ctx context.Context) error {
	s := r.session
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

func (r *runner) compare(ctx context.Context) error {
	s := r.session
	if err := s.enter(ctx, job.Comparing); err != nil {
		return err
	}
	for round := 1; ; round++ {
		if _, err := r.mirror.CatchUp(ctx); err != nil {
			return err
		}
		if unlike, err := s.unlikeTarget(ctx, r.mirror.Source()); err != nil {
			return err
		} else if unlike != "" {
			return fmt.Errorf("%s; %w", unlike, binlog.ErrBroken)
		}
		var done int64
		count := func(rows int) {
			done += int64(rows)
			s.report(Progress{Step: "compare", Done: done, Total: max(s.Job.Total, done+1)})
		}
		count(0)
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
		s.note("differ", "%d rows differed with no cause in the binlog (%s); they were copied again, and the comparison starts anew", verdict.Differences, verdict.Example)
	}
}
