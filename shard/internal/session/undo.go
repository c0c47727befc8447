package session

import (
	"context"
	"slices"
)

const statementSavepoint = "_gs_statement"

// An undoLog knows how to take back what one statement has written on each
// server, so that its physical statements take effect together or not at all.
type undoLog struct {
	session *Session
	ownTx   bool // the statement has a transaction to itself, whose rollback is enough
	undos   []undo
	// stopsClock is true if the statement reads the time, which must then be the same in all its steps.
	stopsClock bool
	timestamp  string // that time, once it is known
}

type undo struct {
	conn *serverConn
	sql  string
}

// cover is called before each write. first is true if the transaction has sent nothing on that connection before.
func (log *undoLog) cover(ctx context.Context, c *serverConn, first bool) error {
	if slices.ContainsFunc(log.undos, func(u undo) bool { return u.conn == c }) {
		return nil
	}
	u := undo{conn: c}
	switch {
	case log.ownTx:
	case first:
		u.sql = "ROLLBACK AND CHAIN" // saves a round trip in GORM's transaction around one call
	default:
		if err := c.do(ctx, "SAVEPOINT "+statementSavepoint); err != nil {
			return log.session.noteError(c, err)
		}
		u.sql = "ROLLBACK TO SAVEPOINT " + statementSavepoint
	}
	log.undos = append(log.undos, u)
	if !log.stopsClock {
		return nil
	}
	if log.timestamp == "" {
		// A clock that the caller has stopped is the same on every connection, and must stay stopped.
		if current, err := log.session.mirror.current(ctx); err != nil || current.settings.stopsClock() {
			return err
		}
		row, err := c.row(ctx, "SELECT CAST(CAST(@@timestamp AS DECIMAL(20,6)) AS CHAR)")
		if err != nil {
			return log.session.noteError(c, err)
		}
		log.timestamp = row[0]
	}
	return log.session.noteError(c, c.do(ctx, "SET timestamp = "+log.timestamp))
}

// finish starts the clocks again, and undoes the writes of a statement that has failed.
func (log *undoLog) finish(ctx context.Context, failed bool) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	s := log.session
	for _, u := range log.undos {
		var err error
		if log.timestamp != "" {
			err = u.conn.do(ctx, "SET timestamp = DEFAULT")
		}
		if err == nil && failed && u.sql != "" && (s.tx == nil || s.tx.failed == nil) {
			err = u.conn.do(ctx, u.sql)
		}
		if err != nil { // closing rolls back, so that half a statement is never committed
			_ = u.conn.close()
			_ = s.noteError(u.conn, err)
		}
	}
}
