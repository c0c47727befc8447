package shard

import (
	"database/sql"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/shard/internal/router"
	"gorm.io/gorm/clause"
)

// gorm.io/plugin/dbresolver puts a pool of its choice into each statement. The plugin then puts in the routed pool
// that stands for that one. It knows dbresolver only by these names, so that programs without it do not link it.
const (
	resolverCallback = "gorm:db_resolver"
	resolverWrite    = "gorm:db_resolver:write" // the setting of db.Clauses(dbresolver.Write)
)

// FromReplica is a clause that sends a read, with its preloads, to the servers of Config.Replicas:
//
//	db.Clauses(shard.FromReplica{}).Find(&users)
//
// The rows may be old. The read goes to the primaries if it locks, if it is in a transaction, or if no replica can answer it.
type FromReplica struct{}

const fromReplicaSetting = "gormshard:from_replica"

// ModifyStatement implements gorm.StatementModifier.
func (FromReplica) ModifyStatement(statement *gorm.Statement) {
	statement.Settings.Store(fromReplicaSetting, true)
}

// Build implements clause.Expression. It adds no SQL.
func (FromReplica) Build(clause.Builder) {}

// routeToReplica follows FromReplica, for a statement that route has left on a routed pool.
func routeToReplica(r *router.Router, statement *gorm.Statement) {
	if len(r.Config.Replicas) == 0 {
		return
	}
	_, asked := statement.Settings.Load(fromReplicaSetting)
	pool, isPool := unprepared(statement.ConnPool).(*sql.DB)
	if _, onReplica := statement.ConnPool.(*router.Replica); !asked || asksForSource(statement) || !onReplica && (!isPool || !r.Routes(pool)) {
		return
	}
	if replica := r.FromReplica(); replica != nil {
		statement.ConnPool = replica
	}
}

// followResolver wraps the callback that dbresolver's clauses run at once, if it is there.
// That is the only moment between db.Clauses(dbresolver.Write) and a Begin, which runs no callback.
func (in *installation) followResolver() error {
	queries := in.root.Callback().Query()
	resolve := queries.Get(resolverCallback)
	if resolve == nil || in.resolves.Swap(true) {
		return nil
	}
	// GORM logs each callback that is replaced.
	defer func(original logger.Interface) { in.root.Logger = original }(in.root.Logger)
	in.root.Logger = logger.Discard
	return queries.Before("*").Replace(resolverCallback, func(db *gorm.DB) {
		resolve(db)
		in.route(db, false)
	})
}

// route replaces a statement's pool with the routed one that stands for it, if there is one.
// That serves a session from before Use too. A pool that it leaves is kept from the configured tables.
func (in *installation) route(db *gorm.DB, writes bool) {
	r, statement := in.setup.Load().router, db.Statement
	if replica, ok := statement.ConnPool.(*router.Replica); ok && (writes || asksForSource(statement)) {
		statement.ConnPool = replica.Primary() // it is that of an outer call, and dbresolver has no say on this table
	}
	picked, isPool := unprepared(statement.ConnPool).(*sql.DB)
	if r == nil || !isPool || r.Routes(picked) || picked != r.Config.Pool && !in.resolves.Load() {
		return
	}
	source := picked
	if !writes && !asksForSource(statement) {
		if replica := r.KnownReplica(picked); replica != nil {
			statement.ConnPool = replica
			return
		}
		source = in.sourceOf(db, picked)
	}
	primary, err := r.Source(statement.Context, source)
	if err != nil {
		return // see refusalOf
	}
	if source == picked || picked == r.Config.Pool {
		statement.ConnPool = primary
	} else if replica, err := r.Replica(picked, primary); err != nil {
		_ = db.AddError(err)
	} else {
		statement.ConnPool = replica
	}
}

// asksForSource reports whether a read is one for which dbresolver picks a source.
func asksForSource(statement *gorm.Statement) bool {
	_, asked := statement.Settings.Load(resolverWrite)
	_, locks := statement.Clauses["FOR"]
	return asked || locks && statement.SQL.Len() == 0
}

// sourceOf returns the pool that dbresolver would pick for a statement if that were a write.
// It asks once for each picked pool, since asking moves a round-robin policy on.
func (in *installation) sourceOf(db *gorm.DB, picked *sql.DB) *sql.DB {
	if known, ok := in.sources.Load(picked); ok {
		return known.(*sql.DB)
	}
	statement, source := db.Statement, picked
	if resolve := db.Callback().Create().Get(resolverCallback); resolve != nil {
		pool, ctx := statement.ConnPool, statement.Context
		resolve(db)
		if resolved, ok := unprepared(statement.ConnPool).(*sql.DB); ok {
			source = resolved
		}
		statement.ConnPool, statement.Context = pool, ctx
	}
	in.sources.Store(picked, source)
	return source
}
