package check

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// foreignKeys refuses one from or to a source. A foreign key follows a renamed table,
// so it would stay with the old one, and the rows that it cascades to are not in the binlog.
func foreignKeys(ctx context.Context, s *Subject, f *Finding) error {
	const query = "SELECT constraint_schema, constraint_name, table_name, unique_constraint_schema, referenced_table_name " +
		"FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE() OR unique_constraint_schema = DATABASE()"
	return s.eachRecord(ctx, query, func(on *server.Server, r server.Record) {
		child := on.Facts.SameName(r["constraint_schema"], on.Database()) && s.isSource(on, r["table_name"])
		parent := on.Facts.SameName(r["unique_constraint_schema"], on.Database()) && s.isSource(on, r["referenced_table_name"])
		if child || parent {
			f.fail(`%s refers to %s; tag the association gorm:"constraint:-" and run ALTER TABLE %s.%s DROP FOREIGN KEY %s`,
				r["table_name"], r["referenced_table_name"],
				sqltext.Quote(r["constraint_schema"]), sqltext.Quote(r["table_name"]), sqltext.Quote(r["constraint_name"]))
		}
	})
}
