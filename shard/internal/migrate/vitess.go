package migrate

import (
	"context"
	"regexp"
	"strings"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// onVitess is GORM's own migrator. Each table has its own name there, and the router gives the DDL to package keyspace.
type onVitess struct {
	gorm.Migrator
	plain    *Migrator
	keyspace *keyspace.Keyspace
}

// OnVitess returns the Migrator of a session whose server is vtgate.
func OnVitess(db *gorm.DB, dialector gorm.Dialector, k *keyspace.Keyspace) gorm.Migrator {
	plain := New(db, Config{Dialector: dialector})
	return onVitess{plain, plain, k}
}

// AutoMigrate holds the lock while it looks, so that processes which start together do not each find a table missing.
func (m onVitess) AutoMigrate(values ...any) error {
	return m.keyspace.Migrate(m.plain.db.Statement.Context, func(ctx context.Context) error {
		return m.plain.config.Dialector.Migrator(m.plain.db.WithContext(ctx)).AutoMigrate(values...)
	})
}

// CurrentDatabase implements gorm.Migrator.
func (m onVitess) CurrentDatabase() string { return m.keyspace.Gate.Keyspace.Name }

var (
	declaredType      = regexp.MustCompile(`^\w+(\([^)]*\))?( unsigned)?`)
	declaredCollation = regexp.MustCompile(`collate[ =]+'?(\w+)`)
)

// Describe returns the tables that AutoMigrate would make of some models, as far as their VSchema depends on that.
func Describe(db *gorm.DB, models ...any) (tables []*schema.Table) {
	m := New(db, Config{Dialector: db.Dialector})
	subjects, _ := m.ordered(models, true)
	for _, s := range subjects {
		model := s.statement.Schema
		if model == nil || len(model.DBNames) == 0 {
			continue
		}
		t := &schema.Table{Name: s.table}
		for _, name := range model.DBNames {
			t.Columns = append(t.Columns, columnOf(StoredName(name), m.FullDataTypeOf(model.FieldsByDBName[name]).SQL))
		}
		primary := lookup.Index{Name: schema.PrimaryKey}
		for _, name := range model.PrimaryFieldDBNames {
			t.Primary, primary.Parts = append(t.Primary, StoredName(name)), append(primary.Parts, schema.Part{Column: StoredName(name)})
		}
		for _, x := range append(uniqueIndexesOf(m, model), primary) {
			for i, part := range x.Parts {
				if c := t.Column(part.Column); c != nil {
					x.Parts[i].Type, x.Parts[i].Collation = c.Type, c.Collation
				}
			}
			if len(x.Parts) > 0 {
				t.Indexes = append(t.Indexes, schema.Index(x))
			}
		}
		tables = append(tables, t)
	}
	return tables
}

// columnOf reads a column's declaration. Text without a collation gets MySQL's default.
func columnOf(name, declared string) schema.Column {
	declared = strings.ToLower(declared)
	columnType, collation := strings.Replace(declaredType.FindString(declared), "integer", "int", 1), ""
	if c := schema.NewColumn(name, columnType, "", ""); c.Is("char", "varchar") || strings.HasSuffix(c.Kind, "text") {
		collation = "utf8mb4_0900_ai_ci"
	}
	if found := declaredCollation.FindStringSubmatch(declared); found != nil {
		collation = found[1]
	}
	return schema.NewColumn(name, columnType, collation, "")
}
