package periods_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type Event struct {
	ID        int64
	Kind      string    `gorm:"size:20"`
	Ref       *string   `gorm:"size:20;uniqueIndex"`
	CreatedAt time.Time `gorm:"index"`
}

func monthly(model any) shard.Table {
	return shard.Table{Model: model, Key: "created_at", Rule: shard.Monthly}
}

// day reads a date, or a date and a time, in UTC.
func day(text string) time.Time {
	t, err := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
	if err != nil {
		panic(err)
	}
	return t
}

// on returns the DSN option that stops the server's clock at noon of a day. The periods that are due go by that clock.
func on(date string) string { return fmt.Sprint("&timestamp=", day(date).Add(12*time.Hour).Unix()) }

func each(t *testing.T, test func(*testing.T, *testdb.Database)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		test(t, d)
	})
}

var (
	check      = require.NoError
	run        = require.Exec
	eventually = require.Eventually
)

// wantError accepts any kind of error if kind is nil.
func wantError(t testing.TB, err, kind error, part string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v; want %v with %q", err, kind, part)
	}
}

func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func list(t testing.TB, db sqlrows.Querier, query string, args ...any) []string {
	t.Helper()
	values, err := sqlrows.Strings(t.Context(), db, query, args...)
	check(t, err)
	return values
}

func open(t testing.TB, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func tryStart(t testing.TB, dsn string, config shard.Config) (*gorm.DB, error) {
	t.Helper()
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard, TranslateError: true})
	check(t, err)
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	pool, plugin := poolOf(t, db), shard.New(config)
	t.Cleanup(func() { check(t, errors.Join(plugin.Close(), pool.Close())) })
	return db, db.Use(plugin)
}

func poolOf(t testing.TB, db *gorm.DB) *sql.DB {
	t.Helper()
	pool, err := db.DB()
	check(t, err)
	return pool
}

func start(t testing.TB, dsn string, tables ...shard.Table) *gorm.DB {
	t.Helper()
	db, err := tryStart(t, dsn, shard.Config{Tables: tables})
	check(t, err)
	return db
}

func migrated(t testing.TB, dsn string, table shard.Table) *gorm.DB {
	t.Helper()
	db := start(t, dsn, table)
	check(t, db.AutoMigrate(table.Model))
	return db
}

// shardsOf returns what follows "events_" in the names of a database's tables.
func shardsOf(t testing.TB, db *sql.DB) []string {
	t.Helper()
	names := list(t, db, `SELECT SUBSTRING(table_name, 8) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'events\_%'`)
	return slices.Sorted(slices.Values(names))
}

// awaitShards waits until a running program has made the last shard start at a period.
func awaitShards(t testing.TB, main *sql.DB, last string, others ...*sql.DB) {
	t.Helper()
	eventually(t, "the last shard was "+last, func() bool {
		var open []string
		for _, db := range append(others, main) {
			open = append(open, slices.DeleteFunc(shardsOf(t, db), func(name string) bool { return !strings.HasSuffix(name, "_on") })...)
		}
		return slices.Equal(open, []string{last}) && list(t, main, "SELECT state FROM gormshard_layouts")[0] == "ready"
	})
}

// contents returns the kinds of the rows in each shard that has any, such as "202612:a,b".
func contents(t testing.TB, databases ...*sql.DB) (found []string) {
	t.Helper()
	for _, db := range databases {
		for _, name := range shardsOf(t, db) {
			if kinds := list(t, db, "SELECT kind FROM events_"+name+" ORDER BY kind"); kinds != nil {
				found = append(found, name+":"+strings.Join(kinds, ","))
			}
		}
	}
	return slices.Sorted(slices.Values(found))
}

// add creates an event for each time, whose kind and reference are that text.
func add(t testing.TB, db *gorm.DB, times ...string) (events []Event) {
	t.Helper()
	for _, text := range times {
		events = append(events, Event{Kind: text, Ref: &text, CreatedAt: day(text)})
	}
	check(t, db.Create(&events).Error)
	return events
}

// A tracer notes the shards that physical statements name.
type tracer struct {
	logger.Interface
	mu     sync.Mutex
	shards []string
}

var shardName = regexp.MustCompile("`events_(\\w+)`")

func (tr *tracer) Info(_ context.Context, format string, values ...any) {
	tr.note(fmt.Sprintf(format, values...))
}

func (tr *tracer) Trace(_ context.Context, _ time.Time, statement func() (string, int64), _ error) {
	text, _ := statement()
	tr.note(text)
}

func (tr *tracer) note(text string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for line := range strings.Lines(text) {
		if strings.Contains(line, "SHOW ") { // it reads no rows
			continue
		}
		for _, found := range shardName.FindAllStringSubmatch(line, -1) {
			tr.shards = append(tr.shards, found[1])
		}
	}
}

// touched returns the shards that a call has really used.
func touched(t testing.TB, db *gorm.DB, call func(*gorm.DB) error) []string {
	t.Helper()
	tr := &tracer{Interface: logger.Discard}
	check(t, call(db.Session(&gorm.Session{Logger: tr})))
	return slices.Compact(slices.Sorted(slices.Values(tr.shards)))
}
