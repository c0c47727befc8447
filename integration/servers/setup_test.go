package servers_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) {
	if os.Getenv(tellerMain) != "" {
		runTeller()
	}
	os.Exit(testdb.Main(m))
}

type User struct {
	ID      int64
	Name    string `gorm:"size:40"`
	Age     int
	Balance int64
	Orders  []Order
}

type Order struct {
	ID     int64
	UserID int64
	User   *User
	Amount int
}

const shards = 6

var serverNames = []string{"main", "b", "c"}

// A site is a database on each of several real servers.
type site struct {
	kind      devserver.Kind
	servers   map[string]*devserver.Server
	databases map[string]*testdb.Database
}

// eachKind starts n servers of each kind in turn.
func eachKind(t *testing.T, n int, test func(t *testing.T, s site)) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			s := site{kind: kind, servers: map[string]*devserver.Server{}}
			for _, name := range serverNames[:n] {
				s.servers[name] = testdb.Own(t, kind, "--innodb-lock-wait-timeout=3")
			}
			test(t, s.fresh(t))
		})
	}
}

// fresh returns the site with empty databases.
func (s site) fresh(t *testing.T) site {
	s.databases = map[string]*testdb.Database{}
	for name, server := range s.servers {
		s.databases[name] = testdb.NewOn(t, server)
	}
	return s
}

func (s site) on() []string { return serverNames[:len(s.servers)] }

// config spreads users and their orders over all the servers.
func (s site) config(t *testing.T) shard.Config {
	config := shard.Config{Servers: map[string]*sql.DB{}, Logger: slog.New(slog.DiscardHandler), Tables: []shard.Table{
		{Model: &User{}, Shards: shards, On: s.on()},
		{Model: &Order{}, Shards: shards, On: s.on(), Key: "user_id"},
	}}
	for _, name := range s.on()[1:] {
		config.Servers[name] = s.databases[name].Open(t)
	}
	return config
}

func connect(dsn string, config shard.Config) (*gorm.DB, *shard.Plugin, error) {
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return nil, nil, err
	}
	pool, _ := db.DB()
	plugin := shard.New(config)
	if err := db.Use(plugin); err != nil {
		_ = pool.Close()
		return nil, nil, err
	}
	return db, plugin, nil
}

// open returns a migrated database.
func (s site) open(t *testing.T, config shard.Config) *gorm.DB {
	t.Helper()
	db, plugin, err := connect(s.databases["main"].DSN, config)
	check(t, err)
	t.Cleanup(func() { _ = plugin.Close() }) // fails when the test has killed a server
	for _, table := range config.Tables {
		check(t, db.AutoMigrate(table.Model))
	}
	return db
}

// stored sums an expression over a table's shards, through direct connections.
func (s site) stored(t *testing.T, table, expression string) (sum int64) {
	t.Helper()
	for i := range shards {
		sum += number(t, s.databases[s.on()[i%len(s.servers)]].Direct, fmt.Sprintf("SELECT COALESCE(%s, 0) FROM %s_%d", expression, table, i))
	}
	return sum
}

// prepared counts the prepared XA branches on all servers.
func (s site) prepared(t *testing.T) (n int) {
	t.Helper()
	for _, d := range s.databases {
		n += len(table(t, d.Direct, "XA RECOVER"))
	}
	return n
}

// seedUsers creates users 1 to n, so that user i is on server i%6%servers.
func seedUsers(t *testing.T, db *gorm.DB, n int) []User {
	t.Helper()
	users := make([]User, n)
	for i := range users {
		users[i] = User{ID: int64(i + 1), Name: fmt.Sprint("user", i+1), Age: 20 + i%7, Balance: 1000}
	}
	check(t, db.Create(&users).Error)
	return users
}

func number(t *testing.T, db *sql.DB, query string, args ...any) (n int64) {
	t.Helper()
	check(t, db.QueryRowContext(t.Context(), query, args...).Scan(&n))
	return n
}

// table returns a result as text.
func table(t *testing.T, db *sql.DB, query string, args ...any) (lines []string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query, args...)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	check(t, err)
	for rows.Next() {
		values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		check(t, rows.Scan(targets...))
		lines = append(lines, fmt.Sprintf("%q %#v", columns, values))
	}
	check(t, rows.Err())
	return lines
}

func poolOf(t *testing.T, db *gorm.DB) *sql.DB {
	pool, err := db.DB()
	check(t, err)
	return pool
}

var (
	check      = require.NoError
	eventually = require.Eventually
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// pairOf returns a site on two databases, whose servers the test does not control.
func pairOf(kind devserver.Kind, main, other *testdb.Database) site {
	return site{kind: kind, servers: map[string]*devserver.Server{"main": nil, "b": nil}, databases: map[string]*testdb.Database{"main": main, "b": other}}
}
