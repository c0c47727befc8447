package router

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// On Vitess each source and each replica of the keyspace gets a Gate of its own, which has the settings of its DSN.

// openGate returns nil unless a pool leads to vtgate, and there to a keyspace with the main one's name.
func openGate(ctx context.Context, r *Router, pool *sql.DB) (*vtgate.Gate, error) {
	gate, err := vtgate.Open(ctx, pool, lists.Map(r.Config.Tables, func(table catalog.Configured) string { return table.Wanted.Table })...)
	if gate != nil && gate.Keyspace.Name != r.Config.Keyspace.Gate.Keyspace.Name {
		return nil, gate.Close()
	}
	return gate, err
}

// enterKeyspace is enter for Vitess. target is the source's DATABASE().
func enterKeyspace(ctx context.Context, r *Router, pool *sql.DB, target string) (_ *entrance, err error) {
	main := r.Config.Keyspace.Gate
	if name, tablets, _ := strings.Cut(target, "@"); name != main.Keyspace.Name || tablets != "" && !strings.EqualFold(tablets, "primary") {
		return nil, ErrOtherDatabase
	}
	gate, err := openGate(ctx, r, pool)
	if gate == nil {
		return nil, cmp.Or(err, errOtherServer)
	}
	defer func() {
		if err != nil {
			_ = gate.Close() // the cause says more
		}
	}()
	ours, errOurs := firstServer(ctx, main)
	theirs, errTheirs := firstServer(ctx, gate)
	if err := cmp.Or(errOurs, errTheirs); err != nil || ours != theirs {
		return nil, cmp.Or(err, errOtherServer)
	}
	sessions, err := r.sessions.Through(ctx, gate.DB())
	return &entrance{pool: pool, sessions: sessions, wrap: r.connOf, onClose: func() error { return errors.Join(sessions.Close(), gate.Close()) }}, err
}

// firstServer identifies the database that is the first shard. Two clusters may each have a keyspace of one name.
func firstServer(ctx context.Context, gate *vtgate.Gate) (string, error) {
	// Without a table, vtgate would answer for DATABASE() itself.
	const query = "SELECT CONCAT_WS(' ', @@server_uuid, @@hostname, @@port, DATABASE()) FROM information_schema.engines LIMIT 1"
	identity, err := sqlrows.Strings(vtgate.AtFirstShard(ctx), gate.DB(), query)
	return strings.Join(identity, ""), err
}

// A replicaGate is the connector of a Replica on Vitess. It opens its Gate at first use, as the replica may be down.
type replicaGate struct {
	main *Router
	pool *sql.DB // the caller's
	db   *sql.DB // dials through the replicaGate

	mu       sync.Mutex
	keyspace *keyspace.Keyspace // as the replica's tablets have it
	closed   bool
}

func newReplicaGate(main *Router, pool *sql.DB) *replicaGate {
	g := &replicaGate{main: main, pool: pool}
	g.db = sql.OpenDB(g)
	g.db.SetMaxIdleConns(0) // the sessions only borrow its connector
	return g
}

func (g *replicaGate) open(ctx context.Context) (*keyspace.Keyspace, error) {
	g.mu.Lock()
	known := g.keyspace
	g.mu.Unlock()
	if known != nil {
		return known, nil
	}
	config := g.main.Config
	gate, err := openGate(ctx, g.main, g.pool)
	if gate == nil {
		return nil, cmp.Or(err, fault.New(fault.ErrUnsupported, "a replica of dbresolver's does not lead through vtgate to the keyspace %[1]s, so it may lack rows; "+
			"give it vtgate's address and the database %[1]s@replica", config.Keyspace.Gate.Keyspace.Name))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return nil, errors.Join(fmt.Errorf("sql: %w", sqlpool.ErrClosed), gate.Close())
	case g.keyspace != nil: // another call came first
		return g.keyspace, gate.Close()
	}
	g.keyspace = &keyspace.Keyspace{Gate: gate, Tables: config.Tables, Logger: config.Logger}
	return g.keyspace, nil
}

// load is what reading its catalog is for a replica of MySQL.
func (g *replicaGate) load(ctx context.Context, _ ...string) (map[string]catalog.Entry, error) {
	k, err := g.open(ctx)
	if err != nil {
		return nil, err
	}
	return k.LoadOnReplica(ctx)
}

// Connect implements driver.Connector.
func (g *replicaGate) Connect(ctx context.Context) (driver.Conn, error) {
	k, err := g.open(ctx)
	if err != nil {
		return nil, err
	}
	connector, err := sqlpool.Physical(k.Gate.DB())
	if err != nil {
		return nil, err
	}
	return connector.Connect(ctx)
}

// Driver implements driver.Connector.
func (g *replicaGate) Driver() driver.Driver { return g.pool.Driver() }

func (g *replicaGate) close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	if g.keyspace == nil {
		return g.db.Close()
	}
	return errors.Join(g.db.Close(), g.keyspace.Gate.Close())
}
