package vitess_test

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type User struct {
	ID     int64
	Email  *string `gorm:"size:60;uniqueIndex"`
	Name   string  `gorm:"size:40"`
	Visits int
	Orders []Order `gorm:"constraint:OnDelete:CASCADE"`
}

type Order struct {
	ID     int64
	UserID int64
	Total  int
}

// A Ticket is keyed by text, so Vitess keeps the lookup of its IDs apart from its rows.
type Ticket struct {
	ID     int64
	Tenant string `gorm:"size:36"`
	Title  string `gorm:"size:40"`
}

// Country is not sharded.
type Country struct {
	ID   int64
	Code string `gorm:"size:2;uniqueIndex"`
	Name string `gorm:"size:40"`
}

var shop = []shard.Table{
	{Model: &User{}, Shards: 16},
	{Model: &Order{}, Shards: 16, Key: "user_id"},
	{Model: &Ticket{}, Shards: 16, Key: "tenant", Rule: shard.Hash},
}

// A site is a test's own tables in a keyspace. In the SQL that its methods take, # stands for their prefix.
type site struct {
	t        *testing.T
	keyspace *testdb.Keyspace
	prefix   string
}

var sites atomic.Int64

func newSite(t *testing.T, shards int) site {
	t.Parallel()
	return site{t, testdb.Vitess(t, shards), fmt.Sprintf("t%d_", sites.Add(1))}
}

// connect opens GORM without the plugin. options are further parameters of the DSN.
func (s site) connect(options string) *gorm.DB {
	s.t.Helper()
	db, err := gorm.Open(mysql.Open(s.keyspace.Database.DSN+options), &gorm.Config{Logger: logger.Discard, NamingStrategy: schema.NamingStrategy{TablePrefix: s.prefix}})
	check(s.t, err)
	pool, _ := db.DB()
	s.t.Cleanup(func() { _ = pool.Close() })
	return db
}

func (s site) use(db *gorm.DB, config shard.Config) error {
	config.Logger = slog.New(slog.DiscardHandler)
	plugin := shard.New(config)
	s.t.Cleanup(func() { check(s.t, plugin.Close()) })
	return db.Use(plugin)
}

func (s site) open(options string, tables ...shard.Table) *gorm.DB {
	s.t.Helper()
	db := s.connect(options)
	check(s.t, s.use(db, shard.Config{Tables: tables}))
	return db
}

// migrated returns a database with the shop's tables.
func (s site) migrated() *gorm.DB {
	s.t.Helper()
	db := s.open("", shop...)
	check(s.t, db.AutoMigrate(&User{}, &Order{}, &Ticket{}, &Country{}))
	return db
}

func (s site) sql(text string) string { return strings.ReplaceAll(text, "#", s.prefix) }

// inShards returns what a query for one value gives in each shard's MySQL database.
func (s site) inShards(query string) (all [][]string) {
	s.t.Helper()
	for _, shard := range s.keyspace.Shards {
		all = append(all, list(s.t, shard, s.sql(query)))
	}
	return all
}

// expect compares the rows of all shards with wanted, in any order.
func (s site) expect(query string, wanted ...string) {
	s.t.Helper()
	got := slices.Sorted(slices.Values(slices.Concat(s.inShards(query)...)))
	if slices.Sort(wanted); !slices.Equal(got, wanted) {
		s.t.Fatalf("%s gives %q, want %q", query, got, wanted)
	}
}

// vindexes returns the type and the columns of each that a table has.
func (s site) vindexes(table string) (all []string) {
	s.t.Helper()
	rows, err := s.keyspace.Database.Direct.QueryContext(s.t.Context(), s.sql("SHOW VSCHEMA VINDEXES ON #"+table))
	if isServer(err, 1146) {
		return nil
	}
	check(s.t, err)
	defer rows.Close()
	for rows.Next() {
		var columns, name, kind, params, owner string
		check(s.t, rows.Scan(&columns, &name, &kind, &params, &owner))
		if strings.Contains(params, "write_only=true") {
			kind += " unread"
		}
		all = append(all, kind+"("+columns+")")
	}
	check(s.t, rows.Err())
	return all
}

func list(t *testing.T, db *sql.DB, query string) (values []string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query)
	check(t, err)
	defer rows.Close()
	for rows.Next() {
		var value sql.NullString
		check(t, rows.Scan(&value))
		values = append(values, value.String)
	}
	check(t, rows.Err())
	return values
}

var check = require.NoError

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// refused requires an error of a kind, whose message has some words.
func refused(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %v with %q", err, kind, words)
	}
}

func isServer(err error, number uint16) bool {
	server, ok := errors.AsType[*driver.MySQLError](err)
	return ok && server.Number == number
}

func duplicate(t *testing.T, err error) {
	t.Helper()
	if !isServer(err, 1062) {
		t.Fatalf("got %v, want error 1062", err)
	}
}

func createUsers(t *testing.T, db *gorm.DB, names ...string) []User {
	t.Helper()
	users := make([]User, len(names))
	for i, name := range names {
		users[i] = User{Name: name, Email: new(name + "@x")}
		check(t, db.Create(&users[i]).Error)
	}
	return users
}
