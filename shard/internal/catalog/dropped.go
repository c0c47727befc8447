package catalog

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// DroppedTable holds the last layout of each table that has been dropped. A running
// process may still route by it, so its shards' names must not get another meaning.
const DroppedTable = "gormshard_dropped"

const createDropped = "CREATE TABLE IF NOT EXISTS " + DroppedTable + ` (
	name   VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY,
	layout TEXT CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB`

// StoreDropped records the layout of a table that is being dropped. The caller holds the migration lock.
func StoreDropped(ctx context.Context, db DB, l *layout.Layout) error {
	stored, err := json.Marshal(l)
	if err != nil {
		return err
	}
	err = execCreating(ctx, db, createDropped, "REPLACE INTO "+DroppedTable+" (name, layout) VALUES ("+storedName+", ?)", l.Table, l.Table, string(stored))
	if err != nil {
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
