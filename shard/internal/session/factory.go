// Package session chooses the connection for each statement, and makes several connections act as one.
//
// A Session is one connection as the caller sees it. Behind it is a serverConn to each server
// that it has used. The one to the main server is the caller's own: SET, USE and statements on
// unsharded tables go there unchanged. The others are borrowed, and copy its settings. A Transaction has a branch
// on each server that it has used, and commits on all or on none. A Call is one statement of the
// caller's; the engine sends that statement's physical statements through it.
//
// A session on a replica has a Factory of its own, which dials that in place of the server.
//
// A connection whose state is not known is closed and never used again, so half a statement is never committed.
package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/deadlock"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/gate"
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
	// Routed is the pool whose connections the sessions are. Only its limits are used.
	Routed *sql.DB
	// HasShards reports whether a server holds shards of a configured table.
	HasShards func(server string) bool
	// HasReplicas is true if some Factory will follow the settings of the first.
	HasReplicas bool
	Ledger      *gate.Ledger
	Deadlocks   *deadlock.Detector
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
	// primary, if set, has the settings and the Env of its sessions, which then have no connection that is the caller's.
	primary *Factory
	// pulses has, by server, that of the replica which it dials.
	pulses []*cluster.Pulse
	// These three are by server. One that its sessions do not reach has no connector.
	connectors []driver.Connector
	budgets    []budget
	stocks     []stocks

	contended  sync.Map // by table, the clock's time until which its transactions take turns
	env        atomic.Pointer[plan.Env]
	defaults   atomic.Pointer[settingsVersion]
	defaultsAt clock.Mark // when the defaults were last asked for
}

// stocks has those of one server.
type stocks struct{ own, dirty, scratch *stock }

// withStocks completes a Factory. Those of shared, if it is not nil, serve for the further servers.
func (f *Factory) withStocks(shared *Factory) *Factory {
	for i, server := range f.config.Cluster.Servers {
		if shared != nil && i > 0 {
			f.stocks = append(f.stocks, shared.stocks[i])
		} else {
			f.stocks = append(f.stocks, stocks{newStock(f, server, 0), newStock(f, server, plan.Dirty), newStock(f, server, plan.Scratch)})
		}
	}
	return f
}

func (f *Factory) ownStocks(yield func(*stock) bool) {
	for _, of := range f.stocks {
		for _, k := range []*stock{of.own, of.dirty, of.scratch} {
			if k.factory == f && !yield(k) {
				return
			}
		}
	}
}

// FollowLimits copies limits that the caller has set on its pools since the last connection was made.
func (f *Factory) FollowLimits() {
	for k := range f.ownStocks {
		k.followLimits()
	}
}

// Close ends the connections that no session has borrowed, and each of the others when it comes back.
func (f *Factory) Close() (err error) {
	for k := range f.ownStocks {
		err = errors.Join(err, k.db.Close())
	}
	return err
}

// NewFactory connects to the main server once, to learn the settings of a new session. The caller must Close it.
func NewFactory(ctx context.Context, config Config) (*Factory, error) {
	servers := config.Cluster.Servers
	f := &Factory{config: config, several: len(servers) > 1, budgets: make([]budget, len(servers))}
	for i, server := range servers {
		connector, err := sqlpool.CountingLike(server.Connector, servers[0].Connector)
		if err != nil {
			return nil, server.Failed(err)
		}
		f.connectors, f.budgets[i].server = append(f.connectors, connector), server
	}
	return f.withStocks(nil).learnOrClose(ctx)
}

// Through returns a Factory whose sessions dial the main server as another pool does, with its account and settings.
func (f *Factory) Through(ctx context.Context, pool *sql.DB) (*Factory, error) {
	connector, err := sqlpool.Physical(pool)
	if err != nil {
		return nil, err
	}
	connectors := append([]driver.Connector{connector}, f.connectors[1:]...)
	return (&Factory{config: f.config, several: f.several, keepsAll: true, connectors: connectors, budgets: f.budgets}).withStocks(f).learnOrClose(ctx)
}

func (f *Factory) learnOrClose(ctx context.Context) (*Factory, error) {
	if err := f.learn(ctx); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Factory) learn(ctx context.Context) error {
	s := f.New()
	defer s.Close()
	main, err := s.mainConn(ctx)
	if err != nil {
		return fmt.Errorf("shard: connect: %w", err)
	}
	env, _, err := readEnv(ctx, main)
	if err != nil {
		return fmt.Errorf("shard: read the session's settings: %w", err)
	}
	env.Home = env.Current
	switch {
	case env.Home == "":
		return errors.New("shard: the connection has no default database; name one in the DSN")
	case env.CutsResults:
		return errSelectLimit
	}
	f.env.Store(&env)
	f.keepsAll = f.keepsAll || env.Vitess // where preparing can take three round trips
	if f.several || f.config.HasReplicas {
		if _, err := s.sync.current(ctx); err != nil {
			return fmt.Errorf("shard: read the session's settings: %w", err)
		}
	}
	return nil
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
// Nor does it dial a replica, as only a statement can give that up when it stalls.
func (f *Factory) Connect(ctx context.Context) (*Session, error) {
	s := f.New()
	if f.several || f.replica {
		f.FollowLimits()
		return s, nil
	}
	_, err := s.mainConn(ctx)
	return s, err
}

// Env returns the settings of a new session that decide what SQL text means.
func (f *Factory) Env() plan.Env { return *cmp.Or(f.primary, f).env.Load() }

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
			if _, err := s.mainConn(ctx); err == nil { // if it fails, the old ones serve
				_, _ = s.sync.current(ctx)
			}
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

// pulse returns that of what the sessions dial for a server. It is nil if they dial nothing.
func (f *Factory) pulse(server *cluster.Server) *cluster.Pulse {
	if f.replica {
		return f.pulses[server.Index]
	}
	return &server.Pulse
}

// unlessSilent returns a context for work that can do without a server.
func (f *Factory) unlessSilent(ctx context.Context, server *cluster.Server) (context.Context, context.CancelFunc) {
	if pulse := f.pulse(server); pulse != nil {
		return pulse.UnlessSilent(ctx)
	}
	return ctx, func() {}
}

// Uncommitted runs a query for one integer outside every session. It sees rows that are not
// committed yet. NULL is 0. If the answer is optional, it does not wait for a server that is silent.
func (f *Factory) Uncommitted(ctx context.Context, name, query string, optional bool) (int64, error) {
	server := f.config.Cluster.Server(name)
	if optional {
		var cancel context.CancelFunc
		ctx, cancel = f.unlessSilent(ctx, server)
		defer cancel()
	}
	db, err := server.Dirty()
	var number sql.NullInt64
	if err == nil {
		err = db.QueryRowContext(ctx, query).Scan(&number)
	}
	return number.Int64, server.Failed(fault.Queued(err))
}
