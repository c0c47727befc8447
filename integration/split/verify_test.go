package split_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

func TestVerifyComparesLookupsWithIndexes(t *testing.T) {
	for name, c := range map[string]struct{ change, kind, want string }{
		"added":       {"ALTER TABLE %s ADD UNIQUE KEY extra (owner)", "unique index", "extra has no lookup"},
		"dropped":     {"ALTER TABLE %s DROP KEY email", "unique index", "email was dropped or changed"},
		"widened":     {"ALTER TABLE %s MODIFY email VARCHAR(99) NOT NULL", "unique index", "email was dropped or changed"},
		"collation":   {"ALTER TABLE %s MODIFY email VARCHAR(64) COLLATE utf8mb4_bin NOT NULL", "unique index", "email was dropped or changed"},
		"column gone": {"ALTER TABLE %s DROP COLUMN email", "unique index", "email was dropped or changed"},
		"no shards":   {"DROP TABLE %s", "missing shard", "items_1 on second does not exist"},
		"no key":      {"UPDATE %s SET variant = NULL LIMIT 1", "misplaced row", "has no variant"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 9, "UNIQUE KEY (email)")
				run(t, d.Direct, "ALTER TABLE items MODIFY variant INT NULL", "UPDATE items SET variant = id")
				second, admin := splitOverTwo(t, d, split.Options{Key: "variant"})
				wantSound(t, admin, "items")
				run(t, d.Direct, fmt.Sprintf(c.change, "items_0"))
				run(t, second.Direct, fmt.Sprintf(c.change, "items_1"))
				verdict, err := admin.Verify(t.Context(), "items", split.Options{})
				must(t, err)
				if p := verdict.Problems; len(p) != 1 || p[0].Kind != c.kind || !strings.Contains(strings.Join(p[0].Examples, "\n"), c.want) {
					t.Errorf("verify found %+v", p)
				}
			})
		})
	}
}

func TestAnUnreadableRowStopsOnlyItsTable(t *testing.T) {
	program := testdb.Build(t, "cmd/shardctl")
	for name, damage := range map[string]string{
		"catalog":   "UPDATE gormshard_catalog SET format = 2",
		"job":       "INSERT INTO gormshard_splits (name, format, job) VALUES ('notes', 2, '{}')",
		"retired":   "UPDATE gormshard_retired SET format = 2",
		"new field": `UPDATE gormshard_catalog SET layout = CONCAT('{"later": 1, ', SUBSTRING(layout, 2))`,
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 9)
				run(t, d.Direct, "CREATE TABLE notes LIKE items")
				sh := shell{t, program, d.DSN}
				sh.want("split notes --shards 2 -y", 0, "now has")
				stopAt(t, open(t, d, nil), "compare", split.Options{Shards: 2})
				run(t, d.Direct, damage)
				for _, line := range []string{"split notes --shards 4 -y", "verify notes", "cleanup notes -y", "abort notes", "locate notes 1", "id next notes"} {
					sh.want(line, 1, "upgrade")
				}
				sh.want("status", 3, "items: unsplit")
				sh.want("abort items", 0, "is undone")
				sh.want("split items --shards 2 -y", 0, "now has")
				sh.want("verify items", 0, "9 rows, 0 problems")
				sh.want("cleanup items -y", 0, "Dropped 1")
				wantTables(t, d.Direct, "items_0 items_1 notes_0 notes_1 notes_retired")
			})
		})
	}
}
