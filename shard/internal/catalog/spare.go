package catalog

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// Spare returns the physical tables on the main server that no entry has in use: those that a split
// has retired, and those that an unfinished one is filling. shardctl keeps both lists.
func Spare(ctx context.Context, db DB) ([]string, error) {
	// Either list may never have been made. An account that cannot read them gets no grant on such tables either.
	failed := func(err error) bool { return err != nil && !fault.Is(err, fault.NoSuchTable, fault.TableDenied) }
	var spare []string
	var table string
	var stored []byte
	// A split adds to the retired tables before it removes its job, so this order misses none.
	err := sqlrows.Each(ctx, db, "SELECT name, job FROM gormshard_splits", nil, []any{&table, &stored}, func() {
		var job struct{ To *layout.Layout }
		if json.Unmarshal(stored, &job) == nil && job.To != nil && job.To.Validate() == nil {
			job.To.Table = table
			spare = append(spare, job.To.Names()...)
		}
	})
	if failed(err) {
		return nil, fmt.Errorf("shard: read gormshard_splits: %w", err)
	}
	retired, err := sqlrows.Strings(ctx, db, "SELECT physical FROM gormshard_retired WHERE server = ?", layout.MainServer)
	if failed(err) {
		return nil, fmt.Errorf("shard: read gormshard_retired: %w", err)
	}
	return append(spare, retired...), nil
}
