package check

import (
	"context"
	"math"

	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// idWidth needs room for as many new rows as there are old ones. An ID that carries a slot takes up to 1,024 numbers.
func idWidth(ctx context.Context, s *Subject, f *Finding) error {
	id := s.Schema.Column(s.To.ID)
	if id == nil {
		return nil
	}
	stored, counter, err := table.Highest(ctx, s.Sources, id.Name)
	if err != nil {
		return err
	}
	highest := max(stored, counter)
	if highest >= math.MaxInt64 {
		f.fail("%s has reached %d, and new IDs must be above that yet under 2^63; renumber those rows", id.Name, highest)
		return nil
	}
	advice := "make it a BIGINT"
	if s.To.IDsCarrySlot() {
		advice += ", or use --plain-ids"
	}
	switch room := s.To.Number(id.MaxInt()) - s.To.Number(int64(highest)); {
	case room <= s.Rows && s.From == nil || room <= 0:
		f.fail("%s is %s, with room for only %d more IDs; %s", id.Name, id.Type, max(room, 0), advice)
	case id.Bits < 64:
		f.warn("%s is %s, with room for %d more IDs, and restarts leave gaps; %s", id.Name, id.Type, room, advice)
	}
	return nil
}
