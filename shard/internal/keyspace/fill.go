package keyspace

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// A filling adds the entries of a table's rows to a lookup that Vitess is writing already.
type filling struct {
	gate    *vtgate.Gate
	table   *schema.Table
	primary vschema.Vindex
	lookup  wantedLookup
	columns []string // the lookup's in the table, quoted
}

// fill returns MySQL's error for a duplicate key if two rows have the same values. Each shard must have the index.
func fill(ctx context.Context, gate *vtgate.Gate, t *schema.Table, primary vschema.Vindex, w wantedLookup) error {
	f := filling{gate, t, primary, w, lists.Map(w.columns(), sqltext.Quote)}
	shards, err := gate.Shards(ctx)
	for _, shard := range shards {
		for after, more := []driver.Value(nil), true; more; more = after != nil {
			if after, err = f.page(ctx, shard, after); err != nil {
				return err
			}
		}
	}
	return err
}

// asText reads columns so that no setting of the driver's changes their values.
func (f filling) asText(columns []string) string {
	return strings.Join(lists.Map(columns, func(name string) string {
		if c := f.table.Column(name); c.Is("date", "datetime", "timestamp", "tinyint") {
			return "CAST(" + c.Quoted() + " AS CHAR)"
		}
		return sqltext.Quote(name)
	}), ", ")
}

// page fills in the rows of one shard that come after a primary key, and returns the last one's, or nil at the end.
// It keeps them locked meanwhile. So their values cannot pass to other rows, and an entry that it replaces is an orphan or a duplicate's.
func (f filling) page(ctx context.Context, shard string, after []driver.Value) ([]driver.Value, error) {
	tx, err := f.gate.DB().BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // it has only read
	order := strings.Join(lists.Map(f.table.Primary, sqltext.Quote), ", ")
	query := "SELECT " + f.asText(slices.Concat(f.primary.Columns, f.lookup.columns(), f.table.Primary)) + " FROM " + sqltext.Quote(f.table.Name)
	if after != nil {
		query += " WHERE (" + order + ") > " + rowsOf(1, len(after))
	}
	query += fmt.Sprintf(" ORDER BY %s LIMIT %d LOCK IN SHARE MODE", order, lookup.BatchSize)
	_, rows, err := sqlrows.All(vtgate.AtShard(ctx, shard), tx, query, arguments(after)...)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	width := 1 + len(f.columns)
	last := rows[len(rows)-1][width:]
	rows = lists.Map(rows, func(row []driver.Value) []driver.Value { return row[:width] })
	if rows = slices.DeleteFunc(rows, func(row []driver.Value) bool { return slices.Contains(row, nil) }); len(rows) == 0 {
		return last, nil
	}
	if err := f.enter(ctx, rows); err != nil {
		return nil, err
	}
	return last, f.checkUnique(ctx, shard, rows)
}

// enter writes an entry for each row, which has its key and then its values.
func (f filling) enter(ctx context.Context, rows [][]driver.Value) error {
	keys := arguments(lists.Map(rows, func(row []driver.Value) driver.Value { return row[0] }))
	_, mapped, err := sqlrows.All(ctx, f.gate.DB(), "SELECT hex_keyspace_id FROM "+sqltext.Quote(f.primary.Name)+" WHERE id IN "+rowsOf(1, len(keys)), keys...)
	if err != nil {
		return err
	} else if len(mapped) != len(rows) {
		return fmt.Errorf("shard: table %s: its vindex has placed %d keys of %d", f.table.Name, len(mapped), len(rows))
	}
	var entries []driver.Value
	for i, row := range rows {
		id, err := hex.DecodeString(exact.Printed(mapped[i][0]))
		if err != nil {
			return err
		}
		entries = append(append(entries, row[1:]...), id)
	}
	// Each entry is right by itself, so the shards need not commit together.
	_, err = f.gate.DB().ExecContext(ctx, fmt.Sprintf("INSERT /*vt+ MULTI_SHARD_AUTOCOMMIT=1 */ INTO %s (%s, keyspace_id) VALUES %s ON DUPLICATE KEY UPDATE keyspace_id = VALUES(keyspace_id)",
		sqltext.Quote(f.lookup.table), strings.Join(f.lookup.from(), ", "), rowsOf(len(rows), len(rows[0]))), arguments(entries)...)
	return err
}

// checkUnique looks for the values of a shard's rows in the shards before it and after it. It waits for a row that is being inserted.
func (f filling) checkUnique(ctx context.Context, shard string, rows [][]driver.Value) error {
	values := arguments(slices.Concat(lists.Map(rows, func(row []driver.Value) []driver.Value { return row[1:] })...))
	query := fmt.Sprintf("SELECT %s FROM %s WHERE (%s) IN (%s) LIMIT 1 LOCK IN SHARE MODE",
		f.asText(f.lookup.columns()), sqltext.Quote(f.table.Name), strings.Join(f.columns, ", "), rowsOf(len(rows), len(f.columns)))
	start, end, _ := strings.Cut(shard, "-")
	for _, others := range []string{"-" + start, end + "-"} {
		if others == "-" {
			continue
		}
		_, found, err := sqlrows.All(vtgate.AtShards(ctx, others), f.gate.DB(), query, values...)
		if err != nil {
			return err
		} else if len(found) > 0 {
			return fault.AsServer(fault.DuplicateKey, "23000", "Duplicate entry '%s' for key '%s.%s'", strings.Join(lists.Map(found[0], exact.Printed), "-"), f.table.Name, f.lookup.index.Name)
		}
	}
	return nil
}

// rowsOf returns the placeholders of some rows.
func rowsOf(rows, width int) string {
	return strings.Repeat(",("+strings.Repeat(",?", width)[1:]+")", rows)[1:]
}

func arguments(values []driver.Value) []any {
	return lists.Map(values, func(value driver.Value) any { return value })
}
