package job

import (
	"context"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

const retiredFormat = 1

const createRetired = `CREATE TABLE IF NOT EXISTS gormshard_retired (
	name     ` + nameColumn + `,
	server   ` + nameColumn + `,
	physical ` + nameColumn + `,
	format   INT NOT NULL,
	PRIMARY KEY (server, physical)
) ENGINE=InnoDB`

// An Old is a table that is no longer in use.
type Old struct{ Server, Name string }

// Retire notes one or more tables that cleanup may drop.
func Retire(ctx context.Context, db catalog.DB, name string, parts []table.Part) error {
	var args []any
	for _, p := range parts {
		args = append(args, name, p.Server.Name, p.Name, retiredFormat)
	}
	_, err := db.ExecContext(ctx, "REPLACE INTO gormshard_retired VALUES (?, ?, ?, ?)"+strings.Repeat(", (?, ?, ?, ?)", len(parts)-1), args...)
	return err
}

// Forget takes a table off the list.
func Forget(ctx context.Context, db catalog.DB, p table.Part) error {
	_, err := db.ExecContext(ctx, "DELETE FROM gormshard_retired WHERE server = ? AND physical = ?", p.Server.Name, p.Name)
	return err
}

// Retired lists the old tables, by logical table. It treats a row that it cannot understand as All does.
func Retired(ctx context.Context, main *server.Server, unreadable map[string]error) (map[string][]Old, error) {
	records, err := main.Records(ctx, "SELECT name, server, physical, format FROM gormshard_retired ORDER BY physical, server")
	if err != nil && !fault.Is(err, fault.NoSuchTable) {
		return nil, err
	}
	old := map[string][]Old{}
	for _, record := range records {
		if err := checkFormat(record, retiredFormat); err != nil {
			unreadable[record["name"]] = fmt.Errorf("the row of %s in gormshard_retired: %w", record["physical"], err)
		}
		old[record["name"]] = append(old[record["name"]], Old{record["server"], record["physical"]})
	}
	return old, nil
}
