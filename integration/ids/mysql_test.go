package ids_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/idsource/snowflake"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/idhook"
)

var tableOf = map[string]string{counter.name: "auto_id", lastInsertID.name: "id_seq_users", ticket.name: "create_id"}

func TestCountsFromOneAndGoesOnAfterRestart(t *testing.T) {
	eachRecipe(t, countingRecipes, func(t *testing.T, r recipe, d *testdb.Database) {
		expectIDs(t, reserve(t, r.open(t, site{DSN: d.DSN}), 3), 1, 2, 3)
		expectIDs(t, reserve(t, r.open(t, site{DSN: d.DSN}), 1), 4)
		if last := queryInt(t, d.Direct, "SELECT MAX(id) FROM "+tableOf[r.name]); last != 4 {
			t.Errorf("the table holds %d, want the last ID issued", last)
		}
	})
}

// The published recipes deadlock here, or read another connection's LAST_INSERT_ID.
func TestContendedFirstUse(t *testing.T) {
	eachRecipe(t, countingRecipes, func(t *testing.T, r recipe, d *testdb.Database) {
		var issued ledger
		sources := make([]idsource.Source, 8)
		for i := range sources {
			sources[i] = r.open(t, site{DSN: d.DSN})
		}
		together(t, 32, func(i int) error {
			for range 10 {
				ids, err := sources[i%len(sources)].Reserve(t.Context(), users, 1)
				if err != nil {
					return err
				}
				issued.record(ids...)
			}
			return nil
		})
		issued.expectNoRepeat(t, r.name)
	})
}

func TestCallersPoolAndTransactionPlayNoPart(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := closing(t, must(sql.Open("mysql", d.DSN+"&autocommit=0&sql_mode=%27%27&completion_type=CHAIN&sql_safe_updates=1&clientFoundRows=true")))
		db.SetMaxOpenConns(1)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		for name, open := range map[string]func() idsource.Source{
			"Counter":      func() idsource.Source { return closing(t, must(mysqlid.NewCounter(db, nil))) },
			"LastInsertID": func() idsource.Source { return closing(t, must(mysqlid.NewLastInsertID(db, nil))) },
			"Ticket":       func() idsource.Source { return closing(t, must(mysqlid.NewTicket(db, nil))) },
			"Snowflake":    func() idsource.Source { return closing(t, must(snowflake.New(db, nil))) },
		} {
			var issued ledger
			for range 3 {
				tx := must(db.BeginTx(ctx, nil))
				ids, err := open().Reserve(ctx, users, 2)
				check(t, errors.Join(err, tx.Rollback()))
				issued.record(ids...)
			}
			issued.expectNoRepeat(t, name)
		}
	})
}

func TestLostRecordResumesAboveEverything(t *testing.T) {
	eachRecipe(t, countingRecipes, func(t *testing.T, r recipe, d *testdb.Database) {
		source, highest := r.open(t, site{DSN: d.DSN}), int64(0)
		reserve(t, source, 100)
		losses := []string{"TRUNCATE TABLE " + tableOf[r.name], "DROP TABLE " + tableOf[r.name]}
		if r.name != ticket.name {
			losses = append(losses, "DELETE FROM "+tableOf[r.name], "UPDATE "+tableOf[r.name]+" SET id = 3")
		}
		for _, loss := range losses {
			highest = reserve(t, source, 1)[0]
			execute(t, d.Direct, loss)
			expectAbove(t, reserve(t, source, 1), highest) // by what it remembers

			execute(t, d.Direct, loss)
			highest += 1000
			expectAbove(t, must(source.Reserve(withRowsUpTo(t, highest), users, 2)), highest)
		}

		execute(t, d.Direct, losses[0])
		check(t, r.open(t, site{DSN: d.DSN}).AdvancePast(withRowsUpTo(t, 90_000), users, 5))
		expectAbove(t, reserve(t, r.open(t, site{DSN: d.DSN}), 1), 90_000)

		execute(t, d.Direct, losses[0])
		expectAbove(t, must(r.buffered().open(t, site{DSN: d.DSN}).Reserve(withRowsUpTo(t, 95_000), users, 1)), 95_000)
	})
}

