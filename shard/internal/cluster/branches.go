package cluster

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

const (
	releasePoll = 20 * time.Millisecond
	// If the server still has the owner's session after killAfter, it has missed that the
	// connection was closed, and may not notice for hours.
	killAfter = time.Second
)

// InDoubt lists the prepared branches on a server, which may be a replica.
func (c *Cluster) InDoubt(ctx context.Context, server *Server) ([]xa.XID, error) {
	tag, err := c.Verify(ctx, server)
	if err != nil {
		return nil, err
	}
	prepared, err := xa.Prepared(ctx, server, tag)
	return prepared, server.Failed(err)
}

// Prepared is like InDoubt, but fails unless the server is the primary.
func (c *Cluster) Prepared(ctx context.Context, server *Server) (prepared []xa.XID, err error) {
	tag, err := c.Verify(ctx, server)
	if err != nil {
		return nil, err
	}
	err = server.onPrimary(ctx, func(conn *sql.Conn) (err error) {
		prepared, err = xa.Prepared(ctx, conn, tag)
		return err
	})
	if err != nil {
		return nil, err
	}
	return prepared, nil
}

// Outcome reports whether a branch's transaction has committed. If not, it never will.
func (c *Cluster) Outcome(ctx context.Context, xid xa.XID) (committed bool, err error) {
	err = c.askDecider(ctx, xid, func(conn *sql.Conn) (err error) {
		committed, err = xa.Outcome(ctx, conn, xid.Transaction)
		return err
	})
	return committed, err
}

func (c *Cluster) askDecider(ctx context.Context, xid xa.XID, ask func(*sql.Conn) error) error {
	for _, server := range c.Servers {
		if tag := server.tag.Load(); tag != nil && *tag == xid.Decider {
			return server.onPrimary(ctx, ask)
		}
	}
	return fmt.Errorf("shard: the server that decides transaction %s is down or not configured", xid.Transaction)
}

// Settle finishes a branch for an owner that has closed its connection. What it leaves, recovery finishes.
func (c *Cluster) Settle(ctx context.Context, server *Server, xid xa.XID, commit bool) error {
	c.Redial()
	for began := time.Now(); ; {
		released, err := server.released(ctx, xid)
		if err != nil {
			return err
		} else if released {
			break
		}
		if time.Since(began) >= killAfter {
			_ = server.End(ctx, xid.Owner) // fails if it has just ended
		}
		if err := pause.For(ctx, releasePoll); err != nil {
			return err
		}
	}
	if prepared, err := c.Prepared(ctx, server); err != nil || !slices.Contains(prepared, xid) {
		return err
	}
	if err := pause.For(ctx, xa.HandOver); err != nil {
		return err
	}
	_, err := c.finish(ctx, server, xid, commit)
	return err
}

func (s *Server) released(ctx context.Context, xid xa.XID) (released bool, err error) {
	err = s.onPrimary(ctx, func(conn *sql.Conn) (err error) {
		released, err = xa.Released(ctx, conn, xid)
		return err
	})
	return released && err == nil, err
}

// finish commits or rolls back a branch that has been handed over, and reports whether it is gone.
func (c *Cluster) finish(ctx context.Context, server *Server, xid xa.XID, commit bool) (gone bool, err error) {
	if commit { // only a commit needs its decision kept; without one, a branch is rolled back
		err = c.askDecider(ctx, xid, func(decider *sql.Conn) error { return xa.Keep(ctx, decider, xid.Transaction) })
	}
	if err != nil {
		return false, err
	}
	err = server.onPrimary(ctx, func(conn *sql.Conn) (err error) {
		gone, err = xa.Finish(ctx, conn, xid, commit)
		return err
	})
	return gone, err
}
