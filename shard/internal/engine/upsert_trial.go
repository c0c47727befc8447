package engine

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// What a column makes of a bound value cannot always be told beforehand: it may pick an
// ENUM's member by number, round the value, or replace it under IGNORE. Such a row is
// stored on trial in its own shard. If what was stored is taken in another shard, the
// row is taken back and written again, now that its values are known.

const trialSavepoint = "SAVEPOINT gormshard_row"

// rejectsValue reports whether a lookup would not store a value, or not find it again.
func rejectsValue(err error) bool {
	const truncated, mixedCollations, wrongForField, wrongValue, notConvertible, notCoercible = 1265, 1267, 1366, 1525, 3854, 3988
	if server := fault.Server(err); server != nil && string(server.SQLState[:2]) == "22" {
		return true
	}
	return errors.Is(err, fault.ErrUnsupported) || fault.Is(err, truncated, mixedCollations, wrongForField, wrongValue, notConvertible, notCoercible)
}

// storeOnTrial is like store for a row with such values. If it has taken the row back, it returns the image that the row had.
func (u *upsert) storeOnTrial(ctx context.Context, rivals [][]driver.Value) (after [][]driver.Value, takenBack []driver.Value, err error) {
	in := u.in
	server, affected, setID := in.table.Layout.Server(u.shard()), in.affected, in.setID
	if _, err := in.r.Session.Exec(ctx, plan.Statement{SQL: trialSavepoint, Server: server}); err != nil {
		return nil, nil, err
	}
	if after, err = u.store(ctx, rivals); err != nil || len(after) != 1 || !in.outcomes[u.row].inserted {
		return after, nil, err
	}
	for _, n := range u.converted {
		entry, err := u.writers[n].entryOf(after[0])
		if err == nil && entry != nil {
			u.held[n], err = u.writers[n].insertOrLock(ctx, entry)
		}
		if err != nil {
			return nil, nil, err
		}
		if entry != nil && u.held[n].Slot() != entry.Slot() {
			in.affected, in.setID, in.outcomes[u.row] = affected, setID, rowOutcome{}
			_, err := in.r.Session.Exec(ctx, plan.Statement{SQL: "ROLLBACK TO " + trialSavepoint, Server: server})
			return nil, after[0], err
		}
	}
	return after, nil, nil
}
