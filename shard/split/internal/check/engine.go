package check

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// engine needs row locks, and no history that a copy would leave behind.
func engine(ctx context.Context, s *Subject, f *Finding) error {
	const query = "SELECT table_name, table_type, engine FROM information_schema.tables WHERE table_schema = DATABASE()"
	return s.eachRecord(ctx, query, func(on *server.Server, r server.Record) {
		switch name := r["table_name"]; {
		case !s.isSource(on, name):
		case r["table_type"] != "BASE TABLE":
			f.fail("%s is %s; only ordinary tables can be shards", name, r["table_type"])
		case r["engine"] != "InnoDB":
			f.fail("%s uses %s; run ALTER TABLE %s ENGINE=InnoDB", name, r["engine"], sqltext.Quote(name))
		}
	})
}
