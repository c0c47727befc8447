package ddl

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/members"
)

// An index is a unique index of a physical table.
type index []part

// A part is one column of an index.
type part struct {
	index, method string
	column        sql.NullString // NULL for an expression
	prefix        sql.NullInt64
	columnFacts
	// members has those of an ENUM or a SET as literals, if readMembers has found them misprinted.
	members []string
}

type columnFacts struct{ columnType, collation, extra string }

func (x index) name() string { return x[0].index }

// needsLookup reports whether the index would hold only within each shard of l.
func (x index) needsLookup(l *layout.Layout) bool {
	return l.Shards > 1 && !slices.ContainsFunc(x, func(p part) bool { return !p.prefix.Valid && l.Places(p.column.String) })
}

func hasPrimary(indexes []index) bool {
	return slices.ContainsFunc(indexes, func(x index) bool { return x.name() == "PRIMARY" })
}

// generated is true of the primary key that sql_generate_invisible_primary_key adds.
// Each shard counts that by itself, so it is no key of the logical table.
func (x index) generated() bool {
	return x.name() == "PRIMARY" && x[0].column.String == "my_row_id" && x[0].extra == "auto_increment INVISIBLE"
}

// like reports whether two indexes find the same values equal and can hold the same
// values. Their names do not matter.
func (x index) like(other index) bool {
	return slices.EqualFunc(x, other, func(a, b part) bool {
		return strings.EqualFold(a.column.String, b.column.String) && a.prefix == b.prefix && a.domain() == b.domain()
	})
}

func (c columnFacts) fullType() string {
	if c.collation != "" {
		return c.columnType + " COLLATE " + c.collation
	}
	return c.columnType
}

// readMembers completes an index of a physical table.
func (x index) readMembers(ctx context.Context, db catalog.DB, table string) (err error) {
	for i, p := range x {
		charset, _, _ := strings.Cut(cmp.Or(p.collation, "binary"), "_")
		x[i].members, err = members.Misprinted(ctx, db, members.Column{Table: table, Name: p.column.String, Type: p.columnType, Charset: charset})
		if errors.Is(err, members.ErrDenied) {
			return fmt.Errorf("%w; grant the account CREATE TEMPORARY TABLES", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// exactType is fullType with the members that readMembers has found.
func (p part) exactType() string {
	if p.members != nil {
		kind, _, _ := strings.Cut(p.columnType, "(")
		p.columnType, p.collation = kind+"("+strings.Join(p.members, ",")+")", cmp.Or(p.collation, "binary")
	}
	return p.fullType()
}

var (
	displayWidth = regexp.MustCompile(`^((?:tiny|small|medium|big)?int|year)\(\d+\)`)
	storageNote  = regexp.MustCompile(` ?/\*[^*]*\*/$`)
)

// domain describes the values of a column, without what servers of different versions spell differently.
func (c columnFacts) domain() string {
	columnType := storageNote.ReplaceAllString(displayWidth.ReplaceAllString(c.columnType, "$1"), "")
	return columnType + " " + strings.Replace(c.collation, "utf8_", "utf8mb3_", 1)
}

// UniqueIndexes returns the names of a physical table's unique indexes, PRIMARY included.
func UniqueIndexes(ctx context.Context, db catalog.DB, table string) (names []string, err error) {
	indexes, err := uniqueIndexes(ctx, db, table)
	for _, x := range indexes {
		names = append(names, x.name())
	}
	return names, err
}

func uniqueIndexes(ctx context.Context, db catalog.DB, table string) ([]index, error) {
	byTable, err := readIndexes(ctx, db, []string{table})
	return byTable[table], err
}

// readIndexes has an element for each of the tables that exists. It joins its two
// queries itself, since for a join MariaDB opens every table of every database.
func readIndexes(ctx context.Context, db catalog.DB, tables []string) (map[string][]index, error) {
	var args []any
	for _, table := range tables {
		args = append(args, table)
	}
	where := " WHERE table_schema = DATABASE() AND table_name IN (" + strings.Repeat(",?", len(tables))[1:] + ")"
	var (
		table, column string
		foldCase      bool
		facts         columnFacts
		p             part
	)
	columns := map[string]map[string]columnFacts{} // by the stored name of the table
	err := sqlrows.Each(ctx, db, "SELECT @@lower_case_table_names <> 0, table_name, column_name, column_type, COALESCE(collation_name, ''), COALESCE(extra, '') "+
		"FROM information_schema.columns"+where, args, []any{&foldCase, &table, &column, &facts.columnType, &facts.collation, &facts.extra}, func() {
		if columns[table] == nil {
			columns[table] = map[string]columnFacts{}
		}
		columns[table][strings.ToLower(column)] = facts
	})
	if err != nil {
		return nil, err
	}
	stored := map[string][]index{}
	err = sqlrows.Each(ctx, db, "SELECT table_name, index_name, index_type, column_name, sub_part FROM information_schema.statistics"+where+
		" AND non_unique = 0 ORDER BY index_name, seq_in_index", args, []any{&table, &p.index, &p.method, &p.column, &p.prefix}, func() {
		p.columnFacts = columns[table][strings.ToLower(p.column.String)]
		if last := len(stored[table]) - 1; last >= 0 && stored[table][last].name() == p.index {
			stored[table][last] = append(stored[table][last], p)
		} else {
			stored[table] = append(stored[table], index{p})
		}
	})
	byTable := map[string][]index{}
	for name := range columns {
		at := slices.IndexFunc(tables, func(asked string) bool { return asked == name || foldCase && strings.EqualFold(asked, name) })
		if at >= 0 {
			byTable[tables[at]] = slices.DeleteFunc(stored[name], index.generated)
		}
	}
	return byTable, err
}
