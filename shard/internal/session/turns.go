package session

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/gormshard/gormshard/shard/internal/clock"
)

// A statement that locks a range in every shard also locks the gaps of the shards that have no row in it. Those
// gaps are wider than one table's, so transactions that go on to insert can deadlock where they would not have.
// No order of locking prevents that. So once it has happened to a table, such transactions take turns for a while.

const (
	// contendedFor is how long they do so after a deadlock.
	contendedFor = time.Minute
	// turnSeconds is the longest wait for a turn. A transaction then goes on without, so turns cannot deadlock in their turn.
	turnSeconds = "1"
)

// A turn is what a session's transaction has to do with that.
type turn struct {
	table string      // that its first statement has locked in every shard, if it has
	held  *serverConn // that has the named lock, if one does
}

// lock returns the name of the table's, as SQL.
func (t turn) lock(home string) string {
	return fmt.Sprintf("'gormshard turn:%08x'", crc32.ChecksumIEEE([]byte(home+"."+t.table)))
}

// TakeTurn comes before a statement that may wait for locks in every shard of a table.
func (c *Call) TakeTurn(ctx context.Context, table string) error {
	s, f := c.Session, c.Session.factory
	if s.tx == nil || c.earlier > 0 || s.turn.held != nil {
		return nil
	}
	s.turn.table = table
	if until, known := f.contended.Load(table); !known || clock.Now() > until.(time.Duration) || f.config.Cluster.Main().Pulse.Silent() {
		return nil
	}
	main, err := s.mainConn(ctx)
	if err == nil {
		s.turn.held, err = main, s.noteError(main, main.do(ctx, "DO GET_LOCK("+s.turn.lock(f.Env().Home)+", "+turnSeconds+")"))
	}
	return err
}

// noteDeadlock has the transactions that begin like this one take turns.
func (s *Session) noteDeadlock() {
	if s.turn.table != "" {
		s.factory.contended.Store(s.turn.table, clock.Now()+contendedFor)
	}
}

// endTurn comes after the transaction.
func (s *Session) endTurn(ctx context.Context) {
	if c := s.turn.held; c != nil && !c.broken {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		if c.do(ctx, "DO RELEASE_LOCK("+s.turn.lock(s.factory.Env().Home)+")") != nil {
			_ = c.close() // which releases it too
		}
	}
	s.turn = turn{}
}
