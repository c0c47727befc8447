package shard

import (
	"database/sql"
	"errors"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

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
	journal *journal
	own     journal
	offered []idHolder
	sent    []sentStatement // kept for a logger that sees only the end of the call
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
		all.Row().Before("gorm:row").Register(guard, h.guard),
		all.Row().After("*").Register("gormshard:record_sql", recordSent),
		all.Raw().Before("gorm:raw").Register(guard, h.guard),
	)
}

func (h *host) guard(db *gorm.DB) { h.begin(db) }

func (h *host) guardWrite(db *gorm.DB) {
	if c := h.begin(db); c != nil {
		c.own.outer, c.journal = c.journal, &c.own
	}
}

// begin makes sure that a call goes through the router, and starts its record.
func (h *host) begin(db *gorm.DB) *call {
	s, statement := h.setup.Load(), db.Statement
	if s.router == nil {
		if s.failure != nil && s.concerns(statement) {
			_ = db.AddError(s.failure)
		}
		return nil
	}
	if err := s.checkPool(db); err != nil {
		_ = db.AddError(err)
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

// checkPool deals with sessions from before Use, and with plugins that choose pools.
func (s *setup) checkPool(db *gorm.DB) error {
	statement := db.Statement
	if _, current := db.Dialector.(*host); !current && strings.HasPrefix(statement.SQL.String(), "CREATE TABLE") && s.concerns(statement) {
		if _, migrating := statement.ConnPool.(interface{ Migrating() }); !migrating {
			return errors.New("shard: this *gorm.DB is older than db.Use, so its Migrator would create one plain table; use the one that Use was called on")
		}
	}
	switch unprepared(statement.ConnPool) {
	case gorm.ConnPool(s.router.DB()):
		return nil
	case gorm.ConnPool(s.router.Pool):
		statement.ConnPool = s.router.DB()
		return nil
	}
	if !s.concerns(statement) {
		return nil
	}
	if pool := ownerOf(statement.ConnPool); pool == nil || pool == s.router.DB() {
		return nil
	}
	return fault.New(ErrUnsupported, "the statement names a sharded table, but would run on a pool that is not routed: one that dbresolver chose, "+
		"or a transaction on a *gorm.DB older than db.Use; register dbresolver for other tables only, or add db.Clauses(dbresolver.Write)")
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
	owner, _ := (&gorm.DB{Config: &gorm.Config{ConnPool: unprepared(pool)}}).DB()
	return owner
}
