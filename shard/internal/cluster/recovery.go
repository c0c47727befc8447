package cluster

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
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

	seen map[xa.XID]*sighting // in the last sweep
	// The last problems, so that one that lasts is logged once.
	sweepProblem, pruneProblem string
}

// A sighting is what recovery remembers of a prepared branch. A time is zero until it has come.
type sighting struct {
	xid                 xa.XID
	server              *Server
	releasedAt, triedAt time.Time
}

// Run sweeps until ctx ends.
func (r *Recovery) Run(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for sweeps := 1; ; sweeps++ {
		r.sweep(ctx, sweeps%sweepsPerPrune == 0)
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

func (r *Recovery) sweep(ctx context.Context, prune bool) {
	var decisions map[*Server][]string
	var listErr error
	if prune {
		decisions, listErr = r.decisions(ctx)
	}
	if len(decisions) > 0 || r.anyReleased() {
		r.Cluster.Redial()
	}
	// The catalog is read after the decisions, so it has every server that they may have a branch on.
	if len(decisions) > 0 && !r.knowsEveryServer(ctx) {
		prune = false
	}
	err := r.search(ctx)
	if prune && err == nil {
		r.warn(ctx, &r.pruneProblem, "shard: cannot delete old commit decisions", errors.Join(listErr, r.prune(ctx, decisions)))
	}
	for _, server := range r.Cluster.Servers {
		err = errors.Join(err, r.settleDue(ctx, server))
	}
	r.warn(ctx, &r.sweepProblem, "shard: cannot look for in-doubt transactions everywhere", err)
}

// decisions lists what may be pruned, by server. A server without any is left out.
func (r *Recovery) decisions(ctx context.Context) (map[*Server][]string, error) {
	decisions := map[*Server][]string{}
	err := r.eachServer(ctx, func(ctx context.Context, server *Server) error {
		return server.onPrimary(ctx, func(conn *sql.Conn) error {
			listed, err := xa.Decisions(ctx, conn)
			if len(listed) > 0 {
				decisions[server] = listed
			}
			return err
		})
	})
	return decisions, err
}

func (r *Recovery) anyReleased() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.seen)), func(branch *sighting) bool { return !branch.releasedAt.IsZero() })
}

func (r *Recovery) warn(ctx context.Context, last *string, message string, err error) {
	problem := fmt.Sprint(err)
	if problem == *last || ctx.Err() != nil {
		return
	}
	*last = problem
	if err != nil {
		r.Logger.WarnContext(ctx, message, "error", err)
	}
}

func (r *Recovery) search(ctx context.Context) error {
	seen, waiting := map[xa.XID]*sighting{}, int64(0)
	err := r.eachServer(ctx, func(ctx context.Context, server *Server) error {
		prepared, err := r.Cluster.Prepared(ctx, server)
		for _, xid := range prepared {
			seen[xid] = r.seen[xid]
			if seen[xid] != nil {
				waiting++
			} else {
				seen[xid] = &sighting{xid: xid, server: server}
			}
			if err == nil && seen[xid].releasedAt.IsZero() {
				var released bool
				released, err = server.released(ctx, xid)
				if released {
					seen[xid].releasedAt = time.Now()
				}
			}
		}
		return err
	})
	r.seen = seen
	r.Waiting.Store(waiting)
	return err
}

// prune deletes the decisions, listed before the search, of which it found no branch.
func (r *Recovery) prune(ctx context.Context, decisions map[*Server][]string) error {
	open := map[string]bool{}
	for xid := range r.seen {
		open[xid.Transaction] = true
	}
	return r.eachServer(ctx, func(ctx context.Context, server *Server) error {
		settled := slices.DeleteFunc(decisions[server], func(key string) bool { return open[key] })
		return server.onPrimary(ctx, func(conn *sql.Conn) error { return xa.Prune(ctx, conn, settled) })
	})
}

// settleDue settles a server's branches whose owners left long enough ago. It starts with those that it
// tried least recently, since one whose decision is still locked can use up much of a sweep's time.
func (r *Recovery) settleDue(ctx context.Context, server *Server) (err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for _, branch := range slices.SortedFunc(maps.Values(r.seen), func(a, b *sighting) int { return a.triedAt.Compare(b.triedAt) }) {
		if branch.server == server && ctx.Err() == nil && !branch.releasedAt.IsZero() && time.Since(branch.releasedAt) >= xa.HandOver {
			branch.triedAt = time.Now()
			err = errors.Join(err, r.settle(ctx, server, branch.xid))
		}
	}
	return err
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

// knowsEveryServer reports whether this process can search every server that the catalog names. Another
// program's tables may use further ones, and a branch there would still need its decision.
func (r *Recovery) knowsEveryServer(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var entries map[string]catalog.Entry
	err := r.Cluster.Main().onPrimary(ctx, func(conn *sql.Conn) (err error) {
		entries, err = catalog.Load(ctx, conn)
		return err
	})
	for _, entry := range entries {
		if entry.Err != nil {
			return false
		}
		if entry.Layout == nil {
			continue
		}
		for _, name := range entry.Layout.Servers() {
			if server := r.Cluster.Server(name); server == nil || server.tag.Load() == nil {
				return false
			}
		}
	}
	return err == nil
}
