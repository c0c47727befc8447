package migrate

import (
	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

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
		create.check = func(r *ddl.Runner, _ *layout.Layout) error { return r.CheckForeignKey(foreignKeyOf(m, c)) }
		return m.alter(table, create, StoredName(c.ReferenceSchema.Table))
	case *schema.UniqueConstraint:
		create.check = func(r *ddl.Runner, _ *layout.Layout) error {
			return m.subjectOf(value).checkIndex(r, indexOf(m, c.Name, schema.IndexOption{Field: c.Field}))
		}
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
