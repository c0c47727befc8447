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

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

// script returns a Progress that acts once at each of some steps. It fails the test if the comparison finds a difference without a cause.
func script(t *testing.T, acts map[string]func()) func(split.Progress) {
	t.Cleanup(func() {
		for step := range acts {
			t.Errorf("the step %s never came", step)
		}
	})
	return func(p split.Progress) {
		if p.Step == "differ" {
			t.Error(p.Note)
		}
		for _, step := range []string{p.Step, p.Step + " " + p.Table} {
			if act := acts[step]; act != nil {
				delete(acts, step)
				act()
			}
		}
	}
}

func splitFamily(t testing.TB, admin *split.Admin, tables []string, options split.Options) {
	t.Helper()
	_, err := admin.SplitFamily(t.Context(), tables, options)
	must(t, err)
}

// wantKeys compares the foreign keys of the tables that match a pattern.
func wantKeys(t testing.TB, db *sql.DB, like string, want ...string) {
	t.Helper()
	var got []string
	for _, row := range rowsOf(t, db, "SELECT table_name, constraint_name, referenced_table_name, REPLACE(delete_rule, 'NO ACTION', 'RESTRICT') "+
		"FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE() AND table_name LIKE '"+like+"'") {
		got = append(got, strings.Join(row, " "))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("the foreign keys are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAFamilyKeepsItsForeignKeys(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s, admin := newStore(t, d, true), open(t, d, nil)
		splitFamily(t, admin, []string{"positions", "buyers", "purchases"}, split.Options{Shards: 2, Keys: storeKeys})
		s.check(t)
		wantKeys(t, d.Direct, `p%\_1`, "positions_1 part_of_1 purchases_1 CASCADE", "positions_1 sold_1 goods CASCADE",
			"purchases_1 discount_1 coupons SET NULL", "purchases_1 purchases_ibfk_1_1 buyers_1 CASCADE", "purchases_1 purchases_ibfk_2_1 carriers RESTRICT")
		wantKeys(t, d.Direct, "%retired", "positions_retired part_of purchases_retired CASCADE", "purchases_retired purchases_retired_ibfk_1 buyers_retired CASCADE")

		// The children alone get more shards. Then the parent follows, and takes them along though they are as asked.
		splitFamily(t, admin, storeFamily[1:], split.Options{Shards: 4})
		wantKeys(t, d.Direct, `purchases\_g2\_3`, "purchases_g2_3 discount_g2_3 coupons SET NULL",
			"purchases_g2_3 purchases_ibfk_1_g2_3 buyers_1 CASCADE", "purchases_g2_3 purchases_ibfk_2_g2_3 carriers RESTRICT")
		_, err := admin.Split(t.Context(), "buyers", split.Options{Shards: 4})
		wantError(t, err, "purchases_ibfk_1 from purchases to buyers", "add purchases to the command", "ALTER TABLE `purchases` DROP FOREIGN KEY `purchases_ibfk_1`")
		splitFamily(t, admin, storeFamily, split.Options{Shards: 4})
		wantKeys(t, d.Direct, `positions\_g3\_3`, "positions_g3_3 part_of_g3_3 purchases_g3_3 CASCADE", "positions_g3_3 sold_g3_3 goods CASCADE")
		if plan, err := admin.SplitFamily(t.Context(), storeFamily, split.Options{Shards: 4}); err != nil || !plan.Unneeded || !plan.Family[1].Unneeded {
			t.Fatalf("the same split again: %+v, %v", plan, err)
		}

		db := s.application(t, nil)
		tr := &trade{store: s, db: db}
		for _, statement := range []string{
			"DELETE FROM carriers WHERE id = 1", "DELETE FROM buyers WHERE id = 1", "DELETE FROM carriers WHERE id = 1",
			"DELETE FROM makers WHERE id = 2", "DELETE FROM coupons WHERE id = 3",
		} {
			must(t, tr.exec(statement))
		}
		must(t, tr.insert("purchases", "clerk, buyer_id, number", "0, 2, 1", ""))
		wantError(t, db.Exec("INSERT INTO purchases (clerk, buyer_id, number) VALUES (0, 1, 999)").Error, "1452")
		for _, table := range storeFamily { // the parent first
			_, err := admin.Cleanup(t.Context(), table, nil)
			must(t, err)
			s.check(t)
			wantKeys(t, d.Direct, "purchases%retired")
		}
		wantKeys(t, d.Direct, "%retired")
		must(t, db.Migrator().DropConstraint(&Purchase{}, "discount"))
		wantKeys(t, d.Direct, `purchases\_g3\_0`, "purchases_g3_0 purchases_ibfk_1_g3_0 buyers_g2_0 CASCADE", "purchases_g3_0 purchases_ibfk_2_g3_0 carriers RESTRICT")
	})
}

