package mirror

import (
	"context"

	"github.com/gormshard/gormshard/shard/split/internal/binlog"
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
			b.note(m.watched[c.Watch], c)
		}
		positions[follower.Server.Name] = position
	}
	if b.taken != nil {
		b.taken = &cursor{b.taken.number + 1, positions}
	}
	return b.size(), nil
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
	return m.newRound().run(ctx)
}
