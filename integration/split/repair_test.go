package split_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

const (
	lookupIsReady = "SELECT JSON_UNQUOTE(JSON_EXTRACT(layout, '$.uniques[0].ready')) FROM gormshard_catalog"
	stopReading   = `UPDATE gormshard_catalog SET layout = REPLACE(layout, '"ready":true', '"ready":false')`
)

func firstLookup(t *testing.T, d *testdb.Database) string {
	return valueOf(t, d.Direct, "SELECT JSON_UNQUOTE(JSON_EXTRACT(layout, '$.uniques[0].table')) FROM gormshard_catalog")
}

func repairItems(t *testing.T, admin *split.Admin) *split.Verdict {
	t.Helper()
	verdict, err := admin.Repair(t.Context(), "items", split.Options{}, nil)
	must(t, err)
	return verdict
}

func wantEntriesOfRows(t *testing.T, d, second *testdb.Database) {
	t.Helper()
	rows := slices.Concat(rowsOf(t, d.Direct, "SELECT email, id % 1024 FROM items_0"), rowsOf(t, second.Direct, "SELECT email, id % 1024 FROM items_1"))
	entries := rowsOf(t, d.Direct, "SELECT email, gormshard_slot FROM "+firstLookup(t, d))
	slices.SortFunc(rows, slices.Compare)
	if slices.SortFunc(entries, slices.Compare); !slices.EqualFunc(rows, entries, slices.Equal) {
		t.Errorf("%d rows have %d entries: %.20v", len(rows), len(entries), entries[:min(len(entries), 20)])
	}
	wantValue(t, d.Direct, lookupIsReady, "true")
}

func TestRepairRebuildsALookup(t *testing.T) {
	for name, damage := range map[string][]string{
		"no table":        {"DROP TABLE #"},
		"no key":          {"ALTER TABLE # DROP PRIMARY KEY"},
		"missing entries": {"DELETE FROM # WHERE email LIKE '%7'"},
		"wrong slots":     {"UPDATE # SET gormshard_slot = gormshard_slot + 1 WHERE email LIKE '%17'", "UPDATE # SET gormshard_slot = -5 WHERE email = 'seed-5'"},
		"half filled":     {"DELETE FROM # WHERE email > 'seed-3'", stopReading},
		"not listed":      {"UPDATE gormshard_catalog SET layout = JSON_REMOVE(layout, '$.uniques')", "DELETE FROM # LIMIT 5"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 600, "UNIQUE KEY (email)")
				second, admin := splitOverTwo(t, d, split.Options{})
				lookup := firstLookup(t, d)
				for _, statement := range damage {
					run(t, d.Direct, strings.ReplaceAll(statement, "#", lookup))
				}
				if v := repairItems(t, admin); len(v.Problems) > 0 || v.Rows != 600 || v.Orphans != nil || fmt.Sprint(v.Repaired) != "[rebuild the lookup of email]" {
					t.Errorf("repair gave %+v", v)
				}
				wantEntriesOfRows(t, d, second)
				if v := repairItems(t, admin); len(v.Repaired) > 0 {
					t.Errorf("a second repair gave %+v", v)
				}
			})
		})
	}
}

func TestRepairFollowsTheShardsIndexesOnlyWhereTheyAgree(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 9, "UNIQUE KEY (email)")
		second, admin := splitOverTwo(t, d, split.Options{})
		old := firstLookup(t, d)
		run(t, d.Direct, "ALTER TABLE items_0 MODIFY email VARCHAR(99) NOT NULL")
		if v := repairItems(t, admin); len(v.Problems) != 1 || len(v.Repaired)+len(v.Repairs) > 0 || firstLookup(t, d) != old {
			t.Errorf("with shards that differ, repair gave %+v", v)
		}
		run(t, second.Direct, "ALTER TABLE items_1 MODIFY email VARCHAR(99) NOT NULL")
		if v := repairItems(t, admin); len(v.Problems) > 0 || len(rowsOf(t, d.Direct, "SHOW TABLES LIKE '"+old+"'")) > 0 {
			t.Errorf("repair gave %+v", v)
		}
		wantEntriesOfRows(t, d, second)
	})
}

