package shard

import (
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/migrate"
	"github.com/gormshard/gormshard/shard/internal/router"
)

// offerMigrator makes db.Migrator return the plugin's. GORM asks the dialector
// for it, and that must stay the caller's own, as other libraries test its
// type. The one thing that runs first is the session's scopes, so db gets one.
func (in *installation) offerMigrator(db *gorm.DB) {
	in.scope = in.migratorScope
	in.keepScope(db)
	inheriting := db.Session(&gorm.Session{}) // what gorm.Open returns passes no scopes on
	inheriting.Config = db.Config
	*db = *inheriting
}

// keepScope adds the scope to db's own statement. GORM drops scopes once they
// have run, and a statement may be used again, as in db.Connection.
func (in *installation) keepScope(db *gorm.DB) {
	(&gorm.DB{Config: db.Config, Statement: db.Statement}).Scopes(in.scope)
}

// migratorScope changes nothing, except in a call of db.Migrator.
func (in *installation) migratorScope(db *gorm.DB) *gorm.DB {
	switch runnerOfScope() {
	case migratorMethod:
		return db.Scopes(func(db *gorm.DB) *gorm.DB { // after the caller's own scopes
			session := db.Session(&gorm.Session{})
			session.Dialector = migrating{db.Dialector, in}
			return session
		})
	case conditionMethod: // db is a group of conditions, as in Where(db), and GORM has dropped the scopes of db itself
		in.keepScope(db)
	}
	return db
}

// migrating is a dialector that lives only until GORM has asked it for the Migrator.
type migrating struct {
	gorm.Dialector
	installation *installation
}

// Migrator implements gorm.Dialector.
func (m migrating) Migrator(db *gorm.DB) gorm.Migrator {
	own := db.WithContext(router.OnPrimary(db.Statement.Context)) // a copy without the scope, as GORM's migrator calls db.Migrator on each shard
	m.installation.keepScope(db)
	s := m.installation.setup.Load()
	if s.router != nil && s.router.Config.Keyspace != nil {
		return migrate.OnVitess(own, m.Dialector, s.router.Config.Keyspace)
	}
	config := migrate.Config{Dialector: m.Dialector, Tables: s.tables, Failure: s.failure}
	if s.router != nil {
		config.Plugin = s.router.DDLConfig
	}
	return migrate.New(own, config)
}
