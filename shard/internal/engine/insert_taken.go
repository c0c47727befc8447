package engine

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// checkFree returns errIDTaken if the shard of row i has a row with its ID.
func (in *insertion) checkFree(ctx context.Context, i int) error {
	holders, err := in.r.fetch(ctx, in.rows.Holds(i))
	if err == nil && len(holders) > 0 {
		return errIDTaken
	}
	return err
}

// clashCheckTimeout ends a check that has queued behind DDL. That DDL waits for the caller's transaction,
// which is on another connection, so the server sees no deadlock.
const clashCheckTimeout = 5 * time.Second

// blameAssignedID replaces a duplicate key by errIDTaken if an ID that was drawn for one of the rows is taken.
// It asks the shard, because the server's message joins the parts of a key without escaping them, cuts them short,
// and can be in any language. If the clash was on something else as well, the attempt with a fresh ID reports that.
func (in *insertion) blameAssignedID(ctx context.Context, cause error, group []int) error {
	rows := in.rows.Rows
	assigned := slices.DeleteFunc(slices.Clone(group), func(i int) bool { return !rows[i].NeedsID })
	if len(assigned) == 0 || !fault.Is(cause, fault.DuplicateKey) {
		return cause
	}
	// The failed statement has left nothing behind, so a clash among its own rows is not in the shard.
	offered := map[layout.Int]int{}
	for _, i := range group {
		offered[rows[i].ID]++
	}
	if slices.ContainsFunc(assigned, func(i int) bool { return offered[rows[i].ID] > 1 }) {
		return errIDTaken
	}
	// Read uncommitted rows. The transaction's snapshot can be older than the row that
	// clashed, and a locking read would lock the gap in which every new ID lands.
	ctx, cancel := context.WithTimeout(ctx, clashCheckTimeout)
	defer cancel()
	var found [][]driver.Value
	query, err := in.rows.HoldsAny(assigned)
	if err == nil {
		found, err = in.r.fetchWith(ctx, query, plan.Dirty)
	}
	if err != nil {
		in.numbers = nil // one of them may be taken, so they must not go back to the source
	}
	if len(found) > 0 {
		return errIDTaken
	}
	return cause
}

// rowsWhoseIDLacksSlot returns the rows whose ID does not name their shard, so that the primary key cannot keep it unique.
func (in *insertion) rowsWhoseIDLacksSlot() (rows []int) {
	if slices.ContainsFunc(in.table.Primary, func(name string) bool { return strings.EqualFold(name, in.table.Layout.Key) }) {
		return nil
	}
	for i, row := range in.rows.Rows {
		if row.IDLacksSlot {
			rows = append(rows, i)
		}
	}
	return rows
}

// checkOtherShards looks for those rows' IDs in the other shards. It looks after
// writing, so that of two transactions at least one sees the other.
func (in *insertion) checkOtherShards(ctx context.Context) error {
	rows, l := in.rows.Rows, in.table.Layout
	stored := slices.DeleteFunc(in.rowsWhoseIDLacksSlot(), func(i int) bool { return in.outcomes[i].stored != rows[i].ID })
	for batch := range slices.Chunk(stored, max(1, valuesPerInsert/l.Shards)) {
		// Only the caller's own IDs are locked. New ones share a gap, so every create would wait for every other.
		lock, access := slices.ContainsFunc(batch, func(i int) bool { return !rows[i].NeedsID }), plan.Dirty
		if lock {
			access = 0
		}
		for _, server := range l.Servers() {
			var found [][]driver.Value
			query, err := in.rows.Elsewhere(server, batch, lock)
			if err == nil && query.SQL != "" {
				found, err = in.r.fetchWith(ctx, query, access)
			}
			if err != nil {
				return err
			}
			if len(found) == 0 {
				continue
			}
			id, _ := layout.ParseInt(found[0][0])
			if i := slices.IndexFunc(rows, func(row plan.Row) bool { return row.ID == id && !row.NeedsID }); i >= 0 {
				return in.rows.Duplicate(i)
			}
			return errIDTaken
		}
	}
	return nil
}
