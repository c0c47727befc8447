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
	tendEvery = 250 * time.Millisecond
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

// Run takes the job to its end. Fenced is what Recover has reported.
func (s *Session) Run(ctx context.Context, settings Settings, fenced bool) error {
	if err := s.findTargets(); err != nil {
		return err
	}
	if s.Job.Offline {
		if err := s.runOffline(ctx, settings, fenced); err != nil {
			return s.retreat(ctx, err)
		}
		return nil
	}
	if err := s.checkUnchanged(ctx, s.sources); err != nil {
		return err
	}
	if s.Job.Phase == job.Creating {
		if err := s.create(ctx); err != nil {
			return err
		}
	}
	m, err := s.mirror(ctx, settings, s.sources)
	if err != nil {
		return err
	}
	defer m.Close()
	if err := m.Follow(ctx, s.Job.Positions, ownRename); err != nil {
		return err
	}
	if err := s.tending(ctx, m, func(ctx context.Context) error { return s.fill(ctx, m, settings.Postpone) }); err != nil {
		return err
	}
	if err := s.enter(ctx, job.Cutting); err != nil {
		return err
	}
	s.report(Progress{Step: "cutover"})
	return s.persist(ctx, settings.CutOverTimeout, func(patience time.Duration) error { return s.cutOver(ctx, m, patience) })
}

func (s *Session) mirror(ctx context.Context, settings Settings, sources []table.Part) (*mirror.Mirror, error) {
	shape, err := table.Describe(ctx, sources[0])
	if err != nil {
		return nil, err
	}
	m := mirror.New(mirror.Config{
		From: s.Job.From, To: s.Job.To, Sources: sources, Targets: s.targets, Shape: shape, Workers: settings.Workers,
		Throttle: throttle.New(settings.Limits, func(reason string) { s.report(Progress{Step: "throttle", Note: reason}) }),
	})
	return m, m.BuildLookups(s.Fleet.Main, s.Job.NewLookups())
}

// tending runs work while changes are applied and the checkpoint is saved.
func (s *Session) tending(ctx context.Context, m *mirror.Mirror, work func(context.Context) error) error {
	checkpoint := func(j *job.Job) { j.Positions = m.Checkpoint() }
	group, inner := errgroup.WithContext(ctx)
	done := make(chan struct{})
	group.Go(func() error {
		defer close(done)
		return work(inner)
	})
	group.Go(func() error {
		for {
			select {
			case <-done:
				return nil
			case <-time.After(tendEvery):
			}
			if _, err := m.Apply(inner); err != nil {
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

// keepHolds keeps idle connections from timing out. The main one is busy with checkpoints.
func (s *Session) keepHolds(ctx context.Context) error {
	ctx, cancel := steady(ctx)
	defer cancel()
	for on, hold := range s.holds {
		if on == s.Fleet.Main {
			continue
		}
		if err := hold.PingContext(ctx); err != nil {
			return on.Failed(err)
		}
	}
	return nil
}

// fill returns once a comparison in this very run has found no difference.
func (s *Session) fill(ctx context.Context, m *mirror.Mirror, postpone bool) error {
	// An order that an earlier run got is void.
	if err := job.Order(ctx, s.Fleet.Main.DB, s.Table, false); err != nil {
		return err
	}
	if err := s.copy(ctx, m); err != nil {
		return err
	}
	if err := s.compare(ctx, m); err != nil || !postpone {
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
			return s.compare(ctx, m)
		}
		if err := pause.For(ctx, tendEvery); err != nil {
			return err
		}
	}
}

func (s *Session) copy(ctx context.Context, m *mirror.Mirror) error {
	if s.Job.Copied {
		return nil
	}
	s.report(Progress{Step: "copy", Done: s.Job.Rows, Total: max(s.Job.Total, s.Job.Rows+1)})
	return m.Copy(ctx, s.Job.Through, func(through table.Row, rows int) {
		s.jobMu.Lock()
		j := s.Job
		j.Through, j.Copied, j.Rows = through, through == nil, j.Rows+int64(rows)
		if j.Total = max(j.Total, j.Rows+1); j.Copied {
			j.Total = j.Rows
		}
		progress := Progress{Step: "copy", Done: j.Rows, Total: j.Total}
		s.jobMu.Unlock()
		s.report(progress)
	})
}

func (s *Session) compare(ctx context.Context, m *mirror.Mirror) error {
	if err := s.enter(ctx, job.Comparing); err != nil {
		return err
	}
	for round := 1; ; round++ {
		if _, err := m.CatchUp(ctx); err != nil {
			return err
		}
		if unlike, err := s.unlikeTarget(ctx, m.Source()); err != nil {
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
		verdict, err := m.Compare(ctx, count)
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
