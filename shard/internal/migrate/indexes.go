package migrate

import (
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

// CreateIndex implements gorm.Migrator.
func (m *Migrator) CreateIndex(value any, name string) error {
	s := m.subjectOf(value)
	return m.alter(s.table, step{
		check: func(r *run, _ *layout.Layout) error {
			if s.statement.Schema == nil {
				return nil
			}
			return r.checkUniqueKeys(s, uniqueIndexes(s.statement.Schema.LookIndex(name))...)
		},
		done:  func(shard gorm.Migrator) bool { return shard.HasIndex(value, name) },
		apply: func(shard gorm.Migrator) error { return shard.CreateIndex(value, name) },
	})
}

// DropIndex implements gorm.Migrator.
func (m *Migrator) DropIndex(value any, name string) error {
	return m.alter(m.subjectOf(value).table, step{
		done:  func(shard gorm.Migrator) bool { return !shard.HasIndex(value, name) },
		apply: func(shard gorm.Migrator) error { return shard.DropIndex(value, name) },
	})
}

// RenameIndex implements gorm.Migrator.
func (m *Migrator) RenameIndex(value any, from, to string) error {
	return m.alter(m.subjectOf(value).table, step{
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
