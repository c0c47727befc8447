package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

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
		stays := m.match(batch, failures, failed)
		for _, c := range locked {
			stays[c] = true
		}
		left += len(locked) + len(failures)
		m.backlog.remove(slices.DeleteFunc(batch, func(c *change) bool { return stays[c] }))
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
func (m *Mirror) match(batch []*change, failures []failure, causes map[*change]error) map[*change]bool {
	stays := map[*change]bool{}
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
		stays[batch[at]], causes[batch[at]] = true, f.cause
	}
	return stays
}
