// Package catalog stores layouts in the database, so that every process routes alike.
package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

// storedName takes a name twice. A server that ignores case gets one entry for all spellings.
const storedName = "IF(@@lower_case_table_names = 0, ?, LOWER(?))"

// State says whether a layout's tables may be used.
type State string

// The states.
const (
	Creating State = "creating" // some shards may not exist yet; none has been written
	Ready    State = "ready"
	Moving   State = "moving"   // as Ready, but a cut-over may have renamed the tables away
	Dropping State = "dropping" // some shards may be gone already
)

// Entry is what the catalog says about one table. A table with no entry, or
// whose entry has no Layout, is not sharded.
type Entry struct {
	Table  string
	State  State
	Layout *layout.Layout
}

// DB is a pool or a connection on the main server.
type DB interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Load returns the entries of the named tables, spelled as they are named, or of all if none is named.
func Load(ctx context.Context, db DB, tables ...string) (map[string]Entry, error) {
	entries := map[string]Entry{}
	rows, err := db.QueryContext(ctx, "SELECT name, format, state, layout, @@lower_case_table_names <> 0 FROM "+Table)
	if fault.Is(err, fault.NoSuchTable) {
		return entries, nil
	} else if err != nil {
		return nil, fmt.Errorf("shard: read %s: %w", Table, err)
	}
	defer rows.Close()
	for rows.Next() {
		var entry Entry
		var format int
		var stored []byte
		var foldCase bool
		if err := rows.Scan(&entry.Table, &format, &entry.State, &stored, &foldCase); err != nil {
			return nil, fmt.Errorf("shard: read %s: %w", Table, err)
		}
		at := slices.IndexFunc(tables, func(name string) bool { return name == entry.Table || foldCase && strings.EqualFold(name, entry.Table) })
		if at >= 0 {
			entry.Table = tables[at]
		} else if len(tables) > 0 {
			continue
		}
		if err := entry.decode(format, stored); err != nil {
			return nil, fmt.Errorf("shard: table %s: its entry in %s %w", entry.Table, Table, err)
		}
		entries[entry.Table] = entry
	}
	return entries, rows.Err()
}

func (e *Entry) decode(format int, stored []byte) error {
	if format != Format {
		return fmt.Errorf("has format version %d and this release reads %d; upgrade gormshard", format, Format)
	}
	if !slices.Contains([]State{Creating, Ready, Moving, Dropping}, e.State) {
		return fmt.Errorf("has the unknown state %q; upgrade gormshard", e.State)
	}
	err := json.Unmarshal(stored, &e.Layout)
	if err == nil && e.Layout != nil {
		e.Layout.Table = e.Table
		err = e.Layout.Validate()
	} else if err == nil && e.State != Moving {
		err = errors.New("it has no layout")
	}
	if err != nil {
		return fmt.Errorf("is damaged: %w", err)
	}
	return nil
}

// Store writes an entry, creating the catalog if there is none. The caller
// holds the migration lock.
func Store(ctx context.Context, db DB, entry Entry) error {
	stored, err := json.Marshal(entry.Layout)
	if err != nil {
		return err
	}
	write := func() error {
		_, err := db.ExecContext(ctx, "REPLACE INTO "+Table+" (name, format, state, layout) VALUES ("+storedName+", ?, ?, ?)",
			entry.Table, entry.Table, Format, string(entry.State), string(stored))
		return err
	}
	if err = write(); fault.Is(err, fault.NoSuchTable) {
		if _, err = db.ExecContext(ctx, createTable); err == nil {
			err = write()
		}
	}
	if err != nil {
		return fmt.Errorf("shard: table %s: write %s: %w", entry.Table, Table, err)
	}
	return nil
}

// Remove deletes the entry of a table.
func Remove(ctx context.Context, db DB, table string) error {
	if _, err := db.ExecContext(ctx, "DELETE FROM "+Table+" WHERE name = "+storedName, table, table); err != nil {
		return fmt.Errorf("shard: table %s: write %s: %w", table, Table, err)
	}
	return nil
}

// Lease is how long a process uses its copy of the catalog before it reads it again.
const Lease = time.Second
