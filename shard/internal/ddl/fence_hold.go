package ddl

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// ErrBusy reports a table that another process is working on.
var ErrBusy = errors.New("another shardctl is working on it")

const (
	// holdName takes a table's name twice. A server that ignores case has one lock for all spellings.
	holdName = "CONCAT('gormshard-split:', LEFT(SHA2(IF(@@lower_case_table_names = 0, CONCAT(DATABASE(), '/', ?), LOWER(CONCAT(DATABASE(), '/', ?))), 256), 40))"
	// holdWait, in seconds, outlasts the last statement of a process that was killed.
	holdWait         = 4
	putBackAttempts  = 5
	queryInterrupted = 1317
)

// A Holder is one server as a Fence sees it. The Fence decides on the steps and their order, and this carries them out.
type Holder interface {
	catalog.DB
	Take(ctx context.Context) error
	Rename(ctx context.Context, names []string, back bool) error
	renameAway(ctx context.Context, names []string, patience time.Duration) error
	tables(ctx context.Context) (exists func(string) bool, err error)
	isView(ctx context.Context, name string) (bool, error)
	name() string
	// tieToProcess has the server end the connection, and so free the lock, if this process falls silent. untie ends that.
	tieToProcess(ctx context.Context) error
	untie()

	// The rest is only for the main server, which has the catalog.
	UnderLock(ctx context.Context, body func() error) error
	entry(ctx context.Context, table string) (catalog.Entry, error)
	getsView(ctx context.Context, table string) (bool, error)
	store(ctx context.Context, entry catalog.Entry) error
	commit(ctx context.Context, entries []catalog.Entry, also func(tx catalog.DB) error) error
}

// A Hold is the Holder of a real server: a connection that has the locks of some
// logical tables there, and with them the sole right to move those tables.
//
// A statement can go on after its process has been killed, but only while its connection lives,
// and so while it has the lock. So whatever must not overlap with the next run is sent over a Hold.
type Hold struct {
	*sql.Conn // nil before Take
	Pool      *sql.DB
	Server    string
	Tables    []string

	id    int64 // of the connection
	pulse pulse
}

// Take takes the locks, again if their connection has ended.
func (h *Hold) Take(ctx context.Context) error {
	if h.Conn != nil && h.PingContext(ctx) == nil {
		return nil
	}
	h.Release()
	conn, err := h.Pool.Conn(ctx)
	if err != nil {
		return failedOn(h, err)
	}
	h.Conn = conn
	if err := h.lock(ctx); err != nil {
		h.Release()
		return failedOn(h, err)
	}
	return nil
}

// lock goes in the order of the names, so that two families which overlap do not each get a part.
func (h *Hold) lock(ctx context.Context) error {
	for _, table := range slices.Sorted(slices.Values(h.Tables)) {
		var taken sql.NullBool
		var holder sql.NullInt64
		err := h.Conn.QueryRowContext(ctx, "SELECT GET_LOCK("+holdName+", ?), IS_USED_LOCK("+holdName+"), CONNECTION_ID()", table, table, holdWait, table, table).
			Scan(&taken, &holder, &h.id)
		if err != nil {
			return err
		}
		if !taken.Bool {
			return fmt.Errorf("%w, over connection %d; wait for it, or stop it first", ErrBusy, holder.Int64)
		}
	}
	_, err := h.ExecContext(ctx, "SET lock_wait_timeout = ?", holdWait-1)
	return err
}

// QueryContext reads over another connection, as the pulse may be using this one.
func (h *Hold) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return h.Pool.QueryContext(ctx, query, args...)
}

func (h *Hold) tieToProcess(ctx context.Context) error {
	return failedOn(h, h.pulse.start(ctx, h.Conn))
}

func (h *Hold) untie() { h.pulse.end() }

// Release frees every lock that the connection has. It closes the connection, which Close would give back to its pool.
func (h *Hold) Release() {
	h.untie()
	if h.Conn != nil {
		_ = h.Raw(func(any) error { return driver.ErrBadConn })
	}
}

// Taken reports whether any process has one of the locks.
func (h *Hold) Taken(ctx context.Context) (bool, error) {
	free, err := FreeTables(ctx, h.Pool, h.Tables)
	return err == nil && len(free) < len(h.Tables), failedOn(h, err)
}

