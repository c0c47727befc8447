package router

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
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

// mayGainLookup reports whether the statement writes values that a new lookup could need.
func (p *planned) mayGainLookup() bool {
	return p.writesValues() && p.target.Layout.Shards > 1 && !p.target.Config.UniquePerShard
}

// gainedLookup reports whether the written table has a lookup that it lacked when the statement was planned.
func (p *planned) gainedLookup() bool {
	planned, current := p.target.Layout, p.target.Current().Layout
	return current != planned && current != nil && slices.ContainsFunc(current.Uniques, func(u layout.Unique) bool {
		return !slices.ContainsFunc(planned.Uniques, func(known layout.Unique) bool { return known.Table == u.Table })
	})
}

// CheckWrite implements session.Guard. It runs just before each write, however long the statement has
// waited for its IDs or its locks, and once more while a statement of several steps can still be undone.
func (s *statement) CheckWrite(ctx context.Context) error {
	if s.planned.target == nil {
		return nil
	}
	s.checkedAt = s.router.catalog.KeepFresh(ctx)
	if s.planned.gainedLookup() {
		return engine.ErrReplan
	}
	if s.router.catalog.Failing() && s.planned.mayGainLookup() {
		return s.checkIndexes(ctx)
	}
	return nil
}

// afterWrite takes back a write in the caller's transaction that was held up on its way, and may
// have reached its shard after a fill. One outside it has been checked before its own commit.
func (s *statement) afterWrite(ctx context.Context) error {
	if !s.call.State().InTransaction || s.checkedAt == 0 || clock.Now() < s.checkedAt+catalog.NoticeTime || s.CheckWrite(ctx) == nil {
		return nil
	}
	refusal := fault.New(fault.ErrLayoutChanged, "table %s gained a unique index while a write was on its way; "+
		"roll the transaction back and run it again, as shard.Transaction does", s.planned.target.Name)
	return cmp.Or(s.call.TakeBack(ctx, refusal), engine.ErrReplan)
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
	if needed > len(table.Layout.Uniques) {
		return fmt.Errorf("shard: table %s: it has gained a unique index, and the catalog that names its lookup cannot be read; "+
			"write again once the main server answers", table.Name)
	}
	return nil
}
