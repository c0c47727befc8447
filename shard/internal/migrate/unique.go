package migrate

import (
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/lookup"
)

// A uniqueKey lists the columns that a unique index has whole.
type uniqueKey struct {
	name    string
	columns []string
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

// checkUniqueKeys refuses, before anything is changed, a unique index that no lookup can serve.
func (r *run) checkUniqueKeys(s subject, keys ...uniqueKey) error {
	l, err := r.layoutOf(s.table)
	if err != nil || l == nil || l.Shards == 1 || r.router.Configured(s.table).UniquePerShard {
		return err
	}
	for _, key := range keys {
		if slices.ContainsFunc(key.columns, l.Places) {
			continue
		}
		if len(s.statement.Schema.PrimaryFields) == 0 {
			return lookup.Refusal(l, key.name, "the table has no primary key")
		}
		for _, column := range key.columns {
			if column == anExpression {
				return lookup.Refusal(l, key.name, "it has an expression (index a generated column instead)")
			}
			field := s.statement.Schema.FieldsByDBName[column]
			if columnType := r.FullDataTypeOf(field).SQL; lookup.Inexact.MatchString(columnType) {
				return lookup.Refusal(l, key.name, column+" is a "+columnType)
			}
		}
	}
	return nil
}
