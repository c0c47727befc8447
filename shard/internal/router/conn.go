package router

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/cluster"
)

// A conn is one session as the caller sees it, with a link to each server it has used.
type conn struct {
	router *Router
	links  []*link // by server
	// Side links stay outside the caller's transaction, and read uncommitted rows.
	side []*link
	// Scratch links are like them, and hold temporary tables.
	scratch []*link
	session
	tx        *transaction
	heartbeat heartbeat
}

func (r *Router) newConn() *conn {
	n := len(r.Cluster.Servers)
	c := &conn{router: r, links: make([]*link, n), side: make([]*link, n), scratch: make([]*link, n)}
	if defaults := r.defaults.Load(); defaults != nil {
		c.mayBeInTx = defaults.settings["autocommit"] == "0"
	}
	return c
}

// link returns the session's connection to a server, outside any transaction so far.
func (c *conn) link(ctx context.Context, server *cluster.Server) (*link, error) {
	return c.linkIn(ctx, c.links, server, false)
}

func (c *conn) sideLink(ctx context.Context, server *cluster.Server) (*link, error) {
	return c.linkIn(ctx, c.side, server, true)
}

func (c *conn) scratchLink(ctx context.Context, server *cluster.Server) (*link, error) {
	l, err := c.linkIn(ctx, c.scratch, server, true)
	if err != nil || l.writableAt == l.snapshot {
		return l, err
	}
	if err := l.do(ctx, sqlpool.ReadUncommitted); err != nil {
		return nil, c.noteError(l, err)
	}
	l.writableAt = l.snapshot
	return l, nil
}

func (c *conn) linkIn(ctx context.Context, links []*link, server *cluster.Server, outside bool) (l *link, err error) {
	l, callers := links[server.Index], server.Index == 0 && !outside
	if l != nil && c.replaceable(l) && l.broken {
		_ = l.close() // it is broken already
		l, links[server.Index] = nil, nil
	}
	if l == nil {
		if l, err = c.dial(ctx, server, callers); err != nil {
			return nil, err
		}
		links[server.Index] = l
		// Now, while nothing depends on what the link has last run, and the main server is known to answer.
		if callers && c.router.several && c.router.defaults.Load() != nil {
			_, err = c.currentSettings(ctx)
		}
	}
	if !callers {
		err = c.mirror(ctx, l, outside)
		l.ranStored = l.ranStored || c.calledStored
	}
	return l, err
}

// replaceable reports whether a link holds no state that a new one would lack.
func (c *conn) replaceable(l *link) bool {
	return (l != c.links[0] || c.router.several && !c.customised) && (c.tx == nil || c.tx.branchOn(l) == nil)
}

func (c *conn) eachLink(visit func(*link)) {
	for _, links := range [...][]*link{c.links, c.side, c.scratch} {
		for _, l := range links {
			if l != nil {
				visit(l)
			}
		}
	}
}

func (c *conn) Close() (err error) {
	c.heartbeat.stop()
	c.eachLink(func(l *link) { err = errors.Join(err, l.close()) })
	return err
}

func (c *conn) IsValid() bool {
	valid := true
	c.eachLink(func(l *link) {
		if !l.valid() {
			l.broken, valid = true, valid && c.replaceable(l)
		}
	})
	return valid
}

func (c *conn) ResetSession(ctx context.Context) (err error) {
	c.eachLink(func(l *link) {
		if !l.reset(ctx) {
			if l.broken = true; !c.replaceable(l) {
				err = driver.ErrBadConn
			}
		}
	})
	return err
}

func (c *conn) Ping(ctx context.Context) error {
	for _, server := range c.router.Cluster.Servers {
		if server.Index > 0 && !c.router.holdsShards(server) {
			continue
		}
		l, err := c.link(ctx, server)
		if err != nil {
			return err
		}
		if pinger, ok := l.physicalConn.(driver.Pinger); ok {
			if err := l.call(func() error { return pinger.Ping(ctx) }); err != nil {
				return c.noteError(l, err)
			}
		}
	}
	return nil
}

func (c *conn) CheckNamedValue(value *driver.NamedValue) error {
	for _, l := range c.links {
		if l == nil {
			continue
		}
		if checker, ok := l.physicalConn.(driver.NamedValueChecker); ok {
			return checker.CheckNamedValue(value)
		}
	}
	// Before any server is dialled: the default conversion, and the MySQL driver's full range of uint64.
	converted := value.Value
	if valuer, ok := converted.(driver.Valuer); ok && !isNilPointer(valuer) {
		var err error
		if converted, err = valuer.Value(); err != nil {
			return err
		}
	}
	if unsigned, ok := unsignedValue(converted); ok {
		value.Value = unsigned
		return nil
	}
	var err error
	value.Value, err = driver.DefaultParameterConverter.ConvertValue(converted)
	return err
}

func isNilPointer(value any) bool {
	v := reflect.ValueOf(value)
	return v.Kind() == reflect.Pointer && v.IsNil()
}

func unsignedValue(value any) (uint64, bool) {
	if v := reflect.Indirect(reflect.ValueOf(value)); v.IsValid() && v.CanUint() {
		return v.Uint(), true
	}
	return 0, false
}

func (c *conn) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Result, error) {
	if sql == loanRequest {
		if loan, ok := ctx.Value(loanKey{}).(*Loan); ok {
			return counts{}, c.lend(ctx, loan)
		}
	}
	j := job{conn: c, ctx: ctx, sql: sql, args: args}
	err := j.run()
	return j.result, err
}

func (c *conn) QueryContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	j := job{conn: c, ctx: ctx, sql: sql, args: args, wantsRows: true}
	err := j.run()
	return j.rows, err
}

func (c *conn) Prepare(sql string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), sql)
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }
