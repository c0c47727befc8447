// Package catalog stores layouts in the database, so that every process routes alike.
//
// The catalog is a table on the main server with one entry for each sharded table: its layout,
// and a state that says whether the shards may be used. A Cache is one process's copy of it.
// An entry is changed only under the migration lock, and never by a process that cannot
// understand it. Such an entry stops its own table and no other. A layout that the first release
// could not read is kept in a second table, with a stub in the catalog: see [LayoutsTable].
package catalog

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// Table is the name of the catalog.
const Table = "gormshard_catalog"

// A shelf is a table that holds entries, with the format of its rows.
type shelf struct {
	name   string
	format int
}

var mainShelf = shelf{Table, Format}

func (s shelf) create() string {
	return "CREATE TABLE IF NOT EXISTS " + s.name + ` (
	name   VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY,
	format INT NOT NULL,
	state  VARCHAR(32) CHARACTER SET ascii NOT NULL,
	layout TEXT CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB`
}

func (s shelf) replace() string {
	return "REPLACE INTO " + s.name + " (name, format, state, layout) VALUES (" + storedName + ", ?, ?, ?)"
}

func (s shelf) remove(ctx context.Context, db DB, table string) error {
	_, err := db.ExecContext(ctx, "DELETE FROM "+s.name+" WHERE name = "+storedName, table, table)
	return err
}

// storedName takes a name twice. A server that ignores case gets one entry for all spellings.
const storedName = "IF(@@lower_case_table_names = 0, ?, LOWER(?))"

// DB is a pool or a connection on the main server.
type DB interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Load returns the entries of the named tables, spelled as they are named, or of all
// if none is named. It fails only if the catalog cannot be read. A row that cannot be
// understood spoils no other: its Entry has an Err.
func Load(ctx context.Context, db DB, tables ...string) (map[string]Entry, error) {
	found, err := load(ctx, db, tables, mainShelf)
	entries := found[0]
	if err == nil && hasStub(entries) {
		entries, err = followStubs(ctx, db, tables, entries)
	}
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return nil, fmt.Errorf("shard: read %s: %w", Table, err)
	}
	return entries, nil
}

// load returns the entries on each shelf. It reads them in one statement, so they are of one moment.
func load(ctx context.Context, db DB, tables []string, shelves ...shelf) ([]map[string]Entry, error) {
	var (
		from, format int
		table        string
		state        State
		stored       []byte
		foldCase     bool
	)
	found, queries := make([]map[string]Entry, len(shelves)), make([]string, len(shelves))
	for i, s := range shelves {
		found[i] = map[string]Entry{}
		queries[i] = fmt.Sprintf("SELECT %d, name, format, state, layout, @@lower_case_table_names <> 0 FROM %s", i, s.name)
	}
	err := sqlrows.Each(ctx, db, strings.Join(queries, " UNION ALL "), nil, []any{&from, &table, &format, &state, &stored, &foldCase}, func() {
		at := slices.IndexFunc(tables, func(name string) bool { return name == table || foldCase && strings.EqualFold(name, table) })
		if at >= 0 {
			table = tables[at]
		}
		if at >= 0 || len(tables) == 0 {
			found[from][table] = shelves[from].decode(table, format, state, stored)
		}
	})
	return found, err
}

// Get returns the entry of one table, which is zero if it has none. The entry's Err is an error too.
func Get(ctx context.Context, db DB, table string) (Entry, error) {
	entries, err := Load(ctx, db, table)
	return entries[table], cmp.Or(err, entries[table].Err)
}

// Store writes an entry, creating the catalog if there is none. It never replaces one that it cannot
// understand. The caller holds the migration lock. If db is a transaction, call Prepare before it begins.
func Store(ctx context.Context, db DB, entry Entry) error {
	old, err := Get(ctx, db, entry.Table)
	if err != nil {
		return err
	}
	if FormatOf(old.Layout, entry.Layout) == Format {
		err = storeLayout(ctx, db, entry.Layout, mainShelf.create(), mainShelf.replace(), entry.Table, entry.Table, Format, string(entry.State))
	} else {
		err = storeBoth(ctx, db, entry)
	}
	if err != nil {
		return fmt.Errorf("shard: table %s: write %s: %w", entry.Table, Table, err)
	}
	return nil
}

// storeLayout runs a statement whose last value is a layout, and creates its table if it has none.
func storeLayout(ctx context.Context, db DB, l *layout.Layout, create, statement string, args ...any) error {
	stored, err := json.Marshal(l)
	if err != nil {
		return err
	}
	args = append(args, string(stored))
	if _, err = db.ExecContext(ctx, statement, args...); !fault.Is(err, fault.NoSuchTable) {
		return err
	}
	if _, err = db.ExecContext(ctx, create); err == nil {
		_, err = db.ExecContext(ctx, statement, args...)
	}
	return err
}

// Remove deletes the entry of a table, unless it cannot understand it.
func Remove(ctx context.Context, db DB, table string) error {
	old, err := Get(ctx, db, table)
	if err != nil {
		return err
	}
	if FormatOf(old.Layout) == Format {
		err = mainShelf.remove(ctx, db, table)
	} else {
		err = removeBoth(ctx, db, table)
	}
	if err != nil {
		return fmt.Errorf("shard: table %s: write %s: %w", table, Table, err)
	}
	return nil
}

// DroppedTable holds the last layout of each table that has been dropped. A running
// process may still route by it, so its shards' names must not get another meaning.
const DroppedTable = "gormshard_dropped"

const createDropped = "CREATE TABLE IF NOT EXISTS " + DroppedTable + ` (
	name   VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY,
	layout TEXT CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB`

// StoreDropped records the layout of a table that is being dropped. The caller holds the migration lock.
func StoreDropped(ctx context.Context, db DB, l *layout.Layout) error {
	statement := "REPLACE INTO " + DroppedTable + " (name, layout) VALUES (" + storedName + ", ?)"
	if err := storeLayout(ctx, db, l, createDropped, statement, l.Table, l.Table); err != nil {
		return fmt.Errorf("shard: table %s: write %s: %w", l.Table, DroppedTable, err)
	}
	return nil
}

// LoadDropped returns the layout that a table had when it was last dropped, or nil.
func LoadDropped(ctx context.Context, db DB, table string) (*layout.Layout, error) {
	stored, err := sqlrows.Strings(ctx, db, "SELECT layout FROM "+DroppedTable+" WHERE name = "+storedName, table, table)
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return nil, fmt.Errorf("shard: table %s: read %s: %w", table, DroppedTable, err)
	}
	if len(stored) == 0 {
		return nil, nil
	}
	l, err := decodeLayout(table, []byte(stored[0]))
	if err != nil {
		return nil, fmt.Errorf("shard: table %s: its row in %s cannot be understood: %w; "+
			"delete that row once every process that ran before the table was dropped has ended", table, DroppedTable, err)
	}
	return l, nil
}
