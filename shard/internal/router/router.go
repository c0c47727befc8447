// Package router is the database/sql driver that GORM is given in place of the MySQL one.
//
// Text that mentions no configured table goes to the main server unparsed. For any other it finds a plan
// in its cache or makes one, and has the engine run that on the connection's session. A plan is outdated
// once a table that it names has another layout or other columns. An outdated plan changes nothing: it
// is stopped before it writes or it meets a missing table, and then the statement is planned again.
package router

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/deadlock"
	"github.com/gormshard/gormshard/shard/internal/dispatch"
	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/gate"
	"github.com/gormshard/gormshard/shard/internal/health"
	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/session"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// Config configures a Router.
type Config struct {
	Pool    *sql.DB // the main server's, whose limits the Router's pool follows
	Cluster *cluster.Cluster
	Tables  []catalog.Configured
	// Replicas has those of each server, by its name in the Cluster.
	Replicas map[string][]*sql.DB
	// IDsOnMain is the source of IDs that the main server holds, if the plugin has made one.
	IDsOnMain idsource.Source
	// Keyspace is set if the main server is vtgate. It then takes the place of the catalog, of ddl and of the inspection of tables.
	Keyspace *keyspace.Keyspace
	// Strict refuses a statement that no key narrows, unless its Call allows it.
	Strict bool
	// OneServerWrites refuses a transaction's write to a second server.
	OneServerWrites bool
	Logger          *slog.Logger
	Telemetry       *telemetry.Telemetry
	// OnClose runs when the Router's pool is closed.
	OnClose func() error
}

// A Router has the pool whose statements are routed, and all that its connections share.
type Router struct {
	Config Config
	db     *sql.DB
	pools  pools              // the others
	watch  *sqltext.Watchlist // of the configured tables' names

	catalog    *catalog.Cache
	sessions   *session.Factory
	steward    steward
	health     *health.Inspector // nil on Vitess
	dispatcher *dispatch.Dispatcher
	schemas    schemas
	sequences  *lru.Cache[uint64, *engine.Sequence] // by the Epoch of a View, which no other table has
	zones      *lru.Cache[string, layout.Zone]      // by the name in plan.Env

	shortPlans, longPlans *lru.Cache[planKey, *planned]

	onReplica bool // it is a Replica's own

	sets   []*Replica // of Config.Replicas
	turn   atomic.Uint64
	marked sync.Map // by table, the last View whose layout has been marked as whole

	altering   atomic.Bool // see catalog.Announce
	ledger     *gate.Ledger
	deadlocks  *deadlock.Detector
	recovery   cluster.Recovery
	background sync.WaitGroup
	running    context.Context // ends when the Router is closed
	stop       context.CancelFunc
	mu         sync.Mutex // orders new work and new pools with the end of running
}

func newRouter(config Config) *Router {
	r := &Router{Config: config}
	// New fails only for a size below 1.
	r.schemas.known, _ = lru.New[schemaKey, *cachedSchema](maxTables)
	r.sequences, _ = lru.New[uint64, *engine.Sequence](maxTables)
	r.zones, _ = lru.New[string, layout.Zone](maxTables)
	r.shortPlans, _ = lru.New[planKey, *planned](shortPlans)
	r.longPlans, _ = lru.New[planKey, *planned](longPlans)
	return r
}

// Open reads the catalog and checks the configuration against it.
func Open(ctx context.Context, config Config) (*Router, error) {
	r := newRouter(config)
	r.running, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	main := &entrance{pool: config.Pool, wrap: r.connOf, onClose: r.close}
	r.db = main.open()
	if err := r.start(ctx, main); err != nil {
		r.Config.OnClose = nil
		return nil, errors.Join(err, r.db.Close())
	}
	return r, nil
}

func (r *Router) connOf(s *session.Session) driver.Conn { return &conn{router: r, session: s} }

