// Package values_test sends the edge values of every column type along each
// path by which the plugin reads a value and binds it again.
package values_test

import (
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// Tests give both tables a column v of each type in turn, past the plugin.
type (
	Source struct{ ID, N int64 }
	Copy   struct{ ID, N int64 }
)

// A Paged is a Copy as package repo sees it, which orders only by a model's fields.
type Paged struct {
	ID, N int64
	V     ignored `gorm:"type:blob"`
}

func (Paged) TableName() string { return "copies" }

type ignored struct{}

func (*ignored) Scan(any) error                 { return nil }
func (ignored) Value() (sqldriver.Value, error) { return "", nil }

const shards = 2

// A side is one of the twins.
type side struct {
	db *gorm.DB
	// direct has a pool for each of a table's physical tables. It can store every edge value.
	direct []*sql.DB
}

// Twins are a plain database and a sharded one, opened with the same options.
type twins struct {
	*testing.T
	kind           devserver.Kind
	plain, sharded side
}

func newTwins(t *testing.T, kind devserver.Kind, options string, twoServers bool) twins {
	w := twins{T: t, kind: kind}
	plain, home := testdb.New(t, kind), testdb.New(t, kind)
	plain.LoadNewYork(t)
	with := func(d *testdb.Database, options string) *sql.DB {
		return (&testdb.Database{DSN: d.DSN + options}).Open(t)
	}
	open := func(d *testdb.Database) *gorm.DB {
		db, err := gorm.Open(mysql.New(mysql.Config{Conn: with(d, options)}), &gorm.Config{Logger: logger.Discard})
		w.check(err)
		return db
	}
	w.plain = side{open(plain), []*sql.DB{with(plain, testdb.EdgeOptions)}}
	w.sharded = side{open(home), slices.Repeat([]*sql.DB{with(home, testdb.EdgeOptions)}, shards)}
	config, on := shard.Config{IDs: &idsource.Memory{}, Logger: slog.New(slog.DiscardHandler)}, []string(nil)
	if twoServers {
		second := testdb.New(t, kind)
		config.Servers, on = map[string]*sql.DB{"second": with(second, options)}, []string{"main", "second"}
		w.sharded.direct[1] = with(second, testdb.EdgeOptions)
	}
	config.Tables = []shard.Table{{Model: &Source{}, Shards: shards, On: on}, {Model: &Copy{}, Shards: shards, On: on}}
	plugin := shard.New(config)
	w.check(w.sharded.db.Use(plugin))
	t.Cleanup(func() { w.check(plugin.Close()) })
	w.migrate()
	return w
}

func (w twins) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w twins) migrate() {
	w.Helper()
	w.check(w.plain.db.AutoMigrate(&Source{}, &Copy{}))
	w.check(w.sharded.db.AutoMigrate(&Source{}, &Copy{}))
}

func (s side) name(table string, shard int) string {
	if len(s.direct) == 1 {
		return table
	}
	return fmt.Sprint(table, "_", shard)
}

// alter changes every physical table.
func (w twins) alter(table, change string) {
	w.Helper()
	for _, s := range []side{w.plain, w.sharded} {
		for shard, pool := range s.direct {
			_, err := pool.Exec("ALTER TABLE " + s.name(table, shard) + " " + change)
			w.check(err)
		}
	}
}

// store puts a row where its ID says, past the plugin.
func (w twins) store(table string, id, n int, value string) {
	w.Helper()
	for _, s := range []side{w.plain, w.sharded} {
		shard := id % len(s.direct)
		_, err := s.direct[shard].Exec(fmt.Sprintf("INSERT INTO %s (id, n, v) VALUES (%d, %d, %s)", s.name(table, shard), id, n, value))
		w.check(err)
	}
}

// lines returns a result as the driver gives it, or the server's error.
func lines(rows *sql.Rows, err error) (all []string) {
	if err != nil {
		return []string{failure(err)}
	}
	defer rows.Close()
	columns, err := rows.Columns()
	for err == nil && rows.Next() {
		row, targets := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		err = rows.Scan(targets...)
		all = append(all, fmt.Sprintf("%q", row))
	}
	if err := errors.Join(err, rows.Err()); err != nil {
		return []string{failure(err)}
	}
	return all
}

func failure(err error) string {
	if server, ok := errors.AsType[*driver.MySQLError](err); ok {
		return fmt.Sprint("error ", server.Number)
	}
	return fmt.Sprint(err)
}

// stored lists some columns of a table's rows, past the plugin.
func (s side) stored(table, columns string) (all []string) {
	for shard, pool := range s.direct {
		all = append(all, lines(pool.Query("SELECT "+columns+" FROM "+s.name(table, shard)))...)
	}
	slices.Sort(all)
	return all
}

func (w twins) wantSame(what string, got, want []string) {
	w.Helper()
	if !slices.Equal(got, want) {
		w.Fatalf("%s\nsharded:   %.900s\none table: %.900s", what, strings.Join(got, " "), strings.Join(want, " "))
	}
}

// wantSameRows compares what is stored.
func (w twins) wantSameRows(what, table, columns string) {
	w.Helper()
	want := w.plain.stored(table, columns)
	if len(want) > 0 && !strings.HasPrefix(want[0], "[") {
		w.Fatalf("cannot read %s: %s", columns, want[0])
	}
	w.wantSame(table+" after "+what, w.sharded.stored(table, columns), want)
}

// exec runs a write on both sides, and compares its outcome.
func (w twins) exec(statement string, args ...any) {
	w.Helper()
	got, want := w.sharded.db.Exec(statement, args...), w.plain.db.Exec(statement, args...)
	if failure(got.Error) != failure(want.Error) || got.RowsAffected != want.RowsAffected {
		w.Fatalf("%s %v\nsharded:   %d rows, %v\none table: %d rows, %v", statement, args, got.RowsAffected, got.Error, want.RowsAffected, want.Error)
	}
}

// query runs a read on both sides, and compares its rows in their order.
func (w twins) query(statement string, args ...any) {
	w.Helper()
	run := func(s side) []string { return lines(s.db.Raw(statement, args...).Rows()) }
	w.wantSame(statement, run(w.sharded), run(w.plain))
}
