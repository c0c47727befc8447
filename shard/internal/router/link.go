package router

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

// physicalConn is what the router needs of the MySQL driver, or of a wrapper around it.
type physicalConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

type physicalStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// noChain keeps a COMMIT of the router's own from opening a transaction that nobody ends.
const noChain = "SET completion_type = 0"

// A link is a connection to one server.
type link struct {
	physicalConn
	server    *cluster.Server
	named     bool // errors say which server it is
	budget    *budget
	telemetry *telemetry.Telemetry
	kept      *simplelru.LRU[preparedKey, physicalStmt]
	keptText  int64
	broken    bool
	session   xa.Session // by which another session can find this one

	heartbeat *heartbeat
	pulse     pulse
	// snapshot is the main link's settings, as this link has last read or mirrored them.
	snapshot *snapshot
	// writableAt is the snapshot under which a scratch link was last given an isolation level at which it can write.
	writableAt *snapshot
	settings   settings // what another link is known to have
	// ranStored is true if a stored function may have changed those.
	ranStored bool
}

func newLink(conn any, server *cluster.Server, h *heartbeat) (*link, error) {
	physical, ok := conn.(physicalConn)
	if !ok {
		return nil, fmt.Errorf("shard: the driver's connection %T does not take contexts", conn)
	}
	l := &link{physicalConn: physical, server: server, heartbeat: h}
	l.kept, _ = simplelru.NewLRU(preparedPerLink, func(key preparedKey, stmt physicalStmt) { // fails only for a size below 1
		l.count(-1, key.sql)
		_ = l.closeStmt(stmt) // fails only on a broken connection, which frees it too
	})
	h.add(l)
	return l, nil
}

// dial opens a link. All but the caller's own, on the main server, commit each statement outside a transaction.
func (c *conn) dial(ctx context.Context, server *cluster.Server, callers bool) (*link, error) {
	r := c.router
	if server != r.Cluster.Main() {
		if _, err := r.Cluster.Verify(ctx, server); err != nil {
			return nil, err
		}
	}
	conn, err := server.Connector.Connect(ctx)
	if err != nil {
		return nil, (&link{server: server, named: r.several}).failed(err)
	}
	l, err := newLink(conn, server, &c.heartbeat)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	l.named, l.budget, l.telemetry = r.several, &r.prepared[server.Index], r.Telemetry
	if !callers {
		err = l.do(ctx, noChain+", autocommit = 1, sql_select_limit = 18446744073709551615")
	} else if r.several {
		err = l.do(ctx, noChain)
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	if r.several {
		if err := l.label(ctx); err != nil {
			return nil, errors.Join(err, l.close())
		}
	}
	if err := l.learnBudget(ctx); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

// close leaves the prepared statements to the server, which frees them with the session.
func (l *link) close() error {
	l.broken = true
	l.heartbeat.remove(l)
	l.heartbeat.reserve(l)
	defer l.heartbeat.free(l)
	err := l.Close()
	l.kept.Purge()
	return err
}

func (l *link) closeStmt(stmt physicalStmt) error {
	l.heartbeat.reserve(l)
	defer l.heartbeat.free(l)
	return stmt.Close()
}

// reset reports whether a link that has lain in the pool is fit for use.
func (l *link) reset(ctx context.Context) bool {
	l.heartbeat.reserve(l)
	defer l.heartbeat.free(l)
	resetter, ok := l.physicalConn.(driver.SessionResetter)
	return !l.broken && (!ok || resetter.ResetSession(ctx) == nil)
}

func (l *link) valid() bool {
	l.heartbeat.reserve(l)
	defer l.heartbeat.free(l)
	validator, ok := l.physicalConn.(driver.Validator)
	return !l.broken && (!ok || validator.IsValid())
}

// failed names the server in an error that does not come from the server itself.
func (l *link) failed(err error) error {
	if err == nil || !l.named || fault.Server(err) != nil || errors.Is(err, driver.ErrSkip) {
		return err
	}
	return l.server.Failed(err)
}

// call is for a use of the driver that has no method here.
func (l *link) call(use func() error) error {
	l.heartbeat.begin(l)
	defer l.heartbeat.end(l)
	return l.failed(use())
}

// do runs SQL that has no values.
func (l *link) do(ctx context.Context, sql string) error {
	l.heartbeat.begin(l)
	defer l.heartbeat.end(l)
	_, err := l.ExecContext(ctx, sql, nil)
	return l.failed(err)
}

// exec takes the way that database/sql would, apart from keeping statements prepared.
func (l *link) exec(ctx context.Context, s plan.Statement) (driver.Result, error) {
	l.heartbeat.begin(l)
	defer l.heartbeat.end(l)
	if !l.kept.Contains(keyOf(s)) {
		if result, err := l.ExecContext(ctx, s.SQL, s.Args); !errors.Is(err, driver.ErrSkip) {
			return result, l.failed(err)
		}
	}
	stmt, once, err := l.prepare(ctx, s)
	if err != nil {
		return nil, err
	}
	if once {
		defer stmt.Close()
	}
	result, err := stmt.ExecContext(ctx, s.Args)
	return result, l.failed(err)
}

// query is like exec. Only the binary protocol gives FLOAT values exactly.
func (l *link) query(ctx context.Context, s plan.Statement, binary bool) (driver.Rows, error) {
	l.heartbeat.begin(l)
	defer l.heartbeat.end(l)
	if !binary && (len(s.Args) == 0 || !l.kept.Contains(keyOf(s))) {
		if rows, err := l.QueryContext(ctx, s.SQL, s.Args); !errors.Is(err, driver.ErrSkip) {
			return l.untilClosed(rows, err)
		}
	}
	stmt, once, err := l.prepare(ctx, s)
	if err != nil {
		return nil, err
	}
	result, err := stmt.QueryContext(ctx, s.Args)
	switch {
	case once && err != nil:
		_ = stmt.Close() // the query's error says more
	case once:
		result = &rows{Rows: result, closed: func() error { return l.closeStmt(stmt) }}
	}
	return l.untilClosed(result, err)
}

// all reads a whole result.
func (l *link) all(ctx context.Context, s plan.Statement, binary bool) ([][]driver.Value, error) {
	result, err := l.query(ctx, s, binary)
	if err != nil {
		return nil, err
	}
	held, err := hold(result)
	if err != nil {
		return nil, l.failed(err)
	}
	return held.values, nil
}
