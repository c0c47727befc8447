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
	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

const (
	checkpointEvery = 250 * time.Millisecond
	// maxComparisons is how often differences are mended before they are taken for a writer that the binlog misses.
	maxComparisons = 3
)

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
	if err := s.Job.Order(ctx, s.Fleet.Main.DB, false); err != nil {
		return err
	}
	if err := inOrder(ctx, r.eachMember(r.copy), s.enter(job.Comparing), r.eachMember(r.compare)); err != nil || !r.Postpone {
		return err
	}
	if err := s.enter(job.Postponed)(ctx); err != nil {
		return err
	}
	order := advice.Command("cutover", s.Table)
	if r.arrival != nil {
		order = "`shardctl handover --cutover`"
	}
	s.note("postponed", "the shards are in step; run "+order+" to cut over")
	for waited := false; ; waited = true {
		switch ordered, err := s.Job.Ordered(ctx, s.Fleet.Main.DB); {
		case err != nil || ordered && !waited:
			return err
		case ordered: // days may have passed
			return inOrder(ctx, s.enter(job.Comparing), r.eachMember(r.compare))
		}
		if err := pause.For(ctx, checkpointEvery); err != nil {
			return err
		}
	}
}

// eachMember returns the step that visits the members, parents first. So few copies ever lack their parent.
func (r *Runner) eachMember(visit func(context.Context, *family.Table) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, t := range r.family.Members {
			if err := visit(ctx, t); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *Runner) copy(ctx context.Context, t *family.Table) error {
	s, m := r.Session, t.Member
	if m.Copied {
		return nil
	}
	s.report(Progress{Step: "copy", Table: t.Name, Done: m.Rows, Total: max(m.Total, m.Rows+1)})
	return r.mirror.Copy(ctx, t, m.Through, func(through table.Row, rows int) {
		s.jobMu.Lock()
		m.Through, m.Copied, m.Rows = through, through == nil, m.Rows+int64(rows)
		m.Total = max(m.Total, m.Rows+1)
		if m.Copied {
			m.Total = m.Rows
		}
		progress := Progress{Step: "copy", Table: t.Name, Done: m.Rows, Total: m.Total}
		s.jobMu.Unlock()
		s.report(progress)
	})
}

func (r *Runner) compare(ctx context.Context, t *family.Table) error {
	s, m := r.Session, t.Member
	unlikeTarget, err := r.unlike(ctx, t)
	if err != nil {
		return err
	}
	for round := 1; ; round++ {
		if _, err := r.mirror.CatchUp(ctx); err != nil {
			return err
		}
		if unlike, err := unlikeTarget(ctx); err != nil {
			return err
		} else if unlike != "" {
			return fmt.Errorf("%s; %w", unlike, binlog.ErrBroken)
		}
		var done int64
		count := func(_ table.Row, rows int) {
			done += int64(rows)
			s.report(Progress{Step: "compare", Table: t.Name, Done: done, Total: max(m.Total, done+1)})
		}
		count(nil, 0)
		verdict, err := r.mirror.Compare(ctx, t, count)
		if err != nil {
			return err
		}
		s.report(Progress{Step: "compare", Table: t.Name, Done: done, Total: done})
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
