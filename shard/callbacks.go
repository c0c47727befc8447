package shard

import (
	"database/sql"
	"errors"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/sqlpool"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/router"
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

// A call is the plugin's record of one GORM call. It travels in the statement's
// context, to the router and to the calls that hooks and associations make.
type call struct {
	router.Call
	db *gorm.DB
	// journal is that of the innermost Create or Update under way, or nil.
	journal  *journal
	own      journal
	offered  []idHolder
	unshield func()
	sent     []sentStatement // kept for a logger that sees only the end of the call
}

func callOf(statement *gorm.Statement) *call {
	c, _ := router.CallOf(statement.Context).Tracer.(*call)
	return c
}

func (h *host) register(db *gorm.DB) error {
	all := db.Callback()
	// The guard stands just before GORM's first callback, and so after any that picks another pool.
	first := func(otherwise string) string {
		if all.Create().Get("gorm:begin_transaction") == nil {
			return otherwise
		}
		return "gorm:begin_transaction"
	}
	const guard, settle = "gormshard:guard", "gormshard:settle_ids"
	return errors.Join(
		all.Create().Before(first("gorm:before_create")).Register(guard, h.guardWrite),
		all.Create().Before("gorm:create").Register("gormshard:offer_models", h.offerModels),
		all.Create().Before("gorm:save_after_associations").Register("gormshard:set_ids", setIDs),
		all.Create().After("*").Register(settle, settleIDs),
		all.Update().Before(first("gorm:setup_reflect_value")).Register(guard, h.guardWrite),
		all.Update().After("*").Register(settle, settleIDs),
		all.Delete().Before(first("gorm:before_delete")).Register(guard, h.guard),
		all.Query().Before("gorm:query").Register(guard, h.guard),
		all.Row().Before("gorm:row").Register(guard, h.guardRow),
		all.Row().After("*").Register("gormshard:record_sql", recordSent),
		all.Raw().Before("gorm:raw").Register(guard, h.guard),
		h.watchCallback(all.Create(), "gorm:create"),
		h.watchCallback(all.Update(), "gorm:update"),
		h.watchCallback(all.Delete(), "gorm:delete"),
		h.watchCallback(all.Query(), "gorm:query"),
		h.watchCallback(all.Row(), "gorm:row"),
	)
}

func (h *host) guard(db *gorm.DB) {
	h.begin(db)
	h.setup.Load().refuseEarly(db)
}

// guardRow leaves a refusal to the watched pool: after an error here, Row would return nil.
func (h *host) guardRow(db *gorm.DB) { h.begin(db) }

func (h *host) guardWrite(db *gorm.DB) {
	if c := h.begin(db); c != nil {
		c.own.outer, c.journal = c.journal, &c.own
	}
	h.setup.Load().refuseEarly(db)
}

// begin starts the record of a call. It moves a session from before Use to the router's pool.
func (h *host) begin(db *gorm.DB) *call {
	s, statement := h.setup.Load(), db.Statement
	if s.router == nil {
		return nil
	}
	if unprepared(statement.ConnPool) == gorm.ConnPool(s.router.Pool) {
		statement.ConnPool = s.router.DB()
	}
	c := &call{db: db}
	c.Context, c.Tracer = statement.Context, c
	if outer := callOf(statement); outer != nil {
		if c.AllShards, c.journal = outer.AllShards, outer.journal; statement.Context == &outer.Call {
			c.Context = outer.Context // or a statement that is used again would pile them up
		}
	}
	if s.router.Strict && !c.AllShards {
		_, c.AllShards = statement.Settings.Load(allShardsSetting)
	}
	statement.Context = &c.Call
	return c
}

var (
	errOlderMigrator = errors.New("shard: this *gorm.DB is older than db.Use, so its Migrator would create one plain table; use the one that Use was called on")
	errNotRouted     = fault.New(ErrUnsupported, "the statement names a sharded table, but would run on a pool that is not routed: one that dbresolver chose, "+
		"or a transaction on a *gorm.DB older than db.Use; register dbresolver for other tables only, or add db.Clauses(dbresolver.Write)")
)

// refuseEarly stops a call, before its hooks run, if what is built so far shows that it cannot be routed.
func (s *setup) refuseEarly(db *gorm.DB) {
	statement := db.Statement
	refusal := s.refusalOf(statement.ConnPool)
	if _, current := db.Dialector.(*host); !current && refusal == nil && strings.HasPrefix(statement.SQL.String(), "CREATE TABLE") {
		if _, migrating := statement.ConnPool.(interface{ Migrating() }); !migrating {
			refusal = errOlderMigrator
		}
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
