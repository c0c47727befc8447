package session

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/gate"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// Each server takes its own snapshot, so a read of several could see a commit on one and not yet on another: it would be
// torn. Snapshots are aligned if they show the same commits, which package gate can tell. A transaction that only reads
// first just takes them, and begins again behind closed gates if they differ. One that may write cannot begin again.

// ErrTorn ends a statement that has needed a further server after its first snapshot, when that had moved on.
// Nothing has been changed, and the Call's next attempt takes them all at once.
var ErrTorn = errors.New("shard: a commit came between the snapshots of two servers")

const (
	// Replicas have no gate to close, so their snapshots are tried a few times.
	replicaTries, replicaPause = 3, 5 * time.Millisecond
	// longestHold is how long a query under READ COMMITTED keeps the gates closed. Its parts take their snapshots as they start.
	longestHold = time.Second
)

// Together runs start so that its reads are not torn. Outside a transaction it has one until the rows are closed,
// which also keeps the locks on one server while it waits for those on the next.
func (c *Call) Together(ctx context.Context, reach plan.Reach, start func() (driver.Rows, error)) (driver.Rows, error) {
	s, servers := c.Session, lists.Map(reach.Servers, c.server)
	if s.tx != nil {
		done, err := c.alignWithin(ctx, servers, reach)
		if err != nil {
			return nil, err
		}
		defer done()
		return start()
	}
	if open, err := s.inSQLTransaction(ctx); err != nil {
		return nil, err
	} else if open {
		return start() // which is refused on a second server
	}
	tx, err := c.beginReading(ctx, reach.Snapshot)
	if err == nil && tx.aligns {
		err = (&aligner{tx: tx}).begin(ctx, c.aligned, servers)
	}
	var rows driver.Rows
	if err == nil {
		rows, err = start()
	}
	if err != nil || rows == nil {
		return nil, cmp.Or(err, tx.Commit())
	}
	return rowset.OnClose(rows, tx.Commit), nil
}

// beginReading gives the statement a transaction of its own that only reads, each server in one snapshot. It never returns nil.
func (c *Call) beginReading(ctx context.Context, aligns bool) (*Transaction, error) {
	tx := &Transaction{session: c.Session, ctx: ctx, routed: true, ofQuery: true}
	c.Session.tx = tx
	level, err := tx.level(ctx)
	if level != sql.LevelRepeatableRead && level != sql.LevelReadUncommitted {
		tx.options.Isolation = driver.IsolationLevel(sql.LevelRepeatableRead)
	}
	tx.aligns = aligns && level != sql.LevelReadUncommitted
	return tx, err
}

// alignWithin readies the session's transaction for a read of several servers. done comes once that has started.
func (c *Call) alignWithin(ctx context.Context, servers []*cluster.Server, reach plan.Reach) (done func(), err error) {
	tx, done := c.Session.tx, func() {}
	level, err := tx.level(ctx)
	if err != nil || !reach.Snapshot {
		return done, err
	}
	if tx.readsOnly() && level == sql.LevelRepeatableRead {
		return done, c.alignReader(ctx, servers...)
	}
	conns, pending := make([]*serverConn, len(servers)), false
	for i, server := range servers {
		if conns[i], err = c.enlist(ctx, server, false, ""); err != nil {
			return done, err
		}
		pending = pending || !tx.branchOn(conns[i]).aligned
	}
	switch a := (&aligner{tx: tx}); {
	case len(servers) == 1:
	case level == sql.LevelRepeatableRead && pending:
		a.members = lists.Map(conns, func(conn *serverConn) *member { return &member{conn: conn} })
		_, err = a.read(ctx, true)
		for _, conn := range conns {
			tx.branchOn(conn).aligned = err == nil
		}
	case level == sql.LevelReadCommitted && !reach.Locks: // whoever holds a gate must not wait for a row
		hold, err := gate.Close(ctx, servers)
		if err != nil {
			return done, err
		}
		open := sync.OnceFunc(func() { hold.Open() })
		late := time.AfterFunc(longestHold, open)
		done = func() {
			late.Stop()
			open()
		}
	}
	return done, err
}

