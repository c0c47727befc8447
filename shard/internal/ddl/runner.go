package ddl

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Tables is what a program knows of the tables that may be sharded.
type Tables interface {
	// Configured returns nil for a table that the program does not shard.
	Configured(table string) *catalog.Configured
	// Usable refuses a stored layout that the program cannot route by.
	Usable(stored *layout.Layout) error
}

// Config says what a Runner works on, and for whom.
type Config struct {
	Cluster *cluster.Cluster
	Tables  Tables
	Names   []string // of the configured tables
	Logger  *slog.Logger

	// Mode, Strict and SameName say how the servers read statements, take values that do not fit, and compare names of tables.
	Mode     sqltext.Mode
	Strict   bool
	SameName func(a, b string) bool
	// Prepare gives each new connection the caller's settings.
	Prepare func(context.Context, *cluster.Server, *sql.Conn) error
	// Caller is the transaction or connection that asked for the migration, or nil. The statements for the
	// main server run on it, since another connection would wait for ever for the tables that it has used.
	Caller Conn

	// Exec runs a statement with which the Runner drops a table or an index, and can show it to the user.
	Exec func(t Target, statement string) error
	// DryRun visits only the first shard, and changes no lookup and no entry of the catalog.
	// Exec and each Change must then only show their statements.
	DryRun bool
}

// A Runner is one migration, or one look at the schemas. It is not safe for concurrent use.
type Runner struct {
	ctx     context.Context
	config  Config
	db      database
	entries map[string]catalog.Entry // of the configured tables
	tried   map[[2]string]bool       // the table and the column of each trial
}

// Inspect runs body with the catalog as it is now. The body must change nothing.
func Inspect(ctx context.Context, config Config, body func(*Runner) error) error {
	return start(ctx, config, false, body)
}

// Migrate runs body under the migration lock.
func Migrate(ctx context.Context, config Config, body func(*Runner) error) error {
	return start(ctx, config, true, body)
}

func start(ctx context.Context, config Config, lock bool, body func(*Runner) error) error {
	db := &connections{ctx: ctx, config: config, conns: map[string]*sql.Conn{}}
	defer db.close()
	main, err := db.own(layout.MainServer)
	if err != nil {
		return err
	}
	if lock {
		unlock, err := catalog.Lock(ctx, main)
		if err != nil {
			return err
		}
		defer unlock() //nolint:errcheck // closing the connection frees the lock too, only later
	}
	entries, err := catalog.Load(ctx, main, config.Names...)
	if err != nil {
		return err
	}
	return body(&Runner{ctx: ctx, config: config, db: db, entries: entries, tried: map[[2]string]bool{}})
}

// Entry returns the catalog's entry of a table, which is zero if it has none or is not configured.
func (r *Runner) Entry(table string) catalog.Entry {
	if configured := r.config.Tables.Configured(table); configured != nil {
		return r.entries[configured.Wanted.Table]
	}
	return catalog.Entry{}
}

// Layout returns the layout of a table, or nil if it is not sharded.
func (r *Runner) Layout(table string) (*layout.Layout, error) {
	entry := r.Entry(table)
	if entry.State == catalog.Moving {
		return nil, catalog.StoppedSplit(table)
	}
	if entry.Layout == nil {
		return nil, entry.Err
	}
	return entry.Layout, r.config.Tables.Usable(entry.Layout)
}

// WholeLayout is like Layout, and refuses a table that has lost a shard, from a server
// or from its entry. A migration would hide the loss.
func (r *Runner) WholeLayout(table string) (*layout.Layout, error) {
	l, err := r.Layout(table)
	if err != nil || r.Entry(table).State != catalog.Ready {
		return l, err
	}
	return l, r.db.requireWhole(l)
}

func (r *Runner) store(l *layout.Layout, state catalog.State) error {
	r.entries[l.Table] = catalog.Entry{Table: l.Table, State: state, Layout: l}
	if r.config.DryRun {
		return nil
	}
	return r.db.store(r.entries[l.Table])
}

// keepsLookups is false for a table whose unique indexes need hold only within each shard.
func (r *Runner) keepsLookups(l *layout.Layout) bool {
	return !r.config.Tables.Configured(l.Table).UniquePerShard
}

// exec runs a statement on physical tables.
func (r *Runner) exec(server, statement string) error {
	conn, err := r.db.conn(server)
	if err == nil {
		_, err = conn.ExecContext(r.ctx, statement)
	}
	return err
}
