package migrate

import (
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A uniqueKey lists the columns that a unique index has whole.
type uniqueKey struct {
	name    string
	columns []string
}

// isPlacedBy reports whether the index has the key or the ID of l, and so holds by itself.
func (k uniqueKey) isPlacedBy(l *layout.Layout) bool {
	return slices.ContainsFunc(k.columns, func(column string) bool { return l.Places(StoredName(column)) })
}

// anExpression stands for a part of an index that is not a column.
const anExpression = ""

func uniqueKeysOf(s subject) []uniqueKey {
	if s.statement.Schema == nil {
		return nil
	}
	keys := uniqueIndexes(s.statement.Schema.ParseIndexes()...)
	for name, constraint := range s.statement.Schema.ParseUniqueConstraints() {
		keys = append(keys, uniqueKey{name, []string{constraint.Field.DBName}})
	}
	return keys
}

func uniqueIndexes(indexes ...*schema.Index) (keys []uniqueKey) {
	for _, index := range indexes {
		if index == nil || !strings.EqualFold(index.Class, "UNIQUE") {
			continue
		}
		key := uniqueKey{name: index.Name}
		for _, part := range index.Fields {
			if part.Expression != "" {
				key.columns = append(key.columns, anExpression)
			} else if part.Length == 0 {
				key.columns = append(key.columns, part.DBName)
			}
		}
		keys = append(keys, key)
	}
	return keys
}

func (r *run) needsLookup(l *layout.Layout, key uniqueKey) bool {
	return l.Shards > 1 && !r.router.Configured(l.Table).UniquePerShard && !key.isPlacedBy(l)
}

// hasPrimaryKey asks the shards too, as a migration's struct may have only the fields that it changes.
func (r *run) hasPrimaryKey(s subject, l *layout.Layout) (bool, error) {
	if len(s.statement.Schema.PrimaryFields) > 0 {
		return true, nil
	}
	indexes, err := r.uniqueIndexesOf(l, l.Shards-1)
	return slices.Contains(indexes, "PRIMARY"), err
}

// checkUniqueKeys refuses, before anything is changed, a unique index that no lookup can serve.
func (r *run) checkUniqueKeys(s subject, keys ...uniqueKey) error {
	l, err := r.layoutOf(s.table)
	if err != nil || l == nil || s.statement.Schema == nil {
		return err
	}
	for _, key := range keys {
		if !r.needsLookup(l, key) {
			continue
		}
		if has, err := r.hasPrimaryKey(s, l); err != nil {
			return err
		} else if !has {
			return ddl.Refusal(l, key.name, "the table has no primary key")
		}
		for _, column := range key.columns {
			if column == anExpression {
				return ddl.Refusal(l, key.name, "it has an expression (index a generated column instead)")
			}
			field := s.statement.Schema.FieldsByDBName[column]
			if field == nil {
				continue
			}
			if columnType := r.FullDataTypeOf(field).SQL; ddl.Inexact.MatchString(columnType) {
				return ddl.Refusal(l, key.name, column+" is a "+columnType)
			}
		}
	}
	return nil
}
