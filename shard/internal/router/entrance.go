package router

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/session"
)

// An entrance is a routed pool that stands in for one of the caller's. It dials as that one does, and has its limits.
type entrance struct {
	pool     *sql.DB // the caller's
	db       *sql.DB
	sessions *session.Factory
	// wrap makes a session a connection of db.
	wrap func(*session.Session) driver.Conn
	// onClose, if set, runs when db is closed. It must close the sessions' Factory.
	onClose func() error

	mu     sync.Mutex
	limits sqlpool.Limits // of pool, when they were last copied
}

// open makes the routed pool, which dials nothing yet.
func (e *entrance) open() *sql.DB {
	e.db = sql.OpenDB(e)
	e.followLimits()
	return e.db
}

// followLimits copies settings that were made on the caller's own pool, even after open.
func (e *entrance) followLimits() {
	limits := sqlpool.LimitsOf(e.pool)
	e.mu.Lock()
	defer e.mu.Unlock()
	limits.ApplyChanges(e.limits, e.db)
	e.limits = limits
}

// Connect implements driver.Connector.
func (e *entrance) Connect(ctx context.Context) (driver.Conn, error) {
	if sqlpool.Closed(e.pool) {
		return nil, fmt.Errorf("sql: %w", sqlpool.ErrClosed)
	}
	e.followLimits()
	s, err := e.sessions.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return e.wrap(s), nil
}

// Driver implements driver.Connector.
func (e *entrance) Driver() driver.Driver { return e.Physical().Driver() }

// Physical implements sqlpool.Wrapper. On Vitess it is behind the Gate too.
func (e *entrance) Physical() driver.Connector {
	connector, _ := sqlpool.Physical(e.pool) // no entrance is made for a pool that hides it
	return connector
}

// Close is called by database/sql when the routed pool is closed.
func (e *entrance) Close() error {
	if e.onClose == nil {
		return nil
	}
	return e.onClose()
}
