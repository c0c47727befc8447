package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/advice"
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
	entry, err := catalog.Get(ctx, s.Fleet.Main.DB, s.Table)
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
// can go on. If an offline split has its whole fence up, it keeps it up, and sets Fenced.
func (s *Session) Recover(ctx context.Context) (err error) {
	if s.Job != nil {
		s.Fenced, err = s.fence.Recover(ctx, s.Job.Offline)
	}
	return err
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
	if err := s.enter(job.Aborting)(ctx); err != nil {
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

// Cleanup drops the retired tables, unless confirm, which gets those that still exist, returns an error.
func (s *Session) Cleanup(ctx context.Context, confirm func([]table.Part) error) error {
	if s.Job != nil {
		return fmt.Errorf("a split is unfinished; finish it, or run %s", advice.Command("abort", s.Table))
	}
	unreadable := map[string]error{}
	retired, err := job.Retired(ctx, s.Fleet.Main, unreadable)
	if err = cmp.Or(err, unreadable[s.Table]); err != nil {
		return err
	}
	entries, err := catalog.Load(ctx, s.Fleet.Main.DB)
	if err != nil {
		return err
	}
	var parts []table.Part
	for _, old := range retired[s.Table] {
		on, err := s.Fleet.Find(old.Server)
		if err != nil {
			return err
		}
		if !inUse(entries, old.Name) {
			parts = append(parts, table.Part{Server: on, Name: old.Name})
		}
	}
	existing, err := table.Existing(ctx, parts)
	if err = cmp.Or(s.checkLive(ctx, entries[s.Table]), err); err != nil {
		return err
	}
	if err := confirm(existing); err != nil {
		return err
	}
	for _, p := range parts {
		if err := drop(ctx, p); err != nil {
			return err
		}
		if err := job.Forget(ctx, s.main(), p); err != nil {
			return err
		}
	}
	return nil
}

// inUse is true of a lookup that a later migration has taken up again.
func inUse(entries map[string]catalog.Entry, name string) bool {
	isLookup := func(u layout.Unique) bool { return u.Table == name }
	for _, entry := range entries {
		if l := entry.Layout; l != nil && (slices.Contains(l.Names(), name) || slices.ContainsFunc(l.Uniques, isLookup)) {
			return true
		}
	}
	return false
}

// checkLive keeps the old tables while they may have the only copy of some rows.
func (s *Session) checkLive(ctx context.Context, entry catalog.Entry) error {
	if entry.Layout == nil {
		return entry.Err
	}
	shards, err := table.Parts(s.Fleet, s.Table, entry.Layout)
	if err != nil {
		return err
	}
	present, err := table.Existing(ctx, shards)
	if err == nil && len(present) < len(shards) {
		err = fmt.Errorf("%d of its shards are missing, so the old tables are kept; see %s", len(shards)-len(present), advice.Command("status", s.Table))
	}
	return err
}
