package handover_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

type Item struct {
	ID    int64
	Owner int64
}

var items = shard.Config{Tables: []shard.Table{{Model: &Item{}, Shards: 2, Key: "owner"}}}

const createItems = "CREATE TABLE items (id BIGINT AUTO_INCREMENT PRIMARY KEY, owner BIGINT, name VARCHAR(40))"

func wantEmpty(t *testing.T, to *testdb.Keyspace) {
	t.Helper()
	same(t, "the keyspace's tables", rows(t, "SHOW TABLES", to.Shards...), nil)
	eventually(t, "the VSchema is empty", func() bool { // vtgate can show an older one just after a change
		return !slices.ContainsFunc(rows(t, "SHOW VSCHEMA TABLES", to.Database.Direct), func(name string) bool { return name != "dual" })
	})
}

// These share a keyspace, which each leaves empty.
func TestWhatIsRefusedOrUndone(t *testing.T) {
	t.Parallel()
	to := testdb.OwnVitess(t, devserver.KeyspaceOptions{})
	for _, test := range []struct {
		name string
		run  func(*testing.T, *testdb.Keyspace)
	}{{"checks", checks}, {"keyspace", unfitKeyspace}, {"abort", abort}, {"clash", clash}, {"commands", commands}} {
		t.Run(test.name, func(t *testing.T) {
			test.run(t, to)
			wantEmpty(t, to)
		})
	}
}

func checks(t *testing.T, to *testdb.Keyspace) {
	for _, c := range []struct {
		check, words string
		kind         devserver.Kind
		statements   []string
	}{
		{"primary key", "logs: there is none", devserver.MySQL, []string{"CREATE TABLE logs (line TEXT)"}},
		{"shard key", "owner is negative", devserver.MySQL, []string{"INSERT INTO items (owner) VALUES (-1)"}},
		{"shard key", "id is negative", devserver.MySQL, []string{"INSERT INTO items (id, owner) VALUES (-1, 1)"}},
		{"shard key", "owner is NULL", devserver.MySQL, []string{"INSERT INTO items (owner) VALUES (NULL)"}},
		{"unique indexes", "cannot keep the unique index short", devserver.MySQL, []string{"CREATE UNIQUE INDEX short ON items (name(5))"}},
		{"foreign keys", "from items (owner) to owners cannot hold", devserver.MySQL,
			[]string{"CREATE TABLE owners (id BIGINT PRIMARY KEY)", "ALTER TABLE items ADD FOREIGN KEY (owner) REFERENCES owners (id)"}},
		{"triggers", "DROP TRIGGER `stamp`", devserver.MySQL, []string{"CREATE TRIGGER stamp BEFORE INSERT ON items FOR EACH ROW SET NEW.name = 'x'"}},
		{"views", "DROP VIEW", devserver.MySQL, []string{"CREATE VIEW named AS SELECT name FROM items"}},
		{"routines", "DROP PROCEDURE `tidy`", devserver.MySQL, []string{"CREATE PROCEDURE tidy() DELETE FROM items"}},
		{"routines", "DROP EVENT `nightly`", devserver.MySQL, []string{"CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO DELETE FROM items"}},
		{"engine", "uses MyISAM", devserver.MySQL, []string{"CREATE TABLE old (id INT PRIMARY KEY) ENGINE=MyISAM"}},
		{"names", "items_retired is in the way", devserver.MySQL, []string{"CREATE TABLE items_retired (id INT PRIMARY KEY)"}},
		{"program", "none has recorded", devserver.MySQL, []string{"DELETE FROM gormshard_tables"}},
		{"types", "token is a uuid", devserver.MariaDB, []string{"ALTER TABLE items ADD token UUID"}},
		{"types", "utf8mb4_nopad_bin", devserver.MariaDB, []string{"ALTER TABLE items MODIFY name VARCHAR(40) COLLATE utf8mb4_nopad_bin"}},
		{"engine", "SEQUENCE", devserver.MariaDB, []string{"CREATE SEQUENCE numbers"}},
		// Only making the table can tell, and the hand-over then undoes itself.
		{"definition", "create items", devserver.MariaDB, []string{"ALTER TABLE items ADD remark TEXT DEFAULT 'none'"}},
	} {
		if !slices.Contains(testdb.Kinds(), c.kind) {
			continue
		}
		t.Run(c.words, func(t *testing.T) {
			d := testdb.New(t, c.kind)
			run(t, d.Direct, createItems)
			program(t, d.DSN, items)
			run(t, d.Direct, c.statements...)
			before, admin := everything(t, d.Direct), open(t, d, nil)
			_, err := admin.Handover(t.Context(), to.Database.DSN, split.Options{})
			refused(t, err, c.check+": ", c.words)
			if status, failure := admin.Status(t.Context()); !errors.Is(err, split.ErrCheckFailed) || failure != nil || status.Handover != nil {
				t.Fatalf("after %v the status is %+v, %v", err, status, failure)
			}
			if c.check != "definition" {
				same(t, "the database", everything(t, d.Direct), before)
			}
		})
	}
}

