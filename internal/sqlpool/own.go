package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/internal/vschema"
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
	// OnVitess takes the place of the setup statements for a new connection to vtgate. Set it before the first use.
	OnVitess func(ctx context.Context, conn vschema.DB) error
	// IdleTime is how long a connection stays unused. Set it before the first use, if the setup lowers wait_timeout.
	IdleTime time.Duration

	parent     *sql.DB
	connector  driver.Connector
	size       int
	generation atomic.Uint64        // counts the calls of Renew
	vitess     atomic.Pointer[bool] // nil until a connection has been made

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
	o := &Own{IdleTime: ownIdleTime, parent: parent, size: size}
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
		o.db.SetConnMaxIdleTime(o.IdleTime)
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

// IsWritable is a query that gives 1 on a primary, and 0 on a replica or on a
// primary that a failover has demoted. Newer MariaDB spells the values as words.
const IsWritable = "SELECT CONCAT(@@read_only) IN ('0', 'OFF') AND CONCAT(@@innodb_read_only) IN ('0', 'OFF')"

// recheckAfter is how long a connection is used without asking IsWritable again,
// which spares a busy pool the round trip.
const recheckAfter = 250 * time.Millisecond

// ownConnector runs the setup statements on each new connection of an Own.
type ownConnector struct {
	driver.Connector
	setup []string
	pool  *Own
}

func (c ownConnector) Connect(ctx context.Context) (driver.Conn, error) {
	generation := c.pool.generation.Load()
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	inner, ok := conn.(Conn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the driver's connection %T does not take contexts", conn), conn.Close())
	}
	if err := Lend(inner, func(db *sql.DB) error { return c.setUp(ctx, db) }); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &ownConn{Conn: inner, pool: c.pool, generation: generation, checkedAt: time.Now()}, nil
}

// vitessSession is Independent for vtgate, which ignores or lacks the other variables there and has some of its own.
// A streamed statement does not report its LAST_INSERT_ID, and online DDL returns before the table exists.
const vitessSession = "SET autocommit = 1, sql_select_limit = DEFAULT, workload = 'oltp', ddl_strategy = 'direct', query_timeout = 0"

// setUp asks the first connection which kind of server the pool leads to.
func (c ownConnector) setUp(ctx context.Context, conn *sql.DB) error {
	if c.pool.vitess.Load() == nil {
		vitess, err := vschema.Detect(ctx, conn)
		if err != nil {
			return err
		}
		c.pool.vitess.Store(&vitess)
	}
	if *c.pool.vitess.Load() {
		if _, err := conn.ExecContext(ctx, vitessSession); err != nil || c.pool.OnVitess == nil {
			return err
		}
		return c.pool.OnVitess(ctx, conn)
	}
	for _, statement := range c.setup {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// A Conn is a connection of the MySQL driver, or of a wrapper around it, whose calls take contexts.
type Conn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

// An ownConn leaves its pool when its server is read-only. A failover moves the
// address to another server but need not close the connections to the old one, and
// those that only read would never notice. A new connection is used whatever its
// server says, as a program may be pointed at a replica on purpose.
type ownConn struct {
	Conn
	pool       *Own
	generation uint64
	checkedAt  time.Time
}

func (c *ownConn) IsValid() bool {
	validator, ok := c.Conn.(driver.Validator)
	return c.generation == c.pool.generation.Load() && (!ok || validator.IsValid())
}

func (c *ownConn) ResetSession(ctx context.Context) error {
	resetter, ok := c.Conn.(driver.SessionResetter)
	if !c.IsValid() || ok && resetter.ResetSession(ctx) != nil {
		return driver.ErrBadConn
	}
	if time.Since(c.checkedAt) < recheckAfter {
		return nil
	}
	writable, err := c.writable(ctx)
	if err == nil && !writable {
		c.pool.Renew() // its other connections are to the same server
	}
	if err != nil || !writable {
		return driver.ErrBadConn
	}
	c.checkedAt = time.Now()
	return nil
}

func (c *ownConn) writable(ctx context.Context) (bool, error) {
	rows, err := c.QueryContext(ctx, IsWritable, nil)
	if err != nil {
		return false, err
	}
	row := make([]driver.Value, 1)
	err = rows.Next(row)
	answer, _ := driver.Bool.ConvertValue(row[0]) // nil unless it is a boolean
	return answer == true, errors.Join(err, rows.Close())
}

func (c *ownConn) Ping(ctx context.Context) error { return Ping(ctx, c.Conn) }

// Ping checks a connection, if its driver can.
func Ping(ctx context.Context, conn Conn) error {
	if pinger, ok := conn.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

func (c *ownConn) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := c.Conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}
