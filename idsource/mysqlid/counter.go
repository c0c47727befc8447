package mysqlid

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/internal/marks"
	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
	"github.com/gormshard/gormshard/idsource/internal/request"
)

const counterDefinition = `idname VARCHAR(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY,
	id BIGINT NOT NULL`

// CounterOptions configure a Counter. The zero value is the default.
type CounterOptions struct {
	// Table holds the counters; the default is auto_id.
	Table string

	// Start gives the lowest ID of a name; the default is 1. It never lowers a
	// sequence that is further on.
	Start map[string]int64

	// Logger takes warnings about the server; the default is slog's.
	Logger *slog.Logger
}

// A Counter is an idsource.Source that keeps the last ID of each name in a row
// of the table auto_id(idname, id), and moves it in a transaction of its own.
// The IDs of one call are consecutive.
type Counter struct {
	server *mysqldb.Server
	table  string
	starts startValues
	limits atomic.Pointer[counterLimits] // nil until the table has been checked
	seen   marks.Highest
}

// counterLimits are the highest ID and the longest name that the table's columns can hold.
type counterLimits struct {
	id, nameChars int64
	nameEncoding  string
}

// NewCounter returns a Counter in db's database. It does no I/O, and options
// may be nil.
func NewCounter(db *sql.DB, options *CounterOptions) (*Counter, error) {
	options = cmp.Or(options, &CounterOptions{})
	table := cmp.Or(options.Table, "auto_id")
	starts, errStart := newStartValues(options.Start)
	server, errServer := mysqldb.New(db, options.Logger)
	if err := cmp.Or(errServer, errStart, mysqldb.CheckTableName(table)); err != nil {
		return nil, fmt.Errorf("mysqlid: new counter: %w", err)
	}
	return &Counter{server: server, table: table, starts: starts}, nil
}

// Reserve returns the next n IDs of name.
func (c *Counter) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	if err := request.CheckCount(ctx, name, n); err != nil {
		return nil, request.Failed("mysqlid: reserve", name, err)
	}
	last, err := c.move(ctx, name, 0, int64(n))
	if err != nil {
		return nil, request.Failed("mysqlid: reserve", name, err)
	}
	return request.After(last-int64(n), n), nil
}

// AdvancePast makes every later ID of name greater than id.
func (c *Counter) AdvancePast(ctx context.Context, name string, id int64) error {
	err := request.Check(ctx, name)
	if err == nil {
		_, err = c.move(ctx, name, id, 0)
	}
	return request.Failed("mysqlid: advance", name, err)
}

// Tables implements idsource.Storer.
func (c *Counter) Tables(string) []idsource.Table {
	return []idsource.Table{c.server.Table(c.table, counterDefinition)}
}

// Close ends the Counter's connections. The *sql.DB stays open.
func (c *Counter) Close() error { return c.server.Close() }

// move lifts the counter to floor, adds n, and returns its new value.
func (c *Counter) move(ctx context.Context, name string, floor, n int64) (last int64, err error) {
	floor = max(floor, c.starts.before(name))
	err = repairing(func() error {
		limits, err := c.limitsFor(ctx, name)
		if err != nil {
			return err
		}
		var lost bool
		err = c.server.Transact(ctx, func(conn *sql.Conn) error {
			// Read the mark before locking the row. It is then from an earlier commit, so a lower row
			// has been reset.
			seen := c.seen.Of(name)
			stored, key, err := c.lock(ctx, conn, name)
			lost = !stored.Valid || stored.V < seen
			if lost || err != nil {
				return err
			}
			last = max(stored.V, floor)
			if last > limits.id-n {
				c.limits.Store(nil) // the column may be widened before the next call
				return exhausted(c.table, limits.id)
			}
			last += n
			if last != stored.V {
				_, err = conn.ExecContext(ctx, fmt.Sprintf("UPDATE %s SET id = %d WHERE idname = %s", mysqldb.Quote(c.table), last, key))
			}
			return err
		})
		if err == nil && lost {
			return errLost
		}
		return err
	}, func() error { return c.repair(ctx, name) })
	if err != nil {
		return 0, err
	}
	c.seen.Raise(name, last)
	return last, nil
}

// lock locks the row of name and returns its value. It also returns the name as an SQL literal, because
// an UPDATE without placeholders is not prepared, which saves a round trip while the row is locked.
func (c *Counter) lock(ctx context.Context, conn *sql.Conn, name string) (stored sql.Null[int64], key string, err error) {
	var charset, digits string
	// LEAST keeps an unsigned column within int64.
	err = conn.QueryRowContext(ctx, "SELECT LEAST(id, 9223372036854775807), CHARSET(idname), HEX(idname) FROM "+mysqldb.Quote(c.table)+
		" WHERE idname = ? FOR UPDATE", name).Scan(&stored, &charset, &digits)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return stored, fmt.Sprintf("_%s X'%s'", charset, digits), err
}

// repair creates the row, or raises it above the IDs in use. It runs outside the transaction that
// found no row: such transactions each hold a gap lock, and would deadlock if they inserted.
func (c *Counter) repair(ctx context.Context, name string) error {
	c.limits.Store(nil)
	limits, err := c.limitsFor(ctx, name)
	if err != nil {
		return err
	}
	floor, err := resumePoint(ctx, &c.seen, name, 0)
	if err != nil {
		return err
	}
	if floor > limits.id {
		return exhausted(c.table, limits.id)
	}
	_, err = c.server.Exec(ctx, "INSERT INTO "+mysqldb.Quote(c.table)+
		" (idname, id) VALUES (?, ?) ON DUPLICATE KEY UPDATE id = GREATEST(COALESCE(id, 0), ?)", name, floor, floor)
	return err
}

func (c *Counter) limitsFor(ctx context.Context, name string) (*counterLimits, error) {
	limits := c.limits.Load()
	chars := int64(utf8.RuneCountInString(name))
	if limits == nil || chars > limits.nameChars {
		var err error
		if limits, err = c.checkTable(ctx); err != nil {
			return nil, err
		}
		c.limits.Store(limits)
	}
	if chars > limits.nameChars {
		return nil, fmt.Errorf("column %s.idname holds %d characters; widen it or use a shorter name", c.table, limits.nameChars)
	}
	return limits, nil
}

func (c *Counter) checkTable(ctx context.Context) (*counterLimits, error) {
	table, err := c.server.Ensure(ctx, c.table, counterDefinition)
	if err != nil {
		return nil, err
	}
	idname := table.Columns["idname"]
	limits := &counterLimits{id: table.Columns["id"].MaxInt, nameChars: idname.MaxChars, nameEncoding: idname.Encoding}
	if limits.id == 0 || limits.nameChars == 0 {
		return nil, fmt.Errorf("table %s needs a string column idname and an integer column id; name another in CounterOptions.Table", c.table)
	}
	keyed := false
	for key, columns := range table.UniqueKeys {
		switch {
		case slices.Equal(columns, []string{"idname"}):
			keyed = true
		case slices.Equal(columns, []string{"id"}):
			return nil, fmt.Errorf("table %s has the unique key %s on id, so two names could not reach the same number; drop that key", c.table, key)
		}
	}
	if !keyed {
		return nil, fmt.Errorf("table %s has no unique key on idname, so a name could get two counters; run ALTER TABLE %s ADD UNIQUE (idname)",
			c.table, mysqldb.Quote(c.table))
	}
	return limits, nil
}
