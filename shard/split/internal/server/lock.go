package server

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrBusy reports a table that another process is working on.
var ErrBusy = errors.New("another shardctl is working on it")

const (
	lockName = "CONCAT('gormshard-split:', LEFT(SHA2(CONCAT(DATABASE(), '/', ?), 256), 40))"
	// lockWait, in seconds, outlasts the last statement of a process that was killed.
	lockWait = 4
)

// A Hold is a connection that has a table's lock on one server. It implements ddl.Hold.
//
// A statement can go on after its process has been killed, but only while its connection lives,
// and so while it has the lock. So whatever must not overlap with the next run is sent over a Hold.
type Hold struct {
	*sql.Conn
	server *Server
	table  string
	id     int64 // of the connection
}

// Hold takes a table's lock.
func (s *Server) Hold(ctx context.Context, table string) (*Hold, error) {
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return nil, s.Failed(err)
	}
	h := &Hold{Conn: conn, server: s, table: table}
	var taken sql.NullBool
	var holder sql.NullInt64
	err = conn.QueryRowContext(ctx, "SELECT GET_LOCK("+lockName+", ?), IS_USED_LOCK("+lockName+"), CONNECTION_ID()", table, lockWait, table).
		Scan(&taken, &holder, &h.id)
	if err == nil && !taken.Bool {
		err = fmt.Errorf("%w, over connection %d; wait for it, or stop it first", ErrBusy, holder.Int64)
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "SET lock_wait_timeout = ?", lockWait-1)
	}
	if err != nil {
		h.Release()
		return nil, s.Failed(err)
	}
	return h, nil
}

// Renew takes the lock again if its connection has ended.
func (h *Hold) Renew(ctx context.Context) error {
	if h.PingContext(ctx) == nil {
		return nil
	}
	h.Release()
	renewed, err := h.server.Hold(ctx, h.table)
	if err == nil {
		*h = *renewed
	}
	return err
}

// Release frees every lock that the connection has. It closes the connection, which Close would give back to its pool.
func (h *Hold) Release() {
	_ = h.Raw(func(any) error { return driver.ErrBadConn })
}

// ServerName names the server.
func (h *Hold) ServerName() string { return h.server.Name }

// Connection returns the connection that has the lock now.
func (h *Hold) Connection() *sql.Conn { return h.Conn }

// Tables is Server.Tables.
func (h *Hold) Tables(ctx context.Context) (exists func(name string) bool, err error) {
	return h.server.Tables(ctx)
}

// ExecWithin runs a statement, and kills it if it is waiting for a lock once
// patience is over. The server's own timeout cannot be less than a second.
func (h *Hold) ExecWithin(ctx context.Context, patience time.Duration, statement string) error {
	done := make(chan error)
	go func() {
		_, err := h.ExecContext(ctx, statement)
		done <- err
	}()
	for wait := patience; ; wait = patience / 10 {
		select {
		case err := <-done:
			return err
		case <-time.After(wait):
		}
		// If either statement fails, the server's timeout ends the wait.
		thread, _ := h.server.Record(ctx, "SELECT state FROM information_schema.processlist WHERE id = ?", h.id)
		if strings.HasPrefix(thread["state"], "Waiting for") && strings.HasSuffix(thread["state"], "lock") {
			_, _ = h.server.DB.ExecContext(ctx, "KILL QUERY ?", h.id)
		}
	}
}

// Held reports whether some process has a table's lock.
func (s *Server) Held(ctx context.Context, table string) (held bool, err error) {
	err = s.DB.QueryRowContext(ctx, "SELECT IS_USED_LOCK("+lockName+") IS NOT NULL", table).Scan(&held)
	return held, s.Failed(err)
}