func TestShardsAreSearchedOnlyAfterALoss(t *testing.T) {
	eachRecipe(t, countingRecipes, func(t *testing.T, r recipe, d *testdb.Database) {
		shardDown := errors.New("a shard is down")
		ctx := idhook.WithFinder(t.Context(), func(context.Context) (int64, error) { return 0, shardDown })
		if _, err := r.open(t, site{DSN: d.DSN}).Reserve(ctx, users, 1); !errors.Is(err, shardDown) {
			t.Fatalf("with no record and no way to read the shards: %v", err)
		}
		reserve(t, r.open(t, site{DSN: d.DSN}), 1)
		check(t, errorOf(r.open(t, site{DSN: d.DSN}).Reserve(ctx, users, 1)))
	})
}

func TestExistingTables(t *testing.T) {
	const (
		autoID   = "CREATE TABLE auto_id (idname VARCHAR(20) NOT NULL DEFAULT '', id "
		autoID41 = "; INSERT INTO auto_id (idname, id) VALUES ('users', 41)"
		createID = "CREATE TABLE create_id (id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY"
	)
	cases := []struct {
		name    string
		recipe  recipe
		setup   string
		refusal string // empty if the next ID is 42
	}{
		{"classic", counter, autoID + "BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (idname)) CHARSET=utf8" + autoID41, ""},
		{"unsigned INT", counter, autoID + "INT UNSIGNED, UNIQUE (idname)) CHARSET=latin1" + autoID41, ""},
		{"other case", counter, autoID + "INT, UNIQUE (idname)) COLLATE=utf8mb4_general_ci; INSERT INTO auto_id VALUES ('USERS', 41)", ""},
		{"surrogate key", counter, autoID + "INT, n INT AUTO_INCREMENT PRIMARY KEY, UNIQUE (idname))" + autoID41, ""},
		{"MyISAM", counter, autoID + "INT, PRIMARY KEY (idname)) ENGINE=MyISAM", "ENGINE=InnoDB"},
		{"no key", counter, autoID + "INT)", "ADD UNIQUE (idname)"},
		{"prefix key", counter, autoID + "INT, UNIQUE (idname(3)))", "ADD UNIQUE (idname)"},
		{"key on id", counter, autoID + "INT PRIMARY KEY, UNIQUE (idname))", "on id"},
		{"short names", counter, "CREATE TABLE auto_id (idname CHAR(3) PRIMARY KEY, id INT)", "holds 3 characters"},
		{"DOUBLE", counter, autoID + "DOUBLE, UNIQUE (idname))", "integer column id"},
		{"newer format", counter, autoID + "INT, UNIQUE (idname)) COMMENT='gormshard format 2'", "upgrade gormshard"},
		{"no key", lastInsertID, "CREATE TABLE id_seq_users (id INT NOT NULL); INSERT INTO id_seq_users VALUES (41)", ""},
		{"MyISAM", lastInsertID, "CREATE TABLE id_seq_users (id INT) ENGINE=MyISAM", "ENGINE=InnoDB"},
		{"two rows", lastInsertID, "CREATE TABLE id_seq_users (id INT); INSERT INTO id_seq_users VALUES (1), (41)", "several rows"},
		{"classic", ticket, createID + "); INSERT INTO create_id VALUES (40), (41)", ""},
		{"emptied", ticket, createID + ") AUTO_INCREMENT=42", ""},
		{"other column name", ticket, "CREATE TABLE create_id (uid INT UNSIGNED AUTO_INCREMENT KEY) AUTO_INCREMENT=42", ""},
		{"MyISAM", ticket, createID + ") ENGINE=MyISAM", "ENGINE=InnoDB"},
		{"holds data", ticket, createID + ", email TEXT)", "one column"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			eachRecipe(t, []recipe{c.recipe}, func(t *testing.T, r recipe, d *testdb.Database) {
				execute(t, d.Direct, strings.Split(c.setup, ";")...)
				source := r.open(t, site{DSN: d.DSN})
				if c.refusal != "" {
					expectError(t, errorOf(source.Reserve(t.Context(), users, 1)), c.refusal)
					return
				}
				expectIDs(t, reserve(t, source, 2), 42, 43)
			})
		})
	}
}

