package session

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// A Tracer is told of each physical statement before it is sent.
type Tracer interface {
	Trace(ctx context.Context, statement plan.Statement)
}

// A Guard can refuse a write at the last moment before it is sent to a server. It is asked
// once more, with no server, before the statement can no longer be undone.
type Guard interface {
	CheckWrite(ctx context.Context, server *cluster.Server) error
}

// A Call is one statement of the caller's, and the way to the servers for its physical statements.
type Call struct {
	Session   *Session
	SQL       string
	Args      []driver.NamedValue
	WantsRows bool
	Prepared  *Prepared // nil unless the caller has prepared the statement
	// The rest are set only for a statement that may name a sharded table.
	Guard Guard
	// Revocable keeps even a write of one step uncommitted until it has been answered and the Guard has been asked again.
	Revocable bool
	// OpensAll has a transaction open all of a table's shards on a server when it uses one. See catalog.Announce.
	OpensAll bool
	// LosesFoundRows is true if the caller's connection to the main server does not get the query with all its rows.
	LosesFoundRows bool
	// Vet, if set, can refuse each use of the session's own connection to a server.
	Vet    func(ctx context.Context, server *cluster.Server) error
	Tracer Tracer
	Seen   *telemetry.Call
	Began  time.Time // zero without telemetry

	plan    *plan.Plan
	table   string            // the first configured table that it names
	class   sqltext.Class     // zero unless MayWrite has needed it
	earlier int               // the physical statements that the transaction had run before
	undo    *undoLog          // set inside Atomic
	aligned []*cluster.Server // those that an attempt which ended with ErrTorn has needed
	holding *atomic.Bool      // true while it holds gates closed for a read under READ COMMITTED
	scratch *serverConn       // the connection that has its temporary tables
}

var rowCount, foundRows = sqltext.NewWatchlist("row_count"), sqltext.NewWatchlist("found_rows")

// Start finishes what the session's last statement has left to do. Every Call begins with it.
func (c *Call) Start(ctx context.Context) error {
	s := c.Session
	if s.wroteShards && rowCount.Mentioned(c.SQL) && sqltext.Classify(c.SQL, s.env.Mode).RowCount {
		return fault.New(fault.ErrUnsupported, "ROW_COUNT() would count only the last step of a write to a sharded table; use RowsAffected")
	}
	if s.lostFoundRows && foundRows.Mentioned(c.SQL) && sqltext.Classify(c.SQL, s.env.Mode).FoundRows {
		return fault.New(fault.ErrUnsupported, "FOUND_ROWS() would count only a part of the last query; give that query SQL_CALC_FOUND_ROWS, or count its rows")
	}
	s.wroteShards = false
	if s.lostFoundRows { // the server keeps its count until the next query
		verb := sqltext.Verb(c.SQL)
		s.lostFoundRows = verb != "SELECT" && verb != "WITH"
	}
	return s.sync.collect(ctx)
}

// Route runs body, which plans the statement and runs it, perhaps several times.
func (c *Call) Route(ctx context.Context, body func() error) error {
	s := c.Session
	s.heartbeat.begin(nil) // the session is not idle while it waits for IDs or for a cut-over
	defer s.heartbeat.end(nil)
	if err := s.tx.forgetIfEnded(ctx); err != nil {
		return err
	}
	if s.tx != nil {
		c.earlier = s.tx.statements
	}
	err := body()
	s.noteClass(c.class, err != nil)
	s.wroteShards = err == nil && c.plan.Target != nil && c.plan.Kind != plan.Read
	s.lostFoundRows = s.lostFoundRows || err == nil && c.LosesFoundRows && c.plan.IsQuery() && !c.plan.CountsAll()
	return err
}

// In these encodings the second byte of a character can be a backslash or a quote.
var ambiguousCharsets = []string{"gbk", "gb18030", "big5", "sjis", "cp932"}

