// Package catalog_test covers databases that are not what their catalog says.
// Each test checks the refusal, that other tables go on, and the remedy.
package catalog_test

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type User struct {
	ID    int64
	Email string `gorm:"size:60"`
}

// Note is the table that nothing is wrong with.
type Note struct {
	ID   int64
	Text string `gorm:"size:60"`
}

// A site is a main database, and a second one if its tables are on two servers.
type site struct {
	main, second *testdb.Database
}

// each runs the kinds of server in parallel, as these tests mostly wait for leases.
func each(t *testing.T, test func(t *testing.T, d *testdb.Database)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		test(t, d)
	})
}

func onOne(t *testing.T, test func(t *testing.T, s site)) {
	each(t, func(t *testing.T, d *testdb.Database) { test(t, site{main: d}) })
}

func onTwo(t *testing.T, test func(t *testing.T, s site)) {
	each(t, func(t *testing.T, d *testdb.Database) { test(t, site{d, testdb.New(t, d.Kind)}) })
}

// table has two shards, the second of them on the second server if there is one.
func (s site) table(model any) shard.Table {
	table := shard.Table{Model: model, Shards: 2}
	if s.second != nil {
		table.On = []string{"main", "second"}
	}
	return table
}

// holder returns a direct pool to the database of a shard.
func (s site) holder(shard int) *sql.DB {
	if s.second != nil && shard%2 == 1 {
		return s.second.Direct
	}
	return s.main.Direct
}

// onShards runs a statement for both shards, with their number in the place of #.
func (s site) onShards(t *testing.T, statement string) {
	t.Helper()
	for i := range 2 {
		exec(t, s.holder(i), strings.ReplaceAll(statement, "#", fmt.Sprint(i)))
	}
}

// fromShards joins what a query gives on both shards.
func (s site) fromShards(t *testing.T, query string) string {
	t.Helper()
	var all []string
	for i := range 2 {
		all = append(all, list(t, s.holder(i), strings.ReplaceAll(query, "#", fmt.Sprint(i)))...)
	}
	return strings.Join(all, " ")
}

func plain(t *testing.T, d *testdb.Database) *gorm.DB {
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: d.Open(t)}), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	return db
}

func (s site) tryStart(t *testing.T, tables ...shard.Table) (*gorm.DB, error) {
	config := shard.Config{Tables: tables, Logger: slog.New(slog.DiscardHandler)}
	if s.second != nil {
		config.Servers = map[string]*sql.DB{"second": s.second.Open(t)}
	}
	db, plugin := plain(t, s.main), shard.New(config)
	t.Cleanup(func() { check(t, plugin.Close()) })
	return db, db.Use(plugin)
}

// start is a new process with those tables, and with notes on the main server.
func (s site) start(t *testing.T, tables ...shard.Table) *gorm.DB {
	t.Helper()
	db, err := s.tryStart(t, append(tables, shard.Table{Model: &Note{}, Shards: 2})...)
	check(t, err)
	return db
}

func (s site) migrated(t *testing.T, table shard.Table) *gorm.DB {
	t.Helper()
	db := s.start(t, table)
	check(t, db.AutoMigrate(table.Model, &Note{}))
	return db
}

func (s site) notesWork(t *testing.T, db *gorm.DB) {
	t.Helper()
	check(t, db.AutoMigrate(&Note{}))
	note := Note{Text: "fine"}
	check(t, db.Create(&note).Error)
	equal(t, "the stored note", fmt.Sprint(list(t, s.main.Direct, fmt.Sprintf("SELECT text FROM notes_%d WHERE id = ?", note.ID%2), note.ID)), "[fine]")
}

// usersRefused wants reads and writes of either shard to fail with all the words.
func usersRefused(t *testing.T, db *gorm.DB, words ...string) {
	t.Helper()
	words = append(words, "users")
	for _, id := range []int64{100, 101} {
		wantMessage(t, db.Create(&User{id, fmt.Sprint("refused", id)}).Error, words...)
		wantMessage(t, db.Find(&[]User{}, id).Error, words...)
	}
	wantMessage(t, db.Exec("TRUNCATE users").Error, words...)
}

// writesRefused wants the writes that could repeat a value to fail with all the words, and reads to go on.
func writesRefused(t *testing.T, db *gorm.DB, words ...string) {
	t.Helper()
	wantMessage(t, db.Create(&User{100, "refused"}).Error, words...)
	wantMessage(t, db.Exec("UPDATE users SET email = 'refused' WHERE id = 1").Error, words...)
	check(t, db.First(&User{}, "email = ?", "kiwi").Error)
}

// advised returns the SQL that an error says to run.
func advised(t *testing.T, err error) string {
	t.Helper()
	found := regexp.MustCompile(`run "([^"]+)"`).FindStringSubmatch(fmt.Sprint(err))
	if found == nil {
		t.Fatalf("no statement is advised by: %v", err)
	}
	return found[1]
}

func list(t *testing.T, db *sql.DB, query string, args ...any) []string {
	t.Helper()
	values, err := sqlrows.Strings(t.Context(), db, query, args...)
	if err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	slices.Sort(values)
	return values
}

var (
	check      = require.NoError
	exec       = require.Exec
	eventually = require.Eventually
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantMessage(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

func wantNumber(t *testing.T, err error, number uint16) {
	t.Helper()
	if server, ok := errors.AsType[*driver.MySQLError](err); !ok || server.Number != number {
		t.Fatalf("got %v, want error %d", err, number)
	}
}
