package router

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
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
	assigned, hasID := in.Rows[i].NeedsID, in.ids != nil
	switch {
	case in.Conflict == plan.Fail:
		return plan.AsWritten, false
	case in.Conflict == plan.Ignore:
		return plan.AsWritten, assigned || in.planned.Returning
	case assigned && !in.table.OtherUnique:
		return plan.OnlyNew, false
	case in.Conflict == plan.Update && hasID && in.table.OtherUnique:
		return plan.UpsertReturningID, true
	}
	return plan.AsWritten, assigned
}

// groups divides the rows among statements. Rows that can clash with each other keep their order.
func (in *insertion) groups() []group {
	order := make([]int, len(in.Rows))
	for i := range order {
		order[i] = i
	}
	// Every transaction takes the shards in the same order, which avoids deadlocks.
	// But LAST_INSERT_ID(expr) must be left with the value of the last row.
	if !in.planned.SetsLastID {
		slices.SortStableFunc(order, func(a, b int) int {
			a, b = in.Rows[a].Shard, in.Rows[b].Shard
			return cmp.Or(in.compareServers(in.table.Layout.Server(a), in.table.Layout.Server(b)), cmp.Compare(a, b))
		})
	}
	width := len(in.args)/max(len(in.Rows), 1) + 2
	if len(in.selected) > 0 {
		width = len(in.selected[0]) + 1
	}
	var groups []group
	open, size := false, 0
	for at, i := range order {
		form, alone := in.formOf(i)
		size += in.sizeOf(i)
		if last := len(groups) - 1; open && !alone && groups[last].form == form && in.Rows[order[at-1]].Shard == in.Rows[i].Shard &&
			len(groups[last].rows)*width < valuesPerInsert && size < bytesPerInsert {
			groups[last].rows = groups[last].rows[:len(groups[last].rows)+1]
			continue
		}
		groups, open, size = append(groups, group{order[at : at+1], form}), !alone, in.sizeOf(i)
	}
	return groups
}

// sizeOf counts only selected rows: the caller's own statement is the caller's to size.
func (in *insertion) sizeOf(i int) int {
	if in.selected == nil {
		return 0
	}
	return exact.Size(in.selected[i])
}

// needsUndo reports whether a single statement can succeed and yet have to be taken back.
func (in *insertion) needsUndo() bool {
	form, alone := in.formOf(0)
	return form == plan.UpsertReturningID || alone && in.Conflict == plan.Replace || len(in.rowsWhoseIDLacksSlot()) > 0 || len(in.table.Uniques) > 0
}

func (in *insertion) store(groups []group) error {
	if len(in.table.Uniques) > 0 {
		return in.storeUnique(groups)
	}
	return in.storeGroups(groups)
}

func (in *insertion) storeGroups(groups []group) error {
	for _, g := range groups {
		if err := in.storeGroup(g); err != nil {
			if in.clashesOnAssignedID(err, g.rows) {
				return errIDTaken
			}
			return err
		}
	}
	return in.checkOtherShards()
}

func (in *insertion) storeGroup(g group) error {
	first := g.rows[0]
	assigned := in.Rows[first].NeedsID && g.form == plan.AsWritten
	if assigned && in.Conflict == plan.Replace {
		if err := in.checkFree(first); err != nil {
			return err
		}
	}
	statement, err := in.Statement(g.rows, g.form)
	if err != nil {
		return err
	}
	if g.form == plan.UpsertReturningID {
		if err := in.clearTold(statement.Server); err != nil {
			return err
		}
	}
	done, returned, err := in.write(statement)
	if err != nil {
		return err
	}
	in.affected += done.affected
	// An insert ID of 0 is a value too, if a stored row was updated.
	if in.planned.SetsLastID && (done.insertID != 0 || in.Conflict == plan.Update && done.affected != int64(len(g.rows))) {
		in.setID = &done.insertID
	}
	if in.Conflict == plan.Ignore && done.affected == 0 {
		if returned != nil {
			in.columns = returned.columns
		}
		if assigned {
			return in.checkFree(first)
		}
		return nil
	}
	if returned != nil && len(returned.values) != len(g.rows) {
		return fmt.Errorf("shard: insert %s: RETURNING gave %d rows for %d", in.table.Name, len(returned.values), len(g.rows))
	}
	for n, i := range g.rows {
		if in.outcomes[i] = (rowOutcome{stored: in.Rows[i].ID, inserted: true, changed: done.affected > 0}); returned != nil {
			in.columns, in.outcomes[i].returned = returned.columns, returned.values[n]
		}
	}
	if g.form == plan.UpsertReturningID {
		return in.readTold(first, statement.Server, done.insertID)
	}
	return nil
}

func (in *insertion) checkFree(i int) error {
	holders, err := in.fetch(in.Holds(i))
	if err == nil && len(holders) > 0 {
		return errIDTaken
	}
	return err
}

// rowsWhoseIDLacksSlot returns the rows whose ID does not name their shard, so that the primary key cannot keep it unique.
func (in *insertion) rowsWhoseIDLacksSlot() (rows []int) {
	if slices.ContainsFunc(in.table.Primary, func(name string) bool { return strings.EqualFold(name, in.table.Layout.Key) }) {
		return nil
	}
	for i, row := range in.Rows {
		if row.IDLacksSlot {
			rows = append(rows, i)
		}
	}
	return rows
}

// checkOtherShards looks for the new rows' IDs in the other shards. It looks after
// writing, so that of two transactions at least one sees the other.
func (in *insertion) checkOtherShards() error {
	rows := slices.DeleteFunc(in.rowsWhoseIDLacksSlot(), func(i int) bool { return in.outcomes[i].stored != in.Rows[i].ID })
	for rows := range slices.Chunk(rows, max(1, valuesPerInsert/in.table.Layout.Shards)) {
		// Locks would make every create wait for every other, as new IDs share a gap.
		own := slices.ContainsFunc(rows, func(i int) bool { return !in.Rows[i].NeedsID })
		fetch := in.fetchDirty
		if own {
			fetch = in.fetch
		}
		found, err := in.elsewhere(rows, own, fetch)
		if err != nil {
			return err
		} else if len(found) == 0 {
			continue
		}
		id, _ := layout.ParseInt(found[0][0])
		if i := slices.IndexFunc(in.Rows, func(row plan.Row) bool { return row.ID == id && !row.NeedsID }); i >= 0 {
			return in.Duplicate(i)
		}
		return errIDTaken
	}
	return nil
}

func (in *insertion) elsewhere(rows []int, lock bool, fetch func(plan.Statement) ([][]driver.Value, error)) (found [][]driver.Value, err error) {
	for _, server := range in.table.Layout.Servers() {
		statement, err := in.Elsewhere(server, rows, lock)
		if err == nil && statement.SQL != "" {
			found, err = fetch(statement)
		}
		if err != nil || len(found) > 0 {
			return found, err
		}
	}
	return nil, nil
}
