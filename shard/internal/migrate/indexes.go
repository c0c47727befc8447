package migrate

import (
	"gorm.io/gorm"

	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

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
func (m *Migrator) GetIndexes(value any) (indexes []gorm.Index, err error) {
	err = m.describe(m.subjectOf(value), func(shard gorm.Migrator, l *layout.Layout) (err error) {
		indexes, err = shard.GetIndexes(value)
		for i := 0; l != nil && i < len(indexes); i++ {
			indexes[i] = logicalIndex{indexes[i], l}
		}
		return err
	})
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
