package router

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

// A program may have more pools than the one that GORM was opened with, as dbresolver gives it. A source is
// one for writes. If it leads to the main database it gets an entrance, and so does each of its replicas.

// ErrOtherDatabase reports a source that does not lead to the main database.
var ErrOtherDatabase = errors.New("it leads to another database")

// errOtherServer is for a database with the main one's name. That may be a passing state of a failover.
var errOtherServer = fmt.Errorf("%w", ErrOtherDatabase)

const (
	probeTimeout = 10 * time.Second
	// probeInterval is how often a source is asked again, unless its answer cannot change.
	probeInterval = 5 * time.Second
)

// pools holds what is known of the caller's other pools.
type pools struct {
	sources  sync.Map // *sql.DB to *source
	replicas sync.Map // *sql.DB to *Replica
	// opened has the routed pools of both as its keys. Router.mu guards additions.
	opened sync.Map
}

// A source is routed, or has a reason why not.
type source struct {
	routed  atomic.Pointer[sql.DB]
	refusal atomic.Pointer[error]
	askedAt clock.Mark
}

// Routes reports whether a pool is one of the Router's own.
func (r *Router) Routes(pool *sql.DB) bool {
	if pool == r.db {
		return true
	}
	_, opened := r.pools.opened.Load(pool)
	return opened
}

// Source returns the routed pool that stands in for a source, or why none can.
func (r *Router) Source(ctx context.Context, pool *sql.DB) (*sql.DB, error) {
	if pool == r.Config.Pool {
		return r.db, nil
	} else if r.Routes(pool) {
		return pool, nil
	}
	known, ok := r.pools.sources.Load(pool)
	if !ok {
		known, _ = r.pools.sources.LoadOrStore(pool, &source{})
	}
	s := known.(*source)
	if routed := s.routed.Load(); routed != nil {
		return routed, nil
	}
	refusal := s.refusal.Load()
	if refusal == nil || !errors.Is(*refusal, ErrOtherDatabase) && s.askedAt.Renew(catalog.RefreshInterval) {
		return r.probe(ctx, pool, s)
	}
	if errors.Is(*refusal, errOtherServer) && s.askedAt.Renew(probeInterval) { // that database's own statements must not wait for it
		r.spawn(func(ctx context.Context) { _, _ = r.probe(ctx, pool, s) })
	}
	return nil, *refusal
}

// probe finds out where a source leads, and records that.
func (r *Router) probe(ctx context.Context, pool *sql.DB, s *source) (*sql.DB, error) {
	e, err := r.enter(ctx, pool)
	if err != nil {
		if ctx.Err() == nil {
			s.askedAt.Set(clock.Now())
			s.refusal.Store(&err)
		}
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if routed := s.routed.Load(); routed != nil { // another probe came first
		return routed, e.Close()
	}
	if err := r.openPool(e); err != nil {
		return nil, err
	}
	s.routed.Store(e.db)
	return e.db, nil
}

// WhyUnrouted returns the error that Source has last given for a pool, or nil.
func (r *Router) WhyUnrouted(pool *sql.DB) error {
	if known, ok := r.pools.sources.Load(pool); ok && known.(*source).refusal.Load() != nil {
		return *known.(*source).refusal.Load()
	}
	return nil
}

// enter returns the entrance for a source, if that leads to the main database.
func (r *Router) enter(ctx context.Context, pool *sql.DB) (*entrance, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	// A server that is still there after it has failed this query is not MySQL.
	var database sql.NullString
	if err = conn.QueryRowContext(ctx, "SELECT DATABASE() LIMIT 1").Scan(&database); err != nil && fault.Server(err) == nil {
		err = conn.PingContext(ctx)
	}
	_ = conn.Close() // fails only if an error has closed it
	if err == nil && r.Config.Keyspace != nil {
		return enterKeyspace(ctx, r, pool, database.String)
	}
	if env := r.sessions.Env(); err != nil || !env.SameName(database.String, env.Home) {
		return nil, cmp.Or(err, ErrOtherDatabase)
	}
	if same, err := r.Config.Cluster.Main().IsReachedBy(ctx, pool); err != nil {
		return nil, err
	} else if !same {
		return nil, errOtherServer
	}
	sessions, err := r.sessions.Through(ctx, pool)
	return &entrance{pool: pool, sessions: sessions, wrap: r.connOf, onClose: sessions.Close}, err
}

// KnownReplica returns what Replica has returned for a pool, or nil.
func (r *Router) KnownReplica(pool *sql.DB) *Replica {
	known, _ := r.pools.replicas.Load(pool)
	replica, _ := known.(*Replica)
	return replica
}

// Replica returns the Replica that stands in for a pool. primary is a pool from Source. It does no I/O.
func (r *Router) Replica(pool, primary *sql.DB) (*Replica, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.KnownReplica(pool); known != nil {
		return known, nil
	}
	replica, err := newReplica(r, pool, primary)
	if err == nil {
		err = r.openPool(replica.entrance)
	}
	if err != nil {
		return nil, err
	}
	r.pools.replicas.Store(pool, replica)
	return replica, nil
}

// openPool opens an entrance that is closed with the Router. The caller holds r.mu.
func (r *Router) openPool(e *entrance) error {
	if r.running.Err() != nil {
		return errors.Join(fmt.Errorf("sql: %w", sqlpool.ErrClosed), e.Close())
	}
	r.pools.opened.Store(e.open(), nil)
	return nil
}

func (p *pools) close() (err error) {
	for db := range p.opened.Range {
		err = errors.Join(err, db.(*sql.DB).Close())
	}
	return err
}

// FromReplica returns the pool for the next read that asks for a replica. It is nil if there is none.
func (r *Router) FromReplica() *Replica {
	if len(r.sets) == 0 {
		return nil
	}
	return r.sets[r.turn.Add(1)%uint64(len(r.sets))]
}
