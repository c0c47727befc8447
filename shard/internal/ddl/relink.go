package ddl

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

const relinks = "gormshard_relinks"

const createRelinks = "CREATE TABLE IF NOT EXISTS " + relinks + ` (
	name   VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY,
	format INT NOT NULL,
	urgent BOOL NOT NULL,
	relink MEDIUMTEXT CHARACTER SET utf8mb4 NOT NULL
) ENGINE=InnoDB`

const (
	relinkFormat = 1
	// relinkName takes a name, as the catalog stores it.
	relinkName = "IF(@@lower_case_table_names = 0, ?, LOWER(?))"
)

// Links are the foreign keys from one physical table to tables outside the fence. The JSON form is stored.
type Links struct {
	Server  string   `json:"server"`
	Table   string   `json:"table"`
	Parents []string `json:"parents"` // as ParentName gives them
	// Keys are what a new table gains. Those of a retired one are found by their parents, as a rename can change their names.
	Keys []StoredKey `json:"-"`
	// Unawaited is true of a retired table that a cascade can reach, on a server where adding a key does not wait for the writers of its parent.
	Unawaited bool `json:"-"`
}

// ParentName tells the parents of different databases apart.
func (s StoredKey) ParentName() string { return s.Database + "/" + s.Key.Parent }

// A relink is what remains to be done for one table when its fence ends. The JSON form is stored.
type relink struct {
	Drop []Links `json:"drop,omitempty"`
	// State and Layout are the entry that is due, once the flip is decided.
	State  catalog.State  `json:"state,omitempty"`
	Layout *layout.Layout `json:"layout,omitempty"`
}

// store takes what MovesLinks is to report.
func (h relink) store(ctx context.Context, db catalog.DB, table string, urgent bool) error {
	stored, err := json.Marshal(h)
	if err == nil {
		_, err = db.ExecContext(ctx, "REPLACE INTO "+relinks+" VALUES ("+relinkName+", ?, ?, ?)", table, table, relinkFormat, urgent, string(stored))
	}
	return err
}

// loadRelink returns nil for a table without one.
func loadRelink(ctx context.Context, db catalog.DB, table string) (*relink, error) {
	var format int
	var stored []byte
	err := sqlrows.Each(ctx, db, "SELECT format, relink FROM "+relinks+" WHERE name = "+relinkName, []any{table, table}, []any{&format, &stored}, func() {})
	if fault.Is(err, fault.NoSuchTable) || err == nil && stored == nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if format != relinkFormat {
		return nil, fmt.Errorf("its row in %s has format version %d and this release reads %d; upgrade gormshard", relinks, format, relinkFormat)
	}
	h := &relink{}
	if err := json.Unmarshal(stored, h); err != nil {
		return nil, fmt.Errorf("its row in %s is damaged: %w", relinks, err)
	}
	if h.Layout != nil {
		h.Layout.Table = table
	}
	return h, nil
}

// MovesLinks reports whether the cut-over of a table, which must be under way, needs the locks of tables that are in service:
// a foreign key ties them to one that it changes or renames. A transaction must then not hold any while it waits for the fence.
func MovesLinks(ctx context.Context, main catalog.DB, table string) (urgent bool, err error) {
	err = sqlrows.Each(ctx, main, "SELECT urgent FROM "+relinks+" WHERE name = "+relinkName, []any{table, table}, []any{&urgent}, func() {})
	if fault.Is(err, fault.NoSuchTable) {
		return false, nil
	}
	return urgent, err
}

func forgetRelink(ctx context.Context, db catalog.DB, table string) error {
	_, err := db.ExecContext(ctx, "DELETE FROM "+relinks+" WHERE name = "+relinkName, table, table)
	return err
}
