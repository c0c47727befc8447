package ddl

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// AlterPrefix starts every ALTER TABLE of a split. None changes a row or a column, so a reader of the binlog can pass over them.
const AlterPrefix = "ALTER /* shardctl */ TABLE "

// alterPhysical does nothing without clauses.
func alterPhysical(ctx context.Context, db catalog.DB, table string, clauses ...string) error {
	if len(clauses) == 0 {
		return nil
	}
	_, err := db.ExecContext(ctx, AlterPrefix+sqltext.Quote(table)+" "+strings.Join(clauses, ", "))
	return err
}

// definitionOf returns an empty definition for a table that does not exist.
func definitionOf(ctx context.Context, db catalog.DB, table string) (TableDefinition, error) {
	text, err := schema.ReadDefinition(sqlrows.Query(ctx, db), sqltext.Quote(table))
	if fault.Is(err, fault.NoSuchTable) {
		return "", nil
	}
	return TableDefinition(text), err
}

// DropForeignKeys drops those of a physical table's foreign keys that unwanted accepts. The table need not exist.
func DropForeignKeys(ctx context.Context, db catalog.DB, table string, unwanted func(StoredKey) bool) error {
	d, err := definitionOf(ctx, db, table)
	if err != nil {
		return err
	}
	var clauses []string
	for _, stored := range d.ForeignKeys() {
		if unwanted(stored) {
			clauses = append(clauses, "DROP FOREIGN KEY "+sqltext.Quote(stored.Key.Name))
		}
	}
	return alterPhysical(ctx, db, table, clauses...)
}

var checkLine = regexp.MustCompile("(?m)^  CONSTRAINT (" + quotedName + ") CHECK ")

// DropConstraints frees the names of a physical table's foreign keys and CHECKs, which belong to the whole database.
func DropConstraints(ctx context.Context, db catalog.DB, table string) error {
	if err := DropForeignKeys(ctx, db, table, func(StoredKey) bool { return true }); err != nil {
		return err
	}
	d, err := definitionOf(ctx, db, table)
	if err != nil {
		return err
	}
	var clauses []string
	for _, found := range checkLine.FindAllStringSubmatch(string(d), -1) {
		clauses = append(clauses, "DROP CONSTRAINT "+found[1])
	}
	return alterPhysical(ctx, db, table, clauses...)
}

// SetCounter sets the next AUTO_INCREMENT value of a physical table.
func SetCounter(ctx context.Context, db catalog.DB, table string, next uint64) error {
	return alterPhysical(ctx, db, table, fmt.Sprint("AUTO_INCREMENT = ", next))
}