func (r *Router) start(ctx context.Context, main *entrance) (err error) {
	tables := lists.Map(r.Config.Tables, func(table catalog.Configured) string { return table.Wanted.Table })
	r.watch = sqltext.NewWatchlist(tables...)
	load := func(ctx context.Context, tables ...string) (map[string]catalog.Entry, error) {
		return catalog.Load(ctx, r.Config.Cluster.Main(), tables...)
	}
	if r.Config.Keyspace != nil {
		load = r.Config.Keyspace.Load
	}
	r.catalog = catalog.NewCache(catalog.CacheConfig{
		Tables: r.Config.Tables, Require: r.Config.Cluster.Require, Logger: r.Config.Logger, Load: load,
		Changed: func(ctx context.Context, table string) {
			r.Config.Telemetry.Reloaded(ctx, table)
			r.schemas.forget(table)
			if len(r.Config.Replicas) > 0 && r.several() { // at once, as its replicas are passed over until then
				r.spawn(func(ctx context.Context) { markWhole(ctx, r) })
			}
		},
	})
	r.ledger, r.deadlocks = gate.NewLedger(r.Config.Cluster, r.Config.Logger), deadlock.New(r.Config.Cluster)
	r.sessions, err = session.NewFactory(ctx, session.Config{
		Routed: r.db, HasShards: r.catalog.HasShardsOn, HasReplicas: len(r.Config.Replicas) > 0 && r.Config.Keyspace == nil, Ledger: r.ledger, Deadlocks: r.deadlocks,
		Cluster: r.Config.Cluster, OneServerWrites: r.Config.OneServerWrites, Telemetry: r.Config.Telemetry, Epoch: r.catalog.Epoch, Spawn: r.spawn,
	})
	if err != nil {
		return err
	}
	main.sessions = r.sessions
	r.dispatcher = dispatch.New(dispatch.Config{
		Cluster: r.Config.Cluster, Catalog: r.catalog, Sessions: r.sessions, Watch: r.watch, DDL: r.DDLConfig, Route: r.route,
		Keyspace: r.Config.Keyspace,
	})
	if err := r.catalog.Reload(ctx); err != nil {
		return err
	}
	if r.Config.Keyspace != nil {
		r.steward = onVitess{}
	} else {
		r.health, err = health.Start(ctx, health.Config{
			Cluster: r.Config.Cluster, Catalog: r.catalog, Logger: r.Config.Logger, SchemaVersion: r.schemas.version.Load, Spawn: r.spawn,
		}, r.several() && !r.Config.OneServerWrites)
		if err != nil {
			return err
		}
		r.steward = onShards{r.health}
	}
	startUpkeep(ctx, r)
	if r.sets, err = openSets(r); err != nil {
		return err
	}
	return r.Config.Telemetry.Watch(r.levels)
}

func (r *Router) several() bool { return len(r.Config.Cluster.Servers) > 1 }

// spawn starts work that Close ends and waits for.
func (r *Router) spawn(work func(context.Context)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running.Err() == nil {
		r.background.Go(func() { work(r.running) })
	}
}

// DB returns the pool whose statements are routed.
func (r *Router) DB() *sql.DB { return r.db }

// DDLConfig returns what a migration needs of this process.
func (r *Router) DDLConfig() ddl.Config {
	env := r.sessions.Env()
	return ddl.Config{
		Cluster: r.Config.Cluster, Catalog: r.catalog, Logger: r.Config.Logger, Changed: r.schemas.forgetAll, Borrow: r.borrow,
		Mode: env.Mode, Strict: env.Strict, FoldCase: env.FoldCase,
	}
}

// Table returns what is known of a configured table, or nil for any other.
func (r *Router) Table(name string) *catalog.View {
	return r.catalog.Find(name, r.sessions.Env().FoldCase)
}

// close runs when the Router's pool is closed.
func (r *Router) close() error {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	err := r.pools.close()
	r.background.Wait()
	if r.sessions != nil {
		err = errors.Join(err, r.sessions.Close())
	}
	err = errors.Join(err, r.Config.Telemetry.Close())
	if r.Config.OnClose != nil {
		err = errors.Join(err, r.Config.OnClose())
	}
	return err
}

// borrow returns a Loan from the session behind one of the pool's connections or transactions. For nil,
// that is the one which the pool would use next, or a new one if none is free. The caller must End it.
func (r *Router) borrow(ctx context.Context, from ddl.Conn) (ddl.Loan, error) {
	loan := r.sessions.NewLoan()
	if from == nil {
		if r.db.Stats().Idle == 0 {
			return loan, nil
		}
		from = r.db
	}
	if err := visitSession(ctx, from, func(s *session.Session) error { return loan.From(ctx, s) }); err != nil {
		return nil, fmt.Errorf("shard: read the session's settings: %w", err)
	}
	return loan, nil
}
