// Package protocol_test holds the plugin to what the servers and their drivers
// document: limits, settings, names, and when a statement may be sent again.
package protocol_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type User struct {
	ID     int64
	Email  *string `gorm:"size:40;uniqueIndex"`
	Token  []byte  `gorm:"size:16"`
	Visits int
}

// A site is the databases of one sharded database. The first is "main".
type site []*testdb.Database

// eachSite runs test on one and on two databases of each kind.
func eachSite(t *testing.T, test func(t *testing.T, s site)) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Run("one server", func(t *testing.T) { test(t, site{d}) })
		t.Run("two servers", func(t *testing.T) { test(t, site{testdb.New(t, d.Kind), testdb.New(t, d.Kind)}) })
	})
}

// connect installs the plugin with one table over the whole site. Each option adjusts the driver.
func (s site) connect(t *testing.T, table shard.Table, options ...func(*mysql.Config)) (*gorm.DB, error) {
	t.Helper()
	config := shard.Config{Servers: map[string]*sql.DB{}, Logger: slog.New(slog.DiscardHandler)}
	table.On = []string{"main"}
	for _, d := range s[1:] {
		name := fmt.Sprint("server", len(table.On))
		config.Servers[name], table.On = pool(t, d, options...), append(table.On, name)
	}
	config.Tables = []shard.Table{table}
	db, err := gorm.Open(gormmysql.New(gormmysql.Config{Conn: pool(t, s[0], options...)}), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	plugin := shard.New(config)
	t.Cleanup(func() { _ = plugin.Close() }) // fails for a connection that the test has cut
	return db, db.Use(plugin)
}

// open is connect, then AutoMigrate.
func (s site) open(t *testing.T, table shard.Table, options ...func(*mysql.Config)) *gorm.DB {
	t.Helper()
	db, err := s.connect(t, table, options...)
	check(t, err)
	check(t, db.AutoMigrate(table.Model))
	return db
}

func users(shards int) shard.Table { return shard.Table{Model: &User{}, Shards: shards} }

func pool(t *testing.T, d *testdb.Database, options ...func(*mysql.Config)) *sql.DB {
	t.Helper()
	config, err := mysql.ParseDSN(d.DSN)
	check(t, err)
	config.Logger = &mysql.NopLogger{}
	for _, option := range options {
		option(config)
	}
	connector, err := mysql.NewConnector(config)
	check(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { _ = db.Close() }) // as for the plugin
	return db
}

// setting gives each session a value of a system variable.
func setting(name, value string) func(*mysql.Config) {
	return func(config *mysql.Config) { config.Params = map[string]string{name: value} }
}

// fill creates n users with an email each.
func fill(t *testing.T, db *gorm.DB, n int) {
	t.Helper()
	rows := make([]User, n)
	for i := range rows {
		rows[i] = User{Email: new(fmt.Sprint("user", i)), Token: []byte{0xff, byte(i)}}
	}
	check(t, db.Create(&rows).Error)
}

// total adds up an aggregate over the shards of users, past the plugin.
// It waits for any transaction that has yet to be settled.
func (s site) total(t *testing.T, shards int, aggregate string) (total int) {
	t.Helper()
	for i := range shards {
		var n sql.Null[int]
		query := fmt.Sprintf("SELECT %s FROM users_%0*d LOCK IN SHARE MODE", aggregate, len(fmt.Sprint(shards)), i)
		check(t, s[i%len(s)].Direct.QueryRow(query).Scan(&n))
		total += n.V
	}
	return total
}

func wantCount(t *testing.T, query *gorm.DB, want int64) {
	t.Helper()
	var got int64
	if err := query.Count(&got).Error; err != nil || got != want {
		t.Errorf("counted %d, %.300v; want %d", got, err, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %.300v, want an error with %q", err, text)
	}
}

var check = require.NoError
