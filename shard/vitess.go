package shard

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/internal/migrate"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// VSchema returns the JSON that a Vitess keyspace needs for a configuration, for `vtctldclient ApplyVSchema`.
// It is for a cluster that does not allow VSchema DDL; elsewhere db.Use and the migrations see to it.
//
// others are the models of the tables that are not sharded. It goes by the models alone and sends nothing, so db
// need not use the plugin. For tables that SQL migrations make, or that have rows, use `shardctl vschema`.
func VSchema(db *gorm.DB, config Config, others ...any) ([]byte, error) {
	models, err := parseModels(db, config.Tables)
	if err != nil {
		return nil, err
	}
	tables := make([]catalog.Configured, len(models))
	for i, m := range models {
		tables[i].UniquePerShard = m.config.UniquePerShard
		if tables[i].Wanted, err = m.layout(db, nil); err != nil {
			return nil, err
		}
	}
	whole := vschema.VSchema{}
	for _, t := range describeModels(db, config, others...) {
		var configured *catalog.Configured
		if at := slices.IndexFunc(tables, func(c catalog.Configured) bool { return c.Wanted.Table == t.Name }); at >= 0 {
			configured = &tables[at]
		}
		wanted, err := keyspace.Wanted(t, configured)
		if err != nil {
			return nil, err
		}
		maps.Copy(whole, wanted)
	}
	return whole.JSON(), nil
}

// describeModels returns the tables of the configured models, of the others, and of the default ID source if that is used.
func describeModels(db *gorm.DB, config Config, others ...any) []*schema.Table {
	tables := migrate.Describe(db, append(lists.Map(config.Tables, func(t Table) any { return t.Model }), others...)...)
	if config.IDs == nil && slices.ContainsFunc(config.Tables, func(t Table) bool { return t.IDs == nil && !t.OwnIDs }) {
		tables = append(tables, &schema.Table{Name: "auto_id", Columns: []schema.Column{{Name: "idname"}}})
	}
	return tables
}

// openGate returns nil unless the pool leads to Vitess.
func openGate(ctx context.Context, pool *sql.DB, models []model) (*vtgate.Gate, error) {
	gate, err := vtgate.Open(ctx, pool, lists.Map(models, func(m model) string { return migrate.StoredName(m.schema.Table) })...)
	if err != nil {
		return nil, fmt.Errorf("shard: connect: %w", err)
	}
	return gate, nil
}

// startKeyspace checks the VSchema against the configuration.
func (p *Plugin) startKeyspace(db *gorm.DB, gate *vtgate.Gate, tables []catalog.Configured) (*keyspace.Keyspace, error) {
	k := &keyspace.Keyspace{Gate: gate, Tables: tables, Logger: cmp.Or(p.config.Logger, slog.Default())}
	described := slices.DeleteFunc(describeModels(db, p.config), func(t *schema.Table) bool { // a related model may be another program's
		return t.Name != "auto_id" && !slices.ContainsFunc(tables, func(c catalog.Configured) bool { return c.Wanted.Table == t.Name })
	})
	return k, k.Start(db.Statement.Context, described)
}
