package sqlpool

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// Independent undoes the settings, from a DSN or the server's defaults, that would
// leave a connection's bookkeeping uncommitted, cut it short or refuse it.
const Independent = "SET autocommit = 1, completion_type = 0, sql_select_limit = 18446744073709551615, " +
	"sql_safe_updates = 0, sql_big_selects = 1, sql_auto_is_null = 0 " +
	"/*!50708 , max_execution_time = 0 */ /*M!100101 , max_statement_time = 0 */"

const (
	ownIdleTime = time.Minute
	// wait_timeout exceeds ownIdleTime, so that the pool drops an idle connection before the server does.
	// Results use the client's character set, so that the caller's table names come back as they were sent.
	ownSession = Independent + ", wait_timeout = CAST(GREATEST(@@wait_timeout, 150) AS UNSIGNED), " +
		"character_set_connection = @@character_set_client, character_set_results = @@character_set_client"
)

// Own is a small pool beside a caller's. It starts nothing until first used,
// and stops working when either pool is closed.
type Own struct {
	parent     *sql.DB
	connector  driver.Connector
	size       int
	generation atomic.Uint64 // counts the calls of Renew

	mu     sync.Mutex
	db     *sql.DB
	closed bool
}

// NewOwn returns a pool of at most size connections to parent's database. Each
// has run Independent and then the setup statements. The pool follows a failover.
func NewOwn(parent *sql.DB, size int, setup ...string) (*Own, error) {
	connector, err := Physical(parent)
	if err != nil {
		return nil, err
	}
	o := &Own{parent: parent, size: size}
	o.connector = ownConnector{connector, append([]string{ownSession}, setup...), o}
	return o, nil
}

// Renew makes later work use connections that are dialled from now on.
func (o *Own) Renew() { o.generation.Add(1) }

// DB returns the pool. Callers ask again for each piece of work.
func (o *Own) DB() (*sql.DB, error) {
	if Closed(o.parent) {
		return nil, errors.Join(ErrClosed, o.Close())
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, ErrClosed
	}
	if o.db == nil {
		o.db = sql.OpenDB(o.connector)
		o.db.SetMaxOpenConns(o.size)
		o.db.SetMaxIdleConns(o.size)
		o.db.SetConnMaxIdleTime(ownIdleTime)
		o.db.SetConnMaxLifetime(LimitsOf(o.parent).maxLifetime)
	}
	return o.db, nil
}

// Close ends the pool's connections. It leaves the parent open.
func (o *Own) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	if o.db == nil {
		return nil
	}
	return o.db.Close()
}
