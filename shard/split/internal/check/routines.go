package check

import (
	"context"

	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// routines only warns: one that is never called does no harm.
func routines(ctx context.Context, s *Subject, f *Finding) error {
	const query = "SELECT routine_name AS name, routine_definition AS body FROM information_schema.routines WHERE routine_schema = DATABASE()"
	const events = "SELECT event_name AS name, event_definition AS body FROM information_schema.events WHERE event_schema = DATABASE()"
	visit := func(on *server.Server, r server.Record) {
		if s.usedBy(on, r["body"]) {
			f.warn("%s names the table and will fail after the cut-over; move its work to the application", r["name"])
		}
	}
	if err := s.eachRecord(ctx, query, visit); err != nil {
		return err
	}
	return s.eachRecord(ctx, events, visit)
}
