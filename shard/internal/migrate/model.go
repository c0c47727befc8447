package migrate

import (
	"cmp"
	"slices"
	"strings"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	stored "github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A subject is a model or a table's name, as a Migrator's methods take it.
type subject struct {
	value     any
	table     string
	statement *gorm.Statement // its Schema is nil for a name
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

// adding returns the effects of a change that adds some of the model's unique indexes.
func (s subject) adding(indexes ...lookup.Index) ddl.Effects {
	if s.statement.Schema == nil {
		return ddl.Effects{}
	}
	return ddl.Effects{Indexes: indexes, HasPrimaryKey: len(s.statement.Schema.PrimaryFields) > 0}
}

// uniqueIndexesOf returns all that a model declares. The migrator gives the types of their columns.
func uniqueIndexesOf(m gorm.Migrator, model *schema.Schema) (unique []lookup.Index) {
	for _, index := range model.ParseIndexes() {
		if isUnique(index) {
			unique = append(unique, indexOf(m, index.Name, index.Fields...))
		}
	}
	for name, constraint := range model.ParseUniqueConstraints() {
		unique = append(unique, indexOf(m, name, schema.IndexOption{Field: constraint.Field}))
	}
	return unique
}

func isUnique(index *schema.Index) bool {
	return index != nil && strings.EqualFold(index.Class, "UNIQUE")
}

func indexOf(m gorm.Migrator, name string, fields ...schema.IndexOption) lookup.Index {
	x := lookup.Index{Name: StoredName(name), Parts: make([]stored.Part, len(fields))}
	for i, field := range fields {
		if field.Expression == "" {
			x.Parts[i] = stored.Part{Column: StoredName(field.DBName), Prefix: field.Length, Type: m.FullDataTypeOf(field.Field).SQL}
		}
	}
	return x
}

// constraintsOf returns the foreign keys that GORM would create on a model's table.
func constraintsOf(db *gorm.DB, model *schema.Schema) (keys []*schema.Constraint) {
	if model == nil || db.DisableForeignKeyConstraintWhenMigrating || db.IgnoreRelationshipsWhenMigrating {
		return nil
	}
	for _, relation := range model.Relationships.Relations {
		if key := relation.ParseConstraint(); key != nil && key.Schema == model && !relation.Field.IgnoreMigration {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b *schema.Constraint) int { return cmp.Compare(a.Name, b.Name) })
	return keys
}

func foreignKeyOf(m gorm.Migrator, c *schema.Constraint) ddl.ForeignKey {
	key := ddl.ForeignKey{
		Name: c.Name, Child: StoredName(c.Schema.Table), Parent: StoredName(c.ReferenceSchema.Table),
		OnUpdate: strings.ToUpper(c.OnUpdate), OnDelete: strings.ToUpper(c.OnDelete),
		ChildIndexes: uniqueIndexesOf(m, c.Schema),
		Without:      `tag the association gorm:"constraint:-" or set DisableForeignKeyConstraintWhenMigrating`,
	}
	for i, column := range c.ForeignKeys {
		key.Columns = append(key.Columns, StoredName(column.DBName))
		key.References = append(key.References, StoredName(c.References[i].DBName))
	}
	return key
}

// StoredName returns the name that the server has for a table or a column as a model spells
// it. They differ where GORM takes backticks for quotes, or a doubled one for an escape.
func StoredName(spelled string) string {
	if !strings.Contains(spelled, "`") {
		return spelled
	}
	var quoted strings.Builder
	mysql.Dialector{}.QuoteTo(&quoted, spelled)
	text, err := sqltext.Scan(quoted.String(), sqltext.Mode{})
	if err != nil || text.Len() != 1 {
		return spelled
	}
	return text.Value(0)
}
