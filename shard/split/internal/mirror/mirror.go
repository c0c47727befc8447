// Package mirror makes one set of tables, the targets, hold the rows of another, the sources, while those are written.
//
// It has one operation: read some rows on both sides, and write the difference. The copy does so by
// ranges of primary keys, and the catch-up by the keys that the binlog names. The binlog gives only keys,
// never values, so any step can be repeated and a checkpoint may lag. The comparison reads both sides once more.
//
// The invariant is that a row which the copy has passed either equals its source, or has a change
// in the backlog or in the unread part of the binlog. The checkpoint is before all of those changes.
package mirror

import (
	"context"
	"maps"
	"sync"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

// Config says what to mirror.
type Config struct {
	From, To         *layout.Layout // From is nil for a plain table
	Sources, Targets []table.Part
	Schema           *schema.Table // of the sources
	// NewLookups are the indexes whose entries are written and compared too, on the server Main.
	NewLookups []layout.Unique
	Main       *server.Server
	Workers    int
	Throttle   *throttle.Throttle
}

// A Mirror is safe for concurrent use.
type Mirror struct {
	tables    *tables
	workers   int
	throttle  *throttle.Throttle
	followers []*binlog.Follower
	backlog   backlog

	// copying is shared by the chunks of the copy, and the catch-up takes it alone.
	// Otherwise a chunk could put an older version of a row over a newer.
	copying sync.RWMutex
}

// New returns a Mirror that follows no binlog yet.
func New(config Config) (*Mirror, error) {
	t, err := newTables(config)
	return &Mirror{tables: t, workers: config.Workers, throttle: config.Throttle}, err
}

// Follow starts reading each source server's binlog. Statements that start with own are ignored.
func (m *Mirror) Follow(ctx context.Context, from map[string]binlog.Position, own string) error {
	watch := binlog.Watch{Parts: m.tables.sources, Shape: m.tables.full, ShardKey: m.tables.full.Columns[m.tables.key], OwnPrefix: own}
	m.backlog.taken = &cursor{positions: maps.Clone(from)}
	for _, s := range table.Servers(m.tables.sources) {
		follower, err := binlog.Follow(ctx, s, from[s.Name], watch)
		if err != nil {
			return err
		}
		m.followers = append(m.followers, follower)
	}
	return nil
}

// Checkpoint returns where a later run must start reading the binlogs.
func (m *Mirror) Checkpoint() map[string]binlog.Position {
	b := &m.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	oldest := b.taken
	if oldest == nil {
		return nil
	}
	for _, c := range b.changes {
		if c.since.number < oldest.number {
			oldest = c.since
		}
	}
	return oldest.positions
}

// ReadFrom gives the sources' new names.
func (m *Mirror) ReadFrom(sources []table.Part) {
	m.copying.Lock()
	defer m.copying.Unlock()
	m.tables.sources = sources
}

// Source returns the first source, under the name that it has now.
func (m *Mirror) Source() table.Part {
	m.copying.RLock()
	defer m.copying.RUnlock()
	return m.tables.sources[0]
}

// Close stops following.
func (m *Mirror) Close() {
	for _, follower := range m.followers {
		follower.Close()
	}
}

func (m *Mirror) walk(shape *table.Shape, visit func(context.Context, *table.Reader, table.Range) (int, error), done func(table.Row, int)) *table.Walk {
	return &table.Walk{
		Shape: shape, Parts: m.tables.sources, Workers: m.workers,
		MaxRows: m.throttle.ChunkRows(), Wait: m.throttle.Wait, Visit: visit, Done: done,
	}
}
