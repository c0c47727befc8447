package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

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
	inner, ok := conn.(contextConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("the driver's connection %T does not take contexts", conn), conn.Close())
	}
	for _, statement := range c.setup {
		if _, err := inner.ExecContext(ctx, statement, nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return &ownConn{contextConn: inner, pool: c.pool, generation: generation, checkedAt: time.Now()}, nil
}

type contextConn interface {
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
	contextConn
	pool       *Own
	generation uint64
	checkedAt  time.Time
}

func (c *ownConn) IsValid() bool {
	validator, ok := c.contextConn.(driver.Validator)
	return c.generation == c.pool.generation.Load() && (!ok || validator.IsValid())
}

func (c *ownConn) ResetSession(ctx context.Context) error {
	resetter, ok := c.contextConn.(driver.SessionResetter)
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

func (c *ownConn) Ping(ctx context.Context) error {
	if pinger, ok := c.contextConn.(driver.Pinger); ok {
		return pinger.Ping(ctx)
	}
	return nil
}

func (c *ownConn) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := c.contextConn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}
