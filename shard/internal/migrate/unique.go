package migrate

import (
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// A uniqueKey lists the columns that a unique index has whole.
type uniqueKey struct {
	name    string
	columns []string
}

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
			if part.Expression == "" && part.Length == 0 {
				key.columns = append(key.columns, part.DBName)
			}
		}
		keys = append(keys, key)
	}
	return keys
}

// checkUniqueKeys refuses a unique index that would hold only within each shard.
func (r *run) checkUniqueKeys(s subject, keys ...uniqueKey) error {
	l, err := r.layoutOf(s.table)
	if err != nil || l == nil || l.Shards == 1 || r.router.Configured(s.table).UniquePerShard {
		return err
	}
	for _, key := range keys {
		if !slices.ContainsFunc(key.columns, func(column string) bool { return strings.EqualFold(column, l.Key) || strings.EqualFold(column, l.ID) }) {
			return fault.New(fault.ErrUnsupported, "table %s: the unique index %s lacks %s, so it would hold only within each shard; "+
				"add that column to it, or set Table.UniquePerShard", l.Table, key.name, l.Key)
		}
	}
	return nil
}
