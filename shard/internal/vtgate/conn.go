package vtgate

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A conn is a connection to vtgate. It changes the session only when a statement needs it otherwise than the last one did.
type conn struct {
	inner     sqlpool.Conn
	gate      *Gate
	connector driver.Connector
	// locker holds the session's named locks, from the first on. A session that has taken one cannot use two-phase commit.
	locker sqlpool.Conn

	aim       string
	mode      string // its transaction_mode, once that has been set
	streaming bool
	spoilt    bool         // it has a state that must not pass to the pool's next user
	tx        *transaction // nil unless BeginTx has begun one
}

func (c *conn) do(ctx context.Context, sql string) error {
	_, err := c.inner.ExecContext(ctx, sql, nil)
	return err
}

// sender returns the connection that takes a statement, once the session is ready for it.
func (c *conn) sender(s *shape) sqlpool.Conn {
	if s.locks {
		return c.locker
	}
	return c.inner
}

// ready sets the session up for a statement.
func (c *conn) ready(ctx context.Context, s *shape, stream bool) (err error) {
	if err := c.tx.admit(); err != nil {
		return err
	}
	aim := c.aim // which the end of a transaction or a savepoint leaves alone, as it reaches every shard of that in any case
	switch {
	case s.locks && c.locker == nil:
		c.locker, err = dial(ctx, c.connector)
		return err
	case s.locks:
		return nil
	case s.verb == "USE" && (!s.uses || c.gate.Keyspace.Target != c.gate.Keyspace.Name):
		return errOtherTarget
	case s.verb != "SAVEPOINT" && s.verb != "RELEASE" && s.verb != "ROLLBACK" && s.verb != "COMMIT":
		if aim, err = c.aimOf(ctx, s); err != nil {
			return err
		}
	}
	if aim != c.aim {
		if err := c.do(ctx, c.gate.use(aim)); err != nil {
			return err
		}
		c.aim = aim
	}
	if mode := c.gate.mode.Load(); mode != nil && *mode != c.mode && (c.tx == nil || !c.tx.wrote) {
		if err := c.do(ctx, "SET transaction_mode = '"+*mode+"'"); err != nil {
			return err
		}
		c.mode = *mode
	}
	if stream != c.streaming {
		if err := c.do(ctx, map[bool]string{true: "SET workload = 'olap'", false: "SET workload = 'oltp'"}[stream]); err != nil {
			return err
		}
		c.streaming = stream
	}
	return nil
}

func (c *conn) aimOf(ctx context.Context, s *shape) (string, error) {
	if aim, chosen := ctx.Value(aimKey{}).(string); chosen {
		return aim, nil
	}
	return c.gate.pins.aim(ctx, s)
}

// vtgate learns of a new table's columns a moment after it is made, and until then it cannot plan some statements.
const trackingWait, trackingPoll = 10 * time.Second, 100 * time.Millisecond

// run sends a statement, and again if vtgate can answer it in another way or in a moment.
func (c *conn) run(ctx context.Context, s *shape, args []driver.NamedValue, send func() error) error {
	for stream, began := false, time.Now(); ; {
		if err := c.ready(ctx, s, stream); err != nil {
			return err
		}
		err := send()
		switch {
		case errors.Is(err, driver.ErrSkip):
			return err
		case !stream && isQuery(s.verb) && isTooLarge(err) && c.tx.outlives(ctx, err):
			stream = true
		case awaitsTracking(err) && time.Since(began) < trackingWait:
			if err := pause.For(ctx, trackingPoll); err != nil {
				return err
			}
		default:
			if c.tx != nil && !s.prepares {
				c.tx.used, c.tx.wrote = true, c.tx.wrote || !s.reads
			}
			return c.blamePlanner(ctx, s, args, c.failed(ctx, err, c.tx == nil && isWrite(s)))
		}
	}
}

func isQuery(verb string) bool {
	return verb == "SELECT" || verb == "WITH" || verb == "SHOW"
}

// isWrite is true of a statement that may commit rows.
func isWrite(s *shape) bool {
	return !s.reads && slices.Contains([]string{"INSERT", "REPLACE", "UPDATE", "DELETE", "WITH", "CALL", "COMMIT"}, s.verb)
}

// shaped returns a statement as it is to be sent.
func (c *conn) shaped(ctx context.Context, sql string, args []driver.NamedValue) (_ *shape, _ string, _ []driver.NamedValue, err error) {
	s := c.gate.pins.shapeOf(sql)
	if s.question != nil && ctx.Value(aimKey{}) == nil {
		sql, args, err = c.gate.pins.rename(ctx, s, args)
	}
	return s, sql, args, err
}

