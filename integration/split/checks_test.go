package split_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

func TestChecksSayWhatToDo(t *testing.T) {
	const plain = "CREATE TABLE items (id BIGINT PRIMARY KEY, k INT)"
	cases := []struct {
		setup       []string
		key, advice string
	}{
		{[]string{"CREATE TABLE items (id INT)"}, "", "add one"},
		{[]string{"CREATE TABLE items (id DOUBLE PRIMARY KEY, k INT)"}, "k", "id is a double"},
		{[]string{"CREATE TABLE items (id VARCHAR(9) COLLATE utf8mb4_roman_ci PRIMARY KEY)"}, "", "utf8mb4_bin"},
		{[]string{"CREATE TABLE items (id BINARY(16) PRIMARY KEY, k INT)"}, "k", "--unique-per-shard"},
		{[]string{plain, "INSERT INTO items VALUES (1, NULL)"}, "k", "give them a key"},
		{[]string{plain + " ENGINE=MyISAM"}, "", "ENGINE=InnoDB"},
		{[]string{plain, "CREATE TABLE other (id BIGINT, FOREIGN KEY (id) REFERENCES items (id))"}, "", "DROP FOREIGN KEY"},
		{[]string{plain, "CREATE TRIGGER stamp BEFORE INSERT ON items FOR EACH ROW SET NEW.k = 1"}, "", "DROP TRIGGER"},
		{[]string{plain, "CREATE VIEW recent AS SELECT id FROM items"}, "", "DROP VIEW"},
		{[]string{plain, "CREATE TABLE items_1 (id INT)"}, "", "first items_1"},
		{[]string{"CREATE TABLE items (id SMALLINT PRIMARY KEY, k INT)", "INSERT INTO items VALUES (32000, 1)"}, "k", "--plain-ids"},
		{[]string{"CREATE TABLE items (id BIGINT UNSIGNED PRIMARY KEY)", "INSERT INTO items VALUES (1 << 63)"}, "", "under 2^63"},
	}
	each(t, func(t *testing.T, d *testdb.Database) {
		admin := open(t, d, nil)
		for _, c := range cases {
			run(t, d.Direct, c.setup...)
			_, err := admin.Split(t.Context(), "items", split.Options{Shards: 2, Key: c.key})
			if wantError(t, err, c.advice); !errors.Is(err, split.ErrCheckFailed) {
				t.Errorf("%v is not ErrCheckFailed", err)
			}
			run(t, d.Direct, "DROP VIEW IF EXISTS recent", "DROP TABLE IF EXISTS other, items, items_1")
			if left := rowsOf(t, d.Direct, "SHOW TABLES"); len(left) > 0 {
				t.Fatalf("a refused split has made %v", left)
			}
		}
	})
}

func TestDryRunShowsSkewAndChangesNothing(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 400)
		run(t, d.Direct, "DELETE FROM items WHERE id % 4 <> 1")
		plan, err := open(t, d, nil).Split(t.Context(), "items", split.Options{Shards: 4, DryRun: true})
		must(t, err)
		var warnings string
		for _, check := range plan.Checks {
			warnings += strings.Join(check.Warnings, "\n")
		}
		if plan.Shards[1].Rows != 100 || plan.Shards[0].Rows != 0 || !strings.Contains(warnings, "items_1 would get 100% of the rows; use --hash") {
			t.Errorf("the plan is %+v", plan)
		}
		if tables := rowsOf(t, d.Direct, "SHOW TABLES"); len(tables) != 1 {
			t.Errorf("the tables are %v", tables)
		}
	})
}

func TestTheDocumentedPrivilegesSuffice(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 10, "UNIQUE KEY (email)")
		login, err := mysql.ParseDSN(d.DSN)
		must(t, err)
		login.User, login.Passwd = d.Name, "p@ss:/w"
		accounts, identified := d.Name+"@'%', "+d.Name+"@localhost", " IDENTIFIED BY '"+login.Passwd+"'"
		run(t, d.Direct, "CREATE USER "+strings.Replace(accounts, ",", identified+",", 1)+identified,
			"GRANT SELECT ON "+d.Name+".* TO "+accounts)
		t.Cleanup(func() { run(t, d.Direct, "DROP USER "+accounts) })
		limited := &testdb.Database{DSN: login.FormatDSN()}
		_, err = open(t, limited, nil).Split(t.Context(), "items", split.Options{Shards: 2})
		wantError(t, err, "GRANT INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER, SHOW VIEW ON", "REPLICATION CLIENT")

		run(t, d.Direct, "GRANT INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER, SHOW VIEW ON "+d.Name+".* TO "+accounts,
			"GRANT REPLICATION CLIENT, REPLICATION SLAVE, PROCESS ON *.* TO "+accounts)
		splitItems(t, open(t, limited, nil), split.Options{Shards: 2})
		wantSameRows(t, d, "id")
	})
}