// cascades deletes, from row n on, one row of each table that has children. The unique values that this frees go to other rows.
func (s *store) cascades(t *testing.T, n int, tables ...string) func() {
	return func() {
		for i, table := range tables {
			s.both(t, fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, n+i))
			if table == "buyers" {
				s.both(t, fmt.Sprintf("DELETE FROM carriers WHERE id = %d", n+i),
					fmt.Sprintf("INSERT INTO purchases VALUES (100 + %d, 0, 40, NULL, NULL, %[1]d)", n+i),
					fmt.Sprintf("INSERT INTO positions VALUES (100 + %d, 0, 40, 100 + %[1]d, 40, %[1]d)", n+i))
			}
		}
	}
}

func TestCascadesArriveFromEveryStep(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s := newStore(t, d, true)
		plain := []string{"makers", "goods", "coupons"}
		all := append([]string{"buyers", "purchases"}, plain...)
		splitFamily(t, open(t, d, nil), storeFamily, split.Options{Shards: 2, Keys: storeKeys, Progress: script(t, map[string]func(){
			"copy positions": s.cascades(t, 1, all...), "compare buyers": s.cascades(t, 6, all...),
			"cutover": s.cascades(t, 11, all...), "intent": s.cascades(t, 16, all...),
			"fence": s.cascades(t, 21, plain...), "link": s.cascades(t, 24, plain...), "drain": s.cascades(t, 27, plain...), "decided": s.cascades(t, 30, plain...),
		})})
		s.check(t)
		db := s.application(t, nil)
		must(t, db.Exec("INSERT INTO positions (clerk, buyer_id, purchase_id, good_id, number) VALUES (0, 39, 39, 39, 21)").Error)
		wantError(t, db.Exec("INSERT INTO positions (clerk, buyer_id, purchase_id, good_id, number) VALUES (0, 39, 39, 39, 16)").Error, "1062")
	})
}

func TestCascadesArriveOnAnotherServer(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s, other := newStore(t, d, false), testdb.New(t, d.Kind)
		s.servers = append(s.servers, other.Direct)
		admin := open(t, d, map[string]string{"eu": other.DSN})
		splitFamily(t, admin, storeFamily, split.Options{Shards: 2, On: []string{"main", "eu"}, Keys: storeKeys, Progress: script(t, map[string]func(){
			"compare buyers": s.cascades(t, 1, "buyers", "buyers"), "intent": s.cascades(t, 3, "buyers", "buyers", "purchases", "purchases"),
		})})
		s.check(t)
		wantKeys(t, other.Direct, "%", "positions_1 part_of_1 purchases_1 CASCADE", "purchases_1 purchases_ibfk_1_1 buyers_1 CASCADE")
		_, err := admin.Unsplit(t.Context(), storeFamily, split.Options{Progress: script(t, map[string]func(){"intent": func() {
			run(t, other.Direct, "DELETE FROM buyers_1 WHERE id = 7")
			run(t, s.twin.Direct, "DELETE FROM buyers WHERE id = 7")
		}})})
		must(t, err)
		s.check(t)
	})
}