// Admit tells the Call its plan and the configured tables which that names. It refuses a plan that the session cannot run.
func (c *Call) Admit(p *plan.Plan, tables []*catalog.View) error {
	s := c.Session
	c.plan = p
	if s.factory.several {
		s.statement = statementKind{locks: !p.IsQuery() || p.CallsStored || lockingWords.Mentioned(c.SQL), first: c.earlier == 0}
	}
	if len(tables) > 0 {
		c.table = tables[0].Name
	}
	if err := s.tx.admit(p, tables); err != nil || p.Kind == plan.Plain {
		return err
	}
	if slices.Contains(ambiguousCharsets, s.env.Charset) && strings.ContainsFunc(c.SQL, func(r rune) bool { return r > unicode.MaxASCII }) {
		return fault.New(fault.ErrUnsupported, "SQL text in %s cannot be read safely; bind the values, or connect with utf8mb4", s.env.Charset)
	}
	s.sync.calledStored = p.CallsStored
	return nil
}

// SetLastInsertID sets the session's LAST_INSERT_ID(). Unless replace is true, an ID that no server has been told yet stays.
func (c *Call) SetLastInsertID(id int64, replace bool) {
	if replace || c.Session.lastID.pending == 0 {
		c.Session.lastID.pending = id
	}
}

func (c *Call) server(name string) *cluster.Server {
	return c.Session.factory.config.Cluster.Server(name)
}

// Join makes a server part of the transaction, before its connection is used other than through the Call.
func (c *Call) Join(ctx context.Context, server string) error {
	_, err := c.enlist(ctx, c.server(server), false, "")
	return err
}

// enlist returns the session's own connection to a server, inside the transaction
// if there is one. sql is the text that may need the session's LAST_INSERT_ID().
func (c *Call) enlist(ctx context.Context, server *cluster.Server, writes bool, sql string) (*serverConn, error) {
	s := c.Session
	if s.tx == nil && server.Index > 0 {
		if open, err := s.inSQLTransaction(ctx); err != nil {
			return nil, err
		} else if open {
			return nil, fault.New(fault.ErrUnsupported, "a transaction that SQL or autocommit=0 began cannot reach server %s; use db.Transaction or db.Begin", server.Name)
		}
	}
	if s.tx != nil && s.statement.locks && !s.tx.mayHoldLocks() {
		if err := borrowAhead(ctx, s); err != nil {
			return nil, server.Failed(err)
		}
	}
	if s.tx != nil && s.factory.several && s.tx.readsOnly() {
		if err := c.alignReader(ctx, server); err != nil {
			return nil, err
		}
	}
	conn, err := s.conn(ctx, server, 0)
	if err == nil && writes && c.Guard != nil {
		err = c.Guard.CheckWrite(ctx, server)
	}
	first := false
	if err == nil && s.tx != nil {
		first, err = s.tx.enlist(ctx, conn, writes)
	}
	if err == nil && c.OpensAll && s.tx != nil && !s.tx.ofQuery && c.undo.inCallers() {
		err = s.tx.branchOn(conn).openAll(ctx, s, c.plan)
		first = false // rolling the branch back would close them again
	}
	if err == nil && c.Vet != nil {
		err = c.Vet(ctx, server)
	}
	if err == nil && writes && c.undo != nil {
		err = c.undo.cover(ctx, conn, first)
	}
	if err != nil {
		return nil, err
	}
	return conn, s.sendLastID(ctx, conn, sql)
}

// connFor returns the connection on which a physical statement is about to be sent.
func (c *Call) connFor(ctx context.Context, s plan.Statement, access plan.Access) (*serverConn, error) {
	if c.Tracer != nil {
		c.Tracer.Trace(ctx, s)
	}
	server := c.server(s.Server)
	c.LosesFoundRows = c.LosesFoundRows || server.Index > 0
	switch {
	case access&plan.Scratch != 0:
		return c.scratch, c.Session.sendLastID(ctx, c.scratch, s.SQL)
	case access&plan.Dirty != 0 && c.Session.factory.flavor().readsDirty:
		return c.Session.conn(ctx, server, plan.Dirty)
	}
	conn, err := c.enlist(ctx, server, access&plan.Writes != 0, c.SQL)
	if err != nil {
		return nil, err
	}
	// Repeating the text for each shard can make it too long. The server would hang up, and so end the caller's transaction.
	if limit := conn.budget.packet.Load(); packetSize(s.SQL, s.Args) >= limit && packetSize(c.SQL, c.Args) < limit {
		return nil, fault.New(fault.ErrUnsupported, "table %s: over all its shards the statement is past max_allowed_packet, %d bytes on server %s; "+
			"narrow it by the key, send less at once, or raise that", c.table, limit, server.Name)
	}
	return conn, nil
}
