package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"time"
)

const ownIdleTime = time.Minute

// Own is a small pool beside a caller's. It starts nothing until first used,
// and stops working when either pool is closed.
type Own struct {
	parent    *sql.DB
	connector driver.Connector
	size      int

	mu     sync.Mutex
	db     *sql.DB
	closed bool
}

// NewOwn returns a pool of at most size connections to parent's database. Each
// has autocommit on, whatever the DSN says, and has run the setup statements.
func NewOwn(parent *sql.DB, size int, setup ...string) (*Own, error) {
	connector, err := Physical(parent)
	if err != nil {
		return nil, err
	}
	setup = append([]string{"SET autocommit = 1, sql_select_limit = 18446744073709551615, sql_safe_updates = 0"}, setup...)
	return &Own{parent: parent, connector: prepared{connector, setup}, size: size}, nil
}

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

// prepared runs setup statements on each new connection.
type prepared struct {
	driver.Connector
	setup []string
}

func (p prepared) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	execer, ok := conn.(driver.ExecerContext)
	if !ok {
		return nil, errors.Join(errors.New("the driver's connections lack ExecContext"), conn.Close())
	}
	for _, statement := range p.setup {
		if _, err := execer.ExecContext(ctx, statement, nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}