// The transaction begins behind the fence, and reaches only the old table. It must end before the last changes are read.
func TestAnOpenCascadeHoldsTheCutOverUp(t *testing.T) {
	t.Parallel()
	for _, parent := range []string{"goods", "makers"} {
		t.Run(parent, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				s := newStore(t, d, true)
				drained, committed := make(chan struct{}), make(chan error, 1)
				splitFamily(t, open(t, d, nil), storeFamily, split.Options{Shards: 2, Keys: storeKeys, Progress: script(t, map[string]func(){
					"fence": func() {
						tx, err := d.Direct.Begin()
						must(t, err)
						_, err = tx.Exec("DELETE FROM " + parent + " WHERE id = 1")
						must(t, err)
						go func() {
							select {
							case <-drained:
							case <-time.After(1500 * time.Millisecond):
							}
							committed <- tx.Commit()
						}()
					},
					"drain": func() { close(drained) },
				})})
				must(t, <-committed)
				run(t, s.twin.Direct, "DELETE FROM "+parent+" WHERE id = 1")
				s.check(t)
			})
		})
	}
}

func TestUpdatesCascadeThroughPrimaryKeysAndTrees(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s := &store{d: d, twin: testdb.New(t, d.Kind)}
		const code, cascade = "VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_bin NOT NULL", " ON DELETE CASCADE ON UPDATE CASCADE"
		s.both(t, "CREATE TABLE labels (id INT PRIMARY KEY, name VARCHAR(9) UNIQUE)", "CREATE TABLE teams (code "+code+" PRIMARY KEY)",
			"CREATE TABLE boards (code "+code+", n INT, PRIMARY KEY (code, n), FOREIGN KEY (code) REFERENCES teams (code)"+cascade+")",
			"CREATE TABLE cards (code "+code+", n INT, k INT, label VARCHAR(9), PRIMARY KEY (code, n, k), FOREIGN KEY (code, n) REFERENCES boards (code, n)"+cascade+
				", FOREIGN KEY (label) REFERENCES labels (name) ON UPDATE CASCADE)",
			"CREATE TABLE notes (code "+code+", n INT, above INT, PRIMARY KEY (code, n), FOREIGN KEY (code, above) REFERENCES notes (code, n) ON DELETE CASCADE)",
			"INSERT INTO labels VALUES (1, 'red'), (2, 'blue')", "INSERT INTO teams VALUES ('a'), ('b'), ('é'), ('d'), ('e')",
			"INSERT INTO boards SELECT code, id FROM teams, labels", "INSERT INTO cards SELECT code, n, id, name FROM boards, labels",
			"INSERT INTO notes VALUES ('a', 9, NULL), ('a', 8, 9), ('a', 7, 8), ('a', 6, 7), ('b', 9, NULL), ('b', 8, 9)")
		// More rows go with one parent than are looked for at a time.
		s.both(t, "INSERT INTO cards SELECT 'e', 1, 10 + ROW_NUMBER() OVER (), NULL FROM cards a, cards b, boards c")
		tables := []string{"teams", "boards", "cards", "notes"}
		splitFamily(t, open(t, d, nil), tables, split.Options{Shards: 4, Key: "code", Progress: script(t, map[string]func(){
			"compare teams": func() {
				s.both(t, "UPDATE teams SET code = 'ü' WHERE code = 'é'", "UPDATE boards SET n = 5 WHERE n = 2")
			},
			"intent": func() {
				s.both(t, "UPDATE teams SET code = 'x' WHERE code = 'a'", "UPDATE teams SET code = 'y' WHERE code = 'x'", "UPDATE teams SET code = 'a' WHERE code = 'b'",
					"DELETE FROM teams WHERE code IN ('d', 'e')", "INSERT INTO teams VALUES ('d')", "INSERT INTO boards VALUES ('d', 1)",
					"DELETE FROM notes WHERE code = 'a' AND n = 9")
			},
			"fence": func() { s.both(t, "UPDATE labels SET name = 'green' WHERE id = 1") },
		})})
		wantLikeTwin(t, []*sql.DB{d.Direct}, s.twin.Direct, tables...)
		wantKeys(t, d.Direct, "notes_2", "notes_2 notes_ibfk_1_2 notes_2 CASCADE")
	})
}

