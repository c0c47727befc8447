package unique_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"slices"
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

type User struct {
	ID        int64
	Email     *string `gorm:"type:varchar(60) COLLATE utf8mb4_general_ci;uniqueIndex"`
	Team      *int    `gorm:"uniqueIndex:idx_seat"`
	Seat      *int    `gorm:"uniqueIndex:idx_seat"`
	Name      string  `gorm:"size:40"`
	DeletedAt gorm.DeletedAt
}

const shards = 4

// A site has the even shards in the main database, and the odd ones there or on another server.
type site struct {
	main, odd *testdb.Database
	on        []string
}

func eachSite(t *testing.T, test func(t *testing.T, s site)) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Run("one server", func(t *testing.T) { test(t, site{main: d, odd: d}) })
		t.Run("two servers", func(t *testing.T) { test(t, site{testdb.New(t, d.Kind), testdb.New(t, d.Kind), []string{"main", "b"}}) })
	})
}

func openPlain(t *testing.T, d *testdb.Database) *gorm.DB {
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: d.Open(t)}), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	return db
}

// open returns a database in which the tables are sharded and migrated.
func (s site) open(t *testing.T, tables ...shard.Table) *gorm.DB {
	t.Helper()
	config := shard.Config{Logger: slog.New(slog.DiscardHandler)}
	for _, table := range tables {
		table.Shards, table.On = shards, s.on
		config.Tables = append(config.Tables, table)
	}
	if s.on != nil {
		config.Servers = map[string]*sql.DB{"b": s.odd.Open(t)}
	}
	db, plugin := openPlain(t, s.main), shard.New(config)
	check(t, db.Use(plugin))
	t.Cleanup(func() { check(t, plugin.Close()) })
	for _, table := range tables {
		check(t, db.AutoMigrate(table.Model))
	}
	return db
}

// stored lists an expression for the rows of all shards, through direct connections.
func (s site) stored(t *testing.T, query string) (all []string) {
	t.Helper()
	for i := range shards {
		all = append(all, list(t, []*testdb.Database{s.main, s.odd}[i%2].Direct, strings.ReplaceAll(query, "#", fmt.Sprint(i)))...)
	}
	slices.Sort(all)
	return all
}

func (s site) lookups(t *testing.T) []string {
	return list(t, s.main.Direct, `SHOW TABLES LIKE 'gormshard\_unique\_%'`)
}

// checkLookup makes sure that the lookup with a column has an entry for each user, and no other.
func (s site) checkLookup(t *testing.T, columns string) {
	t.Helper()
	first, _, _ := strings.Cut(columns, ",")
	name := list(t, s.main.Direct, `SELECT table_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name LIKE 'gormshard\_unique\_%' AND column_name = '`+first+"'")
	if len(name) != 1 {
		t.Fatalf("lookups with %s: %v", first, name)
	}
	entries := list(t, s.main.Direct, "SELECT LOWER(CONCAT_WS('|', "+columns+", gormshard_slot)) FROM "+name[0])
	rows := s.stored(t, "SELECT LOWER(CONCAT_WS('|', "+columns+", id % 1024)) FROM users_# WHERE CONCAT("+columns+") IS NOT NULL")
	if !slices.Equal(entries, rows) {
		t.Fatalf("the lookup of %s has %q for the rows %q", columns, entries, rows)
	}
}

func list(t *testing.T, db *sql.DB, query string, args ...any) (values []string) {
	t.Helper()
	rows, err := db.Query(query, args...)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	for rows.Next() {
		var value sql.NullString
		check(t, rows.Scan(&value))
		values = append(values, value.String)
	}
	check(t, rows.Err())
	slices.Sort(values)
	return values
}

var check = require.NoError

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
