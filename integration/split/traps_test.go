package split_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

const bothShards = "(SELECT * FROM items_0 UNION ALL SELECT * FROM items_1) AS shards"

// stopAt leaves a split unfinished.
func stopAt(t *testing.T, admin *split.Admin, step string, options split.Options) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	options.Progress = at(step, stop)
	if _, err := admin.Split(ctx, "items", options); !errors.Is(err, context.Canceled) {
		t.Fatalf("stopped at %s: %v", step, err)
	}
}

// wantSameRows compares two shards with the table that they have replaced.
func wantSameRows(t *testing.T, d *testdb.Database, order string) {
	t.Helper()
	db := (&testdb.Database{DSN: d.DSN + "&parseTime=false&sql_mode=ALLOW_INVALID_DATES"}).Open(t) // or the UNION zeroes them
	want, got := rowsOf(t, db, "SELECT * FROM items_retired ORDER BY "+order), rowsOf(t, db, "SELECT * FROM "+bothShards+" ORDER BY "+order)
	if len(want) == 0 || !slices.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("the shards have %d rows, %.300s; want %d, %.300s", len(got), fmt.Sprintf("%q", got), len(want), fmt.Sprintf("%q", want))
	}
}

// noDifferences fails a test if the comparison has had to mend the copy.
func noDifferences(t *testing.T, next func(split.Progress)) func(split.Progress) {
	return func(p split.Progress) {
		if next(p); p.Step == "differ" {
			t.Error(p.Note)
		}
	}
}

func TestKeysSurviveTheBinlog(t *testing.T) {
	cases := map[string]struct{ columns, key, rows, changes string }{
		"unsigned and negative": {"a MEDIUMINT UNSIGNED, b BIGINT UNSIGNED, k TINYINT, v INT, PRIMARY KEY (a, b, k)", "k",
			"(16777215, 18446744073709551615, -1, 0), (9000000, 1, -128, 0), (0, 0, 0, 0), (1, 1, 3, 0)", "UPDATE items SET k = -2 WHERE k = 3"},
		"case and encoding": {"a VARCHAR(9) CHARACTER SET latin1, b BINARY(3), k INT, v INT, PRIMARY KEY (a, b, k)", "k",
			"('é', 0x01, 1, 0), ('B', '', 2, 0), ('a ', 0xFF, 3, 0), ('c', 0x0001, 0, 0)", "UPDATE items SET a = 'É' WHERE k = 1"},
		"times and decimals": {"a TIMESTAMP(2) NOT NULL DEFAULT '2001-01-01', b DECIMAL(30,2), k VARBINARY(9), v INT, PRIMARY KEY (a, b, k)", "k",
			"('2024-01-01 01:02:03.5', -1234567890123456789012.5, 'x', 0), ('2024-01-01 01:02:03.5', -1234567890123456789012.51, 'x', 0), ('2024-01-02', 0, '0', 0)",
			"UPDATE items SET b = 7 WHERE b < 0 LIMIT 1"},
		"a key outside the primary key": {"a INT AUTO_INCREMENT PRIMARY KEY, b DATE, k INT, v INT", "k",
			"(0, '0000-00-00', 1, 0), (-5, '2024-02-30', 2, 0), (7, NULL, 0, 0)", "UPDATE items SET k = k + 1"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				session := d.Open(t)
				session.SetMaxOpenConns(1)
				run(t, session, "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', time_zone = '+05:30', binlog_row_image = MINIMAL",
					"CREATE TABLE items ("+c.columns+")", "INSERT INTO items VALUES "+c.rows)
				if d.Kind == devserver.MySQL {
					run(t, session, "SET binlog_transaction_compression = ON")
				}
				// After the comparison, only the binlog can bring these.
				late := at("intent", func() { run(t, session, "DELETE FROM items WHERE k = '0'", "UPDATE items SET v = 1", c.changes) })
				splitItems(t, open(t, d, nil), split.Options{Shards: 2, Key: c.key, RowsPerSecond: 10, Progress: noDifferences(t, late)})
				wantSameRows(t, d, "a, b, k")
			})
		})
	}
}

func TestJSONKeepsItsInnerTypes(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 9, "doc JSON")
		run(t, d.Direct, "UPDATE items SET doc = JSON_OBJECT('price', 1.50, 'at', TIMESTAMP '2024-01-02 03:04:05')")
		splitItems(t, open(t, d, nil), split.Options{Shards: 2})
		wantSameRows(t, d, "id")
		const kind = "SELECT JSON_TYPE(JSON_EXTRACT(doc, '$.at')) FROM "
		wantValue(t, d.Direct, kind+"items_0", valueOf(t, d.Direct, kind+"items_retired"))
	})
}

