package check

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// names makes sure that the split takes over no table of someone else's.
func names(ctx context.Context, s *Subject, f *Finding) error {
	if name := s.To.Name(0); utf8.RuneCountInString(name) > layout.MaxNameLength {
		f.fail("%s would be over %d characters; give the table a shorter name", name, layout.MaxNameLength)
	}
	if s.Resumed {
		return nil
	}
	needed := slices.Concat(s.Targets, table.Retired(s.Sources))
	if s.From != nil {
		needed = append(needed, table.Part{Server: s.Fleet.Main, Name: s.To.Table})
	}
	taken, err := table.Existing(ctx, needed)
	if len(taken) > 0 {
		f.fail("tables are in the way (%d, first %s); rename them, or adopt them if they are its shards; %s drops those that a split has retired",
			len(taken), taken[0], advice.Command("cleanup", s.To.Table))
	}
	return err
}