// A run has died in the middle of two cascades: the copies of the purchases are gone, and those of their positions are not.
func TestACascadeIsFinishedAfterAResume(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s, admin := newStore(t, d, false), open(t, d, nil)
		stopAtStep(t, admin, "compare", split.Options{Shards: 2, Keys: storeKeys})
		s.both(t, "DELETE FROM buyers WHERE id IN (2, 4)", "INSERT INTO positions VALUES (100, 0, 6, 6, 6, 2)")
		unchecked := d.Open(t)
		unchecked.SetMaxOpenConns(1)
		run(t, unchecked, "SET foreign_key_checks = 0", "DELETE FROM purchases_0 WHERE id IN (2, 4)")
		splitFamily(t, admin, storeFamily, split.Options{Progress: script(t, map[string]func(){"compare buyers": func() {
			// The new position clashes with one of those, and cannot wait for a comparison that may be hours away.
			for tries := 0; valueOf(t, d.Direct, "SELECT COUNT(*) FROM positions_0 WHERE id = 100") == "0" && tries < 3000; tries++ {
				time.Sleep(10 * time.Millisecond)
			}
			wantValue(t, d.Direct, "SELECT COUNT(*) FROM positions_0 WHERE id = 100", "1")
			s.both(t, "DELETE FROM buyers WHERE id = 8")
			run(t, unchecked, "DELETE FROM purchases_0 WHERE id = 8")
		}})})
		s.check(t)
	})
}

func TestCascadesOfKeysThatIgnoreCase(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s := &store{d: d, twin: testdb.New(t, d.Kind)}
		s.both(t, "CREATE TABLE tenants (tenant VARCHAR(20) PRIMARY KEY, plan INT)",
			"CREATE TABLE tasks (id BIGINT AUTO_INCREMENT PRIMARY KEY, tenant VARCHAR(20) NOT NULL, FOREIGN KEY (tenant) REFERENCES tenants (tenant) ON DELETE CASCADE)",
			"INSERT INTO tenants VALUES ('acme', 1), ('Bolt', 1), ('core', 1)", "INSERT INTO tasks (tenant) VALUES ('ACME'), ('bolt'), ('Core'), ('acme')")
		tables := []string{"tenants", "tasks"}
		splitFamily(t, open(t, d, nil), tables, split.Options{Shards: 4, Key: "tenant", Progress: script(t, map[string]func(){"intent": func() {
			minimal := d.Open(t)
			minimal.SetMaxOpenConns(1)
			writes := []string{"DELETE FROM tenants WHERE tenant = 'Acme'", "REPLACE INTO tenants VALUES ('BOLT', 2)"}
			run(t, minimal, append([]string{"SET binlog_row_image = MINIMAL"}, writes...)...)
			run(t, s.twin.Direct, writes...)
		}})})
		wantLikeTwin(t, []*sql.DB{d.Direct}, s.twin.Direct, tables...)
	})
}

func TestAFamilyNeedsOnlyTheDocumentedPrivileges(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s := newStore(t, d, true)
		login, err := mysql.ParseDSN(d.DSN)
		must(t, err)
		login.User, login.Passwd = d.Name, ""
		accounts := d.Name + "@'%', " + d.Name + "@localhost"
		run(t, d.Direct, "CREATE USER "+accounts, "GRANT REPLICATION CLIENT, REPLICATION SLAVE, PROCESS ON *.* TO "+accounts,
			"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER, SHOW VIEW ON "+d.Name+".* TO "+accounts)
		t.Cleanup(func() { run(t, d.Direct, "DROP USER "+accounts) })
		limited, options := &testdb.Database{DSN: login.FormatDSN()}, split.Options{Shards: 2, Keys: storeKeys}
		_, err = open(t, limited, nil).SplitFamily(t.Context(), storeFamily, options)
		wantError(t, err, "GRANT REFERENCES ON")
		run(t, d.Direct, "GRANT REFERENCES ON "+d.Name+".* TO "+accounts)
		admin := open(t, limited, nil)
		splitFamily(t, admin, storeFamily, options)
		unsplit(t, admin, split.Options{}, storeFamily...)
		s.check(t)
	})
}

