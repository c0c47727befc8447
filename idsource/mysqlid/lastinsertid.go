package mysqlid

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"sync"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/internal/marks"
	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
	"github.com/gormshard/gormshard/idsource/internal/request"
)

const lastInsertIDDefinition = "one TINYINT NOT NULL DEFAULT 1 PRIMARY KEY, id BIGINT NOT NULL"

// LastInsertIDOptions configure a LastInsertID. The zero value is the default.
type LastInsertIDOptions struct {
	// Tables gives the table of a name, such as one that exists already. The
	// default is id_seq_<name>, or id_seq_<hash> if the name is not 1 to 57 of
	// the characters a-z, 0-9 and _.
	Tables map[string]string

	// Start gives the lowest ID of a name; the default is 1. It never lowers a
	// sequence that is further on.
	Start map[string]int64

	// Logger takes warnings about the server; the default is slog's.
	Logger *slog.Logger
}

// A LastInsertID is an idsource.Source that keeps the last ID of each name in a
// one-row table, and moves it with UPDATE .. SET id = LAST_INSERT_ID(id + n).
// It holds no lock between statements. The IDs of one call are consecutive.
type LastInsertID struct {
	server *mysqldb.Server
	tables map[string]string // of the names that do not use the default one
	starts startValues
	limits sync.Map      // table name to the highest int64 that it holds; set once the table has been checked
	seen   marks.Highest // by table
}

// NewLastInsertID returns a LastInsertID in db's database. It does no I/O, and
// options may be nil.
func NewLastInsertID(db *sql.DB, options *LastInsertIDOptions) (*LastInsertID, error) {
	options = cmp.Or(options, &LastInsertIDOptions{})
	starts, errStart := newStartValues(options.Start)
	server, errServer := mysqldb.New(db, options.Logger)
	if err := cmp.Or(errServer, checkTableNames(options.Tables), errStart); err != nil {
		return nil, fmt.Errorf("mysqlid: new LastInsertID: %w", err)
	}
	return &LastInsertID{server: server, tables: maps.Clone(options.Tables), starts: starts}, nil
}

// Reserve returns the next n IDs of name.
func (l *LastInsertID) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	if err := request.CheckCount(ctx, name, n); err != nil {
		return nil, request.Failed("mysqlid: reserve", name, err)
	}
	table := l.tableOf(name)
	var last int64
	err := repairing(func() (err error) {
		last, err = l.add(ctx, table, l.starts.before(name), int64(n))
		return err
	}, func() error { return l.repair(ctx, table, l.starts.before(name), int64(n)) })
	if err != nil {
		return nil, request.Failed("mysqlid: reserve", name, err)
	}
	return request.After(last-int64(n), n), nil
}

// AdvancePast makes every later ID of name greater than id.
func (l *LastInsertID) AdvancePast(ctx context.Context, name string, id int64) error {
	err := request.Check(ctx, name)
	if err == nil {
		table := l.tableOf(name)
		err = repairing(func() error { return l.raise(ctx, table, id) }, func() error { return l.repair(ctx, table, id, 0) })
	}
	return request.Failed("mysqlid: advance", name, err)
}

// Tables implements idsource.Storer.
func (l *LastInsertID) Tables(name string) []idsource.Table {
	return []idsource.Table{l.server.Table(l.tableOf(name), lastInsertIDDefinition)}
}

// Close ends the source's connections. The *sql.DB stays open.
func (l *LastInsertID) Close() error { return l.server.Close() }

var plainName = regexp.MustCompile(`^[a-z0-9_]{1,57}$`)

func (l *LastInsertID) tableOf(name string) string {
	if table, ok := l.tables[name]; ok {
		return table
	}
	if plainName.MatchString(name) {
		return "id_seq_" + name
	}
	return fmt.Sprintf("id_seq_%.16x", sha256.Sum256([]byte(name)))
}

