package deadlock

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/cluster"
)

// A post is a Wait as other processes see it.
type post struct {
	name        string
	server      *cluster.Server
	connections map[string]int64

	// These are set only for this process's own.
	own *Wait
	age time.Duration
}

func (p post) store(ctx context.Context) error {
	ctx, cancel := p.server.Pulse.UnlessSilent(ctx)
	defer cancel()
	connections, _ := json.Marshal(p.connections) // a map of integers cannot fail
	if err := p.server.Equip(ctx); err != nil {
		return err
	}
	_, err := p.server.ExecContext(ctx, "REPLACE INTO "+cluster.WaitsTable+" VALUES (?, ?, UNHEX(?))", p.name, p.own.Session.Lock(), hex.EncodeToString(connections))
	return err
}

func unpost(ctx context.Context, server *cluster.Server, name string) error {
	ctx, cancel := server.Pulse.UnlessSilent(ctx)
	defer cancel()
	_, err := server.ExecContext(ctx, "DELETE FROM "+cluster.WaitsTable+" WHERE name = ?", name)
	return err
}

// readPosts returns those of the servers that answer. It deletes any whose connection has gone, as that of a process that died.
func readPosts(ctx context.Context, c *cluster.Cluster) []post {
	found := make([][]post, len(c.Servers))
	var readers sync.WaitGroup
	for i, server := range c.Servers {
		readers.Go(func() {
			ctx, cancel := server.Pulse.UnlessSilent(ctx)
			defer cancel()
			var name string
			var connections []byte
			var isLeft bool
			var left []string
			query := "SELECT name, connections, IS_FREE_LOCK(CONVERT(session USING ascii)) FROM " + cluster.WaitsTable
			_ = sqlrows.Each(ctx, server, query, nil, []any{&name, &connections, &isLeft}, func() {
				if p := (post{name: name, server: server}); isLeft {
					left = append(left, name)
				} else if json.Unmarshal(connections, &p.connections) == nil {
					found[i] = append(found[i], p)
				}
			})
			for _, name := range left {
				_ = unpost(ctx, server, name)
			}
		})
	}
	readers.Wait()
	return slices.Concat(found...)
}

func readLockWaits(ctx context.Context, server *cluster.Server) (map[int64][]int64, error) {
	facts, err := cluster.ReadFacts(ctx, server)
	if err != nil {
		return nil, err
	}
	waits := "SELECT requesting_engine_transaction_id AS waiter, blocking_engine_transaction_id AS holder FROM performance_schema.data_lock_waits"
	if facts.MariaDB {
		waits = "SELECT requesting_trx_id AS waiter, blocking_trx_id AS holder FROM information_schema.innodb_lock_waits"
	}
	blockers := map[int64][]int64{}
	var waiter, holder int64
	err = sqlrows.Each(ctx, server, "SELECT DISTINCT w.trx_mysql_thread_id, h.trx_mysql_thread_id FROM ("+waits+") AS waits "+
		"JOIN information_schema.innodb_trx AS w ON w.trx_id = waits.waiter AND w.trx_state = 'LOCK WAIT' "+
		"JOIN information_schema.innodb_trx AS h ON h.trx_id = waits.holder", nil, []any{&waiter, &holder},
		func() { blockers[waiter] = append(blockers[waiter], holder) })
	return blockers, err
}
