package cluster

import (
	"context"
	"database/sql"
	"errors"

	"github.com/gormshard/gormshard/internal/sqlpool"
)

var errNotPrimary = errors.New("it is read-only, so in-doubt transactions wait until its address leads to the primary")

// onPrimary runs work on a connection whose server is writable both before and after.
//
// A demoted primary answers as of the failover: it lacks the later branches and decisions,
// and an administrator's account may still write there. Taking its word would
// prune a decision that is needed, or roll back half of a commit.
func (s *Server) onPrimary(ctx context.Context, work func(*sql.Conn) error) error {
	conn, err := s.primaryConn(ctx)
	if errors.Is(err, errNotPrimary) {
		s.own.Renew()
		conn, err = s.primaryConn(ctx)
	}
	if err != nil {
		return s.Failed(err)
	}
	defer conn.Close()
	if err = work(conn); err == nil {
		err = requireWritable(ctx, conn)
	}
	return s.Failed(err)
}

func (s *Server) primaryConn(ctx context.Context) (*sql.Conn, error) {
	db, err := s.own.DB()
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if err := requireWritable(ctx, conn); err != nil {
		_ = conn.Close() // fails only if the error has closed it
		return nil, err
	}
	return conn, nil
}

func requireWritable(ctx context.Context, conn *sql.Conn) error {
	var writable bool
	if err := conn.QueryRowContext(ctx, sqlpool.IsWritable).Scan(&writable); err != nil || writable {
		return err
	}
	return errNotPrimary
}
