package move

import (
	"context"
	"time"

	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// runOffline does everything behind the fence, and so needs no binlog.
func (r *runner) runOffline(ctx context.Context, fenced bool) error {
	s := r.session
	if !fenced {
		if err := r.startOffline(ctx); err != nil {
			return err
		}
	}
	if err := r.openMirror(ctx, table.Retired(s.sources)); err != nil {
		return err
	}
	if err := r.fillWithCheckpoints(ctx); err != nil {
		return err
	}
	s.report(Progress{Step: "cutover"})
	return s.locked(ctx, func() error { return r.finish(ctx) })
}

// startOffline begins with empty targets, as nothing tells what has changed while no fence was up.
func (r *runner) startOffline(ctx context.Context) error {
	s := r.session
	err := s.update(ctx, func(j *job.Job) { j.Phase, j.Through, j.Copied, j.Rows = job.Creating, nil, false, 0 })
	if err != nil {
		return err
	}
	if err := s.dropCopies(ctx); err != nil {
		return err
	}
	if err := s.create(ctx); err != nil {
		return err
	}
	return r.retryFence(ctx, func(ctx context.Context, patience time.Duration) error {
		if err := s.checkUnchanged(ctx); err != nil {
			return err
		}
		return s.fence.Raise(ctx, patience, func() error { return nil })
	})
}
