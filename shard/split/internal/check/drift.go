package check

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// drift needs one schema, as the targets are made from the first source's.
func drift(ctx context.Context, s *Subject, f *Finding) error {
	definitions, err := table.Definitions(ctx, s.Sources, s.From)
	for shard, difference := range ddl.Drift(definitions) {
		if difference != "" {
			f.fail("%s %s; make the shards alike, with AutoMigrate or ALTER TABLE", s.Sources[shard], difference)
		}
	}
	return err
}
