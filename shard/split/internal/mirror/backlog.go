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
	targets []int   // where copies of it may be
	since   *cursor // before its first event
	strikes int     // for failures to copy it
}

type changeID struct {
	source int
	key    string
}

// A cursor is a place in every binlog. It never changes.
type cursor struct {
	number    int
	positions map[string]binlog.Position
}

// A backlog is the changes that are not applied yet.
type backlog struct {
	mu      sync.Mutex
	changes map[changeID]*change
	taken   *cursor // the followers' changes up to here have been added; nil without a binlog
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