func TestAnOfflineFamilyFollowsItsPlainParents(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s, plain := newStore(t, d, true), []string{"makers", "goods", "coupons"}
		splitFamily(t, open(t, d, nil), storeFamily, split.Options{Shards: 2, Keys: storeKeys, Offline: true, Progress: script(t, map[string]func(){
			"fence": s.cascades(t, 1, plain...), "copy positions": s.cascades(t, 4, plain...), "compare buyers": s.cascades(t, 7, plain...), "drain": s.cascades(t, 10, plain...),
		})})
		s.check(t)
		wantKeys(t, d.Direct, "positions%", "positions_0 part_of_0 purchases_0 CASCADE", "positions_0 sold_0 goods CASCADE",
			"positions_1 part_of_1 purchases_1 CASCADE", "positions_1 sold_1 goods CASCADE", "positions_retired part_of purchases_retired CASCADE")
	})
}

func TestChecksNameEachForeignKeyThatWouldBeLost(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		other := testdb.New(t, d.Kind)
		newStore(t, d, true)
		run(t, d.Direct, "CREATE TABLE refunds (id BIGINT PRIMARY KEY, purchase_id BIGINT NOT NULL, CONSTRAINT paid FOREIGN KEY (purchase_id) REFERENCES purchases (id))",
			"CREATE TABLE staff (id BIGINT PRIMARY KEY, boss BIGINT, CONSTRAINT led FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE SET NULL)")
		admin, before := open(t, d, map[string]string{"eu": other.DSN}), rowsOf(t, d.Direct, "SHOW TABLES")
		with := append([]string{"refunds"}, storeFamily...)
		for _, c := range []struct {
			tables  []string
			options split.Options
			want    []string
		}{
			{storeFamily[:1], split.Options{}, []string{"purchases_ibfk_1 from purchases to buyers", "deleting one would not cascade to purchases", "add purchases to the command"}},
			{with, split.Options{}, []string{"can be in different shards", "--key purchases=buyer_id"}},
			// The purchases' old IDs do not tell their shards.
			{with, split.Options{Key: "buyer_id", Keys: map[string]string{"buyers": "id", "refunds": "purchase_id"}},
				[]string{"paid from refunds to purchases cannot hold", "a row of refunds could refer to a missing row of purchases", "`refunds` DROP FOREIGN KEY `paid`"}},
			{storeFamily, split.Options{Keys: storeKeys, On: []string{"main", "eu"}},
				[]string{"discount from purchases to coupons", "would not set coupon_id to NULL", "purchases_ibfk_2 from", "sold from", "--on main"}},
			{[]string{"staff"}, split.Options{}, []string{"led from staff to staff cannot hold"}},
		} {
			c.options.Shards = 2
			plan, err := admin.SplitFamily(t.Context(), c.tables, c.options)
			if !errors.Is(err, split.ErrCheckFailed) {
				t.Fatalf("%v: %v", c.tables, err)
			}
			var failures []string
			for _, p := range append(plan.Family, plan) {
				for _, check := range p.Checks {
					failures = append(failures, check.Failures...)
				}
			}
			wantError(t, errors.New(strings.Join(failures, "\n")), c.want...)
		}
		if after := rowsOf(t, d.Direct, "SHOW TABLES"); len(after) != len(before) {
			t.Errorf("refused splits have left %v", after)
		}
	})
}

func TestKeysComeFromTheProgram(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s, admin := newStore(t, d, false), open(t, d, nil)
		stopAtStep(t, admin, "compare", split.Options{Shards: 2, Keys: storeKeys, Hash: true})
		db := s.application(t, nil)
		_, err := admin.Split(t.Context(), "buyers", split.Options{})
		wantError(t, err, "another key or rule than the program", "`shardctl abort buyers`")
		_, err = admin.Abort(t.Context(), "buyers")
		must(t, err)
		for want, options := range map[string]split.Options{
			"--key id contradicts": {Keys: map[string]string{"positions": "id"}}, "--hash contradicts": {Hash: true},
			"--plain-ids contradicts": {PlainIDs: true}, "--unique-per-shard contradicts": {UniquePerShard: true},
			"not among the tables": {Keys: map[string]string{"position": "buyer_id"}},
		} {
			options.Shards = 2
			_, err := admin.SplitFamily(t.Context(), storeFamily, options)
			wantError(t, err, want)
		}
		wantTables(t, d.Direct, "buyers carriers coupons goods makers positions purchases")
		splitFamily(t, admin, storeFamily, split.Options{Shards: 2, Keys: map[string]string{"`purchases`": "BUYER_ID"}})
		must(t, (&trade{store: s, db: db}).insert("positions", "clerk, buyer_id, purchase_id, good_id, number", "0, 3, 3, 3, 99", ""))
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM positions_1 WHERE buyer_id = 3", "2")
	})
}

