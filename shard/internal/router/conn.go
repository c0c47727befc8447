package router

import (
	"context"
	"database/sql/driver"
	"errors"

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
	if sql == visitRequest {
		if visit, ok := ctx.Value(visitKey{}).(func(*session.Session) error); ok {
			return driver.ResultNoRows, visit(c.session)
		}
	}
	_, result, err := c.router.dispatcher.Run(ctx, session.Call{Session: c.session, SQL: sql, Args: args})
	return result, err
}

func (c *conn) QueryContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	rows, _, err := c.router.dispatcher.Run(ctx, session.Call{Session: c.session, SQL: sql, Args: args, WantsRows: true})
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

// database/sql gives no way to the driver behind a transaction, so a function travels there in the context of this statement.
const visitRequest = "DO 'gormshard session'"

type visitKey struct{}

// visitSession calls visit with the session behind the pool, or behind one of its connections or transactions.
func visitSession(ctx context.Context, from ddl.Conn, visit func(*session.Session) error) error {
	_, err := from.ExecContext(context.WithValue(ctx, visitKey{}, visit), visitRequest)
	return err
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
	_, result, err := p.conn.router.dispatcher.Run(ctx, session.Call{Session: p.conn.session, SQL: p.sql, Args: args, Prepared: &p.prepared})
	return result, err
}

func (p *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	rows, _, err := p.conn.router.dispatcher.Run(ctx, session.Call{Session: p.conn.session, SQL: p.sql, Args: args, Prepared: &p.prepared, WantsRows: true})
	return rows, err
}

var errNoContext = errors.New("shard: the driver's statements need a context")

func (*stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }

func (*stmt) Query([]driver.Value) (driver.Rows, error) { return nil, errNoContext }
