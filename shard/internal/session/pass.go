package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Prepared is a statement that the caller has prepared. Its zero value stands for one that may
// name a sharded table. That is prepared on no server, as its tables depend on its values.
type Prepared struct {
	stmt driverStmt
	conn *serverConn
}

// Prepare prepares a statement that names no sharded table on the main server.
func Prepare(ctx context.Context, s *Session, sql string) (p Prepared, err error) {
	if p.conn, err = s.mainConn(ctx); err != nil {
		return p, err
	}
	p.stmt, err = p.conn.prepareAnew(ctx, sql)
	return p, s.noteError(p.conn, err)
}

// NumInput is that of a driver.Stmt.
func (p *Prepared) NumInput() int {
	if p.stmt == nil {
		return -1
	}
	return p.stmt.NumInput()
}

// Close is that of a driver.Stmt.
func (p *Prepared) Close() error {
	if p.stmt == nil {
		return nil
	}
	return p.conn.closeStmt(p.stmt)
}

// CheckPass returns the refusal that Pass would give for the statement's text.
func (c *Call) CheckPass(ctx context.Context) error {
	class, err := c.Session.classify(ctx, c.SQL)
	return cmp.Or(err, c.Session.checkClass(class, c.SQL))
}

// Pass sends the caller's statement to the main server as it is, and returns its rows or its result.
//
// The driver may answer driver.ErrSkip, and database/sql then prepares the statement and calls again.
// If the statement names a table that a split may move, Pass does that itself, so that a failure can be retried.
func (c *Call) Pass(ctx context.Context) (rows driver.Rows, result driver.Result, err error) {
	s := c.Session
	class, err := s.classify(ctx, c.SQL)
	if err != nil {
		return nil, nil, err
	}
	if s.tx != nil && s.factory.several && (class.Savepoint || class.Access == sqltext.Control && sqltext.Verb(c.SQL) == "ROLLBACK") {
		return rowset.Held{}.Rows(), rowset.Counts{}, s.tx.savepoint(ctx, c.SQL, class)
	}
	if class.Commits && s.tx.spansServers() {
		first, _ := sqltext.Cut(c.SQL, s.env.Mode, 0)
		if err := c.CommitBefore(ctx, first); err != nil {
			return nil, nil, err
		}
	}
	if err := s.checkClass(class, c.SQL); err != nil {
		return nil, nil, err
	}
	if s.tx != nil && s.factory.several {
		s.statement = statementKind{locks: class.Access != sqltext.Read || lockingWords.Mentioned(c.SQL)}
	}
	conn, err := c.enlist(ctx, c.server(layout.MainServer), class.Access > sqltext.Read, c.SQL)
	if err != nil {
		return nil, nil, err
	}
	if class.Snapshot {
		c.NoteSnapshot()
	}
	err = s.tx.send(conn, func() (err error) {
		rows, result, err = c.passOn(ctx, conn)
		return err
	})
	if errors.Is(err, driver.ErrSkip) {
		return nil, nil, err
	}
	c.Seen.Sent(conn.server.Name, c.Began, err)
	s.noteClass(class, err != nil)
	if err != nil {
		discard(rows)
		return nil, nil, s.noteError(conn, err)
	}
	if s.lastID != (lastID{}) && class.ChangesRows && (c.WantsRows || rowset.CountsOf(result).InsertID != 0) {
		s.lastID = lastID{}
	}
	if c.WantsRows && s.factory.several {
		rows = s.watch(conn, rows)
	}
	return rows, result, nil
}

func (c *Call) passOn(ctx context.Context, conn *serverConn) (rows driver.Rows, result driver.Result, err error) {
	conn.heartbeat.begin(conn)
	defer conn.heartbeat.end(conn)
	statement := plan.Statement{SQL: c.SQL, Args: c.Args}
	prepared := c.Prepared != nil
	preparedHere, mustFinish := prepared && c.Prepared.conn == conn, prepared || c.table != "" || c.Session.factory.keepsAll && !c.Session.customised && len(c.Args) > 0
	switch {
	case preparedHere && c.WantsRows:
		rows, err = conn.busyUntilClosed(c.Prepared.stmt.QueryContext(ctx, c.Args))
	case preparedHere:
		result, err = c.Prepared.stmt.ExecContext(ctx, c.Args)
		err = conn.failed(err)
	case mustFinish && c.WantsRows:
		rows, err = conn.query(ctx, statement, prepared)
	case mustFinish:
		result, err = conn.exec(ctx, statement)
	case c.WantsRows:
		rows, err = conn.busyUntilClosed(conn.driver.QueryContext(ctx, c.SQL, c.Args))
	default:
		result, err = conn.driver.ExecContext(ctx, c.SQL, c.Args)
		err = conn.failed(err)
	}
	return rows, result, err
}
