package catalog

import (
	"context"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
)

// NotInnoDB returns those of the tables that have another engine, by their stored names. A rollback may not undo writes to them.
func NotInnoDB(ctx context.Context, db DB, tables ...string) ([]string, error) {
	if len(tables) == 0 {
		return nil, nil
	}
	args := make([]any, len(tables))
	for i, table := range tables {
		args[i] = table
	}
	return sqlrows.Strings(ctx, db, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name IN ("+
		strings.Repeat(",?", len(tables))[1:]+") AND engine <> 'InnoDB'", args...)
}
