package move

import (
	"context"
	"time"

	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// runOffline does everything behind the fence.
func (s *Session) runOffline(ctx context.Context, settings Settings, fenced bool) error {
	if !fenced {
		if err := s.startOffline(ctx, settings.CutOverTimeout); err != nil {
			return err
		}
	}
	retired := table.Retired(s.sources)
	m, err := s.mirror(ctx, settings, retired)
	if err != nil {
		return err
	}
	if err := s.tending(ctx, m, func(ctx context.Context) error { return s.fill(ctx, m, false) }); err != nil {
		return err
	}
	s.report(Progress{Step: "cutover"})
	return s.locked(ctx, func() error { return s.finish(ctx, m) })
}

// startOffline begins with empty targets, as nothing tells what has changed while no fence was up.
func (s *Session) startOffline(ctx context.Context, timeout time.Duration) error {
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
	return s.persist(ctx, timeout, func(patience time.Duration) error {
		return s.locked(ctx, func() error {
			if err := s.checkUnchanged(ctx, s.sources); err != nil {
				return err
			}
			err := s.intend(ctx)
			if err == nil {
				err = s.raise(ctx, patience)
			}
			if err != nil {
				return s.retreat(ctx, err)
			}
			return nil
		})
	})
}
