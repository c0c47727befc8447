package check

import (
	"context"
	"math"

	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// idWidth needs room for as many new rows as there are old ones. An ID that carries a slot takes up to 1,024 numbers.
func idWidth(ctx context.Context, s *Subject, f *Finding) error {
	id := s.Shape.Column(s.To.ID)
	if id == nil {
		return nil
	}
	stored, counter, err := table.Highest(ctx, s.Sources, id.Name)
	highest := max(stored, counter)
	if err != nil || highest >= math.MaxInt64 {
		if err == nil {
			f.fail("%s has reached %d, and new IDs must be above that yet under 2^63; renumber those rows", id.Name, highest)
		}
		return err
	}
	advice := "make it a BIGINT"
	if s.To.IDsCarrySlot() {
		advice += ", or use --plain-ids"
	}
	switch room := s.To.Number(id.HighestID()) - s.To.Number(int64(highest)); {
	case room <= s.Rows && s.From == nil || room <= 0:
		f.fail("%s is %s, with room for only %d more IDs; %s", id.Name, id.FullType, max(room, 0), advice)
	case id.Bits() < 64:
		f.warn("%s is %s, with room for %d more IDs, and restarts leave gaps; %s", id.Name, id.FullType, room, advice)
	}
	return nil
}
