// Package catalog stores layouts in the database, so that every process routes alike.
package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// Format is the version of the entries that this release reads and writes.
const Format = 1

// Table is the name of the catalog.
const Table = "gormshard_catalog"

const createTable = "CREATE TABLE IF NOT EXISTS " + Table + ` (
	name   VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY,
	format INT NOT NULL,
	state  VARCHAR(32) CHARACTER SET ascii NOT NULL,
	layout TEXT CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB`

// State says whether a layout's tables may be used.
type State string

// The states.
const (
	Creating State = "creating" // some shards may not exist yet; none has been written
	Ready    State = "ready"
	Dropping State = "dropping" // some shards may be gone already
)

// Entry is what the catalog says about one table.
type Entry struct {
	State  State
	Layout *layout.Layout
}

// Load returns the entry of a table, or nil if it has none.
func Load(ctx context.Context, db *sql.DB, table string) (*Entry, error) {
	var format int
	var stored []byte
	entry := &Entry{Layout: &layout.Layout{Table: table}}
	err := db.QueryRowContext(ctx, "SELECT format, state, layout FROM "+Table+" WHERE name = ?", table).
		Scan(&format, &entry.State, &stored)
	switch {
	case err == sql.ErrNoRows || fault.Is(err, fault.NoSuchTable): //nolint:errorlint // Scan returns the sentinel itself
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("shard: table %s: read %s: %w", table, Table, err)
	case format != Format:
		return nil, fmt.Errorf("shard: table %s: its entry in %s has format version %d and this release reads %d; upgrade gormshard", table, Table, format, Format)
	case entry.State != Creating && entry.State != Ready && entry.State != Dropping:
		return nil, fmt.Errorf("shard: table %s: its entry in %s has the unknown state %q; upgrade gormshard", table, Table, entry.State)
	}
	if err = json.Unmarshal(stored, entry.Layout); err == nil {
		err = entry.Layout.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("shard: table %s: its entry in %s is damaged: %w", table, Table, err)
	}
	return entry, nil
}

// Store writes an entry, creating the catalog if there is none. The caller
// holds the migration lock.
func Store(ctx context.Context, db *sql.DB, entry Entry) error {
	stored, err := json.Marshal(entry.Layout)
	if err != nil {
		return err
	}
	write := func() error {
		_, err := db.ExecContext(ctx, "REPLACE INTO "+Table+" (name, format, state, layout) VALUES (?, ?, ?, ?)",
			entry.Layout.Table, Format, string(entry.State), string(stored))
		return err
	}
	if err = write(); fault.Is(err, fault.NoSuchTable) {
		if _, err = db.ExecContext(ctx, createTable); err == nil {
			err = write()
		}
	}
	if err != nil {
		return fmt.Errorf("shard: table %s: write %s: %w", entry.Layout.Table, Table, err)
	}
	return nil
}

// Remove deletes the entry of a table.
func Remove(ctx context.Context, db *sql.DB, table string) error {
	if _, err := db.ExecContext(ctx, "DELETE FROM "+Table+" WHERE name = ?", table); err != nil {
		return fmt.Errorf("shard: table %s: write %s: %w", table, Table, err)
	}
	return nil
}
