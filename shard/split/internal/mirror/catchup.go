package mirror

import (
	"cmp"
	"context"
	"fmt"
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

const (
	// A row gets strikes each time that it cannot be copied, and maxStrikes end the run. While another
	// row is locked, that row's old copy may be the cause, so a failure costs only one. Otherwise it costs quietStrikes.
	quietStrikes = 100
	maxStrikes   = 8 * quietStrikes
)

// Apply copies the rows whose changes have been read so far. It returns how
// many of them are left for later.
func (m *Mirror) Apply(ctx context.Context) (left int, err error) {
	if n, err := m.collectIfIdle(); n == 0 || err != nil {
		return 0, err
	}
	m.copying.Lock()
	defer m.copying.Unlock()
	return m.apply(ctx)
}

// collectIfIdle takes only the shared lock, so the copy need not pause if nothing has changed. That lock also
// keeps changes from being added during apply, which would remove them with those that it has read.
func (m *Mirror) collectIfIdle() (int, error) {
	m.copying.RLock()
	defer m.copying.RUnlock()
	return m.collect()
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
			b.merge(&change{source: c.Source, key: c.Key, targets: []int{m.tables.targetOf(c.ShardKey)}})
		}
		positions[follower.Server.Name] = position
	}
	if b.taken != nil {
		b.taken = &cursor{b.taken.number + 1, positions}
	}
	return len(b.changes), nil
}

// CatchUp is like Apply, for every change that has been logged by now.
func (m *Mirror) CatchUp(ctx context.Context) (left int, err error) {
	m.copying.Lock()
	defer m.copying.Unlock()
	ends, err := m.ends(ctx)
	for reached := false; !reached && err == nil; {
		if reached, err = m.reach(ctx, ends); err == nil {
			left, err = m.apply(ctx)
		}
	}
	return left, err
}

func (m *Mirror) ends(ctx context.Context) (ends []binlog.Position, err error) {
	for _, follower := range m.followers {
		end, err := binlog.End(ctx, follower.Server)
		if err != nil {
			return nil, err
		}
		ends = append(ends, end)
	}
	return ends, nil
}

// reach reports whether the followers have read up to the ends, which they cannot while they are full.
func (m *Mirror) reach(ctx context.Context, ends []binlog.Position) (bool, error) {
	for i, follower := range m.followers {
		if reached, err := follower.Reach(ctx, ends[i]); !reached || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (m *Mirror) apply(ctx context.Context) (left int, err error) {
	if _, err := m.collect(); err != nil {
		return 0, err
	}
	strikes, failed := quietStrikes, map[*change]error{}
	for batch := range slices.Chunk(m.backlog.list(), table.BatchSize) {
		locked, failures, err := m.tables.applyBatch(ctx, batch)
		if err != nil {
			return 0, err
		}
		if len(locked) > 0 {
			strikes = 1
		}
		m.match(batch, failures, failed)
		left += len(locked) + len(failures)
		m.backlog.remove(slices.DeleteFunc(batch, func(c *change) bool { return failed[c] != nil || slices.Contains(locked, c) }))
	}
	for c, cause := range failed {
		c.strikes += strikes
		if c.strikes >= maxStrikes {
			return 0, fmt.Errorf("%w; mend the row in %s, and run the command again", cause, m.tables.to.Table)
		}
	}
	return left, nil
}

// match finds the changes of a batch that have failed, and notes why.
func (m *Mirror) match(batch []*change, failures []failure, causes map[*change]error) {
	for _, f := range failures {
		again := m.tables.changeOf(f.difference)
		at := slices.IndexFunc(batch, func(c *change) bool { return c.source == again.source && c.key.Differs(again.key) < 0 })
		if at < 0 { // its key is spelled otherwise by now
			m.backlog.add(again)
			continue
		}
		if c := batch[at]; !slices.Contains(c.targets, f.difference.target) {
			c.targets = append(c.targets, f.difference.target)
		}
		causes[batch[at]] = f.cause
	}
}
