// Package migrate is GORM's Migrator for a database with sharded tables. It has
// GORM's own migrator work on each shard in turn, under one lock for all processes.
package migrate

import (
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/migrator"
	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/router"
)

// Config says what a Migrator works on.
type Config struct {
	// Dialector is the one that GORM was opened with.
	Dialector gorm.Dialector
	// Tables are the configured tables. Either Router serves them, or Failure says why not.
	Tables  []string
	Router  *router.Router
	Failure error
}

// Migrator implements gorm.Migrator. The embedded one serves the tables that are not configured.
type Migrator struct {
	gorm.Migrator
	config Config
	db     *gorm.DB // with the original dialector
}

// New returns the Migrator of a session.
func New(db *gorm.DB, config Config) *Migrator {
	db = db.Session(&gorm.Session{})
	db.Dialector = config.Dialector
	return &Migrator{Migrator: config.Dialector.Migrator(db), config: config, db: db}
}

// general has the parts of GORM's migrator that only read models.
func (m *Migrator) general() migrator.Migrator {
	return migrator.Migrator{Config: migrator.Config{DB: m.db, Dialector: m.config.Dialector}}
}

// BuildIndexOptions implements migrator.BuildIndexOptionsInterface.
func (m *Migrator) BuildIndexOptions(options []schema.IndexOption, statement *gorm.Statement) []any {
	return m.general().BuildIndexOptions(options, statement)
}

// A subject is a model or a table's name, as a Migrator's methods take it.
type subject struct {
	value     any
	table     string
	statement *gorm.Statement
}

// subjectOf gives a value that cannot be parsed no table, which leaves the error to GORM.
func (m *Migrator) subjectOf(value any) subject {
	s := subject{value: value, statement: &gorm.Statement{}}
	_ = m.general().RunWithValue(value, func(statement *gorm.Statement) error {
		s.table, s.statement = StoredName(statement.Table), statement
		return nil
	})
	return s
}

// column returns the column of a field, or the name as it is.
func (s subject) column(name string) string {
	if s.statement.Schema != nil {
		if field := s.statement.Schema.LookUpField(name); field != nil {
			return StoredName(field.DBName)
		}
	}
	return StoredName(name)
}

func (m *Migrator) configured(table string) bool {
	return slices.Contains(m.config.Tables, table) || m.config.Router != nil && m.config.Router.Configured(table) != nil
}

// ordered returns the subjects in the order of their foreign keys, and whether
// any is configured or refers to one that is.
func (m *Migrator) ordered(values []any, addRelated bool) (subjects []subject, concerned bool) {
	for _, value := range m.general().ReorderModels(values, addRelated) {
		s := m.subjectOf(value)
		subjects, concerned = append(subjects, s), concerned || m.configured(s.table)
		for _, key := range m.foreignKeys(s) {
			concerned = concerned || m.configured(StoredName(key.ReferenceSchema.Table))
		}
	}
	return subjects, concerned
}
