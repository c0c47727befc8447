package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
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
	return s.main().UnderLock(ctx, func() error {
		if err := s.checkUnchanged(ctx); err != nil {
			return err
		}
		if err := job.Setup(ctx, s.main()); err != nil {
			return err
		}
		for _, m := range j.Members {
			if err := s.Fleet.Cluster.Enroll(ctx, m.To); err != nil {
				return err
			}
			if err := s.makeRoom(ctx, m); err != nil {
				return fmt.Errorf("free the names that %s has: %w", layout.Retired(m.Table), err)
			}
		}
		return j.Save(ctx, s.main())
	})
}

// checkUnchanged refuses sources that are not as the job found them.
func (s *Session) checkUnchanged(ctx context.Context) error {
	for _, m := range s.Job.Members {
		entry, err := catalog.Get(ctx, s.Fleet.Main.DB, m.Table)
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(entry.Layout, m.From) || entry.Layout != nil && entry.State != catalog.Ready && entry.State != catalog.Moving {
			return fmt.Errorf("a migration has changed the entry of %s in the catalog; %w", m.Table, binlog.ErrBroken)
		}
		sources, err := m.Sources(s.Fleet)
		if err != nil {
			return err
		}
		definitions, err := table.Definitions(ctx, sources, m.From)
		if err != nil {
			return err
		}
		if ddl.Fingerprint(definitions...) != m.Schema {
			return fmt.Errorf("the schema changed since the split began, in %s; %w", m.Table, binlog.ErrBroken)
		}
	}
	return nil
}

// Recover ends a cut-over that an earlier run left unfinished, so that the application
// can go on. If an offline split has its whole fence up, it keeps it up, and sets Fenced.
func (s *Session) Recover(ctx context.Context) (err error) {
	if s.Job != nil {
		s.Fenced, err = s.fence.Recover(ctx, s.Job.Offline)
	}
	return err
}

// Abort puts the tables back in service and removes the job. It drops a table's
// copies only if every source of it is there, and otherwise leaves them to Cleanup.
func (s *Session) Abort(ctx context.Context) error {
	if err := s.fence.Lift(ctx); err != nil {
		return err
	}
	for _, m := range s.Job.Members {
		if _, err := m.Targets(s.Fleet); err != nil {
			return fmt.Errorf("it is in service, but its copies remain: %w", err)
		}
	}
	if err := s.enter(job.Aborting)(ctx); err != nil {
		return err
	}
	for _, m := range s.Job.Members {
		if err := s.discard(ctx, m); err != nil {
			return err
		}
	}
	return s.Job.Remove(ctx, s.main())
}

func (s *Session) discard(ctx context.Context, m *job.Member) error {
	sources, errSources := m.Sources(s.Fleet)
	copies, errCopies := s.copies(m)
	present, err := table.Existing(ctx, sources)
	if err = cmp.Or(errSources, errCopies, err); err != nil {
		return err
	}
	if len(present) < len(sources) {
		return job.Retire(ctx, s.main(), m.Table, copies)
	}
	return drop(ctx, copies...)
}

// copies returns every table that the job makes for a member.
func (s *Session) copies(m *job.Member) ([]table.Part, error) {
	targets, err := m.Targets(s.Fleet)
	return append(targets, table.LookupParts(s.Fleet.Main, m.NewLookups())...), err
}

func drop(ctx context.Context, parts ...table.Part) error {
	for _, p := range parts {
		if err := ddl.DropPhysical(ctx, p.Server.DB, p.Name); err != nil {
			return p.Server.Failed(err)
		}
	}
	return nil
}

// Adopt builds the lookups of tables that stay in place, retires a plain table of their name, and stores their layout.
func (s *Session) Adopt(ctx context.Context, l *layout.Layout, lookups []ddl.Definition) error {
	if err := s.Fleet.Cluster.Enroll(ctx, l); err != nil {
		return err
	}
	if err := job.Setup(ctx, s.main()); err != nil {
		return err
	}
	for _, d := range lookups {
		s.note("lookup", "filling the lookup of "+d.Unique.Index)
		err := ddl.BuildLookup(ctx, s.Fleet.Main.DB, d, nil)
		if err == nil {
			err = ddl.Fill(ctx, s.Fleet.Cluster, l, d.Unique)
		}
		err = table.Redact(err)
		if fault.Is(err, fault.DuplicateKey) {
			err = fmt.Errorf("%w; two shards hold the same (%s): find such rows with GROUP BY over a UNION ALL of the shards and mend them, "+
				"or use --unique-per-shard", err, strings.Join(d.Unique.Columns, ", "))
		}
		if err != nil {
			return errors.Join(err, drop(ctx, table.Part{Server: s.Fleet.Main, Name: d.Unique.Table}))
		}
	}
	return s.main().UnderLock(ctx, func() error {
		if entry, err := catalog.Get(ctx, s.Fleet.Main.DB, s.Table); err != nil || entry.State != "" {
			return errors.Join(err, errors.New("the catalog has got an entry for it meanwhile"))
		}
		if err := s.retirePlain(ctx); err != nil {
			return err
		}
		return catalog.Store(ctx, s.main(), catalog.Entry{Table: s.Table, State: catalog.Ready, Layout: l})
	})
}

func (s *Session) retirePlain(ctx context.Context) error {
	if exists, err := s.Fleet.Main.Has(ctx, s.Table); err != nil || !exists {
		return err
	}
	if err := s.main().Rename(ctx, []string{s.Table}, false); err != nil {
		return err
	}
	return job.Retire(ctx, s.main(), s.Table, []table.Part{{Server: s.Fleet.Main, Name: layout.Retired(s.Table)}})
}
