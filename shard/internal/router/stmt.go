package router

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/gormshard/gormshard/shard/internal/session"
)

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
