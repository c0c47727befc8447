// Package statements_test runs statements whose meaning is easily lost over
// several shards, on a plain database and on a sharded one, and compares the two.
package statements_test

import (
	"database/sql"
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
	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type User struct {
	ID   int64
	Name string `gorm:"size:40"`
	N    int64
	At   *string `gorm:"type:datetime"`
}

// Plain is never sharded.
type Plain struct {
	ID int64
	N  int64
}

const shards = 4

var (
	userTable  = shard.Table{Model: &User{}}
	plainTable = shard.Table{Model: &Plain{}, Shards: -1}
)

// A twin is the same tables twice. Each side has one connection, so that its session's state can be seen.
type twin struct {
	kind           devserver.Kind
	plain, sharded *gorm.DB
	plainDirect    *sql.DB
	// direct reaches the servers of the sharded side past the plugin, in the order of Table.On.
	direct []*sql.DB
}

// eachTwin runs test on each kind of server, with the shards on one server and on two.
// A table has four shards unless it says otherwise; with a negative number it stays plain.
func eachTwin(t *testing.T, tables []shard.Table, test func(t *testing.T, w twin)) {
	for _, kind := range testdb.Kinds() {
		for _, on := range [][]string{{"main"}, {"main", "second"}} {
			t.Run(fmt.Sprintf("%s on %d", kind, len(on)), func(t *testing.T) { test(t, newTwin(t, kind, on, tables)) })
		}
	}
}

func newTwin(t *testing.T, kind devserver.Kind, on []string, tables []shard.Table) twin {
	plain, home := testdb.New(t, kind), testdb.New(t, kind)
	w := twin{kind: kind, plain: open(t, plain), sharded: open(t, home), plainDirect: plain.Direct, direct: []*sql.DB{home.Direct}}
	config := shard.Config{IDs: new(idsource.Memory), Servers: map[string]*sql.DB{}, Logger: slog.New(slog.DiscardHandler)}
	for _, name := range on[1:] {
		other := testdb.New(t, kind)
		config.Servers[name], w.direct = other.Open(t), append(w.direct, other.Direct)
	}
	var models []any
	for _, table := range tables {
		models = append(models, table.Model)
		if table.Shards == 0 {
			table.Shards = shards
		}
		if table.Shards > 0 {
			table.On = on
			config.Tables = append(config.Tables, table)
		}
	}
	plugin := shard.New(config)
	check(t, w.sharded.Use(plugin))
	t.Cleanup(func() { check(t, plugin.Close()) })
	for _, db := range w.sides() {
		check(t, db.AutoMigrate(models...))
		pool(t, db).SetMaxOpenConns(1)
	}
	return w
}

func open(t *testing.T, d *testdb.Database) *gorm.DB {
	db, err := gorm.Open(mysql.Open(d.DSN), &gorm.Config{Logger: logger.Discard, DisableForeignKeyConstraintWhenMigrating: true})
	check(t, err)
	t.Cleanup(func() { _ = pool(t, db).Close() })
	return db
}

func pool(t *testing.T, db *gorm.DB) *sql.DB {
	pool, err := db.DB()
	check(t, err)
	return pool
}

func (w twin) sides() []*gorm.DB { return []*gorm.DB{w.plain, w.sharded} }

func (w twin) oneServer() bool { return len(w.direct) == 1 }

// seedUsers stores users 1 to count, in each of which n is ten times the ID.
func (w twin) seedUsers(t *testing.T, count int) {
	t.Helper()
	var rows []string
	for id := 1; id <= count; id++ {
		rows = append(rows, fmt.Sprintf("(%d, 'user%[1]d', %[1]d0, '2024-01-01')", id))
	}
	w.exec(t, "INSERT INTO users (id, name, n, at) VALUES "+strings.Join(rows, ","))
}

// exec runs a write on both sides, which must agree on the count and on the insert ID.
func (w twin) exec(t *testing.T, statement string, args ...any) {
	t.Helper()
	var outcomes []string
	for _, db := range w.sides() {
		result, err := pool(t, db).ExecContext(t.Context(), statement, args...)
		if err != nil {
			t.Fatalf("%.200s: %v", statement, err)
		}
		affected, _ := result.RowsAffected()
		id, _ := result.LastInsertId()
		outcomes = append(outcomes, fmt.Sprintf("%d rows, insert ID %d", affected, id))
	}
	if outcomes[0] != outcomes[1] {
		t.Errorf("%.200s: got %s, want %s", statement, outcomes[1], outcomes[0])
	}
}

// same runs a query on both sides, which must give the same rows in the same order.
func (w twin) same(t *testing.T, query string, args ...any) []string {
	t.Helper()
	want, got := lines(t, pool(t, w.plain), query, args...), lines(t, pool(t, w.sharded), query, args...)
	if !slices.Equal(got, want) {
		t.Errorf("%.200s:\n got %.500q\nwant %.500q", query, got, want)
	}
	return got
}

// sameStored compares a table of four shards with its twin, past the plugin.
func (w twin) sameStored(t *testing.T, table, columns string) {
	t.Helper()
	var got []string
	for i := range shards {
		got = append(got, lines(t, w.direct[i%len(w.direct)], fmt.Sprintf("SELECT %s FROM %s_%d", columns, table, i))...)
	}
	want := lines(t, w.plainDirect, "SELECT "+columns+" FROM "+table)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("stored %s:\n got %q\nwant %q", table, got, want)
	}
}

// refused checks that the sharded side refuses a statement, with a message that has the word.
func (w twin) refused(t *testing.T, word, statement string, args ...any) {
	t.Helper()
	_, err := pool(t, w.sharded).ExecContext(t.Context(), statement, args...)
	if !errors.Is(err, shard.ErrUnsupported) || !strings.Contains(err.Error(), word) {
		t.Errorf("%.200s: got %v, want a refusal that says %q", statement, err, word)
	}
}

// fails checks that both sides give the server's error with that number.
func (w twin) fails(t *testing.T, number uint16, statement string) {
	t.Helper()
	for i, db := range w.sides() {
		_, err := read(t, pool(t, db), statement)
		if server, ok := errors.AsType[*driver.MySQLError](err); !ok || server.Number != number {
			t.Errorf("%s, on the %s side: got %v, want error %d", statement, []string{"plain", "sharded"}[i], err, number)
		}
	}
}

func lines(t *testing.T, db *sql.DB, query string, args ...any) []string {
	t.Helper()
	found, err := read(t, db, query, args...)
	if err != nil {
		t.Fatalf("%.200s: %v", query, err)
	}
	return found
}

// read returns each row as its values with spaces between them.
func read(t *testing.T, db *sql.DB, query string, args ...any) (found []string, err error) {
	rows, err := db.QueryContext(t.Context(), query, args...)
	if err != nil {
		return nil, err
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
		texts := make([]string, len(values))
		for i, value := range values {
			texts[i] = "NULL"
			if value.Valid {
				texts[i] = value.String
			}
		}
		found = append(found, strings.Join(texts, " "))
	}
	return found, rows.Err()
}

var check = require.NoError
