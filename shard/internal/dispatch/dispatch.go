// Package dispatch decides which way a caller's text goes, before any of it is planned.
//
// Nearly every text is one query or one change of rows, and goes straight to the router. A script is any
// other: DDL, several statements, or one that runs another. A question is a statement that asks about the schema.
// DDL on a sharded table goes to package ddl, and a question to package names.
//
// The invariant is that each statement of a script goes the way that it would go alone, in the caller's session.
package dispatch

import (
	"context"
	"database/sql/driver"
	"sync/atomic"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/internal/names"
	"github.com/gormshard/gormshard/shard/internal/session"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Config connects a Dispatcher to the rest of the process.
type Config struct {
	Cluster  *cluster.Cluster
	Catalog  *catalog.Cache
	Sessions *session.Factory
	Watch    *sqltext.Watchlist // of the configured tables' names
	// DDL returns what a migration needs of this process.
	DDL func() ddl.Config
	// Keyspace is set on Vitess. It then gets all DDL, as every table needs a vindex there.
	Keyspace *keyspace.Keyspace
	// Route plans and runs one statement, or passes it on unless it has mentioned a configured table.
	Route func(ctx context.Context, call session.Call, mentioned bool) (driver.Rows, driver.Result, error)
}

// A Dispatcher is safe for concurrent use.
type Dispatcher struct {
	config   Config
	names    *names.Resolver
	routines atomic.Pointer[routines]
}

// New does no I/O.
func New(config Config) *Dispatcher {
	return &Dispatcher{config: config, names: &names.Resolver{Cluster: config.Cluster, Catalog: config.Catalog, FenceWait: session.FenceWait}}
}

// Run gives a statement's rows or its result, as the Call wants.
func (r *Dispatcher) Run(ctx context.Context, call session.Call) (driver.Rows, driver.Result, error) {
	if err := call.Start(ctx); err != nil {
		return nil, nil, err
	}
	mentioned := r.config.Watch.Mentioned(call.SQL)
	if !sqltext.IsOneDML(call.SQL) && (mentioned || r.config.Keyspace != nil || indirect.Mentioned(call.SQL) || names.Mentioned(call.SQL)) {
		return script{r, call}.run(ctx)
	}
	return r.runOne(ctx, call, mentioned)
}

// runOne is Run for a statement that is no DDL on a sharded table. mentioned says that it has the name of a configured table.
func (r *Dispatcher) runOne(ctx context.Context, call session.Call, mentioned bool) (driver.Rows, driver.Result, error) {
	if r.config.Keyspace == nil && r.names.Concerns(call.SQL, mentioned) { // Vitess has the tables under their own names
		return r.answer(ctx, call)
	}
	return r.config.Route(ctx, call, mentioned)
}

// table returns what is known of a configured table, or nil for any other.
func (r *Dispatcher) table(name string) *catalog.View {
	return r.config.Catalog.Find(name, r.config.Sessions.Env().FoldCase)
}

// mentionsSharded returns a sharded table whose name is anywhere in a text, or "".
func (r *Dispatcher) mentionsSharded(text string) string {
	for _, table := range r.config.Catalog.Views() {
		if table.State != "" && sqltext.NewWatchlist(table.Name).Mentioned(text) {
			return table.Name
		}
	}
	return ""
}
