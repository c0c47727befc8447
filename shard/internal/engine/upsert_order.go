package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

// upsertOrder returns the order in which to upsert the rows of a table with lookups.
//
// An upsert that meets a stored row also locks gaps in that row's shard. Two batches that come to the shards in different
// orders would deadlock there, though they share no row. So the rows that will meet one go first, shard by shard,
// if their order cannot matter. The others keep the caller's, as only the server can tell whether two of them are equal.
func (in *insertion) upsertOrder(ctx context.Context, writers []lookupWriter) ([]int, error) {
	order := make([]int, len(in.rows.Rows))
	for i := range order {
		order[i] = i
	}
	if len(order) < 2 || len(order) > lookup.BatchSize || len(writers) > 1 || !in.rows.Commute(writers[0].sql.Unique) {
		return order, nil
	}
	w, entries := writers[0], make([]lookup.Entry, len(order))
	for i := range entries {
		values, known := in.rows.Offered(i, w.sql.Unique.Columns)
		for n := 0; known && n < len(values); n++ {
			var cast string
			values[n], cast, known = in.table.Column(w.sql.Unique.Columns[n]).Stored(in.r.Env.Session(), values[n])
			known = known && cast == ""
		}
		if !known {
			return order, nil
		}
		entries[i] = append(values, nil)
	}
	in.r.Session.NoteSnapshot()
	found, err := in.r.fetch(ctx, statementOf(w.sql.Slots(entries...), ""))
	if rejectsValue(err) { // the upsert itself gives the error
		return order, nil
	}
	l, shards := in.table.Layout, map[int]int{}
	for _, row := range found {
		at, _ := layout.ParseInt(row[0])
		shards[int(at.Abs)] = l.Shard(lookup.Entry(row).Slot())
	}
	slices.SortStableFunc(order, func(a, b int) int {
		x, metX := shards[a]
		y, metY := shards[b]
		switch {
		case metX && metY:
			return cmp.Or(compareServers(l.Server(x), l.Server(y)), cmp.Compare(x, y))
		case metX:
			return -1
		case metY:
			return 1
		}
		return 0
	})
	return order, err
}
