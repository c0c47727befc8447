package split_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

const childVariable = "GORMSHARD_SPLIT_CHILD"

// A child is a split in a process of its own, which kills itself right after a step.
type child struct {
	DSN     string
	Servers map[string]string
	Shards  int
	On      []string
	Key     string
	Offline bool
	KillAt  string
	// Tables is a family, in place of items.
	Tables  []string
	Unsplit bool
}

func TestMain(m *testing.M) { os.Exit(testdb.MainOrChild(m, childVariable, runChild)) }

func runChild(c child) error {
	admin, err := split.Open(context.Background(), c.DSN, c.Servers)
	if err != nil {
		return err
	}
	defer admin.Close()
	progress := func(p split.Progress) {
		if p.Step == "differ" {
			fmt.Println("differ:", p.Note)
		}
		if p.Step == c.KillAt && (p.Total == 0 || p.Done > p.Total/2) {
			testdb.KillSelf()
		}
	}
	move := admin.SplitFamily
	if c.Unsplit {
		move = admin.Unsplit
	}
	if c.Tables == nil {
		c.Tables = []string{"items"}
	}
	_, err = move(context.Background(), c.Tables, split.Options{
		Shards: c.Shards, On: c.On, Key: c.Key, Offline: c.Offline, RowsPerSecond: 5000, Progress: progress,
	})
	return err
}

// Item is the model of most tests.
type Item struct {
	ID      int64
	Owner   int64
	Email   string
	Version int64
	Variant int
}

const itemColumns = "id BIGINT AUTO_INCREMENT PRIMARY KEY, owner BIGINT NOT NULL, email VARCHAR(64) NOT NULL, version BIGINT NOT NULL, variant INT NOT NULL"

// each is testdb.Each, with the servers side by side.
func each(t *testing.T, test func(*testing.T, *testdb.Database)) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		test(t, d)
	})
}

// eachKind is for tests that start servers of their own.
func eachKind(t *testing.T, test func(*testing.T, devserver.Kind)) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) { test(t, kind) })
	}
}

var (
	must = require.NoError
	run  = require.Exec
)

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v; want one with %q", err, part)
		}
	}
}

func wantHidden(t testing.TB, err error, secret string) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), secret) {
		t.Fatalf("got the error %v; want one without %q", err, secret)
	}
}

// rowsOf reads through the binary protocol, in which a FLOAT is exact.
func rowsOf(t testing.TB, db *sql.DB, query string) (all [][]string) {
	t.Helper()
	statement, err := db.Prepare(query)
	must(t, err)
	defer statement.Close()
	rows, err := statement.Query()
	must(t, err)
	defer rows.Close()
	names, err := rows.Columns()
	must(t, err)
	for rows.Next() {
		values, into, row := make([]sql.NullString, len(names)), make([]any, len(names)), make([]string, len(names))
		for i := range into {
			into[i] = &values[i]
		}
		must(t, rows.Scan(into...))
		for i, value := range values {
			if row[i] = value.String; !value.Valid {
				row[i] = "<NULL>"
			}
		}
		all = append(all, row)
	}
	must(t, rows.Err())
	return all
}

func valueOf(t testing.TB, db *sql.DB, query string) string {
	t.Helper()
	return rowsOf(t, db, query)[0][0]
}

func wantValue(t testing.TB, db *sql.DB, query, want string) {
	t.Helper()
	if got := valueOf(t, db, query); got != want {
		t.Fatalf("%s gives %s; want %s", query, got, want)
	}
}

// wantTables compares the tables of a database, apart from the plugin's own.
func wantTables(t testing.TB, db *sql.DB, want string) {
	t.Helper()
	wantValue(t, db, "SELECT COALESCE(GROUP_CONCAT(table_name ORDER BY CAST(table_name AS BINARY) SEPARATOR ' '), '') FROM information_schema.tables "+
		"WHERE table_schema = DATABASE() AND table_name NOT LIKE 'gormshard%' AND table_name <> 'auto_id'", want)
}

// seed makes the plain table with the rows 1 to n.
func seed(t testing.TB, d *testdb.Database, n int, more ...string) {
	t.Helper()
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, %d, 'seed-%[1]d', 0, 0)", i+1, (i+1)*7%101)
	}
	run(t, d.Direct, "CREATE TABLE items ("+strings.Join(append([]string{itemColumns}, more...), ", ")+")",
		"INSERT INTO items (id, owner, email, version, variant) VALUES "+strings.Join(values, ","))
}

func open(t testing.TB, d *testdb.Database, servers map[string]string) *split.Admin {
	t.Helper()
	admin, err := split.Open(t.Context(), d.DSN, servers)
	must(t, err)
	t.Cleanup(func() { must(t, admin.Close()) })
	return admin
}

func splitItems(t testing.TB, admin *split.Admin, options split.Options) {
	t.Helper()
	_, err := admin.Split(t.Context(), "items", options)
	must(t, err)
}

// at returns a Progress that acts once, at a step.
func at(step string, act func()) func(split.Progress) {
	done := false
	return func(p split.Progress) {
		if p.Step == step && !done {
			done = true
			act()
		}
	}
}

// application opens GORM with the plugin.
func application(t testing.TB, d *testdb.Database, servers map[string]*sql.DB, tables ...shard.Table) *gorm.DB {
	t.Helper()
	return configured(t, d, shard.Config{Tables: tables, Servers: servers, Logger: slog.New(slog.DiscardHandler)})
}

func configured(t testing.TB, d *testdb.Database, config shard.Config) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(mysql.Open(d.DSN), &gorm.Config{Logger: logger.Discard})
	must(t, err)
	plugin := shard.New(config)
	must(t, db.Use(plugin))
	t.Cleanup(func() { must(t, plugin.Close()) })
	pool, err := db.DB()
	must(t, err)
	pool.SetMaxIdleConns(writerCount)
	return db
}
