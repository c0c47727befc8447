package mirror

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// sides has, for each target, the rows that it should hold and those that it does, among some keys.
type sides []struct{ want, have []table.Row }

// A difference is a row that a target lacks, has in excess, or has otherwise.
type difference struct {
	target     int
	want, have table.Row // one may be nil
	index      string    // set if only this index's lookup is wrong
}

func (d difference) row() table.Row {
	if d.want != nil {
		return d.want
	}
	return d.have
}

func (s sides) wanted() (rows []table.Row) {
	for _, side := range s {
		rows = append(rows, side.want...)
	}
	return rows
}

func (s sides) differences(shape *table.Shape) (found []difference) {
	for target, side := range s {
		// Both sides come in the order of their keys, unless several sources meet.
		for len(side.want) > 0 && len(side.have) > 0 && side.want[0].Differs(side.have[0]) < 0 {
			side.want, side.have = side.want[1:], side.have[1:]
		}
		unmatched := make(map[string]table.Row, len(side.have))
		for _, row := range side.have {
			unmatched[shape.Key(row).Identity()] = row
		}
		for _, want := range side.want {
			var have table.Row
			if len(unmatched) > 0 {
				id := shape.Key(want).Identity()
				have = unmatched[id]
				delete(unmatched, id)
			}
			if have == nil || want.Differs(have) >= 0 {
				found = append(found, difference{target: target, want: want, have: have})
			}
		}
		for _, have := range unmatched {
			found = append(found, difference{target: target, have: have})
		}
	}
	return found
}

// readRange reads both sides of a chunk, and counts the sources' rows.
func (t *tables) readRange(ctx context.Context, reader *table.Reader, r table.Range) (both sides, rows int, err error) {
	both, filter := make(sides, len(t.targets)), t.full.Within(r)
	for source, p := range t.sources {
		found, err := reader.ByKey(ctx, p, filter)
		if err == nil {
			err = t.place(ctx, source, found, both)
		}
		if err != nil {
			return nil, 0, err
		}
		rows += len(found)
	}
	copies := &table.Reader{Shape: reader.Shape, Budget: reader.Budget}
	for target, p := range t.targets {
		if both[target].have, err = copies.ByKey(ctx, p, filter); err != nil {
			return nil, 0, err
		}
	}
	return both, rows, nil
}

// fanOut is how many statements the catch-up has under way. It waits mostly for round trips, and writers may wait for it.
const fanOut = 8

// inParallel runs n tasks side by side. One that fails does not cut the others short.
func inParallel(n int, task func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(fanOut)
	for i := range n {
		group.Go(func() error { return task(i) })
	}
	return group.Wait()
}

// A search is for the copies, in one target, of some rows of one source.
type search struct {
	source, target int
	keys, found    []table.Row
}

// readChanges reads both sides of some changes, and returns those that are still being written.
func (t *tables) readChanges(ctx context.Context, changes []*change) (both sides, locked []*change, err error) {
	bySource, readings := make([][]*change, len(t.sources)), make([]table.Reading, len(t.sources))
	for _, c := range changes {
		bySource[c.source] = append(bySource[c.source], c)
	}
	err = inParallel(len(bySource), func(source int) (err error) {
		keys := lists.Map(bySource[source], func(c *change) table.Row { return c.key })
		if len(keys) > 0 {
			readings[source], err = t.full.Settled(ctx, t.sources[source], keys)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	both = make(sides, len(t.targets))
	var searches []*search
	for source, reading := range readings {
		if err := t.place(ctx, source, reading.Rows, both); err != nil {
			return nil, nil, err
		}
		more, busy := t.searchesFor(source, bySource[source], reading)
		searches, locked = append(searches, more...), append(locked, busy...)
	}
	err = inParallel(len(searches), func(i int) (err error) {
		searches[i].found, err = t.readCopies(ctx, searches[i].target, searches[i].keys)
		return err
	})
	for _, s := range searches {
		// A row with the same key may have come from another source. That source's changes deal with it.
		both[s.target].have = append(both[s.target].have, slices.DeleteFunc(s.found, func(row table.Row) bool { return t.sourceOf(row) != s.source })...)
	}
	return both, locked, err
}

// searchesFor looks where each row belongs now, and wherever its changes say that it has been.
func (t *tables) searchesFor(source int, changes []*change, reading table.Reading) (searches []*search, locked []*change) {
	isLocked, sought := map[string]bool{}, map[int][]table.Row{}
	for _, key := range reading.Locked {
		isLocked[key.Identity()] = true
	}
	for _, row := range reading.Rows {
		own := t.targetOf(row[t.key])
		for target := range t.targets {
			if own == target || own == anyTarget {
				sought[target] = append(sought[target], t.full.Key(row))
			}
		}
	}
	for _, c := range changes {
		if isLocked[c.key.Identity()] {
			locked = append(locked, c)
			continue
		}
		for target := range t.targets {
			if slices.Contains(c.targets, target) || slices.Contains(c.targets, anyTarget) {
				sought[target] = append(sought[target], c.key)
			}
		}
	}
	for target, keys := range sought {
		searches = append(searches, &search{source: source, target: target, keys: keys})
	}
	return searches, locked
}

// readCopies returns each row once, however many of the keys name it.
func (t *tables) readCopies(ctx context.Context, target int, keys []table.Row) (copies []table.Row, err error) {
	shape, asked, seen := t.full, map[string]bool{}, map[string]bool{}
	keys = slices.DeleteFunc(keys, func(key table.Row) bool { return !markSeen(asked, key) })
	for batch := range slices.Chunk(keys, table.BatchSize) {
		rows, err := (&table.Reader{Shape: shape}).ByKey(ctx, t.targets[target], shape.Keys(batch))
		if err != nil {
			return nil, err
		}
		copies = append(copies, slices.DeleteFunc(rows, func(row table.Row) bool { return !markSeen(seen, shape.Key(row)) })...)
	}
	return copies, nil
}

// markSeen adds a key to a set, and reports whether it is new there.
func markSeen(seen map[string]bool, key table.Row) bool {
	id := key.Identity()
	defer func() { seen[id] = true }()
	return !seen[id]
}
