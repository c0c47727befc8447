package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Session is one connection as the caller sees it. Like a driver.Conn, it serves one goroutine at a time.
type Session struct {
	factory *Factory
	// The connections, by server. Only the own ones take part in the caller's transaction.
	// The dirty ones read uncommitted rows beside it, and the scratch ones hold temporary tables.
	own, dirty, scratch []*serverConn

	// Named has the text of each statement that the caller has prepared with PREPARE, by its name in lower case.
	Named map[string]string

	tx        *Transaction // nil unless BeginTx has begun one
	turn      turn
	vigil     *vigil // nil outside UnlessStalled
	statement statementKind
	sync      settingsSync
	lastID    lastID
	heartbeat heartbeat
	// failing guards noteError, since the results of several servers are read in parallel.
	failing sync.Mutex

	env        plan.Env
	envKnown   bool
	classified classified
	// customised is true once a statement may have changed a setting.
	customised bool
	// mayBeInTx is true if SQL, rather than BeginTx, may have opened a transaction.
	mayBeInTx bool
	// wroteShards is true if the last statement wrote a sharded table.
	wroteShards bool
	// lostFoundRows is true if FOUND_ROWS() would not tell of its last query.
	lostFoundRows bool
}

func (s *Session) mainConn(ctx context.Context) (*serverConn, error) {
	return s.conn(ctx, s.factory.config.Cluster.Main(), 0)
}

// conn returns the connection to a server for plan.Scratch, plan.Dirty or else 0, with the
// session's settings. It does not join the connection to the transaction.
func (s *Session) conn(ctx context.Context, server *cluster.Server, access plan.Access) (c *serverConn, err error) {
	f, conns, from := s.factory, s.own, s.factory.stocks[server.Index].own
	switch access {
	case plan.Scratch:
		conns, from = s.scratch, f.stocks[server.Index].scratch
	case plan.Dirty:
		conns, from = s.dirty, f.stocks[server.Index].dirty
	}
	if err := s.vigil.watch(f, server); err != nil {
		return nil, err
	}
	c, isCallers := conns[server.Index], server.Index == 0 && access == 0 && f.primary == nil
	if err := c.awaitEnd(ctx); err != nil {
		return nil, err
	}
	if c != nil && s.replaceable(c) && c.broken {
		s.part(ctx, &conns[server.Index])
		c = nil
	}
	switch {
	case !isCallers:
		if c == nil {
			if c, err = s.borrow(ctx, from); err != nil {
				return nil, err
			}
			conns[server.Index] = c
		}
		err = s.sync.update(ctx, c, access != 0)
	case c == nil:
		if c, err = dial(ctx, f, server, &s.heartbeat, true); err != nil {
			return nil, err
		}
		conns[server.Index] = c
		// Read the settings now, while the main server is known to answer and no ROW_COUNT() can be spoiled.
		if f.several && f.defaults.Load() != nil {
			_, err = s.sync.current(ctx)
			err = cmp.Or(err, s.learnEnv(ctx))
		}
	}
	return c, err
}

// borrow takes a connection from a stock. It passes over one that has a setting of another session's, which this one would not undo.
func (s *Session) borrow(ctx context.Context, from *stock) (*serverConn, error) {
	// Those that borrow in the order of the servers cannot be waiting for each other's connections.
	holds := s.tx.mayHoldLocks() || from.access == 0 && slices.ContainsFunc(s.own[from.server.Index+1:], func(c *serverConn) bool { return c != nil })
	current, err := s.sync.current(ctx)
	for err == nil {
		var c *serverConn
		if c, err = from.take(ctx, holds); err != nil {
			break
		}
		if err = c.awaitEnd(ctx); err != nil {
			giveBack(c)
			break
		}
		if !c.broken && (c.version == current || current.settings.covers(c.settings, from.access != 0)) {
			c.heartbeat = &s.heartbeat
			s.heartbeat.add(c)
			s.heartbeat.setTimeout(current.settings.idleLimit())
			return c, nil
		}
		_ = c.close() // the stock drops it
		giveBack(c)
	}
	if errors.Is(err, ErrStarved) && s.tx.mayHoldLocks() {
		s.tx.fail(err)
	}
	return nil, err
}

// part empties one of the session's places. It gives a borrowed connection back, once the session has what it needs of it, and closes any other.
func (s *Session) part(ctx context.Context, place **serverConn) {
	c := *place
	if c == nil {
		return
	}
	if c.lease == nil {
		_ = c.close() // it is broken already
	} else {
		s.sync.collectFrom(ctx, c)
		s.takeLastID(ctx, c)
		giveBack(c)
	}
	*place = nil
}

