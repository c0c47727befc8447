package mirror

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// A failure is a row that could not be copied. While another row's copy is out
// of date the two can clash in a unique index, so it is tried again.
type failure struct {
	difference
	cause error
}

// A lane is the differences that one transaction removes.
type lane struct {
	server      *server.Server
	differences []difference
	failures    []failure
}

// lanes shares the targets of each server out among some transactions.
func (m *Mirror) lanes(differences []difference, perServer int) (lanes []*lane) {
	known, ofTarget, targetsOn := map[*server.Server][]*lane{}, make([]*lane, len(m.config.Targets)), map[*server.Server]int{}
	for _, d := range differences {
		if ofTarget[d.target] == nil {
			on := m.config.Targets[d.target].Server
			if len(known[on]) < perServer {
				fresh := &lane{server: on}
				known[on], lanes = append(known[on], fresh), append(lanes, fresh)
			}
			ofTarget[d.target] = known[on][targetsOn[on]%perServer]
			targetsOn[on]++
		}
		ofTarget[d.target].differences = append(ofTarget[d.target].differences, d)
	}
	return lanes
}

// write removes differences, and points the lookups at all wanted rows.
func (m *Mirror) write(ctx context.Context, both sides, lanes []*lane) (failures []failure, err error) {
	err = spread(len(lanes)+len(m.lookups), func(i int) error {
		if i >= len(lanes) { // also for rows that were in place: the last holder of a value may have been copied after them
			return m.lookups[i-len(lanes)].Write(ctx, both.wanted())
		}
		l := lanes[i]
		err := table.Transact(ctx, l.server, func(tx *sql.Tx) error { return m.replace(ctx, tx, l.differences) })
		if fault.Is(err, fault.DuplicateKey) {
			l.failures, err = m.replaceSingly(ctx, l.server, l.differences)
		}
		return err
	})
	for _, l := range lanes {
		failures = append(failures, l.failures...)
	}
	return failures, err
}

// replace deletes and inserts, since an upsert could meet another row in a second unique index.
func (m *Mirror) replace(ctx context.Context, tx *sql.Tx, differences []difference) error {
	if err := m.delete(ctx, tx, differences); err != nil {
		return err
	}
	fresh := make([][]table.Row, len(m.config.Targets))
	for _, d := range differences {
		if d.want != nil {
			fresh[d.target] = append(fresh[d.target], d.want)
		}
	}
	for target, rows := range fresh {
		if err := m.insert(ctx, tx, target, rows); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) replaceSingly(ctx context.Context, s *server.Server, differences []difference) (failures []failure, err error) {
	err = table.Transact(ctx, s, func(tx *sql.Tx) error {
		failures = nil
		err := m.delete(ctx, tx, differences)
		for i := 0; i < len(differences) && err == nil; i++ {
			if d := differences[i]; d.want != nil {
				if err = m.insert(ctx, tx, d.target, []table.Row{d.want}); fault.Is(err, fault.DuplicateKey) {
					failures, err = append(failures, failure{d, fmt.Errorf("row %s breaks a unique key of %w", m.values.Name(d.want), err)}), nil
				}
			}
		}
		return err
	})
	return failures, err
}

func (m *Mirror) delete(ctx context.Context, tx *sql.Tx, differences []difference) error {
	stale := make([][]table.Row, len(m.config.Targets))
	for _, d := range differences {
		if d.have != nil {
			stale[d.target] = append(stale[d.target], m.config.Shape.Key(d.have))
		}
	}
	for target, keys := range stale {
		if err := m.config.Shape.Delete(ctx, tx, m.config.Targets[target], keys); err != nil {
			return err
		}
	}
	return nil
}

// insert leaves rows with JSON inside the server if it can, since a document
// can hold values that no SQL spells. Such a row may be newer than the one that
// was read, but then the binlog names it again.
func (m *Mirror) insert(ctx context.Context, tx *sql.Tx, target int, rows []table.Row) error {
	shape, to := m.config.Shape, m.config.Targets[target]
	if !m.hasJSON {
		return shape.Insert(ctx, tx, to, rows)
	}
	var far []table.Row
	near := map[int][]table.Row{}
	for _, row := range rows {
		if source := m.sourceOf(row); m.sources[source].Server == to.Server {
			near[source] = append(near[source], shape.Key(row))
		} else {
			far = append(far, row)
		}
	}
	for source, keys := range near {
		if err := shape.Transfer(ctx, tx, m.sources[source], to, keys); err != nil {
			return err
		}
	}
	return shape.Insert(ctx, tx, to, far)
}
