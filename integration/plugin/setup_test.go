package plugin_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) {
	if dsn := os.Getenv(migratorVariable); dsn != "" {
		os.Exit(migrateAsChild(dsn))
	}
	os.Exit(testdb.Main(m))
}

const shards = 4

type User struct {
	ID     int64
	Name   string `gorm:"size:40"`
	Age    int    `gorm:"check:age >= 0"`
	Orders []Order
	hooks  *hooks
}

type Order struct {
	ID        int64
	UserID    int64
	User      *User
	Total     int `gorm:"check:total >= 0"`
	CreatedAt time.Time
	DeletedAt gorm.DeletedAt
}

// Country is never sharded.
type Country struct {
	ID   int64
	Name string `gorm:"size:40;unique"`
}

// hooks lets a test give one user its own.
type hooks struct{ beforeCreate, afterCreate, afterUpdate func(*User, *gorm.DB) error }

func (u *User) BeforeCreate(tx *gorm.DB) error {
	if u.hooks == nil || u.hooks.beforeCreate == nil {
		return nil
	}
	return u.hooks.beforeCreate(u, tx)
}

func (u *User) AfterCreate(tx *gorm.DB) error {
	if u.hooks == nil || u.hooks.afterCreate == nil {
		return nil
	}
	return u.hooks.afterCreate(u, tx)
}

func (u *User) AfterUpdate(tx *gorm.DB) error {
	if u.hooks == nil || u.hooks.afterUpdate == nil {
		return nil
	}
	return u.hooks.afterUpdate(u, tx)
}

var (
	userTable  = shard.Table{Model: &User{}, Shards: shards}
	orderTable = shard.Table{Model: &Order{}, Shards: shards, Key: "user_id"}
	errStop    = errors.New("stopped by the test")
)

func config(tables ...shard.Table) shard.Config {
	return shard.Config{Tables: tables, Logger: slog.New(slog.DiscardHandler)}
}

// connect opens GORM without the plugin.
func connect(t *testing.T, dsn string, settings gorm.Config) *gorm.DB {
	t.Helper()
	if settings.Logger == nil {
		settings.Logger = logger.Discard
	}
	db := must(gorm.Open(mysql.Open(dsn), &settings))(t)
	pool := must(db.DB())(t)
	t.Cleanup(func() { _ = pool.Close() })
	return db
}

func use(t *testing.T, db *gorm.DB, c shard.Config) *gorm.DB {
	t.Helper()
	plugin := shard.New(c)
	check(t, db.Use(plugin))
	t.Cleanup(func() { check(t, plugin.Close()) })
	return db
}

// A site is a database, as the plugin shows it and as it is.
type site struct {
	*testdb.Database
	db *gorm.DB
}

// start is a program's start on d, before any migration.
func start(t *testing.T, d *testdb.Database, tables ...shard.Table) site {
	t.Helper()
	return site{d, use(t, connect(t, d.DSN+"&lock_wait_timeout=5", gorm.Config{}), config(tables...))}
}

func migrated(t *testing.T, d *testdb.Database, tables ...shard.Table) site {
	t.Helper()
	s := start(t, d, tables...)
	var models []any
	for _, table := range tables {
		models = append(models, table.Model)
	}
	check(t, s.db.AutoMigrate(models...))
	return s
}

// eachShop runs test on each server, with users and their orders.
func eachShop(t *testing.T, test func(t *testing.T, s site)) {
	t.Helper()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) { test(t, migrated(t, d, userTable, orderTable)) })
}

// run is a subtest that starts with no users and no orders.
func (s site) run(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		for _, table := range []string{"orders", "users"} {
			for i := range shards {
				s.exec(t, fmt.Sprintf("DELETE FROM %s_%d", table, i))
			}
		}
		test(t)
	})
}

func (s site) exec(t *testing.T, statement string, args ...any) {
	t.Helper()
	must(s.Direct.Exec(statement, args...))(t)
}

// column reads one column over the direct connection.
func (s site) column(t *testing.T, query string, args ...any) []string {
	t.Helper()
	rows := must(s.Direct.Query(query, args...))(t)
	defer rows.Close()
	var values []string
	for rows.Next() {
		var value string
		check(t, rows.Scan(&value))
		values = append(values, value)
	}
	check(t, rows.Err())
	return values
}

func (s site) wantColumn(t *testing.T, query string, want ...string) {
	t.Helper()
	wantSet(t, query, s.column(t, query), want)
}

// stored lists every row of a four-shard table as its shard and the columns.
func (s site) stored(t *testing.T, table, columns string) []string {
	t.Helper()
	branches := make([]string, shards)
	for i := range branches {
		branches[i] = fmt.Sprintf("SELECT CONCAT_WS(' ', %d, %s) FROM %s_%[1]d", i, columns, table)
	}
	return s.column(t, strings.Join(branches, " UNION ALL "))
}

// wantUsers checks that the shards hold these users, each where its ID says, and no others.
func (s site) wantUsers(t *testing.T, users ...User) {
	t.Helper()
	var want []string
	for _, u := range users {
		want = append(want, fmt.Sprintf("%d %d %s %d", u.ID%shards, u.ID, u.Name, u.Age))
	}
	wantSet(t, "stored users", s.stored(t, "users", "id, COALESCE(name, ''), COALESCE(age, 0)"), want)
}

// wantOrders is wantUsers for orders, which sit beside their users.
func (s site) wantOrders(t *testing.T, orders ...Order) {
	t.Helper()
	var want []string
	for _, o := range orders {
		want = append(want, fmt.Sprintf("%d %d %d %d", o.UserID%shards, o.ID, o.UserID, o.Total))
	}
	wantSet(t, "stored orders", s.stored(t, "orders", "id, user_id, total"), want)
}

func (s site) wantTables(t *testing.T, like string, want ...string) {
	t.Helper()
	s.wantIn(t, "tables", "table_name LIKE '"+like+"' AND table_name <> 'gormshard_tables'", want...)
}

func shardsOf(table string) []string {
	return []string{table + "_0", table + "_1", table + "_2", table + "_3"}
}

func newUsers(n int) []User {
	users := make([]User, n)
	for i := range users {
		users[i] = User{Name: fmt.Sprint("user", i), Age: 20 + i}
	}
	return users
}

var check = require.NoError

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantSet(t *testing.T, what string, got, want []string) {
	t.Helper()
	if got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func wantAffected(t *testing.T, result *gorm.DB, want int64) {
	t.Helper()
	check(t, result.Error)
	wantEqual(t, "rows affected", result.RowsAffected, want)
}

// wantMessage checks that there is an error, and that it has all the words.
func wantMessage(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got %v, want %v", err, kind)
		return
	}
	wantMessage(t, err, words...)
}

// wantServerError checks that the driver's error has one of the numbers.
func wantServerError(t *testing.T, err error, numbers ...uint16) {
	t.Helper()
	if server, ok := errors.AsType[*driver.MySQLError](err); !ok || !slices.Contains(numbers, server.Number) {
		t.Errorf("got %v, want the server's error %v", err, numbers)
	}
}

func wantCheckFailure(t *testing.T, err error) {
	t.Helper()
	wantServerError(t, err, 3819, 4025) // MySQL's and MariaDB's
}
