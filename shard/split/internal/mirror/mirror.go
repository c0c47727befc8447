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
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gormshard/gormshard/internal/advice"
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
func New(ctx context.Context, c Config) (*Mirror, error) {
	source, err := c.Sources[0].Describe(ctx)
	if err != nil {
		return nil, err
	}
	t := &tables{from: c.From, to: c.To, sources: c.Sources, targets: c.Targets, described: table.NewShape(source, c.Sources[0].Server)}
	indexed := func(column *schema.Column) bool { return table.Indexed(c.To.Uniques, column) }
	t.values, t.key = t.described.Only(func(column *schema.Column) bool { return !column.Generated || indexed(column) }).Placed(c.To.Key)
	t.full = t.values.With(t.described.DigestByColumn())
	t.digests = t.values.With(t.described.Digest())
	for i, column := range t.values.Columns {
		if i != t.key && !slices.Contains(t.values.Primary, i) && !indexed(column.Schema) {
			t.digests.Columns[i] = table.Expression("NULL")
		}
		t.hasJSON = t.hasJSON || column.Schema.Is("json")
	}
	t.lookups, err = table.Lookups(c.Main, c.To, c.NewLookups, t.values, t.key)
	return &Mirror{tables: t, workers: c.Workers, throttle: c.Throttle}, err
}

// Follow starts reading each source server's binlog.
func (m *Mirror) Follow(ctx context.Context, from map[string]binlog.Position) error {
	watch := binlog.Watch{Parts: m.tables.sources, Shape: m.tables.full, ShardKey: m.tables.full.Columns[m.tables.key]}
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

// Close stops following.
func (m *Mirror) Close() {
	for _, follower := range m.followers {
		follower.Close()
	}
}

// tables reads and writes both sides of a Mirror.
type tables struct {
	from, to *layout.Layout
	sources  []table.Part // changes only while Mirror.copying is locked
	targets  []table.Part
	lookups  []*table.Lookup

	// Rows are read in three shapes, which have each column at the same index. The
	// copy reads values, the comparison digests, and the catch-up full, which has both.
	values, digests, full *table.Shape
	described             *table.Shape // every column of the table
	key                   int          // where the shard key is in a row
	hasJSON               bool         // MySQL's own type
}

// sourceOf returns the source in which a row belongs.
func (t *tables) sourceOf(row table.Row) int {
	if t.from == nil {
		return 0
	}
	slot, ok := t.from.KeySlot(row[t.key])
	if !ok {
		return 0 // place refuses such a row in a source, so this is a stray copy, and any source will do to find that it lacks it
	}
	return t.from.Shard(slot)
}

// targetOf returns the target of a shard key, or anyTarget if there is no key.
func (t *tables) targetOf(key any) int {
	slot, ok := t.to.KeySlot(key)
	if !ok {
		return anyTarget
	}
	return t.to.Shard(slot)
}

// place sorts a source's rows by their targets.
func (t *tables) place(source int, rows []table.Row, into sides) error {
	for _, row := range rows {
		target := t.targetOf(row[t.key])
		if target == anyTarget {
			return fmt.Errorf("row %s of %s has no shard, as its %s is NULL or is not %s; give it a key that is, and run the command again",
				t.values.Name(row), t.sources[source], t.to.Key, t.to.KeyForm())
		}
		if t.sourceOf(row) != source {
			return fmt.Errorf("row %s of %s belongs in %s; move it there (%s lists such rows), and run the command again",
				t.values.Name(row), t.sources[source], t.sources[t.sourceOf(row)], advice.Command("verify", t.to.Table))
		}
		into[target].want = append(into[target].want, row)
	}
	return nil
}

// describe names a difference, without the row's contents.
func (t *tables) describe(d difference) string {
	key, target := t.values.Name(d.row()), t.targets[d.target]
	switch {
	case d.index != "":
		return fmt.Sprintf("the lookup of %s does not lead to row %s", d.index, key)
	case d.have == nil:
		return fmt.Sprintf("%s lacks row %s", target, key)
	case d.want == nil:
		return fmt.Sprintf("%s has row %s, which does not belong there", target, key)
	}
	column := t.full.Columns[d.want.Differs(d.have)]
	if digest := len(t.values.Columns); column == t.full.Columns[digest] {
		want, _ := d.want[digest].([]byte)
		have, _ := d.have[digest].([]byte)
		column = t.described.Changed(want, have)
	}
	return fmt.Sprintf("row %s of %s differs from its source in %s", key, target, column.Schema.Name)
}

func (t *tables) changeOf(d difference) *change {
	return &change{source: t.sourceOf(d.row()), key: t.full.Key(d.row()), targets: []int{d.target}}
}
