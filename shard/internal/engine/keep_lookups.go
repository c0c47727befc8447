package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// writeWithLookups runs the writes of an UPDATE or a DELETE, and has the lookups follow. picked has the images of its rows.
func (op change) writeWithLookups(ctx context.Context, r *Request, picked [][]driver.Value, steps []plan.Statement) (Result, error) {
	lookups, width := op.route.LookupChange, 1+len(r.Plan.Target.Primary)
	identity := func(image []driver.Value) string { return plan.Identity(image[1:width]) }
	// An entry may mix the caller's new values with stored ones. If a stored one can be written again only under
	// other settings, those would change the caller's too. So the row is written first, and read back.
	needsVerbatim := func(image []driver.Value) bool { return slices.ContainsFunc(image[width:], exact.NeedsVerbatim) }
	known := lookups.Deletes || lookups.Sets != nil && !slices.ContainsFunc(picked, needsVerbatim)

	var before [][]driver.Value
	after := map[string][]driver.Value{} // by identity; nil for a row that is deleted, or is not known yet
	for _, image := range picked {
		if _, seen := after[identity(image)]; seen { // a join can give a row twice
			continue
		}
		var changed []driver.Value
		if known && !lookups.Deletes {
			changed = slices.Clone(image)
			for at, value := range lookups.Sets {
				changed[at] = value
			}
		}
		before, after[identity(image)] = append(before, image), changed
	}
	follow := func() error {
		for _, w := range lookupWriters(r, lookups.Uniques) {
			var gone, come []lookup.Entry
			for _, image := range before {
				old, errOld := w.entryOf(image)
				now, errNow := w.entryOf(after[identity(image)])
				if err := cmp.Or(errOld, errNow); err != nil {
					return err
				}
				if !same(old, now) {
					gone, come = appendEntry(gone, old), appendEntry(come, now)
				}
			}
			if err := w.deleteEntries(ctx, gone); err != nil {
				return err
			}
			if err := w.insertEntries(ctx, come); err != nil {
				return err
			}
		}
		return nil
	}
	// Where the new values are known their entries go first, so that two writers of one value meet in the lookup.
	if known {
		if err := follow(); err != nil {
			return Result{}, err
		}
		return op.write(ctx, r, steps)
	}
	result, err := op.write(ctx, r, steps)
	if err != nil {
		return result, err
	}
	images, err := rereadImages(ctx, r, lookups.Uniques, before)
	if err != nil {
		return result, err
	}
	if len(images) != len(before) {
		return result, fault.New(fault.ErrUnsupported, "update %s: the primary key changed together with a global unique index; use two statements", r.Plan.Target.Name)
	}
	for _, image := range images {
		after[identity(image)] = image
	}
	return result, follow()
}

// readImages returns the images of those rows of a shard that match a condition.
func readImages(ctx context.Context, r *Request, uniques []layout.Unique, shard int, condition exact.Expr, lock string) ([][]driver.Value, error) {
	table := r.Plan.Target
	query, types := lookup.SelectImages(table, r.Env.Session(), uniques, r.Plan.InHome(table, shard), condition, lock)
	return r.fetch(ctx, statementOf(query, table.Layout.Server(shard), types...))
}

// rereadImages returns the present images of rows that the statement has written. Each row starts with its key and its primary key.
func rereadImages(ctx context.Context, r *Request, uniques []layout.Unique, rows [][]driver.Value) (images [][]driver.Value, err error) {
	table := r.Plan.Target
	byShard := map[int][][]driver.Value{}
	for _, row := range rows {
		slot, err := lookup.ImageSlot(table, row)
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
