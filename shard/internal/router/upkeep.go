package router

import (
	"context"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/health"
)

// All that a process must read again from time to time is read in the background, each
// thing by a goroutine of its own. So a server that stalls holds up only the statements that need it.

const (
	upkeepEvery = catalog.RefreshInterval / 2
	// startTimeout bounds what is done once before the first statement, and would else be done soon after.
	startTimeout = 3 * time.Second
)

func startUpkeep(ctx context.Context, r *Router) {
	r.spawn(r.catalog.Keep)
	every(r, func(ctx context.Context) {
		r.sessions.FollowLimits()
		r.schemas.refresh(ctx, r.sessions.Table)
	})
	if r.Config.Keyspace != nil {
		return
	}
	every(r, func(ctx context.Context) {
		altering, _ := catalog.Altering(ctx, r.Config.Cluster.Main()) // no migration runs without the main server
		r.altering.Store(altering)
	})
	keepPeriods(r)
	if !r.several() {
		return
	}
	for _, server := range r.Config.Cluster.Servers {
		r.spawn(func(ctx context.Context) { server.Pulse.Keep(ctx, server) })
	}
	r.spawn(func(ctx context.Context) { keepIndexes(ctx, r) })
	r.recovery.Cluster, r.recovery.Logger = r.Config.Cluster, r.Config.Logger
	r.spawn(r.recovery.Run)
	r.spawn(r.deadlocks.Run)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	r.ledger.Look(ctx, r.catalog.HasShardsOn)
	r.spawn(func(ctx context.Context) { r.ledger.Keep(ctx, r.catalog.HasShardsOn) })
	if len(r.Config.Replicas) > 0 {
		markWhole(ctx, r)
		every(r, func(ctx context.Context) { markWhole(ctx, r) })
	}
}

// every runs work again and again until the Router is closed.
func every(r *Router, work func(context.Context)) {
	r.spawn(func(ctx context.Context) {
		for pause.For(ctx, upkeepEvery) == nil {
			bounded, cancel := context.WithTimeout(ctx, health.Interval)
			work(bounded)
			cancel()
		}
	})
}

// markWhole lets the replicas of further servers serve the layouts that are in use. What fails is tried again the next time.
func markWhole(ctx context.Context, r *Router) {
	for _, table := range r.catalog.Views() {
		if marked, _ := r.marked.Load(table.Name); marked == any(table) || table.State != catalog.Ready || table.Problem != nil {
			continue
		}
		done := true
		for _, name := range table.Layout.Servers() {
			if server := r.Config.Cluster.Server(name); server.Index > 0 && len(r.Config.Replicas[name]) > 0 {
				ctx, cancel := server.Pulse.UnlessSilent(ctx)
				_, err := r.Config.Cluster.Verify(ctx, server)
				done = err == nil && server.MarkWhole(ctx, table.Layout) == nil && done
				cancel()
			}
		}
		if done {
			r.marked.Store(table.Name, table)
		}
	}
}
