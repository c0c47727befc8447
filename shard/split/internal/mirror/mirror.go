// Package mirror makes one set of tables hold the rows of another, while those are written.
//
// It has one move: read some rows on both sides, and write the difference. The
// copy does so by ranges of keys, and the catch-up by the keys that the binlog
// names. So any step can be repeated, and a checkpoint may lag.
package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
	"github.com/gormshard/gormshard/shard/split/internal/unique"
)

// Config says what to mirror.
type Config struct {
	From, To         *layout.Layout // From is nil for a plain table
	Sources, Targets []table.Part
	Shape            *table.Shape
	Workers          int
	Throttle         *throttle.Throttle
}

// A Mirror is safe for concurrent use.
type Mirror struct {
	config Config
	// Rows are read in three shapes, which have each column at the same index. The copy reads
	// values, the comparison digests, and the catch-up both; config.Shape is the last.
	values, digests *table.Shape
	described       *table.Shape // the whole table
	key             int          // where the shard key is in a row
	hasJSON         bool         // MySQL's own type
	followers       []*binlog.Follower
	lookups         []*unique.Lookup

	// gate is shared by the chunks of the copy, and the catch-up takes it alone.
	// Otherwise a chunk could put an older version of a row over a newer.
	gate    sync.RWMutex
	sources []table.Part // changes only under the gate
	backlog backlog
}

// New returns a Mirror that follows no binlog yet.
func New(config Config) *Mirror {
	m := &Mirror{config: config, sources: config.Sources, described: config.Shape}
	indexed := func(c *table.Column) bool { return unique.Indexed(config.To.Uniques, c) }
	m.values, m.key = config.Shape.Only(func(c *table.Column) bool { return !c.Generated || indexed(c) }).Placed(config.To.Key)
	m.config.Shape = m.values.With(m.described.DigestByColumn())
	m.digests = m.values.With(m.described.Digest())
	for i, c := range m.values.Columns {
		if i != m.key && !slices.Contains(m.values.Primary, i) && !indexed(c) {
			m.digests.Columns[i] = table.Computed("NULL")
		}
	}
	m.hasJSON = slices.ContainsFunc(m.values.Columns, func(c *table.Column) bool { return c.Is("json") })
	return m
}

// BuildLookups makes the Mirror write and compare the entries of these indexes.
func (m *Mirror) BuildLookups(main *server.Server, uniques []layout.Unique) (err error) {
	m.lookups, err = unique.Lookups(main, m.config.To, uniques, m.values, m.key)
	return err
}

// Follow starts reading each source server's binlog. Statements that start with own are ignored.
func (m *Mirror) Follow(ctx context.Context, from map[string]binlog.Position, own string) error {
	watch := binlog.Watch{Parts: m.sources, Shape: m.config.Shape, Placer: m.config.Shape.Columns[m.key], Own: own}
	m.backlog.taken = &mark{positions: maps.Clone(from)}
	for _, s := range table.Servers(m.sources) {
		follower, err := binlog.Follow(ctx, s, from[s.Name], watch)
		if err != nil {
			return err
		}
		m.followers = append(m.followers, follower)
	}
	return nil
}

// ReadFrom gives the sources' new names.
func (m *Mirror) ReadFrom(sources []table.Part) {
	m.gate.Lock()
	defer m.gate.Unlock()
	m.sources = sources
}

// Source returns the first source, under the name that it has now.
func (m *Mirror) Source() table.Part {
	m.gate.RLock()
	defer m.gate.RUnlock()
	return m.sources[0]
}

// Close stops following.
func (m *Mirror) Close() {
	for _, follower := range m.followers {
		follower.Close()
	}
}

func (m *Mirror) walk(shape *table.Shape, visit func(context.Context, *table.Reader, table.Range) (int, error), done func(table.Row, int)) *table.Walk {
	return &table.Walk{
		Shape: shape, Parts: m.sources, Workers: m.config.Workers,
		MaxRows: m.config.Throttle.ChunkRows(), Wait: m.config.Throttle.Wait, Visit: visit, Done: done,
	}
}

// sourceOf returns the source in which a row belongs.
func (m *Mirror) sourceOf(row table.Row) int {
	if m.config.From == nil {
		return 0
	}
	slot, ok := m.config.From.KeySlot(row[m.key])
	if !ok {
		return 0 // place refuses such a row in a source, so this is a stray copy, which any one source may disown
	}
	return m.config.From.Shard(slot)
}

// targetOf returns the target of a shard key, or anyTarget if there is no key.
func (m *Mirror) targetOf(key any) int {
	slot, ok := m.config.To.KeySlot(key)
	if !ok {
		return anyTarget
	}
	return m.config.To.Shard(slot)
}

// place sorts a source's rows by their targets.
func (m *Mirror) place(source int, rows []table.Row, into sides) error {
	for _, row := range rows {
		target := m.targetOf(row[m.key])
		if target == anyTarget {
			return fmt.Errorf("row %s of %s has NULL in %s, so no shard is its; give it a key, and run the command again",
				m.values.Name(row), m.sources[source], m.config.To.Key)
		}
		if m.sourceOf(row) != source {
			return fmt.Errorf("row %s of %s belongs in %s; move it there (%s lists such rows), and run the command again",
				m.values.Name(row), m.sources[source], m.sources[m.sourceOf(row)], advice.Command("verify", m.config.To.Table))
		}
		into[target].want = append(into[target].want, row)
	}
	return nil
}
