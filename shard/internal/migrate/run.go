package migrate

import (
	"context"
	"database/sql"
	"fmt"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/router"
)

// A run is one call of a Migrator's method, with a connection to each server
// that it needs. They are outside the caller's pool, which may have only one.
type run struct {
	*Migrator
	ctx     context.Context
	router  *router.Router
	entries map[string]catalog.Entry // of the configured tables
	conns   map[string]*sql.Conn
	pools   []*sql.DB
	loan    *router.Loan // of the caller's session, whose settings the connections get
	// unanswered is the error of the last query. GORM's HasColumn and its kin take one for a no.
	unanswered error
	tried      [][2]string // the table and the column of each trial
}

// look runs body with the catalog as it is now.
func (m *Migrator) look(body func(*run) error) error { return m.start(false, body) }

// change runs body under the migration lock.
func (m *Migrator) change(body func(*run) error) error { return m.start(true, body) }

func (m *Migrator) start(changes bool, body func(*run) error) (err error) {
	if m.config.Router == nil {
		return m.config.Failure
	}
	r := &run{Migrator: m, ctx: m.db.Statement.Context, router: m.config.Router, conns: map[string]*sql.Conn{}}
	if r.loan, err = r.router.Borrow(r.ctx, m.pinned()); err != nil {
		return err
	}
	defer r.close()
	main, err := r.conn(layout.MainServer)
	if err != nil {
		return err
	}
	if changes {
		unlock, err := catalog.Lock(r.ctx, main)
		if err != nil {
			return err
		}
		defer unlock() //nolint:errcheck // closing the connection frees the lock too, only later
	}
	if r.entries, err = catalog.Load(r.ctx, main, m.config.Tables...); err != nil {
		return err
	}
	if err = body(r); !changes {
		return err
	}
	r.router.ForgetSchemas()
	if err != nil {
		return err
	}
	return r.router.Reload(r.ctx)
}

func (r *run) conn(name string) (*sql.Conn, error) {
	if conn := r.conns[name]; conn != nil {
		return conn, nil
	}
	server := r.router.Cluster.Server(name)
	if name != layout.MainServer {
		if _, err := r.router.Cluster.Verify(r.ctx, server); err != nil {
			return nil, err
		}
	}
	if _, err := server.DB(); err != nil { // the plugin is closed
		return nil, err
	}
	pool := sql.OpenDB(server.Connector)
	r.pools = append(r.pools, pool)
	conn, err := pool.Conn(r.ctx)
	if err != nil {
		return nil, server.Failed(err)
	}
	if err := r.loan.Ready(r.ctx, server, conn); err != nil {
		_ = conn.Close() // the error at hand says more
		return nil, err
	}
	r.conns[name] = conn
	return conn, nil
}

// pinned returns the caller's transaction or connection, or nil if the Migrator was called on the pool.
func (m *Migrator) pinned() gorm.ConnPool {
	switch own := m.db.Statement.ConnPool.(type) {
	case *gorm.PreparedStmtTX:
		return own.Tx
	case *sql.Tx, *sql.Conn:
		return own
	}
	return nil
}

func (r *run) close() {
	r.loan.End()
	// The work is done or has failed by now; a connection that closes badly changes neither.
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	for _, pool := range r.pools {
		_ = pool.Close()
	}
}

// layoutOf returns the layout of a table, or nil if it is plain or unsplit.
func (r *run) layoutOf(table string) (*layout.Layout, error) {
	configured := r.router.Configured(table)
	if configured == nil {
		return nil, nil
	}
	entry := r.entries[configured.Wanted.Table]
	if entry.State == catalog.Moving {
		return nil, catalog.StoppedSplit(table)
	}
	if entry.Layout == nil {
		return nil, entry.Err
	}
	return entry.Layout, r.router.Usable(entry.Layout)
}

func (r *run) store(l *layout.Layout, state catalog.State) error {
	entry := catalog.Entry{Table: l.Table, State: state, Layout: l}
	if r.entries[l.Table] = entry; r.db.DryRun {
		return nil
	}
	return catalog.Store(r.ctx, r.conns[layout.MainServer], entry)
}

// on returns GORM's migrator for one shard, or for the plain tables if l is nil.
func (r *run) on(l *layout.Layout, shard int) (gorm.Migrator, error) {
	server := layout.MainServer
	if l != nil {
		server = l.Server(shard)
	}
	db, err := r.session(server, l, shard)
	if err != nil {
		return nil, err
	}
	return r.config.Dialector.Migrator(db), nil
}

func (r *run) session(server string, l *layout.Layout, shard int) (*gorm.DB, error) {
	conn, err := r.conn(server)
	if err != nil {
		return nil, err
	}
	pool := &renamer{pool: conn, run: r, layout: l, shard: shard}
	// Another connection would wait for ever for the tables that the caller's transaction has used.
	if own := r.pinned(); own != nil {
		pool.useOnMain(server, own)
	}
	db := r.db.Session(&gorm.Session{Context: r.ctx})
	db.ConnPool, db.Statement.ConnPool, db.IgnoreRelationshipsWhenMigrating = pool, pool, true
	return db, nil
}

// eachShard visits the shards in order, or the plain table if l is nil.
func (r *run) eachShard(l *layout.Layout, visit func(gorm.Migrator) error) error {
	shards := 1
	if l != nil && !r.db.DryRun {
		shards = l.Shards
	}
	for shard := range shards {
		m, err := r.on(l, shard)
		if err == nil {
			err = visit(m)
		}
		if err != nil && l != nil && shard > 0 {
			return fmt.Errorf("shard: table %s: the shards before %s are migrated; run the migration again once this is mended: %w", l.Table, l.Name(shard), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// names runs a query that gives one column of text.
func (r *run) names(server, query string, args ...any) ([]string, error) {
	conn, err := r.conn(server)
	if err != nil {
		return nil, err
	}
	return sqlrows.Strings(r.ctx, conn, query, args...)
}
