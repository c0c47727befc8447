package move

import (
	"context"
	"fmt"

	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Abort puts the table back in service and removes the job. It drops the
// copies only if every source is there, and otherwise leaves them to Cleanup.
func (s *Session) Abort(ctx context.Context) error {
	if err := s.lift(ctx); err != nil {
		return err
	}
	if err := s.findTargets(); err != nil {
		return fmt.Errorf("it is in service, but its copies remain: %w", err)
	}
	if err := s.enter(ctx, job.Aborting); err != nil {
		return err
	}
	present, err := table.Existing(ctx, s.sources)
	if err != nil {
		return err
	}
	if len(present) == len(s.sources) {
		err = s.dropCopies(ctx)
	} else {
		err = job.Retire(ctx, s.main(), s.Table, s.copies())
	}
	if err != nil {
		return err
	}
	return s.Job.Remove(ctx, s.main())
}