func TestACommitLoggedBeforeTheStartArrives(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 20)
		session, xid := d.Open(t), "'"+d.Name+"'"
		session.SetMaxOpenConns(1)
		run(t, session, "XA START "+xid, "INSERT INTO items VALUES (99, 1, 'held', 0, 0)", "UPDATE items SET version = 5 WHERE id = 3",
			"DELETE FROM items WHERE id = 4", "XA END "+xid, "XA PREPARE "+xid)
		splitItems(t, open(t, d, nil), split.Options{Shards: 2, Progress: at("intent", func() { run(t, session, "XA COMMIT "+xid) })})
		wantSameRows(t, d, "id")
		wantValue(t, d.Direct, "SELECT email FROM items_1 WHERE id = 99", "held")
	})
}

func TestAResumedRunComparesAgain(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 100, "f FLOAT DEFAULT 1.0000001", "UNIQUE KEY (email)")
		admin := open(t, d, nil)
		stopAt(t, admin, "drain", split.Options{Shards: 2})
		wantTables(t, d.Direct, "items items_0 items_1")
		lookup := valueOf(t, d.Direct, "SHOW TABLES LIKE 'gormshard_unique%'")

		// While something keeps changing the copy, there is no cut-over.
		_, err := admin.Split(t.Context(), "items", split.Options{Progress: func(p split.Progress) {
			if p.Step == "compare" && p.Done == 0 {
				run(t, d.Direct, "UPDATE items_0 SET f = 1.0000002 WHERE id = 2")
			}
		}})
		wantError(t, err, "still differs", "row 2 of items_0", "in f")

		run(t, d.Direct, "DELETE FROM items_0 WHERE id = 4", "UPDATE items_1 SET email = 'SEED-5' WHERE id = 5",
			"INSERT INTO items_1 VALUES (6, 0, 'stray', 0, 0, 0), (501, 0, 'ghost', 0, 0, 0)",
			"DELETE FROM "+lookup+" WHERE email = 'seed-7'", "UPDATE "+lookup+" SET gormshard_slot = 1 WHERE email = 'seed-8'")
		var note string
		splitItems(t, admin, split.Options{Progress: func(p split.Progress) { note += p.Note }})
		if !strings.Contains(note, "6 rows differed") {
			t.Errorf("the notes are %q", note)
		}
		wantSameRows(t, d, "id")
		wantSound(t, admin, "items")
	})
}

func TestWhatTheBinlogCannotTellStopsIt(t *testing.T) {
	for cause, statements := range map[string][]string{
		"schema changed":        {"ALTER TABLE items ADD note TEXT"},
		"CREATE on items":       {"CREATE TABLE child (id BIGINT, FOREIGN KEY (id) REFERENCES items (id))", "DROP TABLE child"},
		"TRUNCATE":              {"TRUNCATE items"},
		"logged as a statement": {"SET binlog_format = STATEMENT", "UPDATE items SET version = 1"},
	} {
		t.Run(cause, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 10)
				admin, session := open(t, d, nil), d.Open(t)
				session.SetMaxOpenConns(1)
				_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2, Progress: at("intent", func() { run(t, session, statements...) })})
				wantError(t, err, cause, "shardctl abort")
				_, err = admin.Split(t.Context(), "items", split.Options{Shards: 2})
				wantError(t, err, cause, "shardctl abort")
				wantTables(t, d.Direct, "items items_0 items_1")
			})
		})
	}
}

func TestTheBinlogMayRotateButNotBePurged(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, kind devserver.Kind) {
		d := testdb.NewOn(t, testdb.Own(t, kind))
		seed(t, d, 10)
		admin := open(t, d, nil)
		stopAt(t, admin, "compare", split.Options{Shards: 2})
		run(t, d.Direct, "FLUSH BINARY LOGS")
		for logs := rowsOf(t, d.Direct, "SHOW BINARY LOGS"); len(logs) > 1; logs = rowsOf(t, d.Direct, "SHOW BINARY LOGS") {
			run(t, d.Direct, "PURGE BINARY LOGS TO '"+logs[len(logs)-1][0]+"'") // it spares one that is still being read
		}
		_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2})
		wantError(t, err, "purged", "shardctl abort")

		_, err = admin.Abort(t.Context(), "items")
		must(t, err)
		rotate := func() {
			run(t, d.Direct, "DELETE FROM items WHERE id = 1", "FLUSH BINARY LOGS", "UPDATE items SET version = 1", "FLUSH BINARY LOGS")
		}
		splitItems(t, admin, split.Options{Shards: 2, Progress: at("intent", rotate)})
		wantSameRows(t, d, "id")
	})
}

