package shard

import (
	"database/sql"
	"errors"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/fault"
)

// AllShards is a clause that lets one call touch every shard in strict mode:
//
//	db.Clauses(shard.AllShards{}).Find(&users)
type AllShards struct{}

const allShardsSetting = "gormshard:all_shards"

// ModifyStatement implements gorm.StatementModifier.
func (AllShards) ModifyStatement(statement *gorm.Statement) {
	statement.Settings.Store(allShardsSetting, true)
}

// Build implements clause.Expression. It adds no SQL.
func (AllShards) Build(clause.Builder) {}

func (h *host) register(db *gorm.DB) error {
	all := db.Callback()
	// GORM logs each callback that is replaced.
	defer func(original logger.Interface) { db.Logger = original }(db.Logger)
	db.Logger = logger.Discard

	// The guard stands just before GORM's first callback, and so after any that picks another pool.
	const guard, end, begin, commit = "gormshard:guard", "gormshard:end", "gorm:begin_transaction", "gorm:commit_or_rollback_transaction"
	first := func(otherwise string) string {
		if all.Create().Get(begin) == nil {
			return otherwise
		}
		return begin
	}
	const saveBefore, saveAfter = "gorm:save_before_associations", "gorm:save_after_associations"
	return errors.Join(
		all.Create().Before(first("gorm:before_create")).Register(guard, h.guardWrite),
		all.Create().Before("gorm:create").Register("gormshard:offer_models", h.offerModels),
		all.Create().Before(saveAfter).Register("gormshard:set_ids", setIDs),
		all.Create().After("*").Register("gormshard:settle_ids", settleIDs),
		h.wrap(all.Create(), "gorm:create", begin, "gorm:before_create", saveBefore, saveAfter, "gorm:after_create", commit),

		all.Update().Before(first("gorm:setup_reflect_value")).Register(guard, h.guardWrite),
		all.Update().After("*").Register("gormshard:settle_ids", settleIDs),
		h.wrap(all.Update(), "gorm:update", begin, "gorm:before_update", saveBefore, saveAfter, "gorm:after_update", commit),

		all.Delete().Before(first("gorm:before_delete")).Register(guard, h.guard),
		all.Delete().After("*").Register(end, endCall),
		h.wrap(all.Delete(), "gorm:delete", begin, "gorm:before_delete", "gorm:delete_before_associations", "gorm:after_delete", commit),

		all.Query().Before("gorm:query").Register(guard, h.guard),
		all.Query().After("*").Register(end, endCall),
		h.wrap(all.Query(), "gorm:query", "gorm:preload", "gorm:after_query"),

		all.Row().Before("gorm:row").Register(guard, h.guardRow),
		all.Row().After("*").Register(end, endCall),
		h.wrap(all.Row(), "gorm:row"),

		all.Raw().Before("gorm:raw").Register(guard, h.guard),
		all.Raw().After("*").Register(end, endCall),
		h.wrap(all.Raw(), "gorm:raw"),
	)
}

// processor is GORM's list of callbacks for one kind of call.
type processor interface {
	Get(name string) func(*gorm.DB)
	Replace(name string, callback func(*gorm.DB)) error
}

// wrap puts GORM's own callbacks inside the call's context, and watches the one that sends the statement.
func (h *host) wrap(callbacks processor, sender string, others ...string) (err error) {
	for _, name := range append(others, sender) {
		callback := callbacks.Get(name)
		if callback == nil {
			continue
		}
		if name == sender {
			callback = h.watched(callback)
		}
		err = errors.Join(err, callbacks.Replace(name, withinCall(callback)))
	}
	return err
}

func (h *host) guard(db *gorm.DB) {
	h.begin(db)
	h.setup.Load().refuseEarly(db)
}

// guardRow leaves a refusal to the watched pool: after an error here, Row would return nil.
func (h *host) guardRow(db *gorm.DB) {
	h.answerPlainMigrator(db)
	h.begin(db)
}

func (h *host) guardWrite(db *gorm.DB) {
	if c := h.begin(db); c != nil {
		c.own.outer, c.journal = c.journal, &c.own
	}
	h.setup.Load().refuseEarly(db)
}

var errNotRouted = fault.New(ErrUnsupported, "the statement names a sharded table, but would run on a pool that is not routed: one that dbresolver chose, "+
	"or a transaction on a *gorm.DB older than db.Use; register dbresolver for other tables only, or add db.Clauses(dbresolver.Write)")

// refuseEarly stops a call, before its hooks run, if what is built so far shows that it cannot be routed.
func (s *setup) refuseEarly(db *gorm.DB) {
	statement := db.Statement
	refusal := s.refusalOf(statement.ConnPool)
	if refusal == nil && createsPlainTable(statement) {
		refusal = errPlainMigrator
	}
	if refusal != nil && s.concerns(statement) {
		_ = db.AddError(refusal)
	}
}

// refusalOf returns why a pool must not be sent statements on the configured tables, or nil.
func (s *setup) refusalOf(pool gorm.ConnPool) error {
	if s.router == nil {
		return s.failure
	}
	if unprepared(pool) == gorm.ConnPool(s.router.DB()) {
		return nil
	}
	if owner := ownerOf(pool); owner == nil || owner == s.router.DB() {
		return nil
	}
	return errNotRouted
}

func unprepared(pool gorm.ConnPool) gorm.ConnPool {
	for {
		switch p := pool.(type) {
		case *gorm.PreparedStmtDB:
			pool = p.ConnPool
		case *gorm.PreparedStmtTX:
			pool = p.Tx
		default:
			return pool
		}
	}
}

// ownerOf returns the *sql.DB behind a pool or a transaction, or nil if it cannot be told.
func ownerOf(pool gorm.ConnPool) *sql.DB {
	switch p := unprepared(pool).(type) {
	case *sql.DB:
		return p
	case *sql.Tx:
		return sqlpool.OwnerOf(p)
	case gorm.GetDBConnector:
		owner, _ := p.GetDBConn()
		return owner
	}
	return nil
}
