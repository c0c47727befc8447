package ddl

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/gate"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Conn is a connection or a transaction.
type Conn interface {
	catalog.DB
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A Loan lets connections outside the caller's pool work for the caller's session.
type Loan interface {
	// Ready gives a new connection the session's settings.
	Ready(context.Context, *cluster.Server, *sql.Conn) error
	End()
}

// A database is the servers as a Runner sees them. The Runner decides on the steps and their order, and this carries them out.
type database interface {
	// conn returns the connection for the statements that change tables.
	conn(server string) (Conn, error)
	// own returns the Runner's own connection, which is that one too unless there is a Caller.
	own(server string) (*sql.Conn, error)
	// query runs on that one.
	query(server string) schema.Query
	describe(server, table string) (*schema.Table, error)
	// requireWhole refuses a layout that has lost a shard, from a server or from its entry.
	requireWhole(l *layout.Layout) error

	// announce says that a table's shards are about to be altered, and returns when the running processes will know.
	announce(l *layout.Layout) (time.Time, error)

	store(entry catalog.Entry) error
	// forget moves a layout from the catalog to the list of dropped ones.
	forget(l *layout.Layout) error
	dropped(table string) (*layout.Layout, error)

	needed(server, table string, l *layout.Layout) ([]Definition, error)
	compare(l *layout.Layout) ([]Difference, error)
	build(d Definition, beforeChange func() error) error
	fill(l *layout.Layout, u layout.Unique) error
}

// connections implements database with one connection to each server that
// is needed. They are outside the caller's pool, which may have only one.
type connections struct {
	ctx     context.Context
	cluster *cluster.Cluster
	caller  Conn
	loan    Loan
	main    *sql.Conn // which holds the lock
	conns   map[string]*sql.Conn
	pools   []*sql.DB

	knownAt time.Time // zero until it has announced
}

func (c *connections) own(name string) (*sql.Conn, error) {
	if conn := c.conns[name]; conn != nil {
		return conn, nil
	}
	server := c.cluster.Server(name)
	if name != layout.MainServer {
		if _, err := c.cluster.Verify(c.ctx, server); err != nil {
			return nil, err
		}
	}
	if _, err := server.DB(); err != nil { // the cluster is closed
		return nil, err
	}
	pool := sql.OpenDB(server.Connector)
	c.pools = append(c.pools, pool)
	conn, err := pool.Conn(c.ctx)
	if err != nil {
		return nil, server.Failed(err)
	}
	if err := c.loan.Ready(c.ctx, server, conn); err != nil {
		_ = conn.Close() // the error at hand says more
		return nil, err
	}
	c.conns[name] = conn
	return conn, nil
}

func (c *connections) close() {
	c.loan.End()
	// The work is done or has failed by now; a connection that closes badly changes neither.
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	for _, pool := range c.pools {
		_ = pool.Close()
	}
}

func (c *connections) conn(server string) (Conn, error) {
	if server == layout.MainServer && c.caller != nil {
		return c.caller, nil
	}
	return c.own(server)
}

func (c *connections) query(server string) schema.Query {
	return func(query string, args ...any) ([][]driver.Value, error) {
		conn, err := c.own(server)
		if err != nil {
			return nil, err
		}
		return sqlrows.Query(c.ctx, conn)(query, args...)
	}
}

func (c *connections) describe(server, table string) (*schema.Table, error) {
	return describe(c.query(server), table)
}

func (c *connections) requireWhole(l *layout.Layout) error {
	if err := c.cluster.RequireShards(c.ctx, l); err != nil {
		return err
	}
	return c.cluster.RequireListed(c.ctx, l)
}

// announce spares a migration the wait if the first shards have no rows, as in a new database.
func (c *connections) announce(l *layout.Layout) (time.Time, error) {
	const sampled = 16
	for shard := 0; c.knownAt.IsZero() && l.Shards > 1 && shard < min(l.Shards, sampled); shard++ {
		rows, err := c.query(l.Server(shard))("SELECT 1 FROM " + sqltext.Quote(l.Name(shard)) + " LIMIT 1")
		if err == nil && len(rows) > 0 {
			err = catalog.Announce(c.ctx, c.main)
			c.knownAt = time.Now().Add(catalog.AlterNotice)
		}
		if err != nil {
			return time.Time{}, err
		}
	}
	return c.knownAt, nil
}

func (c *connections) store(entry catalog.Entry) error { return catalog.Store(c.ctx, c.main, entry) }

func (c *connections) forget(l *layout.Layout) error {
	if err := gate.Forget(c.ctx, c.cluster, l); err != nil {
		return err
	}
	if err := catalog.StoreDropped(c.ctx, c.main, l); err != nil {
		return err
	}
	return catalog.Remove(c.ctx, c.main, l.Table)
}

func (c *connections) dropped(table string) (*layout.Layout, error) {
	return catalog.LoadDropped(c.ctx, c.main, table)
}

func (c *connections) needed(server, table string, l *layout.Layout) ([]Definition, error) {
	conn, err := c.own(server)
	if err != nil {
		return nil, err
	}
	return Needed(c.ctx, conn, table, l)
}

func (c *connections) compare(l *layout.Layout) ([]Difference, error) {
	return Compare(c.ctx, c.cluster, l)
}

func (c *connections) build(d Definition, beforeChange func() error) error {
	return BuildLookup(c.ctx, c.main, d, beforeChange)
}

func (c *connections) fill(l *layout.Layout, u layout.Unique) error {
	return Fill(c.ctx, c.cluster, l, u)
}
