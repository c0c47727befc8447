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
	// After so long the server has missed the owner's hanging up, and may not notice for hours.
	killAfter = time.Second
)

// InDoubt lists the prepared branches on a server.
func (c *Cluster) InDoubt(ctx context.Context, server *Server) ([]xa.XID, error) {
	tag, err := c.Verify(ctx, server)
	if err != nil {
		return nil, err
	}
	db, err := server.DB()
	if err != nil {
		return nil, err
	}
	prepared, err := xa.Prepared(ctx, db, tag)
	return prepared, server.Failed(err)
}

// Outcome reports whether a branch's transaction has committed. If not, it never will.
func (c *Cluster) Outcome(ctx context.Context, xid xa.XID) (committed bool, err error) {
	err = c.askDecider(xid, func(db *sql.DB) (err error) {
		committed, err = xa.Outcome(ctx, db, xid.Transaction)
		return err
	})
	return committed, err
}

func (c *Cluster) askDecider(xid xa.XID, ask func(*sql.DB) error) error {
	for _, server := range c.Servers {
		if tag := server.tag.Load(); tag == nil || *tag != xid.Decider {
			continue
		}
		db, err := server.DB()
		if err != nil {
			return err
		}
		return server.Failed(ask(db))
	}
	return fmt.Errorf("shard: the server that decides transaction %s is down or not configured", xid.Transaction)
}

// Settle finishes a branch for an owner that has closed its connection. What it leaves, recovery finishes.
func (c *Cluster) Settle(ctx context.Context, server *Server, xid xa.XID, commit bool) error {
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
	if prepared, err := c.InDoubt(ctx, server); err != nil || !slices.Contains(prepared, xid) {
		return err
	}
	if err := pause.For(ctx, xa.HandOver); err != nil {
		return err
	}
	_, err := c.finish(ctx, server, xid, commit)
	return err
}

func (s *Server) released(ctx context.Context, xid xa.XID) (bool, error) {
	db, err := s.DB()
	if err != nil {
		return false, err
	}
	released, err := xa.Released(ctx, db, xid)
	return released, s.Failed(err)
}

// finish commits or rolls back a branch that has been handed over, and reports whether it is gone.
func (c *Cluster) finish(ctx context.Context, server *Server, xid xa.XID, commit bool) (gone bool, err error) {
	db, err := server.DB()
	if err == nil && commit { // no decision means a rollback anyway
		err = c.askDecider(xid, func(decider *sql.DB) error { return xa.Keep(ctx, decider, xid.Transaction) })
	}
	if err != nil {
		return false, err
	}
	gone, err = xa.Finish(ctx, db, xid, commit)
	return gone, server.Failed(err)
}
