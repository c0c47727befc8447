package engine

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/merge"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// mergeSorted merges the sorted results of several servers as they arrive.
func mergeSorted(ctx context.Context, session Session, s *plan.Stream, access plan.Access) (driver.Rows, error) {
	results, err := session.QueryAll(ctx, slices.SortedFunc(slices.Values(s.Parts), byServer), access)
	if err != nil {
		return nil, err
	}
	merged := merge.New(s.Order, results)
	return rowset.Relabel(merged, rowset.ColumnsOf(results[0])[:len(merged.Columns())]), nil
}