// partFrom gives back those of some connections that are borrowed.
func (s *Session) partFrom(ctx context.Context, conns []*serverConn) {
	for i, c := range conns {
		if c != nil && c.lease != nil {
			s.part(ctx, &conns[i])
		}
	}
}

// replaceable reports whether a connection holds no state that a new one would lack.
// On a replica that includes what has been proved of the server behind it.
func (s *Session) replaceable(c *serverConn) bool {
	return (c != s.own[0] || s.factory.several && !s.customised) && s.tx.branchOn(c) == nil && !s.factory.replica
}

// homePrefix returns what the plugin's own tables need before their names, as USE may have left the database.
func (s *Session) homePrefix(c *serverConn) string {
	if c != s.own[0] || !s.customised {
		return ""
	}
	return sqltext.Quote(s.factory.Env().Home) + "."
}

// conns yields every connection that the session has.
func (s *Session) conns(yield func(*serverConn) bool) {
	for _, conns := range [...][]*serverConn{s.own, s.dirty, s.scratch} {
		for _, c := range conns {
			if c != nil && !yield(c) {
				return
			}
		}
	}
}

// noteError records what an error has done to a connection and to the transaction, and returns it.
func (s *Session) noteError(c *serverConn, err error) error {
	if err == nil {
		return nil
	}
	s.failing.Lock()
	defer s.failing.Unlock()
	c.broken = !c.valid() || errors.Is(err, driver.ErrBadConn)
	if c.broken && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
		c.kill(s.factory.config.Spawn)
	}
	if s.tx.branchOn(c) != nil && (c.broken || s.tx.endedBy(c, err)) {
		s.tx.fail(err)
	}
	if fault.Is(err, fault.Deadlock) {
		s.turn.noteDeadlock(s.factory)
	}
	if at := c.server.Index; c == s.dirty[at] || c == s.scratch[at] {
		return fault.Queued(err)
	}
	return err
}

// watch notes the errors that come in the middle of a result, as a deadlock can.
func (s *Session) watch(c *serverConn, result driver.Rows) driver.Rows {
	if tx, wait := s.tx, s.tx.waitOn(c); wait != nil {
		result = rowset.AroundNext(result, func(next func() error) error { return tx.during(wait, next) })
	}
	return rowset.OnError(result, func(err error) error { return s.noteError(c, c.failed(err)) })
}

// Close implements driver.Conn.
func (s *Session) Close() (err error) {
	s.heartbeat.setTimeout(0)
	for c := range s.conns {
		if c.lease == nil || s.tx.branchOn(c) != nil || c.ranStored {
			err = errors.Join(err, c.close())
		}
		if c.lease != nil {
			giveBack(c)
		}
	}
	clear(s.own)
	clear(s.dirty)
	clear(s.scratch)
	return err
}

// IsValid implements driver.Validator. database/sql calls it when it takes the session back.
func (s *Session) IsValid() bool {
	if s.tx == nil && !s.factory.replica {
		s.partFrom(context.Background(), s.own)
	}
	return s.survives((*serverConn).valid)
}

// ResetSession implements driver.SessionResetter.
func (s *Session) ResetSession(ctx context.Context) error {
	if !s.survives(func(c *serverConn) bool { return c.reset(ctx) }) {
		return driver.ErrBadConn
	}
	return nil
}

// survives marks the connections that fail a test as broken, and reports whether the session can do without them.
func (s *Session) survives(test func(*serverConn) bool) bool {
	survives := true
	for c := range s.conns {
		if !test(c) {
			c.broken = true
			survives = survives && s.replaceable(c)
		}
	}
	return survives
}

// Ping checks the connection to a server.
func (s *Session) Ping(ctx context.Context, server *cluster.Server) error {
	c, err := s.conn(ctx, server, 0)
	if err != nil {
		return err
	}
	return s.noteError(c, c.call(func() error { return sqlpool.Ping(ctx, c.driver) }))
}

// CheckNamedValue implements driver.NamedValueChecker.
func (s *Session) CheckNamedValue(value *driver.NamedValue) (err error) {
	for c := range s.conns {
		if checker, ok := c.driver.(driver.NamedValueChecker); ok {
			return checker.CheckNamedValue(value)
		}
	}
	// No server has been dialled yet. Convert as the MySQL driver does, which takes the full range of uint64.
	converted, v := value.Value, reflect.ValueOf(value.Value)
	if valuer, ok := converted.(driver.Valuer); ok && (v.Kind() != reflect.Pointer || !v.IsNil()) {
		if converted, err = valuer.Value(); err != nil {
			return err
		}
	}
	if v = reflect.Indirect(reflect.ValueOf(converted)); v.IsValid() && v.CanUint() {
		value.Value = v.Uint()
		return nil
	}
	value.Value, err = driver.DefaultParameterConverter.ConvertValue(converted)
	return err
}
