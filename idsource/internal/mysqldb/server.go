// Package mysqldb is what the ID sources that keep state in MySQL have in common:
// connections of their own, retries, and checks of the tables they rely on.
//
// Work never joins a transaction of the caller's, whose rollback would undo a counter and so
// repeat IDs. It counts as done only if the server is still the writable primary afterwards.
package mysqldb

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/sqlpool"
)

// Error numbers that MySQL and MariaDB share.
const (
	RecordChanged = 1020
	DuplicateKey  = 1062
	NoSuchTable   = 1146
	Deadlock      = 1213
)

// Fresh follows the SELECT of a query that must see all that was committed before it. A tablet
// would otherwise answer it with the result of an equal query that is already running.
const Fresh = "/*vt+ CONSOLIDATOR=disabled */"

// The errors with which a read-only server refuses a write.
const optionPrevents, readOnlyMode = 1290, 1836

// tabletBusy is Vitess's error after a wait for one of a tablet's connections, which all clients share.
const tabletBusy = 1203

const (
	poolSize    = 4
	maxAttempts = 10
	// A read-only server gets fewer attempts: they help only if its address already leads to the new primary.
	maxReadOnlyAttempts = 3
)

var errReadOnly = errors.New("the server is read-only, so its primary could issue the same IDs; make its address lead to the primary")

// sessionSetup overrides settings in the caller's DSN that would clip a value that is too
// large, or start a new transaction at COMMIT. The short wait_timeout frees the locks of a
// client that has vanished. It is still longer than the pool keeps an idle connection.
const sessionSetup = `SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
	completion_type = 'NO_CHAIN', sql_safe_updates = 0, sql_select_limit = 18446744073709551615,
	wait_timeout = CAST(LEAST(@@wait_timeout, 150) AS UNSIGNED)`

// A Server is one database, reached outside the caller's pool and transactions.
type Server struct {
	pool              *sqlpool.Own
	logger            *slog.Logger
	durabilityChecked atomic.Bool
	writable          atomic.Bool // the answer when the server was last asked
	parent            *sql.DB
	keyspace          keyspace
	ensuring          chan struct{} // a lock that a context can stop waiting for
}

// New returns a Server that dials as db does. A nil logger is slog's default.
func New(db *sql.DB, logger *slog.Logger) (*Server, error) {
	pool, err := sqlpool.NewOwn(db, poolSize, sessionSetup, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	if err != nil {
		return nil, err
	}
	s := &Server{pool: pool, logger: logger, parent: db, ensuring: make(chan struct{}, 1)}
	pool.OnVitess = s.keyspace.setUp
	return s, nil
}

// Table describes one of the source's tables for idsource.Storer. definition is what Ensure takes.
func (s *Server) Table(name, definition string) idsource.Table {
	return idsource.Table{DB: s.parent, Name: name, Column: firstColumn(definition)}
}

// IsVitess reports whether the server is vtgate.
func (s *Server) IsVitess(ctx context.Context) (bool, error) {
	err := s.Do(ctx, func(*sql.Conn) error { return nil })
	return s.keyspace.known(), err
}

// Close ends the Server's connections.
func (s *Server) Close() error { return s.pool.Close() }

// Logger returns where warnings go.
func (s *Server) Logger() *slog.Logger { return cmp.Or(s.logger, slog.Default()) }

// Do runs work on one connection. After a deadlock, a broken connection or a failover
// it runs it again, so work must be harmless to repeat even if it took effect.
func (s *Server) Do(ctx context.Context, work func(*sql.Conn) error) error {
	for attempt := 1; ; attempt++ {
		err := s.Once(ctx, work)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, sqlpool.ErrClosed):
			return idsource.ErrClosed
		case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case errors.Is(err, errReadOnly) && attempt < maxReadOnlyAttempts:
		case attempt == maxAttempts || !transient(err):
			return err
		}
		if err := pause.For(ctx, rand.N(time.Duration(attempt)*2*time.Millisecond)); err != nil {
			return err
		}
	}
}

// Once is Do for work that must not be repeated.
func (s *Server) Once(ctx context.Context, work func(*sql.Conn) error) error {
	db, err := s.pool.DB()
	if err != nil {
		return err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	if err := s.onPrimary(ctx, conn, work); err != nil {
		if errors.Is(err, errReadOnly) {
			s.writable.Store(false)
			s.pool.Renew() // its other connections are to the same server
		}
		// Discarding the connection ends whatever transaction or lock work left.
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
		return err
	}
	return conn.Close()
}

// onPrimary runs work, and fails unless the server is still writable afterwards. A demoted primary accepts
// an administrator's writes, but the new primary never learns of them and would issue the same IDs.
//
// The check cannot be part of work's own statements: the server may be demoted just before
// the COMMIT, and a replica that replays those statements would get another answer.
func (s *Server) onPrimary(ctx context.Context, conn *sql.Conn, work func(*sql.Conn) error) error {
	if !s.writable.Load() { // check first too, since a write on a replica can break its replication
		if err := s.requireWritable(ctx, conn); err != nil {
			return err
		}
	}
	if err := work(conn); Is(err, optionPrevents, readOnlyMode) {
		return fmt.Errorf("%w: %w", errReadOnly, err)
	} else if err != nil {
		return err
	}
	return s.requireWritable(ctx, conn)
}

func (s *Server) requireWritable(ctx context.Context, conn *sql.Conn) error {
	var writable bool
	if err := conn.QueryRowContext(ctx, sqlpool.IsWritable).Scan(&writable); err != nil {
		return err
	}
	if !writable {
		return errReadOnly
	}
	s.writable.Store(true)
	return nil
}

// Transact runs work between BEGIN and COMMIT, with the retries of Do. It avoids
// sql.Tx, whose Commit ignores the context when the server stops answering.
func (s *Server) Transact(ctx context.Context, work func(*sql.Conn) error) error {
	return s.Do(ctx, func(conn *sql.Conn) error {
		if _, err := conn.ExecContext(ctx, "BEGIN"); err != nil {
			return err
		}
		if err := work(conn); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "COMMIT")
		return err
	})
}

// Exec runs one statement, with the retries of Do.
func (s *Server) Exec(ctx context.Context, query string, args ...any) (result sql.Result, err error) {
	err = s.Do(ctx, func(conn *sql.Conn) error {
		result, err = conn.ExecContext(ctx, query, args...)
		return err
	})
	return result, err
}

// Exclusively runs work while holding a server-wide lock named after subject
// and the current database. It is not for Vitess, where a lock can keep a tablet's connection after its client has gone.
func (s *Server) Exclusively(ctx context.Context, subject string, work func(*sql.Conn) error) error {
	// Lock names have at most 64 characters. A clash only makes callers take turns.
	const lock = "CONCAT('gormshard.id.', CRC32(CONCAT(DATABASE(), '.', ?)))"
	return s.Do(ctx, func(conn *sql.Conn) error {
		var got sql.NullBool
		if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK("+lock+", 50)", subject).Scan(&got); err != nil {
			return err
		}
		if !got.Bool {
			return fmt.Errorf("another client has been setting up %s for 50 seconds; look for it in SHOW PROCESSLIST", subject)
		}
		if err := work(conn); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "DO RELEASE_LOCK("+lock+")", subject)
		return err
	})
}

// Is reports whether err is a server error with one of the numbers.
func Is(err error, numbers ...uint16) bool {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, server.Number)
}

func transient(err error) bool {
	return Is(err, Deadlock, RecordChanged, tabletBusy) || errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn)
}
