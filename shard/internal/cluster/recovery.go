package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

const (
	sweepEvery  = time.Second
	stepTimeout = 3 * time.Second // so that one silent server does not hold up the others
	// Decisions are pruned at every nth sweep.
	sweepsPerPrune = 5
)

// Recovery settles the branches that are left prepared, and prunes decisions.
type Recovery struct {
	Cluster *Cluster
	Logger  *slog.Logger
	// Waiting counts the branches that have stayed prepared from one sweep to the next.
	Waiting atomic.Int64

	// seen has the branches of the last sweep, each with when it was first found released, if it was.
	seen        map[xa.XID]time.Time
	lastProblem string
}

// Run sweeps until ctx ends.
func (r *Recovery) Run(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for sweeps := 1; ; sweeps++ {
		err := r.sweep(ctx, sweeps%sweepsPerPrune == 0)
		if problem := fmt.Sprint(err); problem != r.lastProblem && ctx.Err() == nil {
			if r.lastProblem = problem; err != nil {
				r.Logger.WarnContext(ctx, "shard: cannot look for in-doubt transactions everywhere", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// eachServer runs step on every server that has been enrolled.
func (r *Recovery) eachServer(ctx context.Context, step func(context.Context, *Server) error) (err error) {
	for _, server := range r.Cluster.Servers {
		bounded, cancel := context.WithTimeout(ctx, stepTimeout)
		if _, failure := r.Cluster.Verify(bounded, server); failure == nil {
			err = errors.Join(err, step(bounded, server))
		} else if !errors.Is(failure, ErrWrongServer) {
			err = errors.Join(err, failure)
		}
		cancel()
	}
	return err
}

func (r *Recovery) sweep(ctx context.Context, prune bool) error {
	decisions := map[*Server][]string{}
	if prune && r.knowsEveryServer(ctx) {
		_ = r.eachServer(ctx, func(ctx context.Context, server *Server) error { // the search below meets the same error
			db, err := server.DB()
			if err == nil {
				decisions[server], err = xa.Decisions(ctx, db)
			}
			return err
		})
	}
	seen, open, waiting := map[xa.XID]time.Time{}, map[string]bool{}, int64(0)
	err := r.eachServer(ctx, func(ctx context.Context, server *Server) error {
		prepared, err := r.Cluster.InDoubt(ctx, server)
		for _, xid := range prepared {
			releasedAt, seenBefore := r.seen[xid]
			if seenBefore {
				waiting++
			}
			if releasedAt.IsZero() {
				released, failure := server.released(ctx, xid)
				if err = errors.Join(err, failure); released {
					releasedAt = time.Now()
				}
			} else if time.Since(releasedAt) >= xa.HandOver {
				err = errors.Join(err, r.settle(ctx, server, xid))
			}
			seen[xid], open[xid.Transaction] = releasedAt, true
		}
		return err
	})
	r.seen = seen
	if r.Waiting.Store(waiting); err != nil || len(decisions) == 0 {
		return err
	}
	return r.eachServer(ctx, func(ctx context.Context, server *Server) error {
		db, err := server.DB()
		if err != nil {
			return err
		}
		return server.Failed(xa.Prune(ctx, db, slices.DeleteFunc(decisions[server], func(key string) bool { return open[key] })))
	})
}

func (r *Recovery) settle(ctx context.Context, server *Server, xid xa.XID) error {
	committed, err := r.Cluster.Outcome(ctx, xid)
	if err != nil {
		return err
	}
	gone, err := r.Cluster.finish(ctx, server, xid, committed)
	if gone {
		r.Logger.InfoContext(ctx, "shard: settled an in-doubt transaction", "server", server.Name, "transaction", xid.Transaction, "committed", committed)
	}
	return err
}

// knowsEveryServer reports whether no branch can be on a server that this
// process cannot search, as one that another program's tables use.
func (r *Recovery) knowsEveryServer(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	db, err := r.Cluster.Main().DB()
	if err != nil {
		return false
	}
	entries, err := catalog.Load(ctx, db)
	for _, entry := range entries {
		for i := 0; entry.Layout != nil && i < len(entry.Layout.Servers()); i++ {
			if server := r.Cluster.Server(entry.Layout.Servers()[i]); server == nil || server.tag.Load() == nil {
				return false
			}
		}
	}
	return err == nil
}