func TestRepairListsDuplicatesAndHidesNone(t *testing.T) {
	for index, twin := range map[string]string{"email": "SEED-3", "email(6)": "seed-3 and more"} {
		t.Run(index, func(t *testing.T) {
			t.Parallel()
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 9, "UNIQUE KEY ("+index+")")
				second, admin := splitOverTwo(t, d, split.Options{})
				db := application(t, d, map[string]*sql.DB{"second": second.Open(t)}, shard.Table{Model: &Item{}, Shards: 2})
				run(t, d.Direct, "INSERT INTO items_0 VALUES (20, 0, '"+twin+"', 0, 0), (22, 0, 'later', 0, 0)")
				run(t, second.Direct, "DELETE FROM items_1 WHERE id = 5")

				v := repairItems(t, admin)
				want := fmt.Sprintf("[{duplicate value 1 [email has %q twice: in row 3 of items_1 and in row 20 of items_0]}]", twin)
				if fmt.Sprint(v.Problems) != want || fmt.Sprint(v.Orphans) != `&{entry without a row 1 [email has "seed-5", which no row of items_1 has]}` {
					t.Fatalf("repair gave %+v and %v", v, v.Orphans)
				}
				var found []Item
				if must(t, db.Find(&found, "email IN ?", []string{twin, "seed-3"}).Error); len(found) != 2 {
					t.Errorf("a read by the values finds %+v", found)
				}
				wantValue(t, d.Direct, lookupIsReady, "false")
				status, err := admin.Status(t.Context(), "items")
				if must(t, err); !strings.Contains(fmt.Sprint(status.Problems), "`shardctl verify items --repair`") {
					t.Errorf("status has the problems %v", status.Problems)
				}
				_, err = admin.Unsplit(t.Context(), []string{"items"}, split.Options{})
				wantError(t, err, "index email unfinished", "`shardctl verify items --repair`")
				wantValue(t, d.Direct, "SELECT COUNT(*) FROM items_0", "6")
				wantValue(t, second.Direct, "SELECT COUNT(*) FROM items_1", "4")
				wantError(t, db.Create(&Item{Email: "later"}).Error, "1062")

				// The row that goes is the one with the entry.
				must(t, changedOne(db.Delete(&Item{ID: 3})))
				must(t, db.Create(&Item{ID: 5, Email: "seed-5"}).Error)
				if v := repairItems(t, admin); len(v.Problems) > 0 || v.Orphans != nil {
					t.Errorf("without the duplicate, repair gave %+v", v)
				}
				wantEntriesOfRows(t, d, second)
			})
		})
	}
}

func TestRepairListsEveryOrphanOfAnIndexOnSeveralTypes(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 600)
		run(t, d.Direct, "ALTER TABLE items ADD e ENUM('z', 'a'), ADD at TIMESTAMP(3) NULL, ADD l CHAR(2) CHARACTER SET latin1, ADD b VARBINARY(4)",
			"UPDATE items SET e = 1 + (id % 7 = 0), at = FROM_UNIXTIME(1e9 + id % 3 / 2), l = IF(id % 5, 'é', 'x'), b = UNHEX(HEX(id * 251))",
			"ALTER TABLE items ADD UNIQUE KEY mixed (e, at, l, b)")
		second, admin := splitOverTwo(t, d, split.Options{})
		run(t, d.Direct, "DELETE FROM "+firstLookup(t, d)+" WHERE gormshard_slot % 100 = 0")
		run(t, second.Direct, "DELETE FROM items_1 WHERE id % 3 = 0")
		v := repairItems(t, admin)
		if len(v.Problems) > 0 || v.Orphans == nil || v.Orphans.Count != 100 || len(slices.Compact(slices.Sorted(slices.Values(v.Orphans.Examples)))) != 100 {
			t.Errorf("repair gave %+v and %v", v, v.Orphans)
		}
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM "+firstLookup(t, d), "600")
	})
}

func TestRepairUnderARunningProgram(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 600, "UNIQUE KEY (email)")
		second, admin := splitOverTwo(t, d, split.Options{})
		db := application(t, d, map[string]*sql.DB{"second": second.Open(t)}, shard.Table{Model: &Item{}, Shards: 2})
		lookup := firstLookup(t, d)
		run(t, d.Direct, "DELETE FROM "+lookup+" WHERE email LIKE '%3'", "UPDATE "+lookup+" SET gormshard_slot = 1001 WHERE email LIKE '%14'")
		writers := startLoad(t, db, false)
		writers.goOn(t)
		if v := repairItems(t, admin); len(v.Problems) > 0 || len(v.Repaired) != 1 {
			t.Errorf("repair gave %+v", v)
		}
		writers.goOn(t)
		writers.stop()
		run(t, d.Direct, "DROP TABLE items_retired")
		writers.check(t, []*sql.DB{d.Direct, second.Direct}, 2, false)
		wantSound(t, admin, "items")
	})
}

