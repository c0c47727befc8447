package move

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Adopt builds the lookups of tables that stay in place, retires a plain table of their name, and stores their layout.
func (s *Session) Adopt(ctx context.Context, l *layout.Layout, lookups []ddl.Definition) error {
	if err := s.Fleet.Cluster.Enroll(ctx, l); err != nil {
		return err
	}
	if err := job.Setup(ctx, s.main()); err != nil {
		return err
	}
	for _, d := range lookups {
		s.note("lookup", "filling the lookup of %s", d.Unique.Index)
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
	return s.locked(ctx, func() error {
		if entry, err := s.entry(ctx); err != nil || entry.State != "" {
			return errors.Join(err, errors.New("the catalog has got an entry for it meanwhile"))
		}
		if err := s.retirePlain(ctx); err != nil {
			return err
		}
		return catalog.Store(ctx, s.main(), catalog.Entry{Table: s.Table, State: catalog.Ready, Layout: l})
	})
}

func (s *Session) retirePlain(ctx context.Context) error {
	plain := table.Part{Server: s.Fleet.Main, Name: s.Table}
	if exists, err := plain.Exists(ctx); err != nil || !exists {
		return err
	}
	if err := ddl.Retire(ctx, s.main(), s.Table); err != nil {
		return err
	}
	return job.Retire(ctx, s.main(), s.Table, table.Retired([]table.Part{plain}))
}
