package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

// A write that was planned before a lookup existed must not leave a row that the lookup lacks.
//
// A migration adds the index to every shard and lists the lookup in the catalog. It waits for
// catalog.NoticeTime, then for the transactions that are using the shards, and then fills the lookup.
// So a write is safe if it reaches its shard within NoticeTime of a reading of the catalog that did
// not list the lookup. The write is checked before it is sent, and again once it has been answered.

// newLookups returns those that the written table has gained since the statement was planned.
func (s *statement) newLookups() (gained []layout.Unique) {
	planned, current := s.planned.target.Layout, s.planned.target.Current().Layout
	if current == planned || current == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(current.Uniques), func(u layout.Unique) bool {
		return slices.ContainsFunc(planned.Uniques, func(known layout.Unique) bool { return known.Table == u.Table })
	})
}

// CheckWrite implements session.Guard. It runs just before each write, however long the statement has
// waited for its IDs or its locks, and once more while a statement of several steps can still be undone.
func (s *statement) CheckWrite(ctx context.Context) error {
	if s.planned.target == nil {
		return nil
	}
	s.checkedAt = s.router.catalog.KeepFresh(ctx)
	if len(s.newLookups()) > 0 {
		return engine.ErrReplan
	}
	if s.router.catalog.Failing() && s.planned.writesValues() {
		return s.checkIndexes(ctx)
	}
	return nil
}

// afterWrite deals with a write that was held up on its way, and may have reached its shard after a fill.
// In a transaction it is rolled back. Outside one it has been committed, so its rows are given their entries.
func (s *statement) afterWrite(ctx context.Context) error {
	if s.checkedAt == 0 || clock.Now() < s.checkedAt+catalog.NoticeTime || s.CheckWrite(ctx) == nil {
		return nil
	}
	target := s.planned.target
	refusal := fault.New(fault.ErrLayoutChanged, "table %s gained a unique index while a write was on its way; "+
		"roll the transaction back and run it again, as shard.Transaction does", target.Name)
	if taken, err := s.call.TakeBack(ctx, refusal); taken {
		return cmp.Or(err, engine.ErrReplan)
	}
	gained := s.newLookups()
	if len(gained) == 0 { // so it was the shards that showed a new index, or they could not be asked either
		return fmt.Errorf("shard: table %s: the write took effect, but the table may have gained a unique index, and the catalog that names its lookup "+
			"cannot be read; run `shardctl verify %[1]s` once the main server answers", target.Name)
	}
	var failures error
	for _, u := range gained { // each one, or a later one would go on serving reads without the rows
		if err := ddl.Refill(ctx, s.router.Config.Cluster, target.Current().Layout, u); err != nil {
			// It is not wrapped, as the statement must not run again.
			failures = errors.Join(failures, fmt.Errorf("shard: table %s: the write took effect, but after the unique index %s was added, "+
				"and its lookup cannot follow (%v); delete or change any rows that share a value, then run AutoMigrate", target.Name, u.Index, err.Error()))
		}
	}
	return failures
}

// checkIndexes is for while the catalog cannot be read. The shards then show whether a lookup may have been added.
func (s *statement) checkIndexes(ctx context.Context) error {
	schemas, l := &s.router.schemas, s.planned.target.Layout
	schemas.changed(ctx, s.call.Session, s.planned.schemas, catalog.RefreshInterval) // if so, get reads the table anew
	current, err := schemas.get(ctx, s.call.Session, schemaKey{s.request.Env.Home, l.Table}, l)
	if err != nil {
		return engine.ErrReplan // which shows what is wrong
	}
	table, needed := current.table, 0
	for _, index := range lookup.IndexesOf(table) {
		if index.NeedsLookup(table.Layout) {
			needed++
		}
	}
	if needed > len(table.Layout.Uniques) && !s.planned.target.Config.UniquePerShard {
		return fmt.Errorf("shard: table %s: it has gained a unique index, and the catalog that names its lookup cannot be read; "+
			"write again once the main server answers", table.Name)
	}
	return nil
}