// alignReader comes before a transaction that only reads uses some servers.
func (c *Call) alignReader(ctx context.Context, servers ...*cluster.Server) error {
	s, tx := c.Session, c.Session.tx
	late := slices.DeleteFunc(slices.Clone(servers), func(server *cluster.Server) bool { return tx.branchOn(s.own[server.Index]) != nil })
	if len(late) == 0 || tx.failed != nil {
		return nil
	}
	var later []*cluster.Server
	if tx.options.ReadOnly {
		if level, err := tx.level(ctx); err != nil || level != sql.LevelRepeatableRead {
			return err
		}
		// A snapshot cannot be taken afterwards, so the caller's transaction takes one of each server that it may come to need.
		later = slices.DeleteFunc(slices.Clone(s.factory.config.Cluster.Servers), func(server *cluster.Server) bool {
			return server.Index > 0 && !s.factory.config.HasShards(server.Name)
		})
	} else if !tx.aligns {
		return nil
	}
	a := &aligner{tx: tx}
	if len(tx.branches) == 0 {
		return a.begin(ctx, append(late, c.aligned...), later)
	}
	agree, err := a.extend(ctx, late)
	switch {
	case err != nil || agree:
		return err
	case tx.ofQuery:
		c.aligned = lists.Map(tx.branches, func(b *branch) *cluster.Server { return b.conn.server })
		return ErrTorn
	}
	return tx.abandon(late[0].Failed(fmt.Errorf("it did not answer when this read-only transaction began, and has moved on since; run the transaction again: %w", ErrTorn)))
}

// An aligner takes the snapshots of one transaction.
type aligner struct {
	tx      *Transaction
	members []*member
}

type member struct {
	conn *serverConn
	// optional is true if the transaction may never need the server, and so goes on without one that fails.
	optional bool
	plain    driver.Tx // nil unless the aligner has begun the branch
	reading  gate.Reading
}

// begin gives a transaction that has no branch yet aligned snapshots of the needed servers, and of those optional ones that answer.
func (a *aligner) begin(ctx context.Context, needed, optional []*cluster.Server) error {
	if err := a.connect(ctx, needed, optional); err != nil || len(a.members) < 2 {
		return err
	}
	factory := a.tx.session.factory
	for try := 1; ; try++ {
		closed, agree := try > 1 && !factory.replica, false
		err := a.beginBranches(ctx)
		if err == nil {
			agree, err = a.read(ctx, closed)
		}
		if err == nil && (agree || closed) {
			if !agree {
				factory.config.Ledger.NoteUneven()
			}
			return a.adopt(ctx)
		}
		if err = cmp.Or(err, a.rollBack(ctx)); err == nil && factory.replica {
			err = pause.For(ctx, replicaPause)
		}
		if err != nil {
			return err
		} else if factory.replica && try == replicaTries {
			return ErrTorn
		}
	}
}

// extend adds servers to a transaction that has snapshots already, and reports whether all are aligned.
func (a *aligner) extend(ctx context.Context, late []*cluster.Server) (agree bool, err error) {
	if err = a.connect(ctx, late, nil); err == nil {
		err = a.beginBranches(ctx)
	}
	if err != nil {
		return false, cmp.Or(err, a.rollBack(ctx))
	}
	if err := a.adopt(ctx); err != nil {
		return false, err
	}
	a.members = lists.Map(a.tx.branches, func(b *branch) *member {
		return &member{conn: b.conn, optional: !b.used && !slices.Contains(late, b.conn.server)}
	})
	return a.read(ctx, false)
}

