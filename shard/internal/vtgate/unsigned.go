package vtgate

import (
	"context"
	"database/sql/driver"
	"math"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// signed is a statement that vtgate has prepared. That takes every bound integer for
// a signed one, so a run with a value above the highest int64 has its values written in.
type signed struct {
	innerStmt
	conn  *conn
	shape *shape
	sql   string
}

func (p signed) runnerFor(args []driver.NamedValue) (innerStmt, error) {
	wraps := func(arg driver.NamedValue) bool {
		value, unsigned := arg.Value.(uint64)
		return unsigned && value > math.MaxInt64
	}
	if !slices.ContainsFunc(args, wraps) {
		return p.innerStmt, nil
	}
	text, err := sqltext.Scan(p.sql, sqltext.Mode{})
	return inlined{p.conn, p.shape, text}, err
}

func (p signed) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	runner, err := p.runnerFor(args)
	if err != nil {
		return nil, err
	}
	return runner.ExecContext(ctx, args)
}

func (p signed) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	runner, err := p.runnerFor(args)
	if err != nil {
		return nil, err
	}
	return runner.QueryContext(ctx, args)
}
