package router

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/cluster"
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
// It is in a transaction until then, so one that was held up on its way is never committed.

// mayGainLookup reports whether the statement writes values that a new lookup of a table could need.
func (p *planned) mayGainLookup(table *catalog.View) bool {
	return p.writesValues(table) && table.Layout.Shards > 1 && !table.Config.UniquePerShard
}

// gainedLookup reports whether a table has a lookup that it lacked when a statement was planned with it.
func gainedLookup(table *catalog.View) bool {
	planned, current := table.Layout, table.Current().Layout
	return current != planned && current != nil && slices.ContainsFunc(current.Uniques, func(u layout.Unique) bool {
		return !slices.ContainsFunc(planned.Uniques, func(known layout.Unique) bool { return known.Table == u.Table })
	})
}

// CheckWrite implements session.Guard. It runs just before each write, however long the statement has
// waited for its IDs or its locks, and once more while a statement of several steps can still be undone.
func (s *statement) CheckWrite(ctx context.Context, server *cluster.Server) error {
	if server != nil && s.writesOn != s.router.Config.Cluster.Main() {
		s.writesOn = server
	}
	_, err := s.outdatedTable(ctx)
	return err
}

// outdatedTable returns a written table for which the plan may lack a lookup, with CheckWrite's error.
func (s *statement) outdatedTable(ctx context.Context) (*catalog.View, error) {
	if len(s.planned.written) == 0 || s.writesOn == nil {
		return nil, nil
	}
	s.checkedAt = s.router.catalog.ReadAt()
	expired := clock.Now()-s.checkedAt > catalog.RefreshInterval
	for _, table := range s.planned.written {
		if gainedLookup(table) {
			return table, engine.ErrReplan
		}
		if expired && s.planned.mayGainLookup(table) {
			if err := s.checkIndexes(ctx, table); err != nil {
				return table, err
			}
		}
	}
	return nil, nil
}

// afterWrite takes back a write in the caller's transaction that was held up on its way, and may
// have reached its shard after a fill. One outside it has been checked before its own commit.
func (s *statement) afterWrite(ctx context.Context) error {
	if !s.call.State().InTransaction || s.checkedAt == 0 || clock.Now() < s.checkedAt+catalog.NoticeTime {
		return nil
	}
	table, err := s.outdatedTable(ctx)
	if err == nil {
		return nil
	}
	refusal := fault.New(fault.ErrLayoutChanged, "table %s gained a unique index while a write was on its way; "+
		"roll the transaction back and run it again, as shard.Transaction does", table.Name)
	return cmp.Or(s.call.TakeBack(ctx, refusal), engine.ErrReplan)
}

// While the catalog cannot be read in time, any shard shows whether a lookup may have been added. The upkeep looks
// at one before each write would have to, so a write looks for itself only if the process has been held up.

const indexesEvery = catalog.RefreshInterval / 4

// keepIndexes is that upkeep.
func keepIndexes(ctx context.Context, r *Router) {
	due := func(since time.Duration) bool { return clock.Now()-since > catalog.RefreshInterval-indexesEvery*3/2 }
	for pause.For(ctx, indexesEvery) == nil {
		for _, cached := range r.schemas.known.Values() {
			l := cached.table.Layout
			if l == nil || !due(r.catalog.ReadAt()) || !due(cached.indexesAt.Time()) {
				continue
			}
			for _, name := range l.Servers() {
				if server := r.Config.Cluster.Server(name); server.Index > 0 && due(cached.indexesAt.Time()) {
					asking, cancel := server.Pulse.UnlessLate(ctx)
					_, _ = lacksLookup(asking, r, cached, server) // a write that meets the same fault reports it
					cancel()
				}
			}
		}
	}
}

// lacksLookup reports whether a table's shard on a server has a unique index that its layout does not serve.
func lacksLookup(ctx context.Context, r *Router, cached *cachedSchema, server *cluster.Server) (bool, error) {
	l, began := cached.table.Layout, clock.Now()
	shard, err := r.sessions.Shard(ctx, l, server)
	if err != nil {
		return false, err
	}
	lacks := slices.ContainsFunc(lookup.IndexesOf(shard), func(index lookup.Index) bool {
		return index.NeedsLookup(l) && !slices.ContainsFunc(l.Uniques, func(u layout.Unique) bool {
			return slices.EqualFunc(u.Columns, index.Lookup(l).Columns, strings.EqualFold)
		})
	})
	if !lacks {
		cached.indexesAt.Set(began)
	}
	return lacks, nil
}

// checkIndexes comes before a write while the catalog has expired.
func (s *statement) checkIndexes(ctx context.Context, table *catalog.View) error {
	l := table.Layout
	cached := s.planned.schemas[slices.IndexFunc(s.planned.schemas, func(c *cachedSchema) bool { return c.table.Layout == l })]
	if seen := cached.indexesAt.Time(); seen > 0 && clock.Now()-seen <= catalog.RefreshInterval {
		return nil
	}
	if lacks, err := lacksLookup(ctx, s.router, cached, s.writesOn); !lacks {
		return err
	}
	if !s.router.catalog.AwaitFresh(ctx) {
		return fmt.Errorf("shard: table %s: it has gained a unique index, and the catalog that names its lookup cannot be read; "+
			"write again once the main server answers", l.Table)
	} else if gainedLookup(table) {
		return engine.ErrReplan
	}
	return nil
}
