package shard

import (
	"errors"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"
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

func (in *installation) register(db *gorm.DB) error {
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
		all.Create().Before(first("gorm:before_create")).Register(guard, in.guardWrite),
		all.Create().Before("gorm:create").Register("gormshard:offer_models", in.offerModels),
		all.Create().Before(saveAfter).Register("gormshard:set_ids", setIDs),
		all.Create().After("*").Register("gormshard:settle_ids", settleIDs),
		in.wrap(all.Create(), "gorm:create", begin, "gorm:before_create", saveBefore, saveAfter, "gorm:after_create", commit),

		all.Update().Before(first("gorm:setup_reflect_value")).Register(guard, in.guardWrite),
		all.Update().After("*").Register("gormshard:settle_ids", settleIDs),
		in.wrap(all.Update(), "gorm:update", begin, "gorm:before_update", saveBefore, saveAfter, "gorm:after_update", commit),

		all.Delete().Before(first("gorm:before_delete")).Register(guard, in.guardDelete),
		all.Delete().After("*").Register(end, endCall),
		in.wrap(all.Delete(), "gorm:delete", begin, "gorm:before_delete", "gorm:delete_before_associations", "gorm:after_delete", commit),

		all.Query().Before("gorm:query").Register(guard, in.guard),
		all.Query().After("*").Register(end, endCall),
		in.wrap(all.Query(), "gorm:query", "gorm:preload", "gorm:after_query"),

		all.Row().Before("gorm:row").Register(guard, in.guardRow),
		all.Row().After("*").Register(end, endCall),
		in.wrap(all.Row(), "gorm:row"),

		all.Raw().Before("gorm:raw").Register(guard, in.guard),
		all.Raw().After("*").Register(end, endCall),
		in.wrap(all.Raw(), "gorm:raw"),
	)
}

// processor is GORM's list of callbacks for one kind of call.
type processor interface {
	Get(name string) func(*gorm.DB)
	Replace(name string, callback func(*gorm.DB)) error
}

// wrap puts GORM's own callbacks inside the call's context, and watches the one that sends the statement.
func (in *installation) wrap(callbacks processor, sender string, others ...string) (err error) {
	for _, name := range append(others, sender) {
		callback := callbacks.Get(name)
		if callback == nil {
			continue
		}
		if name == sender {
			callback = in.watched(callback)
		}
		err = errors.Join(err, callbacks.Replace(name, withinCall(callback)))
	}
	return err
}

func (in *installation) guard(db *gorm.DB) {
	in.begin(db, false)
	in.setup.Load().refuseEarly(db)
}

func (in *installation) guardDelete(db *gorm.DB) {
	in.begin(db, true)
	in.setup.Load().refuseEarly(db)
}

// guardRow leaves a refusal to the watched pool: after an error here, Row would return nil.
func (in *installation) guardRow(db *gorm.DB) {
	in.begin(db, false)
}

func (in *installation) guardWrite(db *gorm.DB) {
	if c := in.begin(db, true); c != nil {
		c.own.outer, c.journal = c.journal, &c.own
	}
	in.setup.Load().refuseEarly(db)
}

// watched wraps the callback in which GORM sends a statement. Only there is the
// SQL whole, with its joins and subqueries, so that a pool that is not routed
// can be kept from every sharded table.
func (in *installation) watched(send func(*gorm.DB)) func(*gorm.DB) {
	return func(db *gorm.DB) {
		s, statement := in.setup.Load(), db.Statement
		if refusal := s.refusalOf(statement.ConnPool); refusal != nil {
			pool := statement.ConnPool
			defer func() { statement.ConnPool = pool }()
			statement.ConnPool = watchedPool{pool, s, refusal}
		}
		send(db)
	}
}
