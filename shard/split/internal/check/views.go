package check

import (
	"context"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// views refuses those that would lose their table. The server stores every name in full.
func views(ctx context.Context, s *Subject, f *Finding) error {
	const query = "SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE table_schema <> 'sys'"
	return s.eachRecord(ctx, query, func(on *server.Server, r server.Record) {
		reads := func(p table.Part) bool {
			return p.Server == on && strings.Contains(strings.ToLower(r["view_definition"]), strings.ToLower(sqltext.Quote(on.Database())+"."+p.Quoted()))
		}
		if slices.ContainsFunc(s.Sources, reads) {
			f.fail("%s reads the table and would stop working; query the table through the plugin, and run DROP VIEW %s.%s",
				r["table_name"], sqltext.Quote(r["table_schema"]), sqltext.Quote(r["table_name"]))
		}
	})
}
