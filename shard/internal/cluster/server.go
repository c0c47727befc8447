package cluster

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

// The most connections of each of a Server's pools.
const ownConnections, dirtyConnections, gateConnections = 3, 1, 2

// A process that stalls while it holds a gate closed holds up the commits of all. So the server soon ends such a connection.
const gateIdleTime, gateTimeout = 2 * time.Second, "5"

// A Server is one database on one MySQL server.
type Server struct {
	Name      string
	Index     int // in Cluster.Servers
	Connector driver.Connector
	// Pool is the caller's. Only its limits are used.
	Pool  *sql.DB
	Pulse Pulse

	own, dirty, gate *sqlpool.Own
	equipped         atomic.Bool
	// Both are nil until the identity has been verified.
	tag     atomic.Pointer[xa.Tag]
	cluster atomic.Pointer[string]

	database atomic.Pointer[string] // nil until it has been asked for
}

// QueueSeconds is the lock_wait_timeout of a connection that reads beside the caller's. See fault.ErrQueued.
const QueueSeconds = "2"

func newServer(name string, index int, pool *sql.DB) (*Server, error) {
	connector, err := sqlpool.Physical(pool)
	if err != nil {
		return nil, err
	}
	const settings = "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', timestamp = DEFAULT"
	const writable = "SET SESSION TRANSACTION READ WRITE"
	own, errOwn := sqlpool.NewOwn(pool, ownConnections, writable, sqlpool.ReadCommitted, settings+", innodb_lock_wait_timeout = 1")
	dirty, errDirty := sqlpool.NewOwn(pool, dirtyConnections, writable+", ISOLATION LEVEL READ UNCOMMITTED", settings+", lock_wait_timeout = "+QueueSeconds)
	gate, errGate := sqlpool.NewOwn(pool, gateConnections, writable+", ISOLATION LEVEL REPEATABLE READ", settings+", innodb_lock_wait_timeout = 1, wait_timeout = "+gateTimeout)
	if err := errors.Join(errOwn, errDirty, errGate); err != nil {
		return nil, err
	}
	gate.IdleTime = gateIdleTime
	dirty.OnVitess = func(ctx context.Context, conn vschema.DB) error {
		_, err := conn.ExecContext(ctx, "SET transaction_isolation = 'READ-UNCOMMITTED'")
		return err
	}
	return &Server{Name: name, Index: index, Connector: connector, Pool: pool, own: own, dirty: dirty, gate: gate}, nil
}

// DB returns a small pool for bookkeeping, outside the caller's transactions and
// limits. It waits a second at most for a row lock.
func (s *Server) DB() (*sql.DB, error) {
	db, err := s.own.DB()
	return db, s.Failed(err)
}

// QueryContext runs a query on the pool of DB. The caller names the server in the error: see Failed.
func (s *Server) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	db, err := s.own.DB()
	if err != nil {
		return nil, err
	}
	return db.QueryContext(ctx, query, args...)
}

// ExecContext is like QueryContext for a statement that gives no rows.
func (s *Server) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	db, err := s.own.DB()
	if err != nil {
		return nil, err
	}
	return db.ExecContext(ctx, query, args...)
}

// Dirty is like DB, but its queries also see rows that are not committed yet.
func (s *Server) Dirty() (*sql.DB, error) {
	db, err := s.dirty.DB()
	return db, s.Failed(err)
}

// Gate returns the pool for the locks of package gate.
func (s *Server) Gate() (*sql.DB, error) { return s.gate.DB() }

// RedialGate makes later locks go to where the server's address leads now.
func (s *Server) RedialGate() { s.gate.Renew() }

// End kills a session that this process has hung up on, if the server still has it.
func (s *Server) End(ctx context.Context, session xa.Session) error {
	var id sql.NullInt64
	err := sqlrows.Each(ctx, s, "SELECT IS_USED_LOCK(?)", []any{session.Lock()}, []any{&id}, func() {})
	if err == nil && id.Valid {
		_, err = s.ExecContext(ctx, "KILL "+strconv.FormatInt(id.Int64, 10))
	}
	return s.Failed(err)
}

// Failed adds the server's name to an error.
func (s *Server) Failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shard: server %s: %w", s.Name, err)
}

var errNotPrimary = errors.New("it is read-only, so in-doubt transactions wait until its address leads to the primary")

// onPrimary runs work on a connection whose server is writable both before and after.
//
// A demoted primary answers as of the failover: it lacks the later branches and decisions,
// and an administrator's account may still write there. Taking its word would
// prune a decision that is needed, or roll back half of a commit.
func (s *Server) onPrimary(ctx context.Context, work func(*sql.Conn) error) error {
	conn, err := s.primaryConn(ctx)
	if errors.Is(err, errNotPrimary) {
		s.own.Renew()
		conn, err = s.primaryConn(ctx)
	}
	if err != nil {
		return s.Failed(err)
	}
	defer conn.Close()
	if err = work(conn); err == nil {
		err = requireWritable(ctx, conn)
	}
	return s.Failed(err)
}

func (s *Server) primaryConn(ctx context.Context) (*sql.Conn, error) {
	db, err := s.own.DB()
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if err := requireWritable(ctx, conn); err != nil {
		_ = conn.Close() // fails only if the error has closed it
		return nil, err
	}
	return conn, nil
}

func requireWritable(ctx context.Context, conn *sql.Conn) error {
	var writable bool
	if err := conn.QueryRowContext(ctx, sqlpool.IsWritable).Scan(&writable); err != nil || writable {
		return err
	}
	return errNotPrimary
}

// Version returns the server's as a conditional comment has it, such as 80402.
func (s *Server) Version(ctx context.Context) (int, error) {
	printed, err := sqlrows.Strings(ctx, s, "SELECT VERSION()")
	var major, minor, patch int
	if err == nil {
		_, err = fmt.Sscanf(strings.Join(printed, ""), "%d.%d.%d", &major, &minor, &patch)
	}
	return major*10000 + minor*100 + patch, s.Failed(err)
}

// Facts are what cannot change while a server runs.
type Facts struct {
	MariaDB  bool
	FoldCase bool // the names of tables and databases compare without regard to letter case
}

// ReadFacts asks a server for its Facts.
func ReadFacts(ctx context.Context, db sqlrows.Querier) (f Facts, err error) {
	err = sqlrows.Each(ctx, db, "SELECT VERSION() LIKE '%MariaDB%', @@lower_case_table_names <> 0", nil, []any{&f.MariaDB, &f.FoldCase}, func() {})
	return f, err
}

// SameName reports whether two names mean the same table or database on the server.
func (f Facts) SameName(a, b string) bool { return a == b || f.FoldCase && strings.EqualFold(a, b) }
