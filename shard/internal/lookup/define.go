package lookup

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Definition is a lookup and the statement that creates it.
type Definition struct {
	layout.Unique
	Create string
}

// An index is a unique index of a physical table.
type index []part

func (x index) name() string { return x[0].index }

// needsLookup reports whether the index would hold only within each shard of l.
func (x index) needsLookup(l *layout.Layout) bool {
	return l.Shards > 1 && !slices.ContainsFunc(x, func(p part) bool { return !p.prefix.Valid && l.Places(p.column.String) })
}

// A part is one column of an index.
type part struct {
	index, method                 string
	column, columnType, collation sql.NullString // NULL for an expression
	prefix                        sql.NullInt64
}

const partsQuery = `SELECT s.index_name, s.index_type, s.column_name, c.column_type, c.collation_name, s.sub_part
FROM information_schema.statistics AS s LEFT JOIN information_schema.columns AS c
	ON c.table_schema = DATABASE() AND c.table_name = ? AND c.column_name = s.column_name
WHERE s.table_schema = DATABASE() AND s.table_name = ? AND s.non_unique = 0
ORDER BY s.index_name, s.seq_in_index`

// Needed returns the lookups for those unique indexes of a physical table that
// would hold only within each shard of l.
func Needed(ctx context.Context, db catalog.DB, table string, l *layout.Layout) (needed []Definition, err error) {
	indexes, err := uniqueIndexes(ctx, db, table)
	if err != nil {
		return nil, err
	}
	hasPrimary := slices.ContainsFunc(indexes, func(x index) bool { return x.name() == "PRIMARY" })
	for _, parts := range indexes {
		if !parts.needsLookup(l) {
			continue
		}
		if problem := problemOf(parts, hasPrimary); problem != "" {
			return nil, Refusal(l, parts[0].index, problem)
		}
		needed = append(needed, define(l, parts))
	}
	return needed, nil
}

// Refusal returns the error for an index that no lookup can serve.
func Refusal(l *layout.Layout, index, problem string) error {
	return fault.New(fault.ErrUnsupported, "table %s: the unique index %s cannot hold over all shards, as %s; "+
		"add %s to it, or accept uniqueness per shard (Table.UniquePerShard)", l.Table, index, problem, l.Key)
}

// Inexact matches the types whose values, once read, do not surely equal themselves.
var Inexact = regexp.MustCompile(`(?i)^\s*(float|double|real|bit)\b`)

func problemOf(parts []part, hasPrimary bool) string {
	switch {
	case parts[0].index == "PRIMARY":
		return "it is the primary key and has no integer ID"
	case !hasPrimary:
		return "the table has no primary key"
	}
	for _, p := range parts {
		if !p.column.Valid {
			return "it has an expression (index a generated column instead)"
		}
		if Inexact.MatchString(p.columnType.String) {
			return p.column.String + " is a " + p.columnType.String
		}
	}
	return ""
}

func define(l *layout.Layout, parts []part) Definition {
	d := Definition{Unique: layout.Unique{Index: parts[0].index}}
	var columns, key, search []string
	for _, p := range parts {
		name := sqltext.Quote(p.column.String)
		column := name + " " + p.columnType.String
		if p.collation.Valid {
			column += " COLLATE " + p.collation.String
		}
		d.Columns, columns = append(d.Columns, p.column.String), append(columns, column+" NOT NULL")
		if p.prefix.Valid {
			name += fmt.Sprintf("(%d)", p.prefix.Int64)
		}
		if key = append(key, name); search == nil {
			search = key
		}
	}
	keys := "PRIMARY KEY (" + strings.Join(key, ",") + ")"
	if parts[0].method == "HASH" { // MariaDB's index on long values, which it cannot search by
		keys = "UNIQUE KEY (" + strings.Join(key, ",") + ") USING HASH, KEY (" + search[0] + ")"
	}
	body := " (" + strings.Join(columns, ", ") + ", " + SlotColumn + " SMALLINT NOT NULL, " + keys + ") ENGINE=InnoDB"
	d.Table = l.LookupName(d.Index + body)
	d.Create = "CREATE TABLE IF NOT EXISTS " + sqltext.Quote(d.Table) + body
	return d
}

func uniqueIndexes(ctx context.Context, db catalog.DB, table string) (indexes []index, err error) {
	rows, err := db.QueryContext(ctx, partsQuery, table, table)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var p part
		if err := rows.Scan(&p.index, &p.method, &p.column, &p.columnType, &p.collation, &p.prefix); err != nil {
			return nil, err
		}
		if last := len(indexes) - 1; last >= 0 && indexes[last][0].index == p.index {
			indexes[last] = append(indexes[last], p)
		} else {
			indexes = append(indexes, index{p})
		}
	}
	return indexes, rows.Err()
}
