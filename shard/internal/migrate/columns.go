package migrate

import (
	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// AddColumn implements gorm.Migrator.
func (m *Migrator) AddColumn(value any, field string) error {
	return m.alter(m.subjectOf(value).table, change{
		done:  func(shard gorm.Migrator) bool { return shard.HasColumn(value, field) },
		apply: func(shard gorm.Migrator) error { return shard.AddColumn(value, field) },
	})
}

// DropColumn implements gorm.Migrator.
func (m *Migrator) DropColumn(value any, field string) error {
	s := m.subjectOf(value)
	return m.alter(s.table, change{
		effects: ddl.Effects{Dropped: s.column(field)},
		done:    func(shard gorm.Migrator) bool { return !shard.HasColumn(value, field) },
		apply:   func(shard gorm.Migrator) error { return shard.DropColumn(value, field) },
	})
}

// RenameColumn implements gorm.Migrator.
func (m *Migrator) RenameColumn(value any, from, to string) error {
	s := m.subjectOf(value)
	return m.alter(s.table, change{
		effects: ddl.Effects{Renamed: s.column(from)},
		done:    func(shard gorm.Migrator) bool { return !shard.HasColumn(value, from) },
		apply:   func(shard gorm.Migrator) error { return shard.RenameColumn(value, from, to) },
	})
}

// AlterColumn implements gorm.Migrator.
func (m *Migrator) AlterColumn(value any, field string) error {
	return m.alter(m.subjectOf(value).table, change{apply: func(shard gorm.Migrator) error { return shard.AlterColumn(value, field) }})
}

// MigrateColumn implements gorm.Migrator.
func (m *Migrator) MigrateColumn(value any, field *schema.Field, column gorm.ColumnType) error {
	return m.migrateColumn(value, field, column, gorm.Migrator.MigrateColumn)
}

// MigrateColumnUnique implements gorm.Migrator.
func (m *Migrator) MigrateColumnUnique(value any, field *schema.Field, column gorm.ColumnType) error {
	return m.migrateColumn(value, field, column, gorm.Migrator.MigrateColumnUnique)
}

func (m *Migrator) migrateColumn(value any, field *schema.Field, column gorm.ColumnType, migrate func(gorm.Migrator, any, *schema.Field, gorm.ColumnType) error) error {
	s := m.subjectOf(value)
	if !m.configured(s.table) {
		return migrate(m.Migrator, value, field, column)
	}
	c := change{apply: func(shard gorm.Migrator) error {
		// The caller's description is of one shard, and after an interruption they differ.
		columns, err := shard.ColumnTypes(value)
		for _, own := range columns {
			if own.Name() == column.Name() {
				return migrate(shard, value, field, own)
			}
		}
		return err
	}}
	if field.Unique || field.UniqueIndex != "" {
		c.effects = s.adding(indexOf(m, field.DBName, schema.IndexOption{Field: field}))
	}
	return m.alter(s.table, c)
}

// HasColumn implements gorm.Migrator. It is true if every shard has the column.
func (m *Migrator) HasColumn(value any, field string) bool {
	return m.everywhere(m.subjectOf(value).table, func(shard gorm.Migrator) bool { return shard.HasColumn(value, field) })
}

// ColumnTypes implements gorm.Migrator.
func (m *Migrator) ColumnTypes(value any) (columns []gorm.ColumnType, err error) {
	err = m.describe(m.subjectOf(value), func(shard gorm.Migrator, _ *layout.Layout) (err error) {
		columns, err = shard.ColumnTypes(value)
		return err
	})
	return columns, err
}
