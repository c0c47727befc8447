package engine

import (
	"context"
	"database/sql/driver"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// An upsert in the form plan.UpsertReturningID returns the complement of the ID of the stored row that it has met. That
// comes with the statement's own answer, as the insert ID or a last column of RETURNING, unless the caller's statement
// uses LAST_INSERT_ID itself. Then it is left in a variable, which costs two more round trips.

// clearReturnedID keeps an earlier upsert's ID from being taken for that of the one which comes next.
func clearReturnedID(ctx context.Context, r *Request, server string) (err error) {
	switch {
	case r.Plan.UsesLastID:
		_, err = r.Session.Exec(ctx, plan.Statement{SQL: "DO " + plan.ReturnedIDVariable + " := 0", Server: server})
	case r.Plan.Returning:
		_, err = r.Session.Exec(ctx, plan.Statement{SQL: "DO LAST_INSERT_ID(0)", Server: server})
	}
	return err
}

// readReturnedID learns which stored row an upsert of row i has met. If it has met none, it returns 0 or the row's own ID.
func (in *insertion) readReturnedID(ctx context.Context, i int, server string, insertID int64) error {
	r, row, outcome := in.r, in.rows.Rows[i], &in.outcomes[i]
	value := driver.Value(uint64(insertID))
	switch last := len(outcome.returned) - 1; {
	case r.Plan.UsesLastID:
		rows, err := r.fetch(ctx, plan.Statement{SQL: "SELECT CAST(" + plan.ReturnedIDVariable + " AS UNSIGNED)", Server: server, Once: true})
		if err != nil {
			return err
		}
		value = rows[0][0]
	case last >= 0:
		value, outcome.returned, in.columns = outcome.returned[last], outcome.returned[:last], in.columns[:last]
	}
	unsigned, _ := layout.ParseInt(value)
	returned := int64(unsigned.Abs)
	if offered, _ := row.ID.Int64(); returned == 0 || returned == offered {
		return nil
	}
	outcome.stored, outcome.inserted = layout.Signed(^returned), false
	if in.table.Column(in.table.Layout.ID).Unsigned {
		outcome.stored = layout.Int{Abs: uint64(^returned)}
	}
	if !r.Plan.UsesLastID {
		r.Session.SetLastInsertID(^returned, false) // or LAST_INSERT_ID() would give the complement
	}
	if row.NeedsID && outcome.stored == row.ID {
		return errIDTaken
	}
	return in.rows.CheckStored(i, outcome.stored)
}
