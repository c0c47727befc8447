package shard

import (
	"errors"
	"slices"
	"sync/atomic"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/migrate"
	"github.com/gormshard/gormshard/shard/internal/router"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A host is the plugin's place in one *gorm.DB, where it stands as the
// dialector. It outlasts a failed Use, so that statements fail rather than
// reach a table that may be stale.
type host struct {
	gorm.Dialector
	setup *atomic.Pointer[setup]
	// batches is set in the copy that one CreateInBatches call works with.
	batches   *journal
	batchesOf *gorm.Config
}

// A setup is the outcome of the last Use: a router or a failure.
type setup struct {
	tables  []string
	watch   *sqltext.Watchlist
	router  *router.Router
	failure error
}

func newSetup(models []model) *setup {
	s := &setup{}
	for _, m := range models {
		s.tables = append(s.tables, m.schema.Table)
	}
	s.watch = sqltext.NewWatchlist(s.tables...)
	return s
}

// attach returns db's host, which it installs at the first Use.
func attach(db *gorm.DB) (*host, error) {
	if h, ok := db.Dialector.(*host); ok {
		return h, nil
	}
	if db.Dialector == nil || db.Statement == nil {
		return nil, errors.New("shard: the *gorm.DB is not open")
	}
	h := &host{Dialector: db.Dialector, setup: new(atomic.Pointer[setup])}
	h.setup.Store(newSetup(nil))
	db.Dialector = h
	return h, h.register(db)
}

// concerns reports whether a statement, as far as it is built, names a configured table.
func (s *setup) concerns(statement *gorm.Statement) bool {
	sql := statement.SQL.String()
	if sql == "" && statement.TableExpr != nil {
		sql = "SELECT * FROM " + statement.TableExpr.SQL
	} else if sql == "" {
		return slices.Contains(s.tables, statement.Table)
	}
	return s.namedIn(sql)
}

// namedIn reports whether SQL names a configured table.
func (s *setup) namedIn(sql string) bool {
	if !s.watch.Mentioned(sql) {
		return false
	}
	text, _ := sqltext.Scan(sql, sqltext.Mode{}) // even text with a fault shows its tables
	return slices.ContainsFunc(text.Tables(), func(ref sqltext.TableRef) bool { return slices.Contains(s.tables, ref.Name) })
}

// Migrator implements gorm.Dialector.
func (h *host) Migrator(db *gorm.DB) gorm.Migrator {
	s := h.setup.Load()
	return migrate.New(db, migrate.Config{Dialector: h.Dialector, Tables: s.tables, Router: s.router, Failure: s.failure})
}

// SavePoint implements gorm.SavePointerDialectorInterface.
func (h *host) SavePoint(tx *gorm.DB, name string) error {
	if inner, ok := h.Dialector.(gorm.SavePointerDialectorInterface); ok {
		return inner.SavePoint(tx, name)
	}
	return gorm.ErrUnsupportedDriver
}

// RollbackTo implements gorm.SavePointerDialectorInterface.
func (h *host) RollbackTo(tx *gorm.DB, name string) error {
	if inner, ok := h.Dialector.(gorm.SavePointerDialectorInterface); ok {
		return inner.RollbackTo(tx, name)
	}
	return gorm.ErrUnsupportedDriver
}

// Translate implements gorm.ErrorTranslator.
func (h *host) Translate(err error) error {
	if inner, ok := h.Dialector.(gorm.ErrorTranslator); ok {
		return inner.Translate(err)
	}
	return err
}

// KeyColumn implements registry.Keyed.
func (h *host) KeyColumn(table string) (column string, sharded bool) {
	if r := h.setup.Load().router; r != nil {
		if configured := r.Configured(table); configured != nil {
			return configured.Wanted.Key, true
		}
	}
	return "", false
}
