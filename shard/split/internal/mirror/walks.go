package mirror

import (
	"context"
	"slices"
	"sync"

	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Copy copies the rows above a key. It tells done, in order, how far it has come.
func (m *Mirror) Copy(ctx context.Context, after table.Row, done func(through table.Row, rows int)) error {
	walk := table.Walk{Shape: m.tables.values, Parts: m.tables.sources, Workers: m.workers, Throttle: m.throttle, Visit: m.copyChunk, Done: done}
	return walk.Run(ctx, after)
}

func (m *Mirror) copyChunk(ctx context.Context, reader *table.Reader, r table.Range) (int, error) {
	m.copying.RLock()
	defer m.copying.RUnlock()
	both, rows, err := m.tables.readRange(ctx, reader, r)
	if err != nil {
		return 0, err
	}
	failures, err := m.tables.write(ctx, both, m.tables.groups(both.differences(m.tables.full), 1))
	for _, f := range failures {
		m.backlog.add(m.tables.changeOf(f.difference))
	}
	return rows, err
}

// A Verdict is what a comparison found that no change in the binlog explains.
type Verdict struct {
	Differences int
	Example     string
}

// Compare has the servers digest every row on both sides, and reads every lookup entry that a row needs.
// The rows that differ are copied again. It tells done how far it has come.
func (m *Mirror) Compare(ctx context.Context, done func(through table.Row, rows int)) (verdict Verdict, err error) {
	var mu sync.Mutex
	visit := func(ctx context.Context, reader *table.Reader, r table.Range) (int, error) {
		// A commit that was logged before the split began may be invisible still, as
		// that of a prepared XA transaction is. Only a dirty read shows its rows.
		reader.Dirty = true
		both, rows, err := m.tables.readRange(ctx, reader, r)
		if err != nil {
			return 0, err
		}
		suspects, err := m.inspect(ctx, both)
		for batch := range slices.Chunk(suspects, table.BatchSize) {
			var proven []difference
			if proven, err = m.prove(ctx, batch); err != nil {
				break
			}
			mu.Lock()
			verdict.Differences += len(proven)
			if verdict.Example == "" && len(proven) > 0 {
				verdict.Example = m.tables.describe(proven[0])
			}
			mu.Unlock()
		}
		return rows, err
	}
	walk := table.Walk{Shape: m.tables.digests, Parts: m.tables.sources, Workers: m.workers, Throttle: m.throttle, Visit: visit, Done: done}
	err = walk.Run(ctx, nil)
	return verdict, err
}

func (m *Mirror) inspect(ctx context.Context, both sides) ([]difference, error) {
	found := both.differences(m.tables.full)
	for _, lookup := range m.tables.lookups {
		unserved, err := lookup.Unserved(ctx, both.wanted())
		if err != nil {
			return nil, err
		}
		for _, row := range unserved {
			found = append(found, difference{target: m.tables.targetOf(row[m.tables.key]), want: row, index: lookup.Index})
		}
	}
	return found, nil
}

// prove returns the suspects that differ though they have not changed lately, and copies them all again.
func (m *Mirror) prove(ctx context.Context, suspects []difference) (proven []difference, err error) {
	var distinct backlog
	for _, d := range suspects {
		distinct.add(m.tables.changeOf(d))
	}
	changes := distinct.list()
	m.copying.Lock()
	defer m.copying.Unlock()
	for reached := false; !reached; {
		if proven, reached, err = m.unexplained(ctx, changes); err != nil {
			return nil, err
		}
		if reached {
			m.backlog.add(changes...)
		}
		if _, err := m.apply(ctx); err != nil {
			return nil, err
		}
	}
	return proven, nil
}

// unexplained reads the rows first and the binlog after, so whatever made a row newer than its copy is in the backlog.
func (m *Mirror) unexplained(ctx context.Context, changes []*change) (found []difference, reached bool, err error) {
	both, _, err := m.tables.readChanges(ctx, changes)
	if err != nil {
		return nil, false, err
	}
	if found, err = m.inspect(ctx, both); err != nil || len(found) == 0 {
		return nil, true, err
	}
	ends, err := m.ends(ctx)
	if err == nil {
		reached, err = m.reach(ctx, ends)
	}
	if err == nil {
		_, err = m.collect()
	}
	accounted := map[string]bool{}
	for _, c := range m.backlog.list() {
		accounted[c.key.Identity()] = true
	}
	return slices.DeleteFunc(found, func(d difference) bool { return !markSeen(accounted, m.tables.full.Key(d.row())) }), reached, err
}
