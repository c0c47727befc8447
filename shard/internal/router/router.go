// Package router is the database/sql driver that GORM is given in place of the
// MySQL one. It sends each statement to the tables that its plan names.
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

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// Config configures a Router.
type Config struct {
	Pool    *sql.DB // the main server's, whose limits the Router's pool follows
	Cluster *cluster.Cluster
	Tables  []catalog.Configured
	// Strict refuses a statement that no key narrows, unless its Call allows it.
	Strict bool
	// OneServerWrites refuses a transaction's write to a second server.
	OneServerWrites bool
	Logger          *slog.Logger
	Telemetry       *telemetry.Telemetry
	// OnClose runs when the Router's pool is closed.
	OnClose func() error
}

// A Router is a driver.Connector, with the pool that was opened on it.
type Router struct {
	Config
	db      *sql.DB
	several bool // there is more than one server
	watch   *sqltext.Watchlist
	// fresh is the Env of the last new session, for those that have not reached the main server.
	fresh atomic.Pointer[plan.Env]
	// defaults are the settings of such a session, and defaultsAt when they were last asked for.
	defaults   atomic.Pointer[snapshot]
	defaultsAt atomic.Int64

	tables   tables
	schemas  schemas
	plans    plans
	prepared []budget // by server

	recovery   cluster.Recovery
	background sync.WaitGroup
	running    context.Context // ends when the Router is closed
	stop       context.CancelFunc

	mu     sync.Mutex
	limits sqlpool.Limits // of Pool, when they were last copied
}

// Open reads the catalog and checks the configuration against it.
func Open(ctx context.Context, config Config) (*Router, error) {
	r := &Router{Config: config, several: len(config.Cluster.Servers) > 1, plans: newPlans(), schemas: newSchemas()}
	r.prepared = make([]budget, len(config.Cluster.Servers))
	r.tables.init(config.Tables)
	r.watch = sqltext.NewWatchlist(r.tables.names...)
	r.running, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := r.start(ctx); err != nil {
		r.OnClose = nil
		return nil, errors.Join(err, r.Close())
	}
	r.db = sql.OpenDB(r)
	r.followLimits()
	if err := r.Telemetry.Watch(r.levels); err != nil {
		r.OnClose = nil
		return nil, errors.Join(err, r.db.Close())
	}
	if r.several {
		r.recovery.Cluster, r.recovery.Logger = r.Cluster, r.Logger
		r.spawn(r.recovery.Run)
	}
	return r, nil
}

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

// Env returns the settings of a new session.
func (r *Router) Env() plan.Env { return *r.fresh.Load() }

// followLimits copies settings that were made on the caller's own pool, even after Open.
func (r *Router) followLimits() {
	limits := sqlpool.LimitsOf(r.Pool)
	r.mu.Lock()
	defer r.mu.Unlock()
	limits.ApplyChanges(r.limits, r.db)
	r.limits = limits
}

// Connect implements driver.Connector. Of several servers each is dialled when
// first needed, so that one that is down stops only the statements that need it.
func (r *Router) Connect(ctx context.Context) (driver.Conn, error) {
	if sqlpool.Closed(r.Pool) {
		return nil, fmt.Errorf("sql: %w", sqlpool.ErrClosed)
	}
	r.followLimits()
	c := r.newConn()
	if !r.several {
		if _, err := c.link(ctx, r.Cluster.Main()); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Driver implements driver.Connector.
func (r *Router) Driver() driver.Driver { return r.Physical().Driver() }

// Physical implements sqlpool.Wrapper.
func (r *Router) Physical() driver.Connector { return r.Cluster.Main().Connector }

// Close is called by database/sql when the Router's pool is closed.
func (r *Router) Close() error {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.background.Wait()
	err := r.Telemetry.Close()
	if r.OnClose != nil {
		err = errors.Join(err, r.OnClose())
	}
	return err
}
