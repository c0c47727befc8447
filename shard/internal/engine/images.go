package engine

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// slotOf returns the slot of a row that starts with its key.
func slotOf(table *schema.Table, row []driver.Value) (int, error) {
	slot, err := table.Layout.RowSlot(row[0])
	if err != nil {
		return slot, fault.New(fault.ErrNoKey, "table %s: %v", table.Name, err)
	}
	return slot, nil
}

// readImages returns the images of those rows of a shard that match a condition.
func readImages(ctx context.Context, r *Request, uniques []layout.Unique, shard int, condition exact.Expr, lock string) ([][]driver.Value, error) {
	table := r.Plan.Target
	types := lookup.ImageTypes(table, r.Env.Session(), uniques)
	query := "SELECT " + exact.ReadAll(types, lookup.Quoted(lookup.ImageColumns(table, uniques))) + " FROM " + r.Plan.InHome(table, shard) + " WHERE "
	return r.fetch(ctx, statementOf(condition.Between(query, lock), table.Layout.Server(shard), types...))
}

// rereadImages returns the present images of rows that the statement has written. Each row starts with its key and its primary key.
func rereadImages(ctx context.Context, r *Request, uniques []layout.Unique, rows [][]driver.Value) (images [][]driver.Value, err error) {
	table := r.Plan.Target
	byShard := map[int][][]driver.Value{}
	for _, row := range rows {
		slot, err := slotOf(table, row)
		if err != nil {
			return nil, err
		}
		shard := table.Layout.Shard(slot)
		byShard[shard] = append(byShard[shard], row[1:1+len(table.Primary)])
	}
	for shard, keys := range byShard {
		for batch := range slices.Chunk(keys, lookup.BatchSize) {
			found, err := readImages(ctx, r, uniques, shard, lookup.Match(table.Primary, batch...), forUpdate)
			if err != nil {
				return nil, err
			}
			images = append(images, found...)
		}
	}
	return images, nil
}
