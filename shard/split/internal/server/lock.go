package server

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

// ErrBusy reports a table that another process is working on.
var ErrBusy = errors.New("another shardctl is working on it")

const (
	lockName = "CONCAT('gormshard-split:', LEFT(SHA2(CONCAT(DATABASE(), '/', ?), 256), 40))"
	// lockWait, in seconds, outlasts the last statement of a process that was killed.
	lockWait = 4
)

// A Hold is a connection that has a table's lock on one server. A statement of
// a killed process can still run, but only while its connection lives. So what
// must not outlive the lock is sent here.
type Hold struct {
	*sql.Conn
	Server *Server
	ID     int64 // of the connection
}

// Hold takes a table's lock.
func (s *Server) Hold(ctx context.Context, table string) (*Hold, error) {
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return nil, s.Failed(err)
	}
	h := &Hold{Conn: conn, Server: s}
	var taken sql.NullBool
	var holder sql.NullInt64
	err = conn.QueryRowContext(ctx, "SELECT GET_LOCK("+lockName+", ?), IS_USED_LOCK("+lockName+"), CONNECTION_ID()", table, lockWait, table).
		Scan(&taken, &holder, &h.ID)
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

// Release closes the connection, and so frees every lock that it has.
func (h *Hold) Release() { Discard(h.Conn) }

// Discard closes a connection, where Close would give it back to its pool.
func Discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}

// Held reports whether some process has a table's lock.
func (s *Server) Held(ctx context.Context, table string) (held bool, err error) {
	err = s.DB.QueryRowContext(ctx, "SELECT IS_USED_LOCK("+lockName+") IS NOT NULL", table).Scan(&held)
	return held, s.Failed(err)
}
