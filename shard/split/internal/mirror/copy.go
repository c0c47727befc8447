package mirror

import (
	"context"

	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// Copy copies the rows above a key. It tells done, in order, how far it has come.
func (m *Mirror) Copy(ctx context.Context, after table.Row, done func(through table.Row, rows int)) error {
	return m.walk(m.tables.values, m.copyChunk, done).Run(ctx, after)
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