func TestItStopsAndNamesTheCause(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 10, "UNIQUE KEY (email)")
		admin := open(t, d, nil)
		_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2, UniquePerShard: true,
			Progress: at("cutover", func() { run(t, d.Direct, "CREATE TABLE items_retired (id INT)") })})
		wantError(t, err, "rename", "items_retired")
		run(t, d.Direct, "DROP TABLE items_retired")
		splitItems(t, admin, split.Options{})

		run(t, d.Direct, "UPDATE items_0 SET email = 'seed-1' WHERE id = 2")
		_, err = admin.Split(t.Context(), "items", split.Options{Shards: 1})
		wantError(t, err, "breaks a unique key", "Duplicate entry for key", "email")
		wantHidden(t, err, "seed-1")
		run(t, d.Direct, "UPDATE items_0 SET email = 'mended' WHERE id = 2")
		splitItems(t, admin, split.Options{Shards: 1})
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items_g2_0", "10")
	})
}

func TestAnOpenTransactionHoldsUpOnlyTheCutOver(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 100)
		admin, db := open(t, d, nil), application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2})
		holder, err := d.Direct.Begin()
		must(t, err)
		defer holder.Rollback() //nolint:errcheck // it only reads
		must(t, holder.QueryRow("SELECT COUNT(*) FROM items").Scan(new(int)))
		writers := startLoad(t, db, false)
		_, err = admin.Split(t.Context(), "items", split.Options{Shards: 2, CutOverTimeout: time.Millisecond})
		wantError(t, err, "a transaction on server main", "in service")
		must(t, holder.Rollback())

		run(t, d.Direct, "CREATE TABLE notes LIKE items")
		err = db.Transaction(func(tx *gorm.DB) error {
			must(t, tx.Raw("SELECT COUNT(*) FROM notes").Scan(new(int)).Error) // takes a snapshot
			splitItems(t, admin, split.Options{})
			return tx.Find(&[]Item{}).Error
		})
		if !errors.Is(err, shard.ErrLayoutChanged) {
			t.Errorf("a snapshot from before the cut-over got %v", err)
		}
		writers.stop()
		writers.check(t, []*sql.DB{d.Direct}, 2, false)
	})
}

func TestPostponeAndOnlyOneAtATime(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		admin := open(t, d, nil)
		waiting, done := make(chan struct{}), make(chan error, 1)
		go func() {
			_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2, Postpone: true, Progress: at("postponed", func() { close(waiting) })})
			done <- err
		}()
		select {
		case <-waiting:
		case err := <-done:
			t.Fatal(err)
		}
		if _, err := admin.Split(t.Context(), "items", split.Options{Shards: 2}); !errors.Is(err, split.ErrBusy) {
			t.Errorf("a second split got %v", err)
		}
		status, err := admin.Status(t.Context())
		must(t, err)
		if s := status.Tables[0]; s.State != "unsplit" || s.Split.Phase != "postponed" || !s.Split.Running || s.Split.Copied != 50 {
			t.Errorf("the status is %+v, %+v", s, s.Split)
		}
		run(t, d.Direct, "UPDATE items SET version = 3 WHERE id < 9", "DELETE FROM items_0 WHERE id = 40")
		must(t, admin.CutOver(t.Context(), "items"))
		must(t, <-done)
		wantSameRows(t, d, "id")
	})
}

func TestRowsThatGrowSuddenlyAreCopied(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 60, "body LONGBLOB")
		run(t, d.Direct, "UPDATE items SET body = REPEAT(CHAR(id), 1 << 20) WHERE id > 25")
		splitItems(t, open(t, d, nil), split.Options{Shards: 2})
		const sum = "SELECT CONCAT(COUNT(*), '/', SUM(CRC32(body))) FROM "
		wantValue(t, d.Direct, sum+bothShards, valueOf(t, d.Direct, sum+"items_retired"))
	})
}
