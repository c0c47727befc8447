package mirror

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// anyTarget stands for a target that the binlog did not tell.
const anyTarget = -1

// A change is a row whose copy may be out of date.
type change struct {
	source  int
	key     table.Row
	targets []int // where copies of it may be
	since   *mark // before its first event
	strikes int   // for failures to copy it
}

type changeID struct {
	source int
	key    string
}

// A mark is a place in every binlog. It never changes.
type mark struct {
	number    int
	positions map[string]binlog.Position
}

// A backlog is the changes that are not applied yet.
type backlog struct {
	mu      sync.Mutex
	changes map[changeID]*change
	taken   *mark // the followers' changes up to here have been added; nil without a binlog
}

func (b *backlog) add(changes ...*change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range changes {
		b.merge(c)
	}
}

func (b *backlog) merge(c *change) {
	if b.changes == nil {
		b.changes = map[changeID]*change{}
	}
	id := changeID{c.source, c.key.Identity()}
	known := b.changes[id]
	if known == nil {
		c.since, b.changes[id] = cmp.Or(c.since, b.taken), c
		return
	}
	known.strikes = 0 // the row has moved on
	for _, target := range c.targets {
		if !slices.Contains(known.targets, target) {
			known.targets = append(known.targets, target)
		}
	}
}

// list returns the changes by source. They stay until they are removed, to hold the checkpoint.
func (b *backlog) list() []*change {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.changes), func(x, y *change) int { return x.source - y.source })
}

func (b *backlog) remove(changes []*change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range changes {
		delete(b.changes, changeID{c.source, c.key.Identity()})
	}
}

// collect moves the followers' changes to the backlog, and returns its size.
func (m *Mirror) collect() (int, error) {
	b := &m.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	positions := map[string]binlog.Position{}
	for _, follower := range m.followers {
		changes, position, err := follower.Take()
		if err != nil {
			return 0, err
		}
		for _, c := range changes {
			b.merge(&change{source: c.Source, key: c.Key, targets: []int{m.targetOf(c.Placer)}})
		}
		positions[follower.Server.Name] = position
	}
	if b.taken != nil {
		b.taken = &mark{b.taken.number + 1, positions}
	}
	return len(b.changes), nil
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

func (m *Mirror) changeOf(d difference) *change {
	return &change{source: m.sourceOf(d.row()), key: m.config.Shape.Key(d.row()), targets: []int{d.target}}
}
