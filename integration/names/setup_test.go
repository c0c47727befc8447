package names_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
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

type User struct {
	ID     int64
	Email  string `gorm:"size:40;uniqueIndex"`
	Name   string `gorm:"size:40;default:Zoë;comment:it's a ? */"`
	Age    int    `gorm:"check:grown,age >= 0;index:by_age_1"`
	Orders []Order
}

type Order struct {
	ID     int64
	UserID int64
	Total  int `gorm:"check:a_name_that_is_too_long_to_take_the_suffix_of_any_shard_as_it_is,total >= 0"`
}

// UsersArchive is never sharded, though its name starts like a shard's.
type UsersArchive struct{ ID int64 }

// A site is a database behind the plugin. Its twin has the same tables, and none is sharded.
type site struct {
	main, second, twin *testdb.Database
	db                 *gorm.DB
	pool               *sql.DB
}

// start shards users and orders over servers named "main" and "second".
func start(t *testing.T, d *testdb.Database, shards int, on ...string) site {
	t.Helper()
	s := site{main: d, second: testdb.New(t, d.Kind), twin: testdb.New(t, d.Kind), db: open(t, d)}
	config := shard.Config{Logger: slog.New(slog.DiscardHandler), Tables: []shard.Table{
		{Model: &User{}, Shards: shards, On: on}, {Model: &Order{}, Shards: shards, Key: "user_id", On: on},
	}}
	if len(on) > 0 {
		config.Servers = map[string]*sql.DB{"second": s.second.Open(t)}
	}
	plugin := shard.New(config)
	check(t, s.db.Use(plugin))
	t.Cleanup(func() { check(t, plugin.Close()) })
	for _, db := range []*gorm.DB{s.db, open(t, s.twin)} {
		check(t, db.AutoMigrate(&User{}, &Order{}, &UsersArchive{}))
	}
	var err error
	s.pool, err = s.db.DB()
	check(t, err)
	return s
}

func open(t *testing.T, d *testdb.Database) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: d.Open(t)}), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	return db
}

var (
	check = require.NoError
	exec  = require.Exec
)

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func connection(t *testing.T, pool *sql.DB) *sql.Conn {
	t.Helper()
	conn, err := pool.Conn(t.Context())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// printed gives a line with the names of a result's columns, and one for each row.
func printed(rows *sql.Rows, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	defer rows.Close()
	names, _ := rows.Columns()
	lines := []string{strings.Join(names, "|")}
	for rows.Next() {
		values, dest := make([]sql.NullString, len(names)), make([]any, len(names))
		for i := range values {
			dest[i] = &values[i]
		}
		if err := rows.Scan(dest...); err != nil {
			return "error: " + err.Error()
		}
		line := ""
		for _, value := range values {
			if !value.Valid {
				value.String = "<null>"
			}
			line += "|" + value.String
		}
		lines = append(lines, line[1:])
	}
	if err := rows.Err(); err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(lines, "\n")
}

// wantRows compares the rows of a query, joined by spaces.
func wantRows(t *testing.T, db querier, query, want string) {
	t.Helper()
	got := printed(db.QueryContext(t.Context(), query))
	if _, rows, _ := strings.Cut(got, "\n"); strings.HasPrefix(got, "error: ") || strings.ReplaceAll(rows, "\n", " ") != want {
		t.Errorf("%s gives\n%s\nwant %s", query, got, want)
	}
}

func wantError(t *testing.T, db querier, query, want string) {
	t.Helper()
	if got := printed(db.QueryContext(t.Context(), query)); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
		t.Errorf("%s gives\n%s\nwant an error with %q", query, got, want)
	}
}

// wantSame asks the site, with and without preparing, and its twin. In the question, $db stands for the database.
func (s site) wantSame(t *testing.T, ours, twin *sql.Conn, question string, args ...any) {
	t.Helper()
	answer := func(conn *sql.Conn, d *testdb.Database, prepared bool) string {
		query := strings.ReplaceAll(question, "$db", d.Name)
		if !prepared {
			return strings.ReplaceAll(printed(conn.QueryContext(t.Context(), query, args...)), d.Name, "$db")
		}
		stmt, err := conn.PrepareContext(t.Context(), query)
		if err != nil {
			return fmt.Sprint("error: ", err)
		}
		defer stmt.Close()
		return strings.ReplaceAll(printed(stmt.QueryContext(t.Context(), args...)), d.Name, "$db")
	}
	want := answer(twin, s.twin, false)
	if strings.HasPrefix(want, "error: ") {
		t.Errorf("%s fails on the twin: %s", question, want)
	}
	for _, prepared := range []bool{false, true} {
		if got := answer(ours, s.main, prepared); got != want {
			t.Errorf("%s (prepared: %v) gives\n%s\nand on the twin\n%s", question, prepared, got, want)
			return
		}
	}
}
