package router

import (
	"cmp"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// An upsert in the form plan.UpsertReturningID reports the ID of the stored row that it has met. That comes back with the
// statement's own answer, as the insert ID or a last column of RETURNING, unless the caller's statement uses
// LAST_INSERT_ID itself. Then it is left in a variable, which costs two more round trips.

// clearTold keeps an earlier report from being taken for that of the upsert which comes next.
func (in *insertion) clearTold(server string) (err error) {
	switch {
	case in.planned.UsesLastID:
		_, err = in.exec(plan.Statement{SQL: "DO " + plan.ReturnedIDVariable + " := 0", Server: server})
	case in.planned.Returning:
		_, err = in.exec(plan.Statement{SQL: "DO LAST_INSERT_ID(0)", Server: server})
	}
	return err
}

// told returns the report on row i: the complement of the stored row's ID, or else 0 or the row's own ID.
func (in *insertion) told(i int, server string, insertID int64) (int64, error) {
	outcome := &in.outcomes[i]
	switch last := len(outcome.returned) - 1; {
	case in.planned.UsesLastID:
		rows, err := in.fetch(plan.Statement{SQL: "SELECT CAST(" + plan.ReturnedIDVariable + " AS UNSIGNED)", Server: server, Once: true})
		if err != nil {
			return 0, err
		}
		value, _ := layout.ParseInt(rows[0][0])
		return int64(value.Abs), nil
	case last >= 0:
		value, _ := layout.ParseInt(outcome.returned[last])
		outcome.returned, in.columns = outcome.returned[:last], in.columns[:last]
		return int64(value.Abs), nil
	}
	return insertID, nil
}

// readTold learns which stored row an upsert of row i has met, if any.
func (in *insertion) readTold(i int, server string, insertID int64) error {
	told, err := in.told(i, server, insertID)
	row, outcome := in.Rows[i], &in.outcomes[i]
	if offered, _ := row.ID.Int64(); err != nil || told == 0 || told == offered {
		return err
	}
	outcome.stored, outcome.inserted = layout.Signed(^told), false
	if in.table.Column(in.table.Layout.ID).Unsigned {
		outcome.stored = layout.Int{Abs: uint64(^told)}
	}
	if !in.planned.UsesLastID {
		in.pendingLastInsertID = cmp.Or(in.pendingLastInsertID, ^told) // or LAST_INSERT_ID() would give the complement
	}
	if row.NeedsID && outcome.stored == row.ID {
		return errIDTaken
	}
	return in.CheckStored(i, outcome.stored)
}
