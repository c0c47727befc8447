package router

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// clashCheckTimeout ends a check that has queued behind DDL. That DDL waits for the caller's transaction,
// which is on another connection, so the server sees no deadlock.
const clashCheckTimeout = 5 * time.Second

// clashesOnAssignedID reports whether err is a duplicate key while an ID that was drawn for one of the rows is taken.
// It asks the shard, because the server's message joins the parts of a key without escaping them, cuts them short,
// and can be in any language. If the clash was on something else as well, the attempt with a fresh ID reports that.
func (in *insertion) clashesOnAssignedID(err error, rows []int) bool {
	if _, inLookup := errors.AsType[*clash](err); inLookup || !fault.Is(err, fault.DuplicateKey) {
		return false
	}
	assigned := slices.DeleteFunc(slices.Clone(rows), func(i int) bool { return !in.Rows[i].NeedsID })
	if len(assigned) == 0 {
		return false
	}
	// The failed statement has left nothing behind, so a clash among its own rows is not in the shard.
	offered := map[layout.Int]int{}
	for _, i := range rows {
		offered[in.Rows[i].ID]++
	}
	if slices.ContainsFunc(assigned, func(i int) bool { return offered[in.Rows[i].ID] > 1 }) {
		return true
	}
	held, err := in.shardHoldsAny(assigned)
	if err != nil {
		in.numbers = nil // one of them may be taken, so they must not go back to the source
	}
	return held
}

// shardHoldsAny reads uncommitted rows. The transaction's snapshot can be older than the row that clashed,
// and a locking read would lock the gap in which every new ID lands.
func (in *insertion) shardHoldsAny(rows []int) (bool, error) {
	query, err := in.HoldsAny(rows)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(in.ctx, clashCheckTimeout)
	defer cancel()
	bounded := *in.job
	bounded.ctx = ctx
	found, err := bounded.fetchDirty(query)
	return len(found) > 0, err
}
