package cluster

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

const ownConnections = 4

// A Server is one database on one MySQL server.
type Server struct {
	Name      string
	Index     int // in Cluster.Servers
	Connector driver.Connector

	own, dirty *sqlpool.Own
	// Both are nil until the identity has been verified.
	tag     atomic.Pointer[xa.Tag]
	cluster atomic.Pointer[string]

	database atomic.Pointer[string] // nil until it has been asked for
}

func newServer(name string, index int, pool *sql.DB) (*Server, error) {
	connector, err := sqlpool.Physical(pool)
	if err != nil {
		return nil, err
	}
	const settings = "SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', timestamp = DEFAULT"
	const writable = "SET SESSION TRANSACTION READ WRITE"
	own, errOwn := sqlpool.NewOwn(pool, ownConnections, writable, sqlpool.ReadCommitted, settings+", innodb_lock_wait_timeout = 1")
	dirty, errDirty := sqlpool.NewOwn(pool, ownConnections, writable+", ISOLATION LEVEL READ UNCOMMITTED", settings)
	return &Server{Name: name, Index: index, Connector: connector, own: own, dirty: dirty}, errors.Join(errOwn, errDirty)
}

// DB returns a small pool for bookkeeping, outside the caller's transactions and
// limits. It waits a second at most for a row lock.
func (s *Server) DB() (*sql.DB, error) {
	db, err := s.own.DB()
	return db, s.Failed(err)
}

// Dirty is like DB, but its queries also see rows that are not committed yet.
func (s *Server) Dirty() (*sql.DB, error) {
	db, err := s.dirty.DB()
	return db, s.Failed(err)
}

// End kills a session that this process has hung up on, if the server still has it.
func (s *Server) End(ctx context.Context, session xa.Session) error {
	db, err := s.DB()
	if err != nil {
		return err
	}
	var id sql.NullInt64
	if err = db.QueryRowContext(ctx, "SELECT IS_USED_LOCK(?)", session.Lock()).Scan(&id); err == nil && id.Valid {
		_, err = db.ExecContext(ctx, "KILL "+strconv.FormatInt(id.Int64, 10))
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
