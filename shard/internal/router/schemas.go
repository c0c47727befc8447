package router

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/health"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/session"
)

// maxTables bounds each cache that has an item for a table.
const maxTables = 4096

// schemas caches the descriptions of the tables that statements name.
type schemas struct {
	known *lru.Cache[schemaKey, *cachedSchema]
	// version changes whenever plans that were made earlier may no longer hold.
	version atomic.Uint64
	// mu orders the changes of known with those of version.
	mu sync.Mutex
}

type schemaKey struct{ database, table string }

type cachedSchema struct {
	key    schemaKey
	table  *schema.Table
	readAt clock.Mark
	// private is true if only the caller's session can read it, as it can a temporary table.
	private atomic.Bool
	// indexesAt is when a shard was last seen with no unique index that lacks a lookup.
	indexesAt clock.Mark
}

func (c *schemas) forgetAll() { c.forgetIf(func(schemaKey) bool { return true }) }

// forget leaves the other tables' descriptions, so that their statements need not read them again.
func (c *schemas) forget(table string) {
	c.forgetIf(func(key schemaKey) bool { return strings.EqualFold(key.table, table) })
}

func (c *schemas) forgetIf(outdated func(schemaKey) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.known.Keys() {
		if outdated(key) {
			c.known.Remove(key)
		}
	}
	c.version.Add(1)
}

// A tableReader is the Table of a session or of its Factory.
type tableReader func(ctx context.Context, database, name string, l *layout.Layout) (*schema.Table, error)

// get describes a table. l is its layout, or nil.
func (c *schemas) get(ctx context.Context, read tableReader, key schemaKey, l *layout.Layout) (*cachedSchema, error) {
	if cached, ok := c.known.Get(key); ok && cached.table.Layout == l {
		return cached, nil
	}
	version := c.version.Load()
	table, err := read(ctx, key.database, key.table, l)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.put(key, table, version), nil
}

// put keeps a description that was read under a version, unless a change has been noticed since. The caller holds mu.
func (c *schemas) put(key schemaKey, table *schema.Table, version uint64) *cachedSchema {
	cached := &cachedSchema{key: key, table: table}
	cached.readAt.Set(clock.Now())
	if c.version.Load() == version {
		c.known.Add(key, cached)
	}
	return cached
}

// reread puts a table's new description in the place of the old, if they differ.
func (c *schemas) reread(ctx context.Context, read tableReader, old *cachedSchema) (changed bool, err error) {
	version := c.version.Load()
	table, err := read(ctx, old.key.database, old.key.table, old.table.Layout)
	if err != nil || table.Equal(old.table) {
		return false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known.Remove(old.key)
	c.put(old.key, table, version).private.Store(old.private.Load())
	c.version.Add(1)
	return true, nil
}

// changed reads the schemas again. Given a maxAge it reads only older ones that the upkeep cannot.
// One that cannot be read counts as unchanged: the statement itself will show what is wrong.
func (c *schemas) changed(ctx context.Context, s *session.Session, used []*cachedSchema, maxAge time.Duration) (some bool) {
	for _, cached := range used {
		if maxAge == 0 || cached.private.Load() && cached.readAt.Renew(maxAge) {
			changed, _ := c.reread(ctx, s.Table, cached)
			some = some || changed
		}
	}
	return some
}

// refresh reads the schemas again that will soon be older than health.Interval.
func (c *schemas) refresh(ctx context.Context, read tableReader) {
	for _, cached := range c.known.Values() {
		if cached.private.Load() || ctx.Err() != nil || !cached.readAt.Renew(health.Interval-2*upkeepEvery) {
			continue
		}
		_, err := c.reread(ctx, read, cached)
		cached.private.Store(cached.table.Layout == nil && fault.Server(err) != nil)
	}
}