func TestInterruptedRepairLeavesTheLookupUnread(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 20, "UNIQUE KEY (email)")
		second, admin := splitOverTwo(t, d, split.Options{})
		db := application(t, d, map[string]*sql.DB{"second": second.Open(t)}, shard.Table{Model: &Item{}, Shards: 2})
		run(t, d.Direct, "DROP TABLE "+firstLookup(t, d))
		wantError(t, db.Create(&Item{Email: "new"}).Error, "is missing")
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error, 1)
		go func() {
			_, err := admin.Repair(ctx, "items", split.Options{}, nil)
			stopped <- err
		}()
		for len(stopped) == 0 && valueOf(t, d.Direct, lookupIsReady+" WHERE SLEEP(0.01) = 0") == "true" {
		}
		wantValue(t, d.Direct, "SELECT IS_USED_LOCK(CONCAT('gormshard:', LEFT(SHA2(DATABASE(), 256), 40))) IS NOT NULL", "1")
		cancel()
		if err := <-stopped; !errors.Is(err, context.Canceled) {
			t.Fatalf("the repair ended with %v", err)
		}
		wantValue(t, d.Direct, lookupIsReady, "false")
		repairItems(t, admin)
		must(t, db.Create(&Item{Email: "new"}).Error)
		wantError(t, db.Create(&Item{Email: "seed-7"}).Error, "1062")
		wantEntriesOfRows(t, d, second)
	})
}

func TestRepairIsRefusedDuringASplit(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 9)
		admin := open(t, d, nil)
		splitItems(t, admin, split.Options{Shards: 2})
		splitItems(t, admin, split.Options{Shards: 3, Progress: at("create", func() {
			if _, err := admin.Repair(t.Context(), "items", split.Options{}, nil); !errors.Is(err, split.ErrBusy) {
				t.Errorf("beside a split, repair gave %v", err)
			}
		})})
		stopAt(t, admin, "compare", split.Options{Shards: 2})
		_, err := admin.Repair(t.Context(), "items", split.Options{}, nil)
		wantError(t, err, "shardctl abort items")
	})
}

func TestRepairFromTheShell(t *testing.T) {
	t.Parallel()
	program := testdb.Build(t, "cmd/shardctl")
	each(t, func(t *testing.T, d *testdb.Database) {
		sh := shell{t, program, d.DSN}
		seed(t, d, 9, "UNIQUE KEY (email)")
		run(t, d.Direct, "ALTER TABLE items MODIFY id BIGINT UNSIGNED AUTO_INCREMENT")
		sh.want("split items --shards 2 --key owner -y", 0, "now has")
		sh.want("id next items --key 1", 0, "")
		sh.want("verify items --repair --json", 0, `"problems":[]`)
		run(t, d.Direct, "CREATE OR REPLACE VIEW items AS SELECT * FROM items_0 UNION ALL SELECT * FROM items_1",
			"INSERT INTO items_1 VALUES (1024 * 5000 + 1, 1, 'by hand', 0, 0), (18446744073709550593, 1, 'beyond any source', 0, 0)")

		sh.want("verify items --repair", 1, "nothing was changed")
		sh.want("verify items --repair --json", 2, "add --yes")
		wantValue(t, d.Direct, "SELECT id < 100 FROM auto_id", "1")
		sh.follow(sh.want("verify items", 3, "can rebuild the lookup of email, and raise the counter"), "verify", 0)
		wantValue(t, d.Direct, "SELECT id FROM auto_id", "5000")
		wantValue(t, d.Direct, "SELECT gormshard_slot FROM "+firstLookup(t, d)+" WHERE email = 'by hand'", "1")

		run(t, d.Direct, "INSERT INTO items_0 VALUES (1024 * 4000, 0, 'by hand', 0, 0)")
		var verdict split.Verdict
		must(t, json.Unmarshal([]byte(sh.want("verify items --repair --json -y", 3, "")), &verdict))
		if len(verdict.Problems) != 1 || verdict.Problems[0].Kind != "duplicate value" {
			t.Errorf("repair gave %+v", verdict)
		}
		listed := sh.want("y | verify items --repair", 3, "row 4096000 of items_0")
		run(t, d.Direct, "DELETE FROM items_0 WHERE id = 4096000")
		sh.follow(listed, "verify", 0)
		sh.want("verify items", 0, "11 rows, 0 problems")

		run(t, d.Direct, "DROP TABLE items_1")
		sh.want("verify items --repair -y", 3, "missing shard")
	})
}
