package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

const (
	sampleRows = 50_000
	// With fewer than rowsToJudge sampled rows for each shard, chance alone can look like skew.
	rowsToJudge = 20
)

// skew warns if one target would get far more than its share of the rows. It places a
// sample of the oldest and the newest rows, or all of a small table, and sets Subject.Shares.
func skew(ctx context.Context, s *Subject, f *Finding) error {
	if len(s.Schema.Primary) == 0 {
		return nil
	}
	keyColumn := s.Schema.Column(s.To.Key)
	shape, key := s.shape(func(c *schema.Column) bool { return c == keyColumn }).Placed(s.To.Key)
	reader, perEdge := &table.Reader{Shape: shape}, sampleRows/2/len(s.Sources)
	shares := make([]float64, s.To.Shards)
	sampled := 0
	for _, p := range s.Sources {
		rows, err := reader.Edge(ctx, p, 2*perEdge, false)
		if err != nil {
			return err
		}
		weight := 1.0
		if len(rows) == 2*perEdge {
			newest, err := reader.Edge(ctx, p, perEdge, true)
			size, errSize := p.Size(ctx, 0)
			if err = cmp.Or(err, errSize); err != nil {
				return err
			}
			rows, weight = append(rows[:perEdge], newest...), max(float64(size.Rows)/float64(len(rows)), 1)
		}
		for _, row := range rows {
			if slot, ok := s.To.KeySlot(row[key]); ok {
				shares[s.To.Shard(slot)] += weight
			}
		}
		sampled += len(rows)
	}
	var total int64
	for _, share := range shares {
		s.Shares, total = append(s.Shares, int64(share)), total+int64(share)
	}
	if most := slices.Max(s.Shares); sampled >= rowsToJudge*s.To.Shards && 2*most*int64(s.To.Shards) > 3*total {
		advice := "choose another --key or count of shards"
		if s.From == nil && s.To.Rule == layout.Modulo {
			advice = "use --hash if the keys have a stride, or " + advice
		}
		f.warn("%s would get %d%% of the rows; %s", s.To.Name(slices.Index(s.Shares, most)), 100*most/total, advice)
	}
	return nil
}
