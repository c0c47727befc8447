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
	// replayed counts the session's settings that this link has been given.
	replayed int
	session  xa.Session // by which another session can find this one
	sideAt   int        // 1 more than replayed, once it is set up as a side link
}

func (r *Router) dial(ctx context.Context, server *cluster.Server) (*link, error) {
	l := &link{server: server, named: r.several, budget: &r.prepared[server.Index], telemetry: r.Telemetry}
	if server != r.Cluster.Main() {
		if _, err := r.Cluster.Verify(ctx, server); err != nil {
			return nil, err
		}
	}
	conn, err := server.Connector.Connect(ctx)
	if err != nil {
		return nil, l.failed(err)
	}
	var ok bool
	if l.physicalConn, ok = conn.(physicalConn); !ok {
		return nil, errors.Join(fmt.Errorf("shard: the driver's connection %T does not take contexts", conn), conn.Close())
	}
	l.kept, _ = simplelru.NewLRU(preparedPerLink, func(key preparedKey, stmt physicalStmt) { // fails only for a size below 1
		l.count(-1, key.sql)
		_ = stmt.Close() // fails only on a broken connection, which frees it too
	})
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
	err := l.Close()
	l.kept.Purge()
	return err
}

func (l *link) valid() bool {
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

// do runs SQL that has no values.
func (l *link) do(ctx context.Context, sql string) error {
	_, err := l.ExecContext(ctx, sql, nil)
	return l.failed(err)
}

// exec takes the way that database/sql would, apart from keeping statements prepared.
func (l *link) exec(ctx context.Context, s plan.Statement) (driver.Result, error) {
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
	if !binary && (len(s.Args) == 0 || !l.kept.Contains(keyOf(s))) {
		if rows, err := l.QueryContext(ctx, s.SQL, s.Args); !errors.Is(err, driver.ErrSkip) {
			return rows, l.failed(err)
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
		result = &rows{Rows: result, closed: stmt.Close}
	}
	return result, l.failed(err)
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
