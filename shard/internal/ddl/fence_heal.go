package ddl

import (
	"context"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// Heal ends a table's cut-over if the process that began it has died: it lifts the fence, or takes the steps that
// follow the flip. It returns ErrBusy while that process is alive. If it reports that it has healed the table,
// that is in service, and any error is about its view.
// Each table of a family can be healed by itself, because one connection has the locks of all and flips them together.
func Heal(ctx context.Context, servers *cluster.Cluster, table string, state catalog.State) (healed bool, err error) {
	if state != catalog.Moving {
		if owed, err := schema.IsView(sqlrows.Query(ctx, servers.Main()), owedView(table)); !owed {
			return false, err
		}
	}
	holds := clusterHolds{servers: servers, table: table, byServer: map[string]*Hold{}}
	defer holds.release()
	main, err := holds.on(layout.MainServer)
	if err != nil {
		return false, err
	}
	if taken, err := main.Taken(ctx); err != nil {
		return false, err
	} else if taken {
		return false, ErrBusy
	}
	if err := main.Take(ctx); err != nil {
		return false, err
	}
	// A live cut-over has the migration lock too, so this could not undo one even if the table's own lock had failed.
	if err := main.UnderLock(ctx, func() error { return holds.lift(ctx, main) }); err != nil {
		return false, err
	}
	return true, settleView(ctx, main, table)
}

// clusterHolds are one table's Holds on the servers of a running program.
type clusterHolds struct {
	servers  *cluster.Cluster
	table    string
	byServer map[string]*Hold
}

func (c clusterHolds) on(server string) (*Hold, error) {
	if c.byServer[server] == nil {
		pool, err := c.servers.Server(server).DB()
		if err != nil {
			return nil, err
		}
		c.byServer[server] = &Hold{Pool: pool, Server: server, Tables: []string{c.table}}
	}
	return c.byServer[server], nil
}

func (c clusterHolds) lift(ctx context.Context, main *Hold) error {
	entry, err := main.entry(ctx, c.table)
	if err != nil || entry.State != catalog.Moving {
		return err
	}
	move, err := c.moveOf(entry)
	if err != nil {
		return err
	}
	// The table's lock was free, so no other process has the move.
	fence := Fence{Moves: []Move{move}, Main: main, CheckOwner: func(context.Context) error { return nil }}
	return fence.lift(ctx)
}

// moveOf returns the Move that has stored an entry, as far as lifting its fence needs it.
func (c clusterHolds) moveOf(entry catalog.Entry) (Move, error) {
	move := Move{Table: c.table, From: entry.Layout, Sources: map[Holder][]string{}}
	if entry.Layout == nil {
		move.Sources[c.byServer[layout.MainServer]] = []string{c.table}
		return move, nil
	}
	if err := c.servers.Require(entry.Layout); err != nil {
		return move, err
	}
	for _, group := range c.servers.ByServer(entry.Layout) {
		hold, err := c.on(group.Server.Name)
		if err != nil {
			return move, err
		}
		move.Sources[hold] = group.Tables
	}
	return move, nil
}

func (c clusterHolds) release() {
	for _, hold := range c.byServer {
		hold.Release()
	}
}
