package move

import (
	"context"
	"fmt"
	"reflect"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Start stores a new job. From then on the targets' names are the job's.
func (s *Session) Start(ctx context.Context, j *job.Job) error {
	s.Job, j.Phase = j, job.Creating
	if err := s.locate(ctx); err != nil {
		return err
	}
	return s.locked(ctx, func() error {
		if err := s.checkUnchanged(ctx); err != nil {
			return err
		}
		if err := s.Fleet.Cluster.Enroll(ctx, j.To); err != nil {
			return err
		}
		if err := job.Setup(ctx, s.main()); err != nil {
			return err
		}
		return j.Save(ctx, s.main())
	})
}

// checkUnchanged refuses sources that are not as the job found them.
func (s *Session) checkUnchanged(ctx context.Context) error {
	entry, err := s.entry(ctx)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(entry.Layout, s.Job.From) || entry.Layout != nil && entry.State != catalog.Ready && entry.State != catalog.Moving {
		return fmt.Errorf("a migration has changed its entry in the catalog; %w", binlog.ErrBroken)
	}
	definitions, err := table.Definitions(ctx, s.sources, s.Job.From)
	if err == nil && ddl.Fingerprint(definitions...) != s.Job.Schema {
		err = fmt.Errorf("the schema changed since the split began; %w", binlog.ErrBroken)
	}
	return err
}

// Recover ends a cut-over that an earlier run left unfinished, so that the application
// can go on. If an offline split has its whole fence up, it keeps it up, and reports that.
func (s *Session) Recover(ctx context.Context) (fenced bool, err error) {
	return s.fence.Recover(ctx, s.Job.Offline)
}

// Run takes the job to its end. Fenced is what Recover has reported.
func (s *Session) Run(ctx context.Context, settings Settings, fenced bool) error {
	if err := s.findTargets(); err != nil {
		return err
	}
	r := &runner{session: s, settings: settings}
	if !s.Job.Offline {
		return r.runOnline(ctx)
	}
	if err := r.runOffline(ctx, fenced); err != nil {
		return s.fence.LiftAfter(ctx, err)
	}
	return nil
}

// Abort puts the table back in service and removes the job. It drops the
// copies only if every source is there, and otherwise leaves them to Cleanup.
func (s *Session) Abort(ctx context.Context) error {
	if err := s.fence.Lift(ctx); err != nil {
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
