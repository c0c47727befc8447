package router

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/session"
)

// A conn is the driver.Conn of one session.
type conn struct {
	router  *Router
	session *session.Session
}

func (c *conn) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Result, error) {
	if sql == loanRequest {
		if loan, ok := ctx.Value(loanKey{}).(*session.Loan); ok {
			return driver.ResultNoRows, loan.From(ctx, c.session)
		}
	}
	_, result, err := c.router.run(ctx, session.Call{Session: c.session, SQL: sql, Args: args})
	return result, err
}

func (c *conn) QueryContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	rows, _, err := c.router.run(ctx, session.Call{Session: c.session, SQL: sql, Args: args, WantsRows: true})
	return rows, err
}

func (c *conn) PrepareContext(ctx context.Context, sql string) (_ driver.Stmt, err error) {
	s := &stmt{conn: c, sql: sql}
	if !c.router.watch.Mentioned(sql) {
		if s.prepared, err = session.Prepare(ctx, c.session, sql); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	return c.session.BeginTx(ctx, options)
}

// Ping checks the main server and those that hold shards.
func (c *conn) Ping(ctx context.Context) error {
	for _, server := range c.router.Config.Cluster.Servers {
		if server.Name != layout.MainServer && !c.router.catalog.HasShardsOn(server.Name) {
			continue
		}
		if err := c.session.Ping(ctx, server); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) Prepare(sql string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), sql)
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) Close() error { return c.session.Close() }

func (c *conn) IsValid() bool { return c.session.IsValid() }

func (c *conn) ResetSession(ctx context.Context) error { return c.session.ResetSession(ctx) }

func (c *conn) CheckNamedValue(value *driver.NamedValue) error {
	return c.session.CheckNamedValue(value)
}

// database/sql gives no way to the driver behind a transaction, so a Loan travels in the context of this statement.
const loanRequest = "DO 'gormshard loan'"

type loanKey struct{}

// borrow returns a Loan from the session behind one of the pool's connections or transactions. For nil,
// that is the one which the pool would use next, or a new one if none is free. The caller must End it.
func (r *Router) borrow(ctx context.Context, from ddl.Conn) (ddl.Loan, error) {
	loan := r.sessions.NewLoan()
	if from == nil {
		if r.db.Stats().Idle == 0 {
			return loan, nil
		}
		from = r.db
	}
	if _, err := from.ExecContext(context.WithValue(ctx, loanKey{}, loan), loanRequest); err != nil {
		return nil, fmt.Errorf("shard: read the session's settings: %w", err)
	}
	return loan, nil
}

// A stmt is the driver.Stmt of a statement that the caller has prepared.
type stmt struct {
	conn     *conn
	sql      string
	prepared session.Prepared
}

func (p *stmt) NumInput() int { return p.prepared.NumInput() }

func (p *stmt) Close() error { return p.prepared.Close() }

func (p *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	_, result, err := p.conn.router.run(ctx, session.Call{Session: p.conn.session, SQL: p.sql, Args: args, Prepared: &p.prepared})
	return result, err
}

func (p *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	rows, _, err := p.conn.router.run(ctx, session.Call{Session: p.conn.session, SQL: p.sql, Args: args, Prepared: &p.prepared, WantsRows: true})
	return rows, err
}

var errNoContext = errors.New("shard: the driver's statements need a context")

func (*stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }

func (*stmt) Query([]driver.Value) (driver.Rows, error) { return nil, errNoContext }