func TestAFamilyLosesNoWriteThroughKills(t *testing.T) {
	t.Parallel()
	for name, outward := range map[string]bool{"with plain parents": true, "over two servers": false} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				s, task := newStore(t, d, outward), child{DSN: d.DSN, Tables: storeFamily}
				kills := [][]string{{"copy", "link", "decided"}, {"drain"}, {"compare", "decided"}}
				var servers map[string]*sql.DB
				if !outward {
					other := testdb.New(t, d.Kind)
					s.servers, servers = append(s.servers, other.Direct), map[string]*sql.DB{"eu": other.Open(t)}
					task.Servers, task.On = map[string]string{"eu": other.DSN}, []string{"main", "eu"}
					kills = [][]string{{"create", "compare"}, {"fence", "flip"}, {"drain", "flip"}}
				}
				tr := s.open(t, s.application(t, servers))
				for i, shards := range []int{2, 4, 0} {
					if task.Shards = shards; shards == 0 {
						task.Unsplit, task.On = true, nil
					}
					for _, step := range kills[i] {
						if !task.run(t, step) {
							t.Fatalf("the step %s never came", step)
						}
						tr.goOn(t) // the program has healed the fence
					}
					task.run(t, "")
					tr.goOn(t)
				}
				tr.stop()
				s.check(t)
				wantValue(t, d.Direct, "SELECT COUNT(*) FROM gormshard_catalog", "0")
			})
		})
	}
}

func TestTheNextCommandEndsACutOverThatMovesKeys(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s, admin := newStore(t, d, true), open(t, d, nil)
		stopAtStep(t, admin, "compare", split.Options{Shards: 2, Keys: storeKeys})
		wantValue(t, d.Direct, "SELECT GROUP_CONCAT(format) FROM gormshard_splits", "2,2,2")
		_, err := admin.Unsplit(t.Context(), storeFamily, split.Options{})
		wantError(t, err, "another split is unfinished", "with purchases, positions", "`shardctl split buyers`")

		task := child{DSN: d.DSN, Tables: storeFamily[1:2]} // one name stands for all
		task.run(t, "link")
		s.cascades(t, 1, "makers", "goods", "coupons")()
		if aborted, err := admin.Abort(t.Context(), "positions"); err != nil || !aborted {
			t.Fatal(aborted, err)
		}
		s.check(t)
		wantTables(t, d.Direct, "buyers carriers coupons goods makers positions purchases")
		wantKeys(t, d.Direct, "purchases", "purchases discount coupons SET NULL", "purchases purchases_ibfk_1 buyers CASCADE", "purchases purchases_ibfk_2 carriers RESTRICT")

		stopAtStep(t, admin, "compare", split.Options{Shards: 2, Keys: storeKeys})
		task.run(t, "decided")
		s.cascades(t, 4, "makers", "goods", "coupons")()
		task.Shards = 2
		task.run(t, "")
		wantValue(t, d.Direct, "SELECT GROUP_CONCAT(state) FROM gormshard_catalog", "ready,ready,ready")
		run(t, d.Direct, "DELETE FROM buyers_1 WHERE id = 9", "DELETE FROM carriers WHERE id = 9")
		run(t, s.twin.Direct, "DELETE FROM buyers WHERE id = 9", "DELETE FROM carriers WHERE id = 9")
		s.check(t)
	})
}

// stopAtStep begins a split of the store's family, and interrupts it.
func stopAtStep(t *testing.T, admin *split.Admin, step string, options split.Options) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	options.Progress = at(step, stop)
	_, err := admin.SplitFamily(ctx, storeFamily, options)
	wantError(t, err, "canceled")
}
