// Package session chooses the connection for each statement, and makes several connections act as one.
//
// A Session is one connection as the caller sees it. Behind it is a serverConn to each server
// that it has used. The one to the main server is the caller's own: SET, USE and statements on
// unsharded tables go there unchanged. The others copy its settings. A Transaction has a branch
// on each server that it has used, and commits on all or on none. A Call is one statement of the
// caller's; the engine sends that statement's physical statements through it.
//
// A session on a replica has a Factory of its own, which dials that in place of the server.
//
// A connection whose state is not known is closed and never used again, so half a statement is never committed.
package session

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// cleanupTimeout bounds work that must go on after the caller's context has ended.
const cleanupTimeout = 5 * time.Second

func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

// Config is what all the sessions of a process share.
type Config struct {
	Cluster *cluster.Cluster
	// OneServerWrites refuses a transaction's write to a second server.
	OneServerWrites bool
	Telemetry       *telemetry.Telemetry
	// Epoch counts the times that rows have moved to other shards.
	Epoch func() uint64
	// Spawn starts work in the background. Its context ends when the plugin is closed.
	Spawn func(work func(context.Context))
}

// A Factory makes sessions, and remembers what a new one is like. So a
// session can work on a further server while the main one is down.
type Factory struct {
	config  Config
	several bool // its sessions reach more than one server
	replica bool // they only read, from replicas
	// keepsAll is true if they keep even the statements on other tables prepared. They stand in for
	// a pool on which GORM's PrepareStmt would do that, and GORM's cache serves one pool alone.
	keepsAll bool
	// These two are by server. One that its sessions do not reach has no connector.
	connectors []driver.Connector
	budgets    []budget

	env        atomic.Pointer[plan.Env]
	defaults   atomic.Pointer[settingsVersion]
	defaultsAt clock.Mark // when the defaults were last asked for
}

// NewFactory connects to the main server once, to learn the settings of a new session.
func NewFactory(ctx context.Context, config Config) (*Factory, error) {
	servers := config.Cluster.Servers
	f := &Factory{config: config, several: len(servers) > 1, budgets: make([]budget, len(servers))}
	for i, server := range servers {
		f.connectors, f.budgets[i].server = append(f.connectors, server.Connector), server
	}
	return f.learn(ctx)
}

// Through returns a Factory whose sessions dial the main server as another pool does, with its account and settings.
func (f *Factory) Through(ctx context.Context, pool *sql.DB) (*Factory, error) {
	connector, err := sqlpool.Physical(pool)
	if err != nil {
		return nil, err
	}
	connectors := append([]driver.Connector{connector}, f.connectors[1:]...)
	return (&Factory{config: f.config, several: f.several, keepsAll: true, connectors: connectors, budgets: f.budgets}).learn(ctx)
}

func (f *Factory) learn(ctx context.Context) (*Factory, error) {
	s := f.New()
	defer s.Close()
	main, err := s.mainConn(ctx)
	if err != nil {
		return nil, fmt.Errorf("shard: connect: %w", err)
	}
	env, _, err := readEnv(ctx, main)
	if err != nil {
		return nil, fmt.Errorf("shard: read the session's settings: %w", err)
	}
	env.Home = env.Current
	switch {
	case env.Home == "":
		return nil, errors.New("shard: the connection has no default database; name one in the DSN")
	case env.CutsResults:
		return nil, errSelectLimit
	}
	f.env.Store(&env)
	f.keepsAll = f.keepsAll || env.Vitess // where preparing can take three round trips
	if f.several {
		if _, err := s.sync.current(ctx); err != nil {
			return nil, fmt.Errorf("shard: read the session's settings: %w", err)
		}
	}
	return f, nil
}

// New returns a session that dials each server when it first needs it.
func (f *Factory) New() *Session {
	n := len(f.budgets)
	s := &Session{factory: f, own: make([]*serverConn, n), dirty: make([]*serverConn, n), scratch: make([]*serverConn, n)}
	s.sync.session = s
	if defaults := f.defaults.Load(); defaults != nil {
		s.mayBeInTx = defaults.settings["autocommit"] == "0"
	}
	return s
}

// Connect is like New, but dials at once if there is only one server. With
// several it does not, so that one that is down stops only the statements that need it.
func (f *Factory) Connect(ctx context.Context) (*Session, error) {
	s := f.New()
	if f.several {
		return s, nil
	}
	_, err := s.mainConn(ctx)
	return s, err
}

// Env returns the settings of a new session that decide what SQL text means.
func (f *Factory) Env() plan.Env { return *f.env.Load() }

// defaultsLifetime is how long the settings of a new session are used before they are read again.
const defaultsLifetime = time.Minute

// defaultSettings returns the settings of a new session. It never waits for the main server, which may be down.
func (f *Factory) defaultSettings() *settingsVersion {
	if f.defaultsAt.Renew(defaultsLifetime) {
		f.config.Spawn(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
			defer cancel()
			s := f.New()
			defer s.Close()
			_, _ = s.mainConn(ctx) // dialling reads them; if it fails, the old ones serve
		})
	}
	return f.defaults.Load()
}

// CheckWrites returns the refusal that a transaction gets if it writes on these servers, in this order.
func (f *Factory) CheckWrites(servers ...string) error {
	for _, name := range servers {
		first, next := f.config.Cluster.Server(servers[0]), f.config.Cluster.Server(name)
		if f.config.OneServerWrites && next != first {
			return fault.New(fault.ErrUnsupported, "the transaction has written on server %s and would write on %s, "+
				"which Config.OneServerWrites refuses; use a transaction for each", first.Name, next.Name)
		}
	}
	return nil
}

// Uncommitted runs a query for one integer outside every session. It sees rows that are not committed yet. NULL is 0.
func (f *Factory) Uncommitted(ctx context.Context, name, query string) (int64, error) {
	server := f.config.Cluster.Server(name)
	db, err := server.Dirty()
	var number sql.NullInt64
	if err == nil {
		err = db.QueryRowContext(ctx, query).Scan(&number)
	}
	return number.Int64, server.Failed(fault.Queued(err))
}