func TestEmptyKeylessSequenceTableGetsOneRow(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		execute(t, d.Direct, "CREATE TABLE `odd``name` (id INT NOT NULL)")
		var issued ledger
		together(t, 16, func(int) error {
			options := &mysqlid.LastInsertIDOptions{Tables: map[string]string{users: "odd`name"}}
			ids, err := closing(t, must(mysqlid.NewLastInsertID(d.Direct, options))).Reserve(t.Context(), users, 1)
			issued.record(ids...)
			return err
		})
		issued.expectNoRepeat(t, "LastInsertID")
		if rows := queryInt(t, d.Direct, "SELECT COUNT(*) FROM `odd``name`"); rows != 1 {
			t.Errorf("the table has %d rows", rows)
		}
	})
}

// Outside strict mode, an INT column stays at its maximum.
func TestNarrowColumnRunsOutAndCanBeWidened(t *testing.T) {
	narrow := map[string]string{
		counter.name:      "CREATE TABLE auto_id (idname VARCHAR(20) PRIMARY KEY, id INT NOT NULL)",
		lastInsertID.name: "CREATE TABLE id_seq_users (id INT NOT NULL)",
		ticket.name:       "CREATE TABLE create_id (id INT AUTO_INCREMENT PRIMARY KEY)",
	}
	eachRecipe(t, countingRecipes, func(t *testing.T, r recipe, d *testdb.Database) {
		execute(t, d.Direct, narrow[r.name])
		source := r.open(t, site{DSN: d.DSN + "&sql_mode=%27%27"})
		check(t, source.AdvancePast(t.Context(), users, math.MaxInt32-3))
		expectIDs(t, reserve(t, source, 2), math.MaxInt32-2, math.MaxInt32-1)
		_, _ = source.Reserve(t.Context(), users, 1) // MariaDB keeps the last number back
		for _, err := range []error{
			errorOf(source.Reserve(t.Context(), users, 1)),
			errorOf(source.Reserve(t.Context(), users, 2)),
			source.AdvancePast(t.Context(), users, math.MaxInt32+1),
		} {
			if !errors.Is(err, idsource.ErrExhausted) {
				t.Fatalf("at the end of the column: %v", err)
			}
		}
		widen := "ALTER TABLE " + tableOf[r.name] + " MODIFY id BIGINT NOT NULL"
		if r.name == ticket.name {
			widen += " AUTO_INCREMENT"
		}
		execute(t, d.Direct, widen)
		expectAbove(t, reserve(t, source, 5), math.MaxInt32-1)
	})
}

func TestStartValues(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		for _, open := range []func(start map[string]int64) idsource.Source{
			func(start map[string]int64) idsource.Source {
				return closing(t, must(mysqlid.NewCounter(d.Direct, &mysqlid.CounterOptions{Table: "counters", Start: start})))
			},
			func(start map[string]int64) idsource.Source {
				return closing(t, must(mysqlid.NewLastInsertID(d.Direct, &mysqlid.LastInsertIDOptions{Start: start})))
			},
		} {
			source := open(map[string]int64{users: 10_000})
			expectIDs(t, reserve(t, source, 2), 10_000, 10_001)
			expectIDs(t, must(source.Reserve(t.Context(), "Users", 1)), 1)
			expectIDs(t, reserve(t, open(map[string]int64{users: 5}), 1), 10_002)
			expectIDs(t, reserve(t, open(map[string]int64{users: 20_000}), 1), 20_000)
		}
	})
}

