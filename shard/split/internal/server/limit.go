package server

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"time"

	replica "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

const (
	// LeastConnections serves one database: the table's lock, the binlog, the catalog's pool and one worker.
	LeastConnections = 4
	// smallestPool has the lock's connection and one to work with.
	smallestPool = 2

	connectWait = 30 * time.Second
	connectPoll = 10 * time.Millisecond
)

// full are the errors of a server, and of an account, with too many connections.
var full = []uint16{1040, 1203, 1226}

// A poolSet is pools that may count against one limit on connections. That limit is learned only
// when a server refuses a connection, because other programs take a changing share of it.
type poolSet struct {
	mu    sync.Mutex
	pools []*sql.DB
}

func (r *poolSet) add(db *sql.DB) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pools = append(r.pools, db)
}

// closeIdle gives back the connections that are not in use.
func (r *poolSet) closeIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, db := range r.pools {
		db.SetMaxIdleConns(0)
		db.SetMaxIdleConns(MaxConnections)
	}
}

// shrink lowers the limit of each of the server's pools to below what it holds.
// A pool over its limit closes the next connection that comes back to it.
func (s *Server) shrink() {
	for _, db := range []*sql.DB{s.DB, s.Rows, s.Dirty} {
		stats := db.Stats()
		if stats.OpenConnections > 0 {
			db.SetMaxOpenConns(max(min(stats.OpenConnections-1, stats.MaxOpenConnections), smallestPool))
		}
	}
}

// Connect calls connect, and again while the server has no room for another
// connection. It makes room by having this process work with fewer.
func (s *Server) Connect(ctx context.Context, connect func() error) error {
	err := connect()
	if !isFull(err) || !s.opened.Load() { // at first this process has nothing to give up
		return err
	}
	s.shrink()
	for deadline := time.Now().Add(connectWait); isFull(err) && time.Now().Before(deadline); err = connect() {
		s.pools.closeIdle()
		if err := pause.For(ctx, connectPoll); err != nil {
			return err
		}
	}
	return err
}

func isFull(err error) bool {
	ofBinlog, ok := errors.AsType[*replica.MyError](err)
	return fault.Is(err, full...) || ok && slices.Contains(full, ofBinlog.Code)
}

// retryingConnector connects through Server.Connect.
type retryingConnector struct {
	driver.Connector
	server *Server
}

func (p retryingConnector) Connect(ctx context.Context) (conn driver.Conn, err error) {
	err = p.server.Connect(ctx, func() (err error) {
		conn, err = p.Connector.Connect(ctx)
		return err
	})
	return conn, err
}
