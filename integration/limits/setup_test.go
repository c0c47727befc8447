// Package limits_test checks what statements cost: the stated limits, the
// growth of time and memory, and the rows that the server reads.
package limits_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const shards = 16

type Country struct {
	ID   int64
	Name string `gorm:"size:20;index"`
}

type User struct {
	ID        int64
	Email     string `gorm:"size:40;index"`
	Score     int    `gorm:"index"`
	Age       int
	CountryID int64 `gorm:"index"`
	ManagerID int64 `gorm:"index"`

	Country *Country
	Manager *User
	Orders  []Order
}

type Order struct {
	ID      int64
	UserID  int64 `gorm:"index"`
	BuyerID int64 `gorm:"index"`
	Total   int   `gorm:"index"`

	User *User
}

// open returns a migrated handle with one connection, so that a session's counters see every statement.
func open(t *testing.T, d *testdb.Database, config shard.Config) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: d.Open(t), DSN: d.DSN}), &gorm.Config{Logger: logger.Discard, DisableForeignKeyConstraintWhenMigrating: true})
	must(t, err)
	config.Tables = []shard.Table{{Model: &User{}, Shards: shards}, {Model: &Order{}, Shards: shards, Key: "user_id"}}
	plugin := shard.New(config)
	must(t, db.Use(plugin))
	t.Cleanup(func() { must(t, plugin.Close()) })
	must(t, db.AutoMigrate(&Country{}, &User{}, &Order{}))
	pool, err := db.DB()
	must(t, err)
	pool.SetMaxOpenConns(1)
	return db
}

// fill stores n users with one order each, and a country for every 20, past the plugin.
func fill(t *testing.T, d *testdb.Database, n int) {
	t.Helper()
	exec := func(format string, args ...any) {
		_, err := d.Direct.Exec(fmt.Sprintf(format, args...))
		must(t, err)
	}
	exec("CREATE TABLE numbers (n BIGINT PRIMARY KEY)")
	exec("INSERT INTO numbers VALUES (1)")
	for size := 1; size < n; size *= 2 {
		exec("INSERT INTO numbers SELECT n + %d FROM numbers WHERE n <= %d", size, n-size)
	}
	exec("INSERT INTO countries (id, name) SELECT n, CONCAT('c', n) FROM numbers WHERE n <= %d", n/20)
	for i := range shards {
		exec("INSERT INTO users_%02[1]d (id, email, score, age, country_id, manager_id) SELECT n, CONCAT('u', n), n * 7919 MOD %[2]d, "+
			"n MOD 5, (n + 19) DIV 20, n * 31 MOD %[2]d + 1 FROM numbers WHERE n MOD %[3]d = %[1]d", i, n, shards)
		exec("INSERT INTO orders_%02[1]d (id, user_id, buyer_id, total) SELECT n * 1024 + n MOD 1024, n, n * 17 MOD %[2]d + 1, "+
			"n * 613 MOD %[2]d FROM numbers WHERE n MOD %[3]d = %[1]d", i, n, shards)
		exec("ANALYZE TABLE countries, users_%02[1]d, orders_%02[1]d", i)
	}
}

// stored counts the users that meet a condition, past the plugin.
func stored(t *testing.T, d *testdb.Database, condition string) (total int) {
	t.Helper()
	for i := range shards {
		var n int
		must(t, d.Direct.QueryRow(fmt.Sprintf("SELECT COUNT(*) FROM users_%02d WHERE %s", i, condition)).Scan(&n))
		total += n
	}
	return total
}

// counters sums the session's status variables that match a pattern.
func counters(t *testing.T, db *gorm.DB, pattern string) (sum int) {
	t.Helper()
	var rows []struct{ Value int }
	must(t, db.Raw("SHOW SESSION STATUS LIKE '"+pattern+"'").Scan(&rows).Error)
	for _, row := range rows {
		sum += row.Value
	}
	return sum
}

// A transcript is a writer for GORM's logger.
type transcript struct{ strings.Builder }

func (w *transcript) Printf(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

// A sendCounter is a logger that counts the physical statements.
type sendCounter struct {
	logger.Interface
	sent int
}

func (c *sendCounter) Info(context.Context, string, ...any) { c.sent++ }

var must = require.NoError

func soak(t *testing.T) {
	if os.Getenv("GORMSHARD_SOAK") != "1" {
		t.Skip("make soak runs it")
	}
}
