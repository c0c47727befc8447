package router

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/session"
)

// A replica goes through the same states as its primary, only later. So it may have shards that are half
// copied, or a lookup that is half filled, while the process already routes by them.
//
// The catalog names a layout only once its tables are whole, and they are renamed away before they miss a write.
// So once a replica's own catalog has had the process's layout, a read of those tables gives whole rows or an
// error. One address may lead to several replicas, so a connection takes only the word of the one that it has reached.
//
// A replica of a further server has no catalog. It must have the mark that cluster.Server.MarkWhole has left instead.
//
// A lookup is different: it can be dropped and filled again under its name. So a
// read through one asks the catalog again, in the snapshot in which it reads.

// replicaServer is the server's name in metrics and spans.
const replicaServer = layout.MainServer + " replica"

var (
	errBehind      = errors.New("shard: the replica's catalog is not the primary's")
	errOnlyQueries = errors.New("shard: a connection to a replica takes only queries")
)

// declined is the error of a query that a working replica could not answer.
type declined struct{ cause error }

func (d declined) Error() string { return d.cause.Error() }
func (d declined) Unwrap() error { return d.cause }

// A replicaConn is the driver.Conn of one session on a replica.
type replicaConn struct {
	session *session.Session
	replica *Replica
	// whole has, by table and further server, the last layout whose mark was seen there.
	whole map[[2]string]*layout.Layout
}

func (c *replicaConn) QueryContext(ctx context.Context, sql string, args []driver.NamedValue) (rows driver.Rows, err error) {
	r, call := c.replica, session.Call{Session: c.session, SQL: sql, Args: args, WantsRows: true}
	routed := r.router.watch.Mentioned(sql)
	if !routed && !r.isSet { // no other server may answer in this one's place
		rows, _, err = call.Pass(ctx)
		return rows, err
	}
	r.upkeep.Do(func() { startReplicaUpkeep(r) })
	return c.session.UnlessStalled(ctx, func(ctx context.Context) (driver.Rows, error) {
		if routed {
			return c.route(ctx, call)
		}
		rows, _, err := call.Pass(ctx)
		return rows, err
	})
}

// route runs a query that mentions a configured table.
func (c *replicaConn) route(ctx context.Context, call session.Call) (driver.Rows, error) {
	main, own := c.replica.main, c.replica.router
	if !c.replica.isSet { // its settings are those of its own DSN, which only a connection can tell
		if err := c.session.Reach(ctx); err != nil {
			return nil, err
		}
	}
	if version := main.schemas.version.Load(); c.replica.version.Swap(version) != version {
		own.schemas.forgetAll()
	}
	began := main.Config.Telemetry.Now()
	s := &statement{router: own, call: call, options: CallOf(ctx)}
	s.call.Guard, s.call.Tracer = s, s.options.Tracer
	err := s.call.Route(ctx, func() error {
		if err := c.attempt(ctx, s); !errors.Is(err, engine.ErrReplan) && !errors.Is(err, session.ErrTorn) {
			return err
		}
		return c.attempt(ctx, s)
	})
	if err != nil {
		return nil, err
	}
	if telemetry := main.Config.Telemetry; telemetry != nil && s.request.Table != "" {
		seen := telemetry.Begin(ctx, operationOf(call.SQL), s.request.Table, began)
		seen.Sent(replicaServer, began, nil)
		if route := s.request.Route; route != nil {
			seen.Touches(route.Shards())
		}
		seen.End(nil)
	}
	return s.rows, nil
}

