package router

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// maxDraws bounds the fresh IDs that one row is given when each turns out to be taken.
const maxDraws = 5

var errIDTaken = errors.New("an assigned ID is taken")

// An insertion is one attempt at an INSERT, with one draw of IDs.
type insertion struct {
	*job
	*plan.InsertRows
	table    *schema.Table
	ids      *sequence // nil if the table has no ID
	created  *Created  // nil unless a model awaits the IDs
	selected [][]driver.Value
	numbers  []int64    // drawn for the rows that need an ID
	unpassed layout.Int // the highest of the caller's own IDs, if the sequence has yet to pass it

	affected int64
	setID    *int64 // what the caller's LAST_INSERT_ID(expr) was last given, if it was called
	outcomes []rowOutcome
	columns  []column // of RETURNING
}

// A rowOutcome is what became of one row.
type rowOutcome struct {
	stored   layout.Int // the ID of the row that was inserted or updated
	inserted bool
	changed  bool
	returned []driver.Value
}

// insert gives IDs to the rows that have none and writes each row to its shard.
func (j *job) insert() error {
	selection, err := j.planned.Selection(j.args, false)
	if err == nil && selection != nil {
		err = j.check(selection.Route)
	}
	if err != nil {
		return err
	}
	for draws := 1; ; draws++ {
		in := &insertion{job: j, table: j.planned.Target, ids: j.planned.ids()}
		if created := j.call.Created; created != nil && j.env.SameName(created.Table, in.table.Name) {
			in.created = created
		}
		err := in.run(selection)
		if in.InsertRows != nil {
			j.noteShards(in.Route)
		}
		switch {
		case err == nil:
			in.passOwnID()
			in.report()
			return nil
		case !errors.Is(err, errIDTaken):
			in.giveBack(err)
			return err
		case draws == maxDraws:
			return fmt.Errorf("shard: insert %s: %d IDs in a row were taken already; does another source give this table IDs?", in.table.Name, maxDraws)
		}
		j.router.Logger.WarnContext(j.ctx, "shard: an assigned ID was taken; moving the sequence past every stored row", "table", in.table.Name)
		if err := in.ids.resync(j.ctx); err != nil {
			return err
		}
	}
}

func (in *insertion) run(selection *plan.Selection) error {
	if selection != nil {
		return in.atomically(func() (err error) {
			in.tx.noteSnapshot()
			if in.selected, err = in.selectRows(selection); err != nil {
				return err
			}
			if err := in.prepare(); err != nil {
				return err
			}
			return in.store(in.groups())
		})
	}
	if err := in.prepare(); err != nil {
		return err
	}
	groups := in.groups()
	if len(groups) == 1 && !in.needsUndo() {
		return in.store(groups)
	}
	return in.atomically(func() error { return in.store(groups) })
}

// selectRows asks for the types of a selection's columns, and then reads its rows exactly.
func (in *insertion) selectRows(s *plan.Selection) ([][]driver.Value, error) {
	shape, err := in.query(s.Shape, false, true)
	if err != nil {
		return nil, err
	}
	var names, types []string
	for _, c := range columnsOf(shape) {
		names, types = append(names, c.name), append(types, c.databaseType)
	}
	if err := shape.Close(); err != nil {
		return nil, err
	}
	query, err := s.Query(names, types)
	if err != nil {
		return nil, err
	}
	rows, err := in.fetch(query)
	if err != nil {
		return nil, err
	}
	return rows, s.Carry(rows)
}

// prepare reads the rows' keys and draws their IDs.
func (in *insertion) prepare() (err error) {
	if in.InsertRows, err = in.planned.InsertRows(in.args, in.selected, false); err != nil {
		return err
	}
	in.outcomes = make([]rowOutcome, len(in.Rows))
	needed, own := 0, layout.Int{}
	for _, row := range in.Rows {
		if row.NeedsID {
			needed++
		} else if id, fits := row.ID.Int64(); fits && id > 0 && row.ID.Abs > own.Abs && !in.ids.withholds(in.table.Layout.Number(id)) {
			own = row.ID
		}
	}
	if needed == 0 {
		in.unpassed = own // not yet: a row that is rejected must not use up the sequence
		return nil
	}
	if own.Abs > 0 {
		if err := in.ids.pass(in.ctx, own); err != nil {
			return err
		}
	}
	if in.numbers, err = in.ids.take(in.ctx, needed); err != nil {
		return err
	}
	highest := int64(math.MaxInt64)
	if in.created != nil {
		highest = in.created.MaxID
	}
	in.ids.ceiling.Store(min(highest, in.table.Column(in.table.Layout.ID).MaxInt()))
	return assign(in.InsertRows, in.numbers, highest)
}

func assign(batch *plan.InsertRows, numbers []int64, highest int64) error {
	for i, row := range batch.Rows {
		if !row.NeedsID {
			continue
		}
		if err := batch.Assign(i, numbers[0], highest); err != nil {
			return err
		}
		numbers = numbers[1:]
	}
	return nil
}

// passOwnID cannot fail the insert, which is done. An ID that is drawn again will clash and be replaced.
func (in *insertion) passOwnID() {
	if in.unpassed.Abs == 0 {
		return
	}
	if err := in.ids.pass(in.ctx, in.unpassed); err != nil {
		in.router.Logger.WarnContext(in.ctx, "shard: cannot move the sequence past a row's own ID", "table", in.table.Name, "error", err)
	}
}

// giveBack returns the drawn numbers to a source that takes them, if no row can hold one.
func (in *insertion) giveBack(cause error) {
	server := fault.Server(cause)
	if len(in.numbers) == 0 || in.ids.returner == nil || server == nil {
		return
	}
	badRow := slices.Contains([]string{"01", "22", "23", "42", "45"}, string(server.SQLState[:2])) || fault.Is(cause, 1364, 1366, 3819)
	if !badRow || in.tx != nil && in.tx.failed != nil {
		return
	}
	if err := in.ids.returner.Return(in.ctx, in.table.Name, in.numbers); err != nil {
		in.router.Logger.WarnContext(in.ctx, "shard: cannot return unused IDs; they stay unused", "table", in.table.Name, "error", err)
	}
}

// report gives the caller what one table with AUTO_INCREMENT would.
func (in *insertion) report() {
	returned := heldRows{columns: in.columns}
	var generated, last int64
	for i, outcome := range in.outcomes {
		if outcome.returned != nil {
			returned.values = append(returned.values, outcome.returned)
		}
		id, _ := outcome.stored.Int64()
		if generated == 0 && outcome.inserted && in.Rows[i].NeedsID {
			generated = id
		}
		if outcome.changed || in.ReportsID() && id != 0 {
			last = id
		}
	}
	if generated != 0 {
		in.pendingLastInsertID, last = generated, generated
	} else if in.setID != nil {
		last = *in.setID
	} else if in.ReportsID() && last != 0 {
		in.pendingLastInsertID = last
	}
	if in.created != nil || in.call.Created != nil && len(in.outcomes) > 1 {
		in.call.Created.InsertID = last
		last = 0 // or GORM would count the models' IDs up from it
	}
	if in.created != nil {
		in.created.IDs, in.created.Changed = make([]layout.Int, len(in.outcomes)), make([]bool, len(in.outcomes))
		for i, outcome := range in.outcomes {
			in.created.IDs[i], in.created.Changed[i] = outcome.stored, in.Rows[i].NeedsID || outcome.stored != in.Rows[i].ID
		}
	}
	in.finish(counts{in.affected, last}, &returned)
}