// FreeTables returns those of the tables whose lock no process has. It asks once, so as not to see half of a family's holder die.
func FreeTables(ctx context.Context, db catalog.DB, tables []string) ([]string, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	var args []any
	free, answers := make([]bool, len(tables)), make([]any, len(tables))
	for i, table := range tables {
		args, answers[i] = append(args, table, table), &free[i]
	}
	query := "SELECT " + strings.Join(slices.Repeat([]string{"IS_USED_LOCK(" + holdName + ") IS NULL"}, len(tables)), ", ")
	var names []string
	err := sqlrows.Each(ctx, db, query, args, answers, func() {
		for i, table := range tables {
			if free[i] {
				names = append(names, table)
			}
		}
	})
	return names, err
}

// UnderLock runs body while the Hold, which is the main server's, has the migration lock too.
func (h *Hold) UnderLock(ctx context.Context, body func() error) error {
	h.pulse.quiet.Lock()
	locked := sync.OnceFunc(h.pulse.quiet.Unlock)
	defer locked()
	return catalog.UnderLock(ctx, h.Conn, func() error {
		locked()
		return body()
	})
}

// Rename gives tables their retired names, or their own names back. It is one statement, so they go and come back together.
func (h *Hold) Rename(ctx context.Context, names []string, back bool) error {
	pairs := make([]string, len(names))
	for i, name := range names {
		from, to := name, layout.Retired(name)
		if back {
			from, to = to, from
		}
		pairs[i] = sqltext.Quote(from) + " TO " + sqltext.Quote(to)
	}
	_, err := h.ExecContext(ctx, FencePrefix+strings.Join(pairs, ", "))
	return err
}

func (h *Hold) renameAway(ctx context.Context, names []string, patience time.Duration) error {
	return h.impatiently(ctx, patience, func() error { return h.Rename(ctx, names, false) })
}

// impatiently kills the statement that send runs if it is waiting for a lock once patience
// is over. The server's own timeout cannot be less than a second.
func (h *Hold) impatiently(ctx context.Context, patience time.Duration, send func() error) error {
	done := make(chan error)
	go func() { done <- send() }()
	for wait := patience; ; wait = patience / 10 {
		select {
		case err := <-done:
			return err
		case <-time.After(wait):
		}
		// If either statement fails, the server's timeout ends the wait.
		var state string
		_ = h.Pool.QueryRowContext(ctx, "SELECT state FROM information_schema.processlist WHERE id = ?", h.id).Scan(&state)
		if strings.HasPrefix(state, "Waiting for") && strings.HasSuffix(state, "lock") {
			_, _ = h.Pool.ExecContext(ctx, "KILL QUERY ?", h.id)
		}
	}
}

func (h *Hold) name() string { return h.Server }

func (h *Hold) tables(ctx context.Context) (exists func(string) bool, err error) {
	return schema.ReadNames(sqlrows.Query(ctx, h))
}

func (h *Hold) isView(ctx context.Context, name string) (bool, error) {
	return schema.IsView(sqlrows.Query(ctx, h), name)
}

func (h *Hold) entry(ctx context.Context, table string) (catalog.Entry, error) {
	return catalog.Get(ctx, h.Pool, table)
}

func (h *Hold) getsView(ctx context.Context, table string) (bool, error) {
	return catalog.GetsView(ctx, h, table)
}

func (h *Hold) store(ctx context.Context, entry catalog.Entry) error {
	if entry.State == catalog.Ready && entry.Layout == nil { // a plain table has no entry
		return catalog.Remove(ctx, h, entry.Table)
	}
	return catalog.Store(ctx, h, entry)
}

func (h *Hold) commit(ctx context.Context, entries []catalog.Entry, also func(tx catalog.DB) error) error {
	h.pulse.quiet.Lock()
	defer h.pulse.quiet.Unlock()
	if err := catalog.Prepare(ctx, h, entries...); err != nil {
		return err
	}
	tx, err := h.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // the first error is the cause
	for _, entry := range entries {
		if err := catalog.Store(ctx, tx, entry); err != nil {
			return err
		}
	}
	if err := also(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("the cut-over may or may not have been stored; run the command again to find out: %w", err)
	}
	return nil
}

func failedOn(h Holder, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("server %s: %w", h.name(), err)
}

func lostLockWait(err error) bool {
	return fault.Is(err, queryInterrupted, fault.LockWaitTimeout, fault.Deadlock)
}