// attempt runs a query if the replica has its tables as the process knows them. Unlike the primary it waits for no cut-over.
func (c *replicaConn) attempt(ctx context.Context, s *statement) error {
	env, err := c.session.Env(ctx)
	if err != nil {
		return err
	}
	p := s.router.plan(ctx, c.session, planKey{s.call.SQL, env})
	if p.err != nil {
		return declined{p.err}
	}
	if c.replica.isSet {
		s.call.Vet = func(ctx context.Context, server *cluster.Server) error { return c.vet(ctx, p.tables, server) }
	}
	if !readsLookup(p, s.call.Args) {
		if !c.replica.isSet {
			if err := c.agree(ctx, p.tables, catalog.RefreshInterval); err != nil {
				return err
			}
		}
		return runAs(ctx, s, p, false)
	}
	ran, err := s.call.InOneSnapshot(ctx, func() error {
		if err := s.call.Join(ctx, layout.MainServer); err != nil {
			return err
		}
		if err := c.agree(ctx, p.tables, 0); err != nil {
			return err
		}
		return runAs(ctx, s, p, true)
	})
	switch {
	case err != nil:
		return err
	case !ran:
		return declined{errBehind}
	case slices.ContainsFunc(p.tables, func(table *catalog.View) bool { return table.Layout == nil }):
		// A cut-over may have put a view under its name meanwhile, whose shards were half copied in the snapshot.
		return c.agree(ctx, p.tables, 0)
	}
	return nil
}

// vet makes sure that the replica of one server has the tables whole.
func (c *replicaConn) vet(ctx context.Context, tables []*catalog.View, server *cluster.Server) error {
	if server.Index == 0 {
		return c.agree(ctx, tables, catalog.RefreshInterval)
	}
	for _, table := range tables {
		l, place := table.Layout, [2]string{table.Name, server.Name}
		if l == nil || c.whole[place] == l || !slices.Contains(l.On, server.Name) {
			continue
		}
		if whole, err := c.session.HasWhole(ctx, l, server); err != nil || !whole {
			return declined{cmp.Or(err, errBehind)}
		}
		c.whole[place] = l
	}
	return nil
}

func readsLookup(p *planned, args []driver.NamedValue) bool {
	hasLookups := func(table *catalog.View) bool { return table.Layout != nil && len(table.Layout.Uniques) > 0 }
	if p.plan.Kind != plan.Read || !slices.ContainsFunc(p.tables, hasLookups) {
		return false
	}
	route, err := p.plan.Route(args, false)
	return err != nil || route.Locate != nil
}

// runAs runs a statement, and fails unless that went by the layouts of p. If hold is true, it reads the whole result now.
func runAs(ctx context.Context, s *statement, p *planned, hold bool) error {
	err := s.attempt(ctx)
	if err == nil && !slices.EqualFunc(s.planned.tables, p.tables, func(a, b *catalog.View) bool { return a.Layout == b.Layout }) {
		err = cmp.Or(s.rows.Close(), engine.ErrReplan)
	}
	if err == nil && hold {
		var held rowset.Held
		held, err = rowset.Hold(s.rows, nil)
		s.rows = held.Rows()
	}
	if err != nil {
		return declined{err}
	}
	return nil
}

// agree makes sure that the replica's catalog has had the layouts of some tables within maxAge.
func (c *replicaConn) agree(ctx context.Context, tables []*catalog.View, maxAge time.Duration) error {
	if len(tables) == 0 {
		return nil
	}
	return c.replica.agree(ctx, c.session, tables, maxAge)
}

func (c *replicaConn) Prepare(string) (driver.Stmt, error) { return nil, errOnlyQueries }

func (c *replicaConn) Begin() (driver.Tx, error) { return nil, errOnlyQueries }

func (c *replicaConn) Close() error { return c.session.Close() }

// IsValid also ends the connections once the caller has closed the replica's own pool.
func (c *replicaConn) IsValid() bool {
	return c.session.IsValid() && !sqlpool.Closed(c.replica.entrance.pool)
}

func (c *replicaConn) ResetSession(ctx context.Context) error { return c.session.ResetSession(ctx) }

func (c *replicaConn) CheckNamedValue(value *driver.NamedValue) error {
	if err := c.session.CheckNamedValue(value); err != nil {
		return declined{err}
	}
	return nil
}
