package router

import (
	"database/sql"
	"database/sql/driver"

	"github.com/gormshard/gormshard/shard/internal/plan"
)

// locate completes a route with what its lookup says, and returns the number of entries.
func (j *job) locate(route *plan.Route) (entries int, err error) {
	slots, err := j.fetch(route.Locate.Statement)
	if err != nil {
		return 0, err
	}
	if err := route.Located(slots); err != nil {
		return 0, err
	}
	return len(slots), j.check(route)
}

// runLocated runs a statement that a lookup narrows. Between the two reads a value
// can go to a row in another shard, unless they lock or share a snapshot.
func (j *job) runLocated(route *plan.Route) error {
	switch {
	case route.Locate.Locks:
		return j.atomically(func() error { return j.runHeld(route) })
	case j.tx != nil && j.tx.updated:
		// A row that the transaction has updated is visible to it even if its entry is newer than the snapshot.
		return j.readUnlocated(route)
	case !route.Locate.RowPerEntry || !j.wantsRows:
		return j.readInOneSnapshot(route)
	}
	j.tx.noteSnapshot()
	entries, err := j.locate(route)
	if err == nil {
		err = j.read(route)
	}
	if err != nil {
		return err
	}
	found, err := j.holdRows()
	if err != nil || found >= entries { // nearly always, and then nothing has moved away
		return err
	}
	if route, err = j.planned.Route(j.args, false); err != nil {
		return err
	}
	defer j.noteShards(route)
	return j.readInOneSnapshot(route)
}

// runHeld leaves no result open, so that a transaction can end after it.
func (j *job) runHeld(route *plan.Route) error {
	_, err := j.locate(route)
	if err == nil {
		err = j.runRoute(route)
	}
	if err == nil && j.wantsRows {
		_, err = j.holdRows()
	}
	return err
}

func (j *job) holdRows() (n int, err error) {
	held, err := hold(j.rows)
	j.rows = held.rows()
	return len(held.values), err
}

func (j *job) readUnlocated(route *plan.Route) error {
	if err := route.Unlocated(); err != nil {
		return err
	}
	return j.read(route)
}

func (j *job) readInOneSnapshot(route *plan.Route) error {
	if j.tx != nil {
		if repeatable, err := j.repeatsReads(); err != nil {
			return err
		} else if !repeatable {
			return j.readUnlocated(route)
		}
		j.tx.noteSnapshot()
		return j.runHeld(route)
	}
	if open, err := j.inSQLTransaction(j.ctx); err != nil {
		return err
	} else if open {
		return j.readUnlocated(route)
	}
	tx, err := j.BeginTx(j.ctx, driver.TxOptions{Isolation: driver.IsolationLevel(sql.LevelRepeatableRead)})
	if err != nil {
		return err
	}
	if err := j.runHeld(route); err != nil {
		_ = tx.Rollback() // a link that fails to roll back is closed, which does the same
		return err
	}
	return tx.Commit()
}

// repeatsReads reports whether the transaction keeps one snapshot.
func (j *job) repeatsReads() (bool, error) {
	if level := sql.IsolationLevel(j.tx.options.Isolation); level != sql.LevelDefault {
		return level >= sql.LevelRepeatableRead, nil
	}
	variable := "@@transaction_isolation"
	if j.env.Mode.MariaDB {
		variable = "@@tx_isolation"
	}
	rows, err := j.fetch(plan.Statement{SQL: "SELECT " + variable + " NOT LIKE 'READ-%'"})
	return err == nil && text(rows[0][0]) == "1", err
}