// ExecContext implements driver.ExecerContext.
func (c *conn) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (result driver.Result, err error) {
	s, sql, args, err := c.shaped(ctx, sql, args)
	if err != nil {
		return nil, err
	}
	err = c.run(ctx, s, args, func() (err error) {
		result, err = c.sender(s).ExecContext(ctx, sql, args)
		return err
	})
	return result, err
}

// QueryContext implements driver.QueryerContext.
func (c *conn) QueryContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	s, sql, args, err := c.shaped(ctx, sql, args)
	if err != nil {
		return nil, err
	}
	return c.query(ctx, s, args, func() (driver.Rows, error) { return c.sender(s).QueryContext(ctx, sql, args) })
}

func (c *conn) query(ctx context.Context, s *shape, args []driver.NamedValue, send func() (driver.Rows, error)) (rows driver.Rows, err error) {
	err = c.run(ctx, s, args, func() (err error) {
		rows, err = send()
		return err
	})
	if err == nil && c.streaming { // otherwise vtgate has had the whole result before it sent a row
		rows = rowset.OnError(rows, func(err error) error { return c.failed(ctx, err, false) })
	}
	return rows, err
}

// PrepareContext implements driver.ConnPrepareContext.
func (c *conn) PrepareContext(ctx context.Context, sql string) (driver.Stmt, error) {
	s, sql, _, err := c.shaped(ctx, sql, nil)
	if err != nil {
		return nil, err
	}
	aim, err := c.aimOf(ctx, s)
	if err != nil {
		return nil, err
	}
	if mode := c.gate.mode.Load(); !s.simple || isQuery(s.verb) && (aim != "" || mode != nil && *mode == oneShard) {
		if text, err := sqltext.Scan(sql, sqltext.Mode{}); err == nil {
			return &stmt{inlined{c, s, text}, c, s}, nil
		}
	}
	var inner driver.Stmt
	preparing := *s
	preparing.reads, preparing.prepares = true, true
	err = c.run(ctx, &preparing, nil, func() (err error) {
		inner, err = c.sender(s).PrepareContext(ctx, sql)
		return err
	})
	if err != nil {
		return nil, err
	}
	withContexts, ok := inner.(innerStmt)
	if !ok {
		return nil, errors.Join(fmt.Errorf("shard: the driver's statement %T does not take contexts", inner), inner.Close())
	}
	return &stmt{signed{withContexts, c, s, sql}, c, s}, nil
}

// Prepare implements driver.Conn.
func (c *conn) Prepare(sql string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), sql)
}

// Close implements driver.Conn.
func (c *conn) Close() error {
	if c.locker == nil {
		return c.inner.Close()
	}
	return errors.Join(c.inner.Close(), c.locker.Close())
}

// Ping implements driver.Pinger.
func (c *conn) Ping(ctx context.Context) error { return sqlpool.Ping(ctx, c.inner) }

// IsValid implements driver.Validator.
func (c *conn) IsValid() bool {
	return !c.spoilt && !slices.ContainsFunc([]sqlpool.Conn{c.inner, c.locker}, func(own sqlpool.Conn) bool {
		validator, ok := own.(driver.Validator)
		return ok && !validator.IsValid()
	})
}

// ResetSession implements driver.SessionResetter.
func (c *conn) ResetSession(ctx context.Context) error {
	if resetter, ok := c.inner.(driver.SessionResetter); ok {
		return resetter.ResetSession(ctx)
	}
	return nil
}

// CheckNamedValue implements driver.NamedValueChecker.
func (c *conn) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := c.inner.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}

type innerStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// A stmt is a prepared statement. vtgate plans it anew for the session's aim at each run.
type stmt struct {
	innerStmt
	conn  *conn
	shape *shape
}

func (p *stmt) bound(ctx context.Context, args []driver.NamedValue) (_ []driver.NamedValue, err error) {
	if p.shape.question != nil && ctx.Value(aimKey{}) == nil {
		_, args, err = p.conn.gate.pins.rename(ctx, p.shape, args)
	}
	return args, err
}

// ExecContext implements driver.StmtExecContext.
func (p *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (result driver.Result, err error) {
	if args, err = p.bound(ctx, args); err != nil {
		return nil, err
	}
	err = p.conn.run(ctx, p.shape, args, func() (err error) {
		result, err = p.innerStmt.ExecContext(ctx, args)
		return err
	})
	return result, err
}

// QueryContext implements driver.StmtQueryContext.
func (p *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (_ driver.Rows, err error) {
	if args, err = p.bound(ctx, args); err != nil {
		return nil, err
	}
	return p.conn.query(ctx, p.shape, args, func() (driver.Rows, error) { return p.innerStmt.QueryContext(ctx, args) })
}
