// Package mirror makes one set of tables, the targets, hold the rows of another, the sources, while those are written.
//
// It has one operation: read some rows on both sides, and write the difference. The copy does so by
// ranges of primary keys, and the catch-up by the keys that the binlog names. The binlog gives only keys,
// never values, so any step can be repeated and a checkpoint may lag. The comparison reads both sides once more.
//
// The rows that a foreign key's action changes are not in the binlog. So the change of a parent brings references:
// the values that children may have referred to. Those children are looked for, and read again like any other change.
//
// The invariant is that a row which the copy has passed either equals its source, or is reached by a change in the
// backlog or in the unread part of the binlog, or is a copy whose parent is missing. The checkpoint is before all
// of those changes. The comparison finds the last kind, and after it none arises that no change reaches.
package mirror

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

// Config says what to mirror.
type Config struct {
	Family   *family.Family
	Main     *server.Server  // which has the lookups
	VSchema  vschema.VSchema // of a hand-over
	Workers  int
	Throttle *throttle.Throttle
}

// A Mirror is safe for concurrent use.
type Mirror struct {
	members   []*tables
	links     []*link
	watched   []watched
	workers   int
	throttle  *throttle.Throttle
	followers []*binlog.Follower
	backlog   backlog

	// copying is shared by the chunks of the copy, and the catch-up takes it alone.
	// Otherwise a chunk could put an older version of a row over a newer.
	copying sync.RWMutex
	linked  bool // see Linked
}

// A watched is a table whose changes are read from the binlog.
type watched struct {
	watch  binlog.Watch
	member *tables // nil outside the job
	links  []*link // one for each trigger
}

// New returns a Mirror that follows no binlog yet.
func New(c Config) (*Mirror, error) {
	m := &Mirror{workers: c.Workers, throttle: c.Throttle}
	for _, spec := range c.Family.Members {
		t, err := newTables(c, spec)
		if err != nil {
			return nil, err
		}
		m.members = append(m.members, t)
	}
	m.links = newLinks(c.Family, m.member)
	for _, spec := range slices.Concat(c.Family.Members, c.Family.Outside) {
		w := watched{watch: binlog.Watch{Name: spec.Name, Parts: spec.Sources}, member: m.member(spec)}
		if t := w.member; t != nil {
			w.watch.Shape, w.watch.ShardKey = t.full, t.full.Columns[t.key]
		}
		for _, l := range m.links {
			if l.spec.Parent == spec && spec.Schema != nil {
				w.links, w.watch.Triggers = append(w.links, l), append(w.watch.Triggers, l.trigger(c.Family))
			}
		}
		if w.member != nil || len(w.links) > 0 {
			m.watched = append(m.watched, w)
		}
	}
	return m, nil
}

// member returns nil for a table outside the job.
func (m *Mirror) member(spec *family.Table) *tables {
	for _, t := range m.members {
		if t.spec == spec {
			return t
		}
	}
	return nil
}

// Follow starts reading the binlog of each server that has a source. A table that can cascade into one is on the same server.
func (m *Mirror) Follow(ctx context.Context, from map[string]binlog.Position) error {
	var sources []table.Part
	for _, t := range m.members {
		sources = append(sources, t.sources...)
	}
	m.backlog.taken = &cursor{positions: maps.Clone(from)}
	for _, s := range table.Servers(sources) {
		follower, err := binlog.Follow(ctx, s, from[s.Name], lists.Map(m.watched, func(w watched) binlog.Watch { return w.watch })...)
		if err != nil {
			return err
		}
		m.followers = append(m.followers, follower)
	}
	return nil
}

// Checkpoint returns where a later run must start reading the binlogs.
func (m *Mirror) Checkpoint() map[string]binlog.Position {
	m.backlog.mu.Lock()
	defer m.backlog.mu.Unlock()
	if oldest := m.backlog.oldest(); oldest != nil {
		return oldest.positions
	}
	return nil
}

// Fenced says whether the sources have their retired names.
func (m *Mirror) Fenced(fenced bool) {
	m.copying.Lock()
	defer m.copying.Unlock()
	for _, t := range m.members {
		t.sources = t.spec.Sources
		if fenced {
			t.sources = table.Retired(t.sources)
		}
	}
}

// Linked says whether the targets have their foreign keys to the outside. A cascade then changes both sides at once,
// and can come between the reading of a row and its writing. So a change stays until it is read and found in place.
func (m *Mirror) Linked(linked bool) {
	m.copying.Lock()
	defer m.copying.Unlock()
	m.linked = linked
}

// Close stops following.
func (m *Mirror) Close() {
	for _, follower := range m.followers {
		follower.Close()
	}
}
