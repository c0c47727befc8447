package split_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

// session returns a pool of one connection, which so keeps its settings.
func session(t testing.TB, d *testdb.Database) *sql.DB {
	t.Helper()
	db := d.Open(t)
	db.SetMaxOpenConns(1)
	return db
}

// splitOverTwo leaves items_0 in d and items_1 in the database that it returns.
func splitOverTwo(t testing.TB, d *testdb.Database, options split.Options) (*testdb.Database, *split.Admin) {
	t.Helper()
	second := testdb.New(t, d.Kind)
	admin := open(t, d, map[string]string{"second": second.DSN})
	options.Shards, options.On = 2, []string{"main", "second"}
	splitItems(t, admin, options)
	return second, admin
}

func wantRefusal(t testing.TB, d *testdb.Database, err error, parts ...string) {
	t.Helper()
	if wantError(t, err, parts...); !errors.Is(err, split.ErrCheckFailed) {
		t.Fatalf("%v is not ErrCheckFailed", err)
	}
	wantTables(t, d.Direct, "items")
}

func TestShardsKeepWhatShowCreateTableLoses(t *testing.T) {
	const columns = `e ENUM('a', '😀', '?', '😁', 'it''s \\ )') COLLATE utf8mb4_bin NOT NULL DEFAULT '😁', s SET('😀', 'b', '😁') COLLATE utf8mb4_bin DEFAULT '😀,😁',
		unused ENUM('', '🙂') CHARACTER SET utf16, raw ENUM('a', 0xFF01) CHARACTER SET binary, asks ENUM('yes', '?'),
		f FLOAT NOT NULL DEFAULT 1.2345678, tiny FLOAT DEFAULT -1.2345678e-30, fixed FLOAT(9,3) DEFAULT 12345.678, d DOUBLE DEFAULT 0.30000000000000004,
		v VARCHAR(9) NOT NULL DEFAULT '😀''\\' COMMENT 'DEFAULT ''x''', wide VARCHAR(2000) DEFAULT '😀', empty_text CHAR(3) DEFAULT '',
		u VARCHAR(3) CHARACTER SET utf16 DEFAULT '😀', l VARCHAR(3) CHARACTER SET latin1 DEFAULT 'é', b BINARY(3) DEFAULT 0xFF27,
		note TEXT DEFAULT ('😀é'), made VARCHAR(20) DEFAULT (CONCAT('😀', id)), g VARCHAR(20) AS (CONCAT(v, '😀é')) STORED, CHECK (HEX(v) <> HEX('🙂'))`
	const read = "SELECT HEX(e), HEX(s), HEX(unused), HEX(raw), HEX(asks), f * 1e0, tiny * 1e0, fixed * 1e0, d, HEX(v), HEX(wide), HEX(empty_text), " +
		"HEX(u), HEX(l), HEX(b), HEX(note), HEX(made), HEX(g) FROM %s WHERE id > 99 ORDER BY id"
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE items (id BIGINT PRIMARY KEY, "+columns+")", "INSERT INTO items (id, e, s) VALUES (1, 2, 1), (2, 3, 4), (3, 4, 7)")
		second, _ := splitOverTwo(t, d, split.Options{})
		fill := func(db *sql.DB, name string) [][]string {
			run(t, db, "INSERT INTO "+name+" (id) VALUES (100)", "INSERT INTO "+name+" (id, e, s, unused, raw, asks) VALUES (101, 2, 1, 2, 2, 2), (102, 5, 4, 1, 1, 1)")
			_, err := db.Exec("INSERT INTO " + name + " (id, v) VALUES (103, '🙂')")
			wantError(t, err, "")
			return rowsOf(t, db, fmt.Sprintf(read, name))
		}
		want := fill(d.Direct, "items_retired")
		for name, db := range map[string]*sql.DB{"items_0": d.Direct, "items_1": second.Direct} {
			if got := fill(db, name); !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("%s stores\n%q; the table stores\n%q", name, got, want)
			}
		}
		wantValue(t, second.Direct, "SELECT GROUP_CONCAT(CONCAT(e, s) ORDER BY id SEPARATOR ' ') FROM items_1 WHERE id < 99", "😀😀 😁😀,b,😁")
	})
}

func TestAShardThatIsUnlikeItsSourceStopsTheSplit(t *testing.T) {
	// SHOW CREATE TABLE gives the same text after each of the first two.
	for _, change := range []string{
		"ALTER f SET DEFAULT 1.2345679", "MODIFY e ENUM('a', '😁')", "DROP INDEX email", "MODIFY email VARCHAR(65) NOT NULL",
	} {
		t.Run(change, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 4, "f FLOAT", "e ENUM('a', '😀')", "KEY (email)")
				if strings.HasPrefix(change, "ALTER f") {
					run(t, d.Direct, "ALTER TABLE items ALTER f SET DEFAULT 1.2345678")
				}
				alter := at("copy", func() { run(t, d.Direct, "ALTER TABLE items_1 "+change) })
				_, err := open(t, d, nil).Split(t.Context(), "items", split.Options{Shards: 2, Progress: alter})
				wantError(t, err, "items_1 is unlike items", "`shardctl abort items`")
				wantTables(t, d.Direct, "items items_0 items_1")
			})
		})
	}
}