// The names of these tables are a stored format.
func TestSequenceTableNames(t *testing.T) {
	d := testdb.New(t, anyKind())
	source := lastInsertID.open(t, site{DSN: d.DSN})
	for name, table := range map[string]string{"order_items": "id_seq_order_items", "A": "id_seq_559aead08264d5795d3909718cdd05ab"} {
		check(t, errorOf(source.Reserve(t.Context(), name, 7)))
		if last := queryInt(t, d.Direct, "SELECT id FROM "+table); last != 7 {
			t.Errorf("%s holds %d", table, last)
		}
	}
}

func TestExistingTablesNeedNoCreatePrivilege(t *testing.T) {
	eachRecipe(t, append([]recipe{classicSnowflake}, countingRecipes...), func(t *testing.T, r recipe, d *testdb.Database) {
		login := must(mysql.ParseDSN(d.DSN))
		login.User, login.Passwd = "ids_"+rand.Text()[:12], rand.Text()
		for _, host := range []string{"%", "localhost"} { // MariaDB's anonymous user outranks the first
			account := "'" + login.User + "'@'" + host + "'"
			execute(t, d.Direct, "CREATE USER "+account+" IDENTIFIED BY '"+login.Passwd+"'",
				"GRANT SELECT, INSERT, UPDATE, DELETE ON `"+d.Name+"`.* TO "+account)
			t.Cleanup(func() { check(t, errorOf(d.Direct.Exec("DROP USER "+account))) })
		}
		limited := r.open(t, site{DSN: login.FormatDSN()})
		expectError(t, errorOf(limited.Reserve(t.Context(), users, 1)), "is missing and could not be created")

		first := reserve(t, r.open(t, site{DSN: d.DSN}), 1)[0]
		check(t, limited.AdvancePast(t.Context(), users, first+10))
		expectAbove(t, reserve(t, limited, 600), first+10)
	})
}

func TestClosedDatabaseClosesTheSource(t *testing.T) {
	db := testdb.New(t, anyKind()).Open(t)
	source := must(mysqlid.NewCounter(db, nil))
	reserve(t, source, 1)
	check(t, db.Close())
	if _, err := source.Reserve(t.Context(), users, 1); !errors.Is(err, idsource.ErrClosed) {
		t.Fatal(err)
	}
}

func TestServerSettings(t *testing.T) {
	t.Parallel()
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := testdb.Own(t, kind, "--innodb-autoinc-lock-mode=0")
			for mode := range 3 {
				if mode > 0 {
					check(t, server.Restart(t.Context(), fmt.Sprint("--innodb-autoinc-lock-mode=", mode)))
				}
				t.Run(fmt.Sprint("TicketBatchesInLockMode", mode), func(t *testing.T) {
					checkTicketBatches(t, testdb.NewOn(t, server), int64(mode))
				})
			}
			t.Run("DurabilityWarning", func(t *testing.T) { checkDurabilityWarning(t, testdb.NewOn(t, server)) })
		})
	}
}

func checkDurabilityWarning(t *testing.T, d *testdb.Database) {
	for flush, want := range map[string]int{"0": 1, "1": 0, "2": 1} {
		execute(t, d.Direct, "SET GLOBAL innodb_flush_log_at_trx_commit = "+flush)
		var log bytes.Buffer
		source := closing(t, must(mysqlid.NewCounter(d.Direct, &mysqlid.CounterOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))})))
		reserve(t, source, 1)
		reserve(t, source, 1)
		if got := strings.Count(log.String(), "level=WARN"); got != want {
			t.Errorf("with the setting %s there were %d warnings: %s", flush, got, &log)
		}
	}
}
