package session

import (
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/deadlock"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// The methods in this file take a nil Transaction.

// lockingWords are in every query that locks rows by its own clause.
var lockingWords = sqltext.NewWatchlist("UPDATE", "SHARE")

// A statementKind is what the search for deadlocks must know of the caller's statement at hand.
type statementKind struct {
	locks bool // it may lock rows
	first bool // it is the first of its transaction, and can be run again
}

// mayHoldLocks reports whether another transaction may be waiting for this one.
func (tx *Transaction) mayHoldLocks() bool {
	return tx != nil && slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.locks })
}

// send sends a statement. If that must give way in a deadlock between servers, it fails as it would on one.
func (tx *Transaction) send(c *serverConn, send func() error) error {
	if wait := tx.waitOn(c); wait != nil {
		return tx.during(wait, send)
	}
	return send()
}

// noteUse comes before a statement on a branch.
func (tx *Transaction) noteUse(b *branch) {
	b.locks = b.locks || tx.session.statement.locks || tx.serializable
}

// waitOn describes a statement on a connection. It returns nil unless that may wait while the transaction holds locks on another server.
func (tx *Transaction) waitOn(c *serverConn) *deadlock.Wait {
	if tx.branchOn(c) == nil || !tx.session.statement.locks && !tx.serializable ||
		!slices.ContainsFunc(tx.branches, func(b *branch) bool { return b.locks && b.conn != c }) {
		return nil
	}
	wait := &deadlock.Wait{Server: c.server, Session: c.label, Connections: map[string]int64{}, First: tx.session.statement.first}
	for _, b := range tx.branches {
		if b.locks {
			wait.Connections[b.conn.server.Name] = b.conn.id
		}
	}
	return wait
}

func (tx *Transaction) during(wait *deadlock.Wait, send func() error) (err error) {
	if tx.session.factory.config.Deadlocks.During(wait, func() { err = send() }) {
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
