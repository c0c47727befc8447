package check

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// triggers refuses those on a source, which would stay with the old table, and those that use one.
func triggers(ctx context.Context, s *Subject, f *Finding) error {
	const query = "SELECT trigger_name, event_object_table, action_statement FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
	return s.eachRecord(ctx, query, func(on *server.Server, r server.Record) {
		if s.isSource(on, r["event_object_table"]) || s.usedBy(on, r["action_statement"]) {
			f.fail("%s on %s would not follow the rows; move its work to the application and run DROP TRIGGER %s",
				r["trigger_name"], r["event_object_table"], sqltext.Quote(r["trigger_name"]))
		}
	})
}

// usedBy reports whether a stored program of the database names a source.
func (s *Subject) usedBy(on *server.Server, program string) bool {
	text, _ := sqltext.Scan(program, sqltext.Mode{}) // it has the tokens even so
	for _, ref := range text.Tables() {
		if (ref.Database == "" || on.Facts.SameName(ref.Database, on.Database())) && s.isSource(on, ref.Name) {
			return true
		}
	}
	return false
}
