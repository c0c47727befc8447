package router

import (
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// locate completes a route with what its lookup says.
func (j *job) locate(route *plan.Route) (slots [][]driver.Value, err error) {
	if slots, err = j.fetch(route.Locate.Statement); err != nil {
		return nil, err
	}
	if err := route.Located(slots); err != nil {
		return nil, err
	}
	return slots, j.check(route)
}

// runLocated runs a statement that a lookup narrows.
func (j *job) runLocated(route *plan.Route) error {
	switch {
	case !j.planned.IsQuery():
		return j.atomically(func() error {
			if _, err := j.locate(route); err != nil {
				return err
			}
			return j.runRoute(route)
		})
	case j.tx != nil && j.tx.updated && !route.Locate.Locks:
		// A row that the transaction has updated is visible to it even if its entry is newer than the snapshot.
		if err := route.Unlocated(); err != nil {
			return err
		}
		return j.read(route)
	}
	j.tx.noteSnapshot()
	slots, err := j.locate(route)
	if err == nil {
		err = j.read(route)
	}
	if err != nil || !j.wantsRows || route.Locate.Locks && j.tx != nil || route.Locate.OneTable && len(slots) == 0 {
		return err
	}
	return j.confirm(route, slots)
}

// confirm makes sure that no value went to a row in another shard between the two reads.
func (j *job) confirm(route *plan.Route, slots [][]driver.Value) error {
	held, err := hold(j.rows)
	if j.rows = nil; err != nil {
		return err
	}
	if !route.Locate.RowPerEntry || len(held.values) < len(slots) {
		again, err := j.fetch(route.Locate.Statement)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(slots, again, func(a, b []driver.Value) bool { return lookup.Entry(a).Slot() == lookup.Entry(b).Slot() }) {
			return errReplan
		}
	}
	j.rows = held.rows()
	return nil
}
