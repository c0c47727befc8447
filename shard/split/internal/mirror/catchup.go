package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

const (
	// A row that fails to be copied gets one strike while another is locked,
	// which may be the cause, and many if none is.
	quietStrikes = 100
	maxStrikes   = 8 * quietStrikes
)

// Apply copies the rows whose changes have been read so far. It returns how
// many of them are left for later.
func (m *Mirror) Apply(ctx context.Context) (left int, err error) {
	if n, err := m.collectIfIdle(); n == 0 || err != nil {
		return 0, err
	}
	m.gate.Lock()
	defer m.gate.Unlock()
	return m.apply(ctx)
}

// collectIfIdle spares the copy a pause if nothing has changed. Changes are never
// added during apply, which would remove them with those that it has read.
func (m *Mirror) collectIfIdle() (int, error) {
	m.gate.RLock()
	defer m.gate.RUnlock()
	return m.collect()
}

// CatchUp is like Apply, for every change that has been logged by now.
func (m *Mirror) CatchUp(ctx context.Context) (left int, err error) {
	m.gate.Lock()
	defer m.gate.Unlock()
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
		locked, failures, err := m.applyBatch(ctx, batch)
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
		if c.strikes += strikes; c.strikes >= maxStrikes {
			return 0, fmt.Errorf("%w; mend the row in %s, and run the command again", cause, m.config.To.Table)
		}
	}
	return left, nil
}

// match finds the changes of a batch that have failed, and notes why.
func (m *Mirror) match(batch []*change, failures []failure, causes map[*change]error) map[*change]bool {
	stays := map[*change]bool{}
	for _, f := range failures {
		again := m.changeOf(f.difference)
		at := slices.IndexFunc(batch, func(c *change) bool { return c.source == again.source && c.key.Differs(again.key) < 0 })
		if at < 0 { // its key is spelled otherwise by now
			m.backlog.add(again)
			continue
		}
		if c := batch[at]; !slices.Contains(c.targets, f.target) {
			c.targets = append(c.targets, f.target)
		}
		stays[batch[at]], causes[batch[at]] = true, f.cause
	}
	return stays
}

func (m *Mirror) applyBatch(ctx context.Context, batch []*change) (locked []*change, failures []failure, err error) {
	both, locked, err := m.readChanges(ctx, batch)
	if err != nil {
		return nil, nil, err
	}
	differences := both.differences(m.config.Shape)
	if failures, err = m.write(ctx, both, m.lanes(differences, fanOut)); err != nil || len(failures) == 0 && len(differences) == 0 {
		return locked, nil, err
	}
	altered, err := m.readBack(ctx, differences, failures)
	return locked, append(failures, altered...), err
}

// readBack compares what has just been written, since the comparison of the whole may be past these rows.
func (m *Mirror) readBack(ctx context.Context, written []difference, failed []failure) (altered []failure, err error) {
	shape, both, skip := m.config.Shape, make(sides, len(m.config.Targets)), map[string]bool{}
	for _, f := range failed {
		skip[f.want.Identity()] = true
	}
	keys := make([][]table.Row, len(both))
	for _, d := range written {
		if d.want != nil && (len(skip) == 0 || !skip[d.want.Identity()]) {
			both[d.target].want, keys[d.target] = append(both[d.target].want, d.want), append(keys[d.target], shape.Key(d.want))
		}
	}
	err = spread(len(both), func(target int) (err error) {
		both[target].have, err = m.readCopies(ctx, target, keys[target])
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, d := range both.differences(shape) {
		altered = append(altered, failure{d, errors.New("a value cannot be copied exactly: " + m.describe(d))})
	}
	return altered, nil
}
