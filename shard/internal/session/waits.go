package session

import (
	"database/sql/driver"

	"github.com/gormshard/gormshard/shard/internal/deadlock"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

// mayDeadlock sends a statement. If that must give way in a deadlock between servers, it fails as it would on one.
func (s *Session) mayDeadlock(c *serverConn, send func() error) error {
	if wait := s.waitOn(c); wait != nil {
		return s.during(wait, send)
	}
	return send()
}

// waitOn describes a statement on a connection. It returns nil unless the transaction may hold locks on another server.
func (s *Session) waitOn(c *serverConn) *deadlock.Wait {
	if !s.tx.mayHoldLocks() || len(s.tx.branches) < 2 || s.tx.branchOn(c) == nil {
		return nil
	}
	wait := &deadlock.Wait{Server: c.server, Session: c.label, Connections: map[string]int64{}, First: s.inFirst}
	for _, b := range s.tx.branches {
		wait.Connections[b.conn.server.Name] = b.conn.id
	}
	return wait
}

func (s *Session) during(wait *deadlock.Wait, send func() error) (err error) {
	if s.factory.config.Deadlocks.During(wait, func() { err = send() }) {
		return fault.AsServer(fault.Deadlock, "40001", "Deadlock found between server %s and another when trying to get lock; try restarting transaction", wait.Server.Name)
	}
	return err
}

// discard closes the result, which may be nil, of a statement that was answered just as it was chosen to give way.
func discard(result driver.Rows) {
	if result != nil {
		_ = result.Close() // the deadlock is the error
	}
}
