package ddl

import (
	"context"
	"database/sql"
	"time"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A Conn is a connection or a transaction.
type Conn interface {
	catalog.DB
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A database is the servers as a Runner sees them. The Runner decides on the steps and their order, and this carries them out.
type database interface {
	// conn returns the connection for statements that change tables.
	conn(server string) (Conn, error)
	// strings runs a query that gives one column of text.
	strings(server, query string) ([]string, error)
	describe(server, table string) (*schema.Table, error)
	requireWhole(l *layout.Layout) error

	store(entry catalog.Entry) error
	// forget moves a layout from the catalog to the list of dropped ones.
	forget(l *layout.Layout) error
	dropped(table string) (*layout.Layout, error)
	// awaitRefresh waits until every process has read the catalog as it is now.
	awaitRefresh() error

	needed(server, table string, l *layout.Layout) ([]Definition, error)
	compare(l *layout.Layout) ([]Difference, error)
	build(d Definition, beforeChange func() error) error
	fill(l *layout.Layout, u layout.Unique) error
}

// connections implements database with one connection to each server that
// is needed. They are outside the caller's pool, which may have only one.
type connections struct {
	ctx    context.Context
	config Config
	conns  map[string]*sql.Conn // the main server's is always there, and holds the lock
	pools  []*sql.DB
}

func (c *connections) own(name string) (*sql.Conn, error) {
	if conn := c.conns[name]; conn != nil {
		return conn, nil
	}
	server := c.config.Cluster.Server(name)
	if name != layout.MainServer {
		if _, err := c.config.Cluster.Verify(c.ctx, server); err != nil {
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
	if err := c.config.Prepare(c.ctx, server, conn); err != nil {
		_ = conn.Close() // the error at hand says more
		return nil, err
	}
	c.conns[name] = conn
	return conn, nil
}

func (c *connections) close() {
	// The work is done or has failed by now; a connection that closes badly changes neither.
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	for _, pool := range c.pools {
		_ = pool.Close()
	}
}

func (c *connections) conn(server string) (Conn, error) {
	if server == layout.MainServer && c.config.Caller != nil {
		return c.config.Caller, nil
	}
	return c.own(server)
}

func (c *connections) strings(server, query string) ([]string, error) {
	conn, err := c.own(server)
	if err != nil {
		return nil, err
	}
	return sqlrows.Strings(c.ctx, conn, query)
}

func (c *connections) describe(server, table string) (*schema.Table, error) {
	conn, err := c.own(server)
	if err != nil {
		return nil, err
	}
	return describe(c.ctx, conn, table)
}

func (c *connections) requireWhole(l *layout.Layout) error {
	if err := c.config.Cluster.RequireShards(c.ctx, l); err != nil {
		return err
	}
	return c.config.Cluster.RequireListed(c.ctx, l)
}

func (c *connections) store(entry catalog.Entry) error {
	return catalog.Store(c.ctx, c.conns[layout.MainServer], entry)
}

func (c *connections) forget(l *layout.Layout) error {
	if err := catalog.StoreDropped(c.ctx, c.conns[layout.MainServer], l); err != nil {
		return err
	}
	return catalog.Remove(c.ctx, c.conns[layout.MainServer], l.Table)
}

func (c *connections) dropped(table string) (*layout.Layout, error) {
	return catalog.LoadDropped(c.ctx, c.conns[layout.MainServer], table)
}

func (c *connections) awaitRefresh() error {
	select {
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-time.After(2 * catalog.RefreshInterval):
		return nil
	}
}

func (c *connections) needed(server, table string, l *layout.Layout) ([]Definition, error) {
	conn, err := c.own(server)
	if err != nil {
		return nil, err
	}
	return Needed(c.ctx, conn, table, l)
}

func (c *connections) compare(l *layout.Layout) ([]Difference, error) {
	return Compare(c.ctx, c.config.Cluster, l)
}

func (c *connections) build(d Definition, beforeChange func() error) error {
	return BuildLookup(c.ctx, c.conns[layout.MainServer], d, beforeChange)
}

func (c *connections) fill(l *layout.Layout, u layout.Unique) error {
	return Fill(c.ctx, c.config.Cluster, l, u)
}
