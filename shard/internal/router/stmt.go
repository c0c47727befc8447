package router

import (
	"context"
	"database/sql/driver"
	"errors"
)

// A stmt is a statement that the caller has prepared. If it may name a sharded
// table it is only its text, as the tables depend on the values.
type stmt struct {
	conn *conn
	sql  string

	physical physicalStmt // on link; nil if the statement is only its text
	link     *link
}

func (c *conn) PrepareContext(ctx context.Context, sql string) (driver.Stmt, error) {
	s := &stmt{conn: c, sql: sql}
	if c.router.watch.Mentioned(sql) {
		return s, nil
	}
	var err error
	if s.link, err = c.link(ctx, c.router.Cluster.Main()); err != nil {
		return nil, err
	}
	if s.physical, err = s.link.prepareAnew(ctx, sql); err != nil {
		return nil, c.noteError(s.link, err)
	}
	return s, nil
}

func (s *stmt) NumInput() int {
	if s.physical == nil {
		return -1
	}
	return s.physical.NumInput()
}

func (s *stmt) Close() error {
	if s.physical == nil {
		return nil
	}
	return s.link.closeStmt(s.physical)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	j := job{conn: s.conn, ctx: ctx, sql: s.sql, args: args, stmt: s}
	err := j.run()
	return j.result, err
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	j := job{conn: s.conn, ctx: ctx, sql: s.sql, args: args, stmt: s, wantsRows: true}
	err := j.run()
	return j.rows, err
}

var errNoContext = errors.New("shard: the driver's statements need a context")

func (s *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }

func (s *stmt) Query([]driver.Value) (driver.Rows, error) { return nil, errNoContext }