// connect goes in the order of the servers, as all do that may have to wait for several connections.
func (a *aligner) connect(ctx context.Context, needed, optional []*cluster.Server) error {
	s := a.tx.session
	for _, server := range s.factory.config.Cluster.Servers {
		m := &member{optional: !slices.Contains(needed, server)}
		if m.optional && !slices.Contains(optional, server) {
			continue
		}
		err := m.do(ctx, server, s.factory, func(ctx context.Context) (err error) {
			if m.conn, err = s.conn(ctx, server, 0); err == nil && !s.factory.replica && len(needed)+len(optional) > 1 {
				err = server.Equip(ctx)
			}
			return err
		})
		if err == nil {
			a.members = append(a.members, m)
		} else if !m.optional || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

func (m *member) do(ctx context.Context, server *cluster.Server, f *Factory, step func(context.Context) error) error {
	if !m.optional {
		return step(ctx)
	}
	ctx, cancel := f.unlessSilent(ctx, server)
	defer cancel()
	return step(ctx)
}

// each runs a step for all members at once, and drops the optional ones for which it fails.
func (a *aligner) each(ctx context.Context, step func(context.Context, *member) error) (err error) {
	s, errs := a.tx.session, make([]error, len(a.members))
	var steps sync.WaitGroup
	for i, m := range a.members {
		steps.Go(func() {
			errs[i] = m.do(ctx, m.conn.server, s.factory, func(ctx context.Context) error { return step(ctx, m) })
		})
	}
	steps.Wait()
	members := a.members
	a.members = nil
	for i, m := range members {
		if errs[i] != nil && m.optional && ctx.Err() == nil {
			_ = m.conn.close() // which ends its branch
			a.tx.branches = slices.DeleteFunc(a.tx.branches, func(b *branch) bool { return b.conn == m.conn })
			continue
		}
		a.members, err = append(a.members, m), cmp.Or(err, s.noteError(m.conn, errs[i]))
	}
	return err
}

func (a *aligner) beginBranches(ctx context.Context) error {
	return a.each(ctx, func(ctx context.Context, m *member) error {
		return m.conn.call(func() (err error) {
			m.plain, err = m.conn.driver.BeginTx(ctx, a.tx.options)
			return err
		})
	})
}

// read reads the digests. On a branch that has read nothing yet, that takes the snapshot.
func (a *aligner) read(ctx context.Context, closeGates bool) (agree bool, err error) {
	hold := &gate.Hold{}
	if servers := lists.Map(a.members, func(m *member) *cluster.Server { return m.conn.server }); closeGates && len(servers) > 1 {
		for _, server := range servers {
			err = cmp.Or(err, server.Equip(ctx))
		}
		if err == nil {
			hold, err = gate.Close(ctx, servers)
		}
		if err != nil {
			return false, err
		}
	}
	a.tx.noteSnapshot()
	err = a.each(ctx, func(ctx context.Context, m *member) (err error) {
		m.reading.Server = m.conn.server
		m.reading.Rows, err = m.conn.all(ctx, gate.Query(a.tx.session.homePrefix(m.conn)))
		return err
	})
	held, agree := hold.Open(), gate.Agree(lists.Map(a.members, func(m *member) gate.Reading { return m.reading }))
	if err == nil && !held && !agree {
		err = errors.New("shard: a connection was lost while the snapshots of several servers were taken; run the statement again")
	}
	return agree, err
}

func (a *aligner) rollBack(ctx context.Context) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	return a.each(ctx, func(ctx context.Context, m *member) (err error) {
		if m.plain == nil {
			return nil
		}
		if err = m.conn.do(ctx, "ROLLBACK"); err != nil {
			_ = m.conn.close() // its state is unknown
		}
		m.plain = nil
		return err
	})
}

// adopt makes the members' branches the transaction's.
func (a *aligner) adopt(ctx context.Context) (err error) {
	for _, m := range a.members {
		err = cmp.Or(err, a.tx.add(ctx, &branch{conn: m.conn, plain: m.plain}))
	}
	return err
}
