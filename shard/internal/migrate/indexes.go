package migrate

import (
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// CreateIndex implements gorm.Migrator.
func (m *Migrator) CreateIndex(value any, name string) error {
	s := m.subjectOf(value)
	return m.alter(s.table, change{
		check: func(r *ddl.Runner, _ *layout.Layout) error {
			if index := s.statement.Schema.LookIndex(name); isUnique(index) {
				return s.checkIndex(r, indexOf(m, index.Name, index.Fields...))
			}
			return nil
		},
		done:  func(shard gorm.Migrator) bool { return shard.HasIndex(value, name) },
		apply: func(shard gorm.Migrator) error { return shard.CreateIndex(value, name) },
	})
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
