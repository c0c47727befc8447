package ddl

import (
	"context"
	"database/sql"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/layout"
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

// connections has one connection to each server that has been needed. They
// are outside the caller's pool, which may have only one.
type connections struct {
	cluster *cluster.Cluster
	loan    Loan
	conns   map[string]*sql.Conn
	pools   []*sql.DB
}

func (c *connections) to(ctx context.Context, name string) (*sql.Conn, error) {
	if conn := c.conns[name]; conn != nil {
		return conn, nil
	}
	server := c.cluster.Server(name)
	if name != layout.MainServer {
		if _, err := c.cluster.Verify(ctx, server); err != nil {
			return nil, err
		}
	}
	if _, err := server.DB(); err != nil { // the cluster is closed
		return nil, err
	}
	pool := sql.OpenDB(server.Connector)
	c.pools = append(c.pools, pool)
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, server.Failed(err)
	}
	if err := c.loan.Ready(ctx, server, conn); err != nil {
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
