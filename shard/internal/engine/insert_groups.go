package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// Bounds on one physical INSERT: below the protocol's 65,535 placeholders, and any usual max_allowed_packet.
const (
	valuesPerInsert = 60_000
	bytesPerInsert  = 1 << 20
)

// A group is the rows of one physical INSERT.
type group struct {
	rows []int
	form plan.Form
}

// formOf chooses how row i is written, and whether it needs a statement of its
// own to tell its outcome. An assigned ID must never make a row replace another.
func (in *insertion) formOf(i int) (form plan.Form, alone bool) {
	assigned, conflict := in.rows.Rows[i].NeedsID, in.rows.Conflict
	switch {
	case conflict == plan.Fail:
		return plan.AsWritten, false
	case in.rows.MeetsOtherShards():
		return plan.OnlyNew, in.table.OtherUnique || !assigned
	case conflict == plan.Ignore:
		return plan.AsWritten, assigned || in.r.Plan.Returning
	case assigned && !in.table.OtherUnique:
		return plan.OnlyNew, false
	case conflict == plan.Update && in.r.IDs != nil && in.table.OtherUnique:
		return plan.UpsertReturningID, true
	}
	return plan.AsWritten, assigned
}

// groups divides the rows among statements. Rows that can clash with each other keep their order.
func (in *insertion) groups() []group {
	rows, l := in.rows.Rows, in.table.Layout
	order := make([]int, len(rows))
	for i := range order {
		order[i] = i
	}
	// Every transaction takes the shards in the same order, which avoids deadlocks.
	// But LAST_INSERT_ID(expr) must be left with the value of the last row.
	if !in.r.Plan.SetsLastID {
		slices.SortStableFunc(order, func(a, b int) int {
			a, b = rows[a].Shard, rows[b].Shard
			return cmp.Or(compareServers(l.Server(a), l.Server(b)), cmp.Compare(a, b))
		})
	}
	width := len(in.r.Args)/max(len(rows), 1) + 2
	if len(in.selected) > 0 {
		width = len(in.selected[0]) + 1
	}
	var groups []group
	open, groupSize := false, 0
	for at, i := range order {
		form, alone := in.formOf(i)
		size := 0
		if in.selected != nil { // the size of rows that the caller has listed is the caller's concern
			size = exact.Size(in.selected[i])
		}
		groupSize += size
		if last := len(groups) - 1; open && !alone && groups[last].form == form && rows[order[at-1]].Shard == rows[i].Shard &&
			len(groups[last].rows)*width < valuesPerInsert && groupSize < bytesPerInsert {
			groups[last].rows = groups[last].rows[:len(groups[last].rows)+1]
			continue
		}
		groups, open, groupSize = append(groups, group{order[at : at+1], form}), !alone, size
	}
	return groups
}

// needsUndo reports whether a single statement can succeed and yet have to be taken back.
func (in *insertion) needsUndo() bool {
	form, alone := in.formOf(0)
	return form == plan.UpsertReturningID || alone && in.rows.Conflict == plan.Replace || len(in.rowsWhoseIDLacksSlot()) > 0 || len(in.table.Uniques) > 0
}

// store writes the rows, and their entries if the table has lookups.
func (in *insertion) store(ctx context.Context, groups []group) error {
	if in.r.Env.Vitess {
		return storeOnVitess(ctx, in, groups)
	}
	if len(in.table.Uniques) > 0 && in.rows.Conflict != plan.Fail {
		writers := lookupWriters(in.r, in.table.Uniques)
		order, err := in.upsertOrder(ctx, writers)
		if err != nil {
			return err
		}
		for _, i := range order {
			if err := (&upsert{in: in, row: i, writers: writers}).run(ctx); err != nil {
				return err
			}
		}
		return in.checkOtherShards(ctx)
	}
	later, err := in.entriesFirst(func(w lookupWriter, entries []lookup.Entry) error { return w.insertEntries(ctx, entries) })
	if err != nil {
		return err
	}
	for _, g := range groups {
		if err := in.storeGroup(ctx, g); err != nil {
			return err
		}
	}
	if err := in.checkOtherShards(ctx); err != nil || len(later) == 0 {
		return err
	}
	return in.insertStoredEntries(ctx, later)
}

// storeGroup sends one physical INSERT, and notes what became of its rows.
func (in *insertion) storeGroup(ctx context.Context, g group) error {
	r, first, conflict := in.r, g.rows[0], in.rows.Conflict
	assigned := in.rows.Rows[first].NeedsID && g.form == plan.AsWritten
	if assigned && conflict == plan.Replace {
		if err := in.checkFree(ctx, first); err != nil {
			return err
		}
	}
	statement, err := in.rows.Statement(g.rows, g.form)
	if err == nil && g.form == plan.UpsertReturningID {
		err = clearReturnedID(ctx, r, statement.Server)
	}
	if err != nil {
		return err
	}
	counts, returned, err := r.write(ctx, statement)
	if err != nil {
		return in.blameAssignedID(ctx, err, g.rows)
	}
	in.affected, in.columns = in.affected+counts.Affected, returned.Columns
	// An insert ID of 0 is a value too, if a stored row was updated.
	if r.Plan.SetsLastID && (counts.InsertID != 0 || conflict == plan.Update && counts.Affected != int64(len(g.rows))) {
		in.setID = new(counts.InsertID)
	}
	if conflict == plan.Ignore && counts.Affected == 0 {
		if assigned {
			return in.checkFree(ctx, first)
		}
		return nil
	}
	if r.Plan.Returning && len(returned.Values) != len(g.rows) {
		return fmt.Errorf("shard: insert %s: RETURNING gave %d rows for %d", in.table.Name, len(returned.Values), len(g.rows))
	}
	for n, i := range g.rows {
		in.outcomes[i] = rowOutcome{stored: in.rows.Rows[i].ID, inserted: true, changed: counts.Affected > 0}
		if r.Plan.Returning {
			in.outcomes[i].returned = returned.Values[n]
		}
	}
	if g.form == plan.UpsertReturningID {
		return in.readReturnedID(ctx, first, statement.Server, counts.InsertID)
	}
	return nil
}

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
