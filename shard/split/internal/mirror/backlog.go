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
	member  *tables
	source  int
	key     table.Row
	targets []int // where copies of it may be
	// references are the values that the binlog has shown it with. They last as long as the change does,
	// since a child can be copied, and then cascaded into, before this row has a copy that leads to it.
	references []reference
	since      *cursor // before its first event
	strikes    int     // for failures to copy it
}

type changeID struct {
	member *tables
	source int
	key    string
}

func (c *change) id() changeID { return changeID{c.member, c.source, c.key.Identity()} }

// A cursor is a place in every binlog. It never changes.
type cursor struct {
	number    int
	positions map[string]binlog.Position
}

// A backlog is the changes that are not applied yet.
type backlog struct {
	mu      sync.Mutex
	changes map[changeID]*change
	// references come from tables outside the job. Each of sweeps is a link whose children have no known references.
	references []reference
	sweeps     []*link
	taken      *cursor // the followers' changes up to here have been added; nil without a binlog
	pinned     *cursor // if set, it is before the events behind the references, the sweeps, and the round that is under way
}

func (b *backlog) add(changes ...*change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range changes {
		b.merge(c).strikes = 0 // the row has moved on
	}
}

// adopt adds changes that a round has come upon, and returns them as the backlog has them, each once.
func (b *backlog) adopt(changes []*change) (adopted []*change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen := map[*change]bool{}
	for _, c := range changes {
		c.since = b.pinned
		if c = b.merge(c); !seen[c] {
			seen[c], adopted = true, append(adopted, c)
		}
	}
	return adopted
}

func (b *backlog) merge(c *change) *change {
	if b.changes == nil {
		b.changes = map[changeID]*change{}
	}
	id := c.id()
	known := b.changes[id]
	if known == nil {
		c.since, b.changes[id] = cmp.Or(c.since, b.taken), c
		return c
	}
	known.references = append(known.references, c.references...)
	for _, target := range c.targets {
		if !slices.Contains(known.targets, target) {
			known.targets = append(known.targets, target)
		}
	}
	return known
}

// note adds a change that a follower has read. The caller has the lock.
func (b *backlog) note(w watched, c binlog.Change) {
	var references []reference
	for _, cascade := range c.Cascades {
		l := w.links[cascade.Trigger]
		if l.child != nil {
			references = append(references, reference{l, cascade.Values})
		}
		b.sweep(l.sweepsAfter[cascade.Updated])
	}
	if w.member == nil {
		b.references, b.pinned = append(b.references, references...), cmp.Or(b.pinned, b.taken)
		return
	}
	b.merge(&change{member: w.member, source: c.Source, key: c.Key, targets: []int{w.member.targetOf(c.ShardKey)}, references: references}).strikes = 0
}

// sweep has the next round look for the orphans of some links. The caller has the lock.
func (b *backlog) sweep(links []*link) {
	for _, l := range links {
		if l.child != nil && !slices.Contains(b.sweeps, l) {
			b.sweeps, b.pinned = append(b.sweeps, l), cmp.Or(b.pinned, b.taken)
		}
	}
}

// size counts what is left to do. The caller has the lock.
func (b *backlog) size() int { return len(b.changes) + len(b.references) + len(b.sweeps) }

// oldest returns the cursor before all that is left to do. The caller has the lock.
func (b *backlog) oldest() *cursor {
	oldest := cmp.Or(b.pinned, b.taken)
	for _, c := range b.changes {
		if oldest != nil && c.since.number < oldest.number {
			oldest = c.since
		}
	}
	return oldest
}

// begin returns the work of a round. The changes stay until they are removed, and the checkpoint stays until end.
func (b *backlog) begin() (changes []*change, references []reference, sweeps []*link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pinned = b.oldest()
	references, sweeps, b.references, b.sweeps = b.references, b.sweeps, nil, nil
	return slices.Collect(maps.Values(b.changes)), references, sweeps
}

// end follows a round that has succeeded, and returns how much is left for the next.
func (b *backlog) end(sweeps []*link) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pinned = nil
	b.sweep(sweeps)
	return b.size()
}

func (b *backlog) remove(changes []*change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range changes {
		delete(b.changes, c.id())
	}
}
