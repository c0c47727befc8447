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
func (m *Migrator) ColumnTypes(value any) ([]gorm.ColumnType, error) {
	columns, _, err := describe(m, value, gorm.Migrator.ColumnTypes)
	return columns, err
}

// CreateIndex implements gorm.Migrator.
func (m *Migrator) CreateIndex(value any, name string) error {
	s := m.subjectOf(value)
	create := change{
		done:  func(shard gorm.Migrator) bool { return shard.HasIndex(value, name) },
		apply: func(shard gorm.Migrator) error { return shard.CreateIndex(value, name) },
	}
	if index := s.statement.Schema.LookIndex(name); isUnique(index) {
		create.effects = s.adding(indexOf(m, index.Name, index.Fields...))
	}
	return m.alter(s.table, create)
}

// DropIndex implements gorm.Migrator.
func (m *Migrator) DropIndex(value any, name string) error {
	return m.alter(m.subjectOf(value).table, change{
		done:  func(shard gorm.Migrator) bool { return !shard.HasIndex(value, name) },
		apply: func(shard gorm.Migrator) error { return shard.DropIndex(value, name) },
	})
}

// RenameIndex implements gorm.Migrator.
func (m *Migrator) RenameIndex(value any, from, to string) error {
	return m.alter(m.subjectOf(value).table, change{
		done:  func(shard gorm.Migrator) bool { return !shard.HasIndex(value, from) },
		apply: func(shard gorm.Migrator) error { return shard.RenameIndex(value, from, to) },
	})
}

// HasIndex implements gorm.Migrator. It is true if every shard has the index.
func (m *Migrator) HasIndex(value any, name string) bool {
	return m.everywhere(m.subjectOf(value).table, func(shard gorm.Migrator) bool { return shard.HasIndex(value, name) })
}

// GetIndexes implements gorm.Migrator.
func (m *Migrator) GetIndexes(value any) ([]gorm.Index, error) {
	indexes, l, err := describe(m, value, gorm.Migrator.GetIndexes)
	for i := 0; l != nil && i < len(indexes); i++ {
		indexes[i] = logicalIndex{indexes[i], l}
	}
	return indexes, err
}

type logicalIndex struct {
	gorm.Index
	layout *layout.Layout
}

func (i logicalIndex) Table() string { return i.layout.Table }

// Name drops the suffix from an index that the server has named after a foreign key.
func (i logicalIndex) Name() string { return i.layout.Logical(i.Index.Name()) }

// constraint finds a constraint and its table, which for a has-many is the other model's.
func (m *Migrator) constraint(value any, name string) (schema.ConstraintInterface, string) {
	constraint, table := m.general().GuessConstraintInterfaceAndTable(m.subjectOf(value).statement, name)
	return constraint, StoredName(table)
}

// CreateConstraint implements gorm.Migrator.
func (m *Migrator) CreateConstraint(value any, name string) error {
	constraint, table := m.constraint(value, name)
	create := change{
		done:  func(shard gorm.Migrator) bool { return shard.HasConstraint(value, name) },
		apply: func(shard gorm.Migrator) error { return shard.CreateConstraint(value, name) },
	}
	switch c := constraint.(type) {
	case *schema.Constraint:
		create.effects.ForeignKeys = []ddl.ForeignKey{foreignKeyOf(m, c)}
	case *schema.UniqueConstraint:
		create.effects = m.subjectOf(value).adding(indexOf(m, c.Name, schema.IndexOption{Field: c.Field}))
	}
	return m.alter(table, create)
}

// DropConstraint implements gorm.Migrator.
func (m *Migrator) DropConstraint(value any, name string) error {
	_, table := m.constraint(value, name)
	return m.alter(table, change{
		done:  func(shard gorm.Migrator) bool { return !shard.HasConstraint(value, name) },
		apply: func(shard gorm.Migrator) error { return shard.DropConstraint(value, name) },
	})
}

// HasConstraint implements gorm.Migrator. It is true if every shard has the constraint.
func (m *Migrator) HasConstraint(value any, name string) bool {
	_, table := m.constraint(value, name)
	return m.everywhere(table, func(shard gorm.Migrator) bool { return shard.HasConstraint(value, name) })
}
