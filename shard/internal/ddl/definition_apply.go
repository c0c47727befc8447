package ddl

import (
	"context"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// CreateShard makes a shard of l from a logical definition, unless it exists.
func (d TableDefinition) CreateShard(ctx context.Context, db catalog.DB, l *layout.Layout, shard int) error {
	_, err := db.ExecContext(ctx, d.createStatement(l, shard))
	return err
}

func (d TableDefinition) createStatement(l *layout.Layout, shard int) string {
	return "CREATE TABLE IF NOT EXISTS " + sqltext.Quote(l.Name(shard)) + " (\n" + string(d.OfShard(l, shard))
}

// AdoptIndexes gives each index of a shard the name that AutoMigrate looks for, which would otherwise add a second one.
func AdoptIndexes(ctx context.Context, db catalog.DB, l *layout.Layout, shard int) error {
	quoted := sqltext.Quote(l.Name(shard))
	indexes, err := schema.ReadIndexes(sqlrows.Query(ctx, db), quoted)
	if err != nil {
		return err
	}
	for _, x := range indexes {
		logical := withLogicalTable(x.Name, l, shard)
		if logical == x.Name {
			continue
		}
		if _, err := db.ExecContext(ctx, "ALTER TABLE "+quoted+" RENAME INDEX "+sqltext.Quote(x.Name)+" TO "+sqltext.Quote(logical)); err != nil {
			return err
		}
	}
	return nil
}

// DropPhysical drops one physical table if it exists. It does not consult the catalog.
func DropPhysical(ctx context.Context, db catalog.DB, table string) error {
	_, err := db.ExecContext(ctx, "DROP TABLE IF EXISTS "+sqltext.Quote(table))
	return err
}
