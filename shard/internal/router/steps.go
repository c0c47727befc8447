package router

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/plan"
)

const statementSavepoint = "_gs_statement"

// steps makes the physical statements of one logical statement take effect
// together or not at all, as the statement would on one table.
type steps struct {
	ownTx bool
	undos []undo
	clock string // the time that every step sees, if the statement reads it
}

type undo struct {
	link *link
	sql  string
}

// atomically runs body in a transaction of its own, or under a savepoint.
func (j *job) atomically(body func() error) error {
	if j.steps != nil {
		return body()
	}
	inTx := j.tx != nil
	if !inTx {
		var err error
		if inTx, err = j.inSQLTransaction(j.ctx); err != nil {
			return err
		}
	}
	s := &steps{ownTx: !inTx}
	if s.ownTx {
		if _, err := j.BeginTx(j.ctx, driver.TxOptions{}); err != nil {
			return err
		}
		j.tx.routed = true
	}
	j.steps = s
	err := body()
	j.steps = nil
	s.finish(j, err != nil)
	switch {
	case !s.ownTx:
		return err
	case err != nil:
		_ = j.tx.Rollback() // a link that fails to roll back is closed, which does the same
		return err
	}
	return j.tx.Commit()
}

// cover prepares to undo what the statement is about to write on a link.
func (s *steps) cover(j *job, l *link, untouched bool) error {
	if slices.ContainsFunc(s.undos, func(u undo) bool { return u.link == l }) {
		return nil
	}
	u := undo{link: l}
	switch {
	case s.ownTx:
	case untouched:
		u.sql = "ROLLBACK AND CHAIN" // saves a round trip in GORM's transaction around one call
	default:
		if err := l.do(j.ctx, "SAVEPOINT "+statementSavepoint); err != nil {
			return j.noteError(l, err)
		}
		u.sql = "ROLLBACK TO SAVEPOINT " + statementSavepoint
	}
	s.undos = append(s.undos, u)
	if !j.planned.UsesClock {
		return nil
	}
	if s.clock == "" {
		// A clock that the caller has stopped is the same on every link, and must stay so.
		if current, err := j.currentSettings(j.ctx); err != nil || current.stopsClock() {
			return err
		}
		rows, err := l.all(j.ctx, plan.Statement{SQL: "SELECT CAST(CAST(@@timestamp AS DECIMAL(20,6)) AS CHAR)"}, false)
		if err != nil {
			return j.noteError(l, err)
		}
		s.clock = text(rows[0][0])
	}
	return j.noteError(l, l.do(j.ctx, "SET timestamp = "+s.clock))
}

func (s *steps) finish(j *job, failed bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(j.ctx), cleanupTimeout)
	defer cancel()
	for _, u := range s.undos {
		var err error
		if s.clock != "" {
			err = u.link.do(ctx, "SET timestamp = DEFAULT")
		}
		if err == nil && failed && u.sql != "" && (j.tx == nil || j.tx.failed == nil) {
			err = u.link.do(ctx, u.sql)
		}
		// Half a statement must never be committed.
		if err != nil {
			_ = u.link.close() // the error at hand says more
			_ = j.noteError(u.link, err)
		}
	}
}