func unfitKeyspace(t *testing.T, to *testdb.Keyspace) {
	d := testdb.New(t, devserver.MySQL)
	run(t, d.Direct, createItems)
	program(t, d.DSN, items)
	admin := open(t, d, nil)
	handOver := func(dsn string, o split.Options) error {
		_, err := admin.Handover(t.Context(), dsn, o)
		return err
	}
	refused(t, handOver(d.DSN, split.Options{}), "give that of vtgate")
	refused(t, handOver(to.Database.DSN, split.Options{Shards: 2}), "takes no shards")
	run(t, to.Shards[1], "CREATE TABLE theirs (id INT)")
	run(t, to.Database.Direct, "ALTER VSCHEMA ON items ADD VINDEX hash (id) USING hash")
	refused(t, handOver(to.Database.DSN, split.Options{}), "not empty (1 tables, first theirs)", "it has hash on items (id)")
	run(t, to.Shards[1], "DROP TABLE theirs")
	run(t, to.Database.Direct, "ALTER VSCHEMA ON items DROP VINDEX hash")

	before := everything(t, d.Direct)
	check(t, handOver(to.Database.DSN, split.Options{DryRun: true}))
	refused(t, handOver(to.Database.DSN, split.Options{Confirm: func(*split.Plan) error { return errors.New("no") }}), "no")
	same(t, "the database after a dry run", everything(t, d.Direct), before)
}

// stopAt runs a hand-over, and cancels it at a step.
func stopAt(t *testing.T, admin *split.Admin, to *testdb.Keyspace, step string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := admin.Handover(ctx, to.Database.DSN, split.Options{Progress: func(p split.Progress) {
		if p.Step == step {
			cancel()
		}
	}})
	refused(t, err, "canceled")
}

func abort(t *testing.T, to *testdb.Keyspace) {
	d, config := testdb.New(t, devserver.MySQL), shop(t, nil)
	old, admin := seed(t, d, config, 20), open(t, d, nil)
	ofShop := func() []string {
		return slices.DeleteFunc(everything(t, d.Direct), func(table string) bool {
			return strings.HasPrefix(table, "gormshard_splits") || strings.HasPrefix(table, "gormshard_retired")
		})
	}
	before := ofShop()
	stopAt(t, admin, to, "drain")
	check(t, old.First(&User{}).Error)
	_, err := admin.Split(t.Context(), "notes", split.Options{Shards: 2})
	refused(t, err, "has a hand-over")
	_, err = admin.Abort(t.Context(), "users")
	refused(t, err, "has a hand-over")

	second := testdb.New(t, devserver.MySQL)
	run(t, second.Direct, createItems)
	program(t, second.DSN, items)
	_, err = open(t, second, nil).Handover(t.Context(), to.Database.DSN, split.Options{})
	refused(t, err, "another hand-over is filling")

	run(t, d.Direct, "CREATE TABLE late (id INT PRIMARY KEY)")
	_, err = admin.Handover(t.Context(), to.Database.DSN, split.Options{})
	refused(t, err, "the table late has been made", "--abort")
	run(t, d.Direct, "DROP TABLE late")

	child{DSN: d.DSN, To: to.Database.DSN}.kill(t, "drain")
	refused(t, old.First(&User{}).Error, "over to Vitess")
	plan, err := admin.Handover(t.Context(), to.Database.DSN, split.Options{DryRun: true})
	if err != nil || !plan.Resumed || plan.Checks[0].Name != "fence" {
		t.Fatalf("a dry run behind the fence gives %+v, %v", plan, err)
	}
	for _, want := range []bool{true, false} {
		if aborted, err := admin.AbortHandover(t.Context(), to.Database.DSN); err != nil || aborted != want {
			t.Fatalf("abort gives %t, %v", aborted, err)
		}
	}
	same(t, "the database", ofShop(), before)
	same(t, "the view", rows(t, "SELECT COUNT(*) FROM users", d.Direct), []string{"20"})
	check(t, errors.Join(old.Create(&User{Email: new("back"), Orders: []Order{{}}}).Error, old.Create(&Country{Code: "back"}).Error, old.AutoMigrate(models...)))
}

// Two rows with one ID can be in different shards of the old database, and Vitess could find only one of them.
func clash(t *testing.T, to *testdb.Keyspace) {
	d := testdb.New(t, devserver.MySQL)
	check(t, program(t, d.DSN, items).AutoMigrate(&Item{}))
	run(t, d.Direct, "INSERT INTO items_0 VALUES (2048, 0)", "INSERT INTO items_1 VALUES (2048, 1)")
	admin := open(t, d, nil)
	_, err := admin.Handover(t.Context(), to.Database.DSN, split.Options{})
	refused(t, err, "the lookup of id does not lead to row 2048")
	same(t, "the old rows", rows(t, "SELECT COUNT(*) FROM items", d.Direct), []string{"2"})
	_, err = admin.AbortHandover(t.Context(), to.Database.DSN)
	check(t, err)
}
