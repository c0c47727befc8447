package gate

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// Lookups are on the main server. If it and another differ in their commits, a row there may lack its entry. So each table
// with lookups and with shards there gets a doubt, a row on the main server, which stays until the table has been repaired.

// ErrReadOnly stops Reconcile. The server may be a replica that only lags, and it must not be written.
var ErrReadOnly = errors.New("it is read-only")

// Reconcile compares the digests of two servers, of which first comes first in the cluster. If they
// differ, it stores the doubts and makes the digests equal again, in one transaction, and returns true.
func Reconcile(ctx context.Context, c *cluster.Cluster, first, second *cluster.Server) (lost bool, err error) {
	for _, server := range []*cluster.Server{first, second} {
		if _, err := c.Verify(ctx, server); err != nil {
			return false, err
		}
		server.RedialGate()
		if err := cmp.Or(requireWritable(ctx, server), server.Equip(ctx)); err != nil {
			return false, err
		}
	}
	hold, err := closeGates(ctx, []*cluster.Server{first, second}, " FOR UPDATE")
	if err != nil {
		return false, err
	}
	defer hold.Open()
	tx, difference := hold.txs[0], hold.digests[0]^hold.digests[1]
	if difference != 0 && first == c.Main() {
		err = storeDoubts(ctx, tx, second)
	}
	if err == nil {
		_, err = tx.ExecContext(ctx, "INSERT INTO "+cluster.GateTable+" VALUES ("+peerOf(second)+", 0, ?, "+cluster.RunExpression+") "+
			"ON DUPLICATE KEY UPDATE digest = digest ^ VALUES(digest), checked = VALUES(checked)", difference)
	}
	if err == nil {
		err = tx.Commit()
	}
	return difference != 0 && err == nil, first.Failed(err)
}

func requireWritable(ctx context.Context, server *cluster.Server) error {
	db, err := server.Gate()
	writable := false
	if err == nil {
		err = db.QueryRowContext(ctx, sqlpool.IsWritable).Scan(&writable)
	}
	if err == nil && !writable {
		err = ErrReadOnly
	}
	return server.Failed(err)
}

func storeDoubts(ctx context.Context, tx *sql.Tx, server *cluster.Server) error {
	entries, err := catalog.Load(ctx, tx)
	for name, entry := range entries {
		if l := entry.Layout; err == nil && (l == nil || len(l.Uniques) > 0 && slices.Contains(l.Servers(), server.Name)) {
			_, err = tx.ExecContext(ctx, "REPLACE INTO "+cluster.DoubtsTable+" VALUES (?, ?)", name, 1+rand.Int64N(1<<62))
		}
	}
	return err
}

// wasReconciled reports whether some process has reconciled a server with that run of the main one.
func wasReconciled(ctx context.Context, c *cluster.Cluster, server *cluster.Server, run string) bool {
	found, err := sqlrows.Strings(ctx, c.Main(), "SELECT 1 FROM "+cluster.GateTable+" WHERE peer = "+peerOf(server)+" AND lane = 0 AND checked = ?", run)
	return err == nil && len(found) > 0
}

// readDoubts returns their tokens, by table. A new loss gives a doubt a new token.
func readDoubts(ctx context.Context, c *cluster.Cluster) (map[string]int64, error) {
	doubts := map[string]int64{}
	var name string
	var token int64
	err := sqlrows.Each(ctx, c.Main(), "SELECT name, token FROM "+cluster.DoubtsTable, nil, []any{&name, &token}, func() { doubts[name] = token })
	if fault.Is(err, fault.NoSuchTable) {
		err = nil
	}
	return doubts, c.Main().Failed(err)
}

// isAmong returns the token of a table's doubt, or 0. A server that ignores case has the name in lower case.
func isAmong(doubts map[string]int64, l *layout.Layout) int64 {
	if len(doubts) == 0 {
		return 0
	}
	return cmp.Or(doubts[l.Table], doubts[strings.ToLower(l.Table)])
}

// InDoubt reports whether a table has a doubt, or would get one from Reconcile. It changes nothing.
func InDoubt(ctx context.Context, c *cluster.Cluster, l *layout.Layout) (bool, error) {
	for _, server := range furtherServers(c, l) {
		hold, err := Close(ctx, []*cluster.Server{c.Main(), server})
		if fault.Is(err, fault.NoSuchTable) { // only the first release has written there
			continue
		} else if err != nil {
			return false, err
		}
		differ := hold.digests[0] != hold.digests[1]
		if hold.Open() && differ {
			return true, nil
		}
	}
	doubts, err := readDoubts(ctx, c)
	return isAmong(doubts, l) != 0, err
}

// furtherServers returns those whose commits a table's lookups depend on, apart from the main one.
func furtherServers(c *cluster.Cluster, l *layout.Layout) (servers []*cluster.Server) {
	for _, name := range l.Servers() {
		if server := c.Server(name); len(l.Uniques) > 0 && server.Index > 0 {
			servers = append(servers, server)
		}
	}
	return servers
}

// BeginRepair comes before a table's lookups are checked and mended. The function that it
// returns comes after. That removes the table's doubt, unless more has been lost in between.
func BeginRepair(ctx context.Context, c *cluster.Cluster, l *layout.Layout) (end func(context.Context) error, err error) {
	for _, server := range furtherServers(c, l) {
		if _, err := Reconcile(ctx, c, c.Main(), server); err != nil {
			return nil, err
		}
	}
	doubts, err := readDoubts(ctx, c)
	return func(ctx context.Context) error { return remove(ctx, c, isAmong(doubts, l)) }, err
}

// Forget removes the doubt of a table that has been dropped.
func Forget(ctx context.Context, c *cluster.Cluster, l *layout.Layout) error {
	if len(c.Servers) == 1 {
		return nil
	}
	doubts, err := readDoubts(ctx, c)
	return cmp.Or(err, remove(ctx, c, isAmong(doubts, l)))
}

func remove(ctx context.Context, c *cluster.Cluster, token int64) (err error) {
	if token != 0 {
		_, err = c.Main().ExecContext(ctx, "DELETE FROM "+cluster.DoubtsTable+" WHERE token = ?", token)
	}
	return c.Main().Failed(err)
}