func TestWhatDependsOnTheWritersZoneIsRefused(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		admin := open(t, d, nil)
		cases := map[string]string{
			"day DATE AS (DATE(at)) STORED":                                  "day is computed in the time zone",
			"hour INT AS (HOUR(at)) VIRTUAL, KEY (hour)":                     "hour is computed in the time zone",
			"wall DATETIME AS (at) VIRTUAL, next INT AS (HOUR(wall)) STORED": "next is computed in the time zone",
			"wall DATETIME, instant TIMESTAMP AS (wall) STORED":              "instant is computed in the time zone",
			"day DATE AS (DATE(at)) VIRTUAL":                                 "",
			"live INT AS (IF(at IS NULL, 1, NULL)) STORED":                   "",
			"wall DATETIME, day DATE AS (DATE(wall)) STORED":                 "",
			"label VARCHAR(40) AS (CONCAT('`at` \\' ', id)) STORED":          "",
		}
		if d.Kind == devserver.MySQL {
			cases["wall DATETIME AS (FROM_UNIXTIME(id)) STORED"] = "wall is computed in the time zone"
			cases["KEY by_hour ((HOUR(at)))"] = "the index by_hour is computed in the time zone"
		}
		for columns, want := range cases {
			run(t, d.Direct, "CREATE TABLE items (id BIGINT PRIMARY KEY, at TIMESTAMP NULL, "+columns+")")
			_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2, DryRun: true})
			if want != "" {
				wantRefusal(t, d, err, want)
			} else if err != nil {
				t.Errorf("%s: %v", columns, err)
			}
			run(t, d.Direct, "DROP TABLE items")
		}
	})
}

// The copier never reads a generated column, so only the servers' digests can find this.
func TestTheComparisonSeesWhatTheCopierCannot(t *testing.T) {
	d := testdb.New(t, devserver.MySQL) // MariaDB refuses to store what depends on sql_mode
	writer := session(t, d)
	run(t, writer, "CREATE TABLE items (id BIGINT PRIMARY KEY, code CHAR(5), size INT AS (CHAR_LENGTH(code)) STORED)",
		"INSERT INTO items (id, code) VALUES (1, 'a'), (2, 'b')")
	admin := open(t, d, nil)
	odd := func() {
		run(t, writer, "SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'", "UPDATE items SET code = 'c' WHERE id = 2")
	}
	_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2, Progress: at("cutover", odd)})
	wantError(t, err, "cannot be copied exactly", "row 2 of items_0 differs from its source in size")
	_, err = admin.Abort(t.Context(), "items")
	must(t, err)
	_, err = admin.Split(t.Context(), "items", split.Options{Shards: 2})
	wantError(t, err, "row 2 of items_0 differs from its source in size")
	wantTables(t, d.Direct, "items items_0 items_1")
}

func TestAKeyIsPlacedByItsUTF8Text(t *testing.T) {
	for _, charset := range []string{"latin1", "utf16", "gbk"} {
		t.Run(charset, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				run(t, d.Direct, "CREATE TABLE items (id BIGINT AUTO_INCREMENT PRIMARY KEY, owner BIGINT, email VARCHAR(64) COLLATE "+charset+"_bin NOT NULL, "+
					"version BIGINT UNIQUE, variant INT)", "INSERT INTO items VALUES (1, 0, 'é', 1, 0), (2, 0, 'è', 2, 0), (3, 0, 'aü', 3, 0), (4, 0, 'à', 4, 0)")
				admin := open(t, d, nil)
				late := at("intent", func() {
					run(t, d.Direct, "UPDATE items SET email = 'ê' WHERE id = 2", "DELETE FROM items WHERE id = 4")
				})
				splitItems(t, admin, split.Options{Shards: 5, Key: "email", Progress: noDifferences(t, late)})
				db := application(t, d, nil, shard.Table{Model: &Latin{}, Shards: 5, Key: "email", Rule: shard.Hash})
				must(t, db.Create(&Latin{Email: "éé", Version: 5}).Error)
				for round := range 2 {
					wantSound(t, admin, "items")
					for email, version := range map[string]int64{"é": 1, "ê": 2, "aü": 3, "éé": 5} {
						var byKey, byLookup Latin
						must(t, db.Take(&byKey, "email = ?", email).Error)
						must(t, db.Take(&byLookup, "version = ?", version).Error)
						found, err := admin.Locate(t.Context(), "items", email)
						if must(t, err); byKey != byLookup || found[0].Rows != 1 {
							t.Errorf("%s: read %+v and %+v, and located %+v", email, byKey, byLookup, found)
						}
					}
					var count int64
					if must(t, db.Model(&Latin{}).Count(&count).Error); count != 4 {
						t.Errorf("there are %d rows", count)
					}
					if round == 0 {
						splitItems(t, admin, split.Options{Shards: 3})
					}
				}
			})
		})
	}
}

// Latin has a key that is not stored in UTF-8.
type Latin struct {
	ID      int64
	Email   string `gorm:"type:varchar(64) COLLATE latin1_bin"`
	Version int64
}

func (Latin) TableName() string { return "items" }