// add adds n to the counter and returns the result. That comes from the UPDATE's own reply,
// because a later SELECT LAST_INSERT_ID() may run on another connection of the pool.
func (l *LastInsertID) add(ctx context.Context, table string, floor, n int64) (int64, error) {
	limit, checked := l.limits.Load(table)
	if !checked {
		return 0, errLost
	}
	// Placeholders would cost a round trip to prepare the statement.
	result, err := l.server.Exec(ctx, fmt.Sprintf("UPDATE %s SET id = LAST_INSERT_ID(id + %d) WHERE id BETWEEN %d AND %d",
		mysqldb.Quote(table), n, max(floor, l.seen.Of(table)), limit.(int64)-n))
	if err != nil {
		return 0, err
	}
	rows, errRows := result.RowsAffected()
	last, errLast := result.LastInsertId()
	if err := cmp.Or(errRows, errLast); err != nil {
		return 0, err
	}
	if rows != 1 {
		return 0, errLost
	}
	if last < n {
		return 0, fmt.Errorf("the reply to an UPDATE of %s lacks its LAST_INSERT_ID, as behind some proxies; use Counter", table)
	}
	l.seen.Raise(table, last)
	return last, nil
}

func (l *LastInsertID) raise(ctx context.Context, table string, id int64) error {
	if limit, checked := l.limits.Load(table); !checked || id > limit.(int64) {
		return errLost
	}
	seen := l.seen.Of(table)
	stored, err := l.read(ctx, table)
	if err != nil {
		return err
	}
	if !stored.Valid || stored.V < seen {
		return errLost
	}
	if stored.V < id {
		if _, err := l.server.Exec(ctx, "UPDATE "+mysqldb.Quote(table)+" SET id = ? WHERE id < ?", id, id); err != nil {
			return err
		}
	}
	l.seen.Raise(table, max(stored.V, id))
	return nil
}

// repair checks the table and leaves it with one row, at floor or above, that
// has room for n more.
func (l *LastInsertID) repair(ctx context.Context, table string, floor, n int64) error {
	described, err := l.server.Ensure(ctx, table, lastInsertIDDefinition)
	if err != nil {
		return err
	}
	limit := described.Columns["id"].MaxInt
	if limit == 0 {
		return fmt.Errorf("table %s has no integer column id; name another in LastInsertIDOptions.Tables", table)
	}
	seen := l.seen.Of(table)
	stored, err := l.read(ctx, table)
	if err != nil {
		return err
	}
	if !stored.Valid || stored.V < seen {
		if floor, err = resumePoint(ctx, &l.seen, table, floor); err != nil {
			return err
		}
	}
	if max(floor, stored.V) > limit-n {
		return exhausted(table, limit)
	}
	if !stored.Valid || stored.V < floor {
		if err := l.writeRow(ctx, table, max(floor, 0)); err != nil {
			return err
		}
	}
	l.limits.Store(table, limit)
	return nil
}

// writeRow inserts the row, or raises it to floor. A table that someone else made may have no key that would stop
// a second row. But the INSERT locks what it finds empty, so of two that meet, one deadlocks and runs again.
func (l *LastInsertID) writeRow(ctx context.Context, table string, floor int64) error {
	quoted := mysqldb.Quote(table)
	_, err := l.server.Exec(ctx, fmt.Sprintf("INSERT INTO %[1]s (id) SELECT %[2]d FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM %[1]s)", quoted, floor))
	if err != nil && !mysqldb.Is(err, mysqldb.DuplicateKey) {
		return err
	}
	_, err = l.server.Exec(ctx, fmt.Sprintf("UPDATE %s SET id = GREATEST(COALESCE(id, 0), %d)", quoted, floor))
	return err
}

func (l *LastInsertID) read(ctx context.Context, table string) (stored sql.Null[int64], err error) {
	var rows int
	err = l.server.Do(ctx, func(conn *sql.Conn) error {
		return conn.QueryRowContext(ctx, "SELECT "+mysqldb.Fresh+" COUNT(*), LEAST(MAX(id), 9223372036854775807) FROM (SELECT id FROM "+
			mysqldb.Quote(table)+" LIMIT 2) AS first_rows").Scan(&rows, &stored)
	})
	if err == nil && rows > 1 {
		err = fmt.Errorf("table %s has several rows; if it is a sequence, keep only the one with the highest id", table)
	}
	return stored, err
}
