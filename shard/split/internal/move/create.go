package move

import (
	"context"
	"fmt"
	"reflect"
	"slices"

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
		if err := s.checkUnchanged(ctx, s.sources); err != nil {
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
func (s *Session) checkUnchanged(ctx context.Context, sources []table.Part) error {
	entry, err := s.entry(ctx)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(entry.Layout, s.Job.From) || entry.Layout != nil && entry.State != catalog.Ready && entry.State != catalog.Moving {
		return fmt.Errorf("a migration has changed its entry in the catalog; %w", binlog.ErrBroken)
	}
	definitions, err := table.Definitions(ctx, sources, s.Job.From)
	if err == nil && table.Fingerprint(definitions...) != s.Job.Schema {
		err = fmt.Errorf("the schema changed since the split began; %w", binlog.ErrBroken)
	}
	return err
}

// create makes the targets, and notes where the binlogs are before any row is read.
func (s *Session) create(ctx context.Context) error {
	s.report(Progress{Step: "create"})
	err := s.createTargets(ctx)
	if err != nil {
		return err
	}
	if err := s.createLookups(ctx, s.sources[0]); err != nil {
		return err
	}
	positions := map[string]binlog.Position{}
	for _, on := range table.Servers(s.sources) {
		if s.Job.Offline {
			break
		}
		if positions[on.Name], err = binlog.End(ctx, on); err != nil {
			return err
		}
	}
	return s.update(ctx, func(j *job.Job) { j.Phase, j.Positions = job.Copying, positions })
}

// createLookups may find one that an earlier layout had. Its old entries are overwritten, or harmless.
func (s *Session) createLookups(ctx context.Context, model table.Part) error {
	if len(s.Job.NewLookups()) == 0 {
		return nil
	}
	needed, err := ddl.Needed(ctx, model.Server.DB, model.Name, s.Job.To)
	for i := 0; i < len(needed) && err == nil; i++ {
		err = s.createLookup(ctx, needed[i])
	}
	return err
}

func (s *Session) createLookup(ctx context.Context, d ddl.Definition) error {
	main := s.Fleet.Main
	if err := job.Forget(ctx, s.main(), table.Part{Server: main, Name: d.Table}); err != nil {
		return err
	}
	condition, err := d.Condition(ctx, main.DB)
	if err != nil || condition == ddl.Built {
		return err
	}
	if err := main.Drop(ctx, d.Table); err != nil {
		return err
	}
	_, err = main.DB.ExecContext(ctx, d.Create)
	return err
}

// copies returns every table that the job makes.
func (s *Session) copies() []table.Part {
	return slices.Concat(s.targets, lookupParts(s.Fleet.Main, s.Job.NewLookups()))
}

func (s *Session) dropCopies(ctx context.Context) error {
	for _, p := range s.copies() {
		if err := p.Server.Drop(ctx, p.Name); err != nil {
			return err
		}
	}
	return nil
}
