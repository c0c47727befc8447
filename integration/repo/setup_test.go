package repo_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/repo"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const shards = 4

type User struct {
	ID   int64
	Name string `gorm:"size:40"`
	Age  int
}

type Order struct {
	ID        int64
	UserID    int64 `gorm:"index"`
	Total     int
	CreatedAt time.Time
	DeletedAt gorm.DeletedAt
}

// open returns a handle on which the tables are sharded and migrated.
func open(t *testing.T, dsn string, tables ...shard.Table) *gorm.DB {
	t.Helper()
	db := must(gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard}))(t)
	pool := must(db.DB())(t)
	t.Cleanup(func() { _ = pool.Close() })
	if len(tables) == 0 {
		return db
	}
	plugin := shard.New(shard.Config{Tables: tables})
	check(t, db.Use(plugin))
	t.Cleanup(func() { check(t, plugin.Close()) })
	for _, table := range tables {
		check(t, db.AutoMigrate(table.Model))
	}
	return db
}

// A shop has users, and their orders beside them.
type shop struct {
	*testdb.Database
	vitess *testdb.Keyspace // nil on MySQL and MariaDB
	db     *gorm.DB
	users  *repo.Repo[User, int64]
	orders *repo.Repo[Order, int64]
}

func eachShop(t *testing.T, test func(t *testing.T, s shop)) {
	t.Helper()
	run := func(t *testing.T, d *testdb.Database, vitess *testdb.Keyspace) {
		db := open(t, d.DSN,
			shard.Table{Model: &User{}, Shards: shards},
			shard.Table{Model: &Order{}, Shards: shards, Key: "user_id"})
		test(t, shop{d, vitess, db, must(repo.New[User, int64](db))(t), must(repo.New[Order, int64](db))(t)})
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) { run(t, d, nil) })
	onVitess(t, func(t *testing.T, k *testdb.Keyspace) { run(t, k.Database, k) })
}

// onVitess runs test on the package's keyspace. DDL is slow there, so it keeps its tables and only their rows go.
func onVitess(t *testing.T, test func(t *testing.T, k *testdb.Keyspace)) {
	t.Helper()
	t.Run("vitess", func(t *testing.T) {
		k := testdb.Vitess(t, 2)
		for _, shard := range k.Shards {
			for _, table := range must(sqlrows.Strings(t.Context(), shard, "SHOW TABLES"))(t) {
				must(shard.Exec("DELETE FROM " + table))(t)
			}
		}
		test(t, k)
	})
}

// spoilOtherShards makes a statement fail if it reaches a shard of orders that does not have the key.
func (s shop) spoilOtherShards(t *testing.T, key int) {
	t.Helper()
	if s.vitess != nil { // vtgate asks any shard for a statement's columns, so there it gets a row too many instead
		must(s.vitess.Shards[1-key%2].Exec("INSERT INTO orders (id, user_id) VALUES (1, ?)", key))(t)
		return
	}
	for i := range shards {
		if i != key%shards {
			must(s.Direct.Exec(fmt.Sprint("DROP TABLE orders_", i)))(t)
		}
	}
}

func (s shop) addUsers(t *testing.T, n int) []User {
	t.Helper()
	users := make([]User, n)
	for i := range users {
		users[i] = User{Name: fmt.Sprint("user ", i), Age: 20 + i%50}
	}
	check(t, s.db.CreateInBatches(users, 1000).Error)
	return users
}

// wantStored checks how many rows of the key's physical table meet a condition.
func (s shop) wantStored(t *testing.T, want int, table string, key int64, condition string, args ...any) {
	t.Helper()
	direct, physical := s.Direct, fmt.Sprint(table, "_", key%shards)
	if s.vitess != nil {
		direct, physical = s.vitess.Shards[key%2], table
	}
	query := "SELECT COUNT(*) FROM " + physical + " WHERE " + condition
	var got int
	check(t, direct.QueryRow(query, args...).Scan(&got))
	if got != want {
		t.Errorf("%s %v: got %d, want %d", query, args, got, want)
	}
}

// sessionCount sums status counters of db's connection. Its pool must be limited to one.
func sessionCount(t *testing.T, db *gorm.DB, like string) int {
	t.Helper()
	return sumStatus(t, db, "SHOW SESSION STATUS LIKE '"+like+"'")
}

func sumStatus(t *testing.T, db *gorm.DB, query string) (sum int) {
	t.Helper()
	var counters []struct{ Value int }
	check(t, db.Raw(query).Scan(&counters).Error)
	for _, counter := range counters {
		sum += counter.Value
	}
	return sum
}

var check = require.NoError

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }
