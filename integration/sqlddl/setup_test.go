// Package sqlddl_test covers SQL migrations on the logical names. Most tests give the same
// statements to a database without the plugin, and compare the errors, the definitions and the rows.
package sqlddl_test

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
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type (
	User  struct{ ID int64 }
	Order struct{ ID, UserID int64 }
	Note  struct {
		ID     int64
		Tenant string
	}
)

const (
	shards      = 3
	createUsers = "CREATE TABLE users (id BIGINT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(60), score DECIMAL(6,2))"
	// User 5 is in the last shard, and user 4 on the second server.
	seedUsers    = "INSERT INTO users (id, email, score) VALUES (3, 'c@x', 1.25), (4, 'd@x', 2.25), (5, 'a long address@x', 999.25)"
	createOrders = "CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, user_id BIGINT NOT NULL, total INT, FOREIGN KEY (user_id) REFERENCES users (id))"
	multi        = "&multiStatements=true"
)

// A site has three shards of each table over two servers, and a twin without the plugin.
type site struct {
	main, second, twin *testdb.Database
	gorm               *gorm.DB
	db, plain          *sql.DB
}

func each(t *testing.T, options string, test func(t *testing.T, s *site)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		s := &site{main: d, second: testdb.New(t, d.Kind), twin: testdb.New(t, d.Kind)}
		s.start(t, options)
		test(t, s)
	})
}

// onOneAndTwo is each, and runs the test again with all the shards on the main server.
func onOneAndTwo(t *testing.T, options string, test func(t *testing.T, s *site)) {
	t.Parallel()
	t.Run("two", func(t *testing.T) { each(t, options, test) })
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		s := &site{main: d, second: d, twin: testdb.New(t, d.Kind)}
		s.start(t, options)
		test(t, s)
	})
}

func (s *site) mariaDB() bool { return s.main.Kind == devserver.MariaDB }

// open returns a pool of one, so that a session's state lasts.
func open(t *testing.T, dsn string) *sql.DB {
	pool, err := sql.Open("mysql", dsn)
	check(t, err)
	pool.SetMaxOpenConns(1)
	t.Cleanup(func() { check(t, pool.Close()) })
	return pool
}

// start is a new process.
func (s *site) start(t *testing.T, options string) {
	on, servers := []string{"main"}, map[string]*sql.DB{}
	if s.second != s.main {
		on, servers["second"] = append(on, "second"), open(t, s.second.DSN+options)
	}
	plugin := shard.New(shard.Config{
		Logger: slog.New(slog.DiscardHandler), Servers: servers,
		Tables: []shard.Table{
			{Model: &User{}, Shards: shards, On: on}, {Model: &Order{}, Shards: shards, On: on, Key: "user_id"},
			{Model: &Note{}, Shards: shards, On: on, Key: "tenant", Rule: shard.Hash},
		},
	})
	var err error
	s.gorm, err = gorm.Open(mysql.New(mysql.Config{Conn: open(t, s.main.DSN+options)}), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	check(t, s.gorm.Use(plugin))
	t.Cleanup(func() { check(t, plugin.Close()) })
	s.db, err = s.gorm.DB()
	check(t, err)
	s.plain = open(t, s.twin.DSN+options)
}

func (s *site) holder(shard int) *sql.DB { return []*sql.DB{s.main.Direct, s.second.Direct}[shard%2] }

var (
	check = require.NoError
	exec  = require.Exec
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// number returns the server's number of an error, 0 for none, and -1 for any other.
func number(err error) int {
	if server, ok := errors.AsType[*driver.MySQLError](err); ok {
		return int(server.Number)
	} else if err != nil {
		return -1
	}
	return 0
}

func list(t *testing.T, db sqlrows.Querier, query string) (lines []string) {
	t.Helper()
	_, rows, err := sqlrows.All(t.Context(), db, query)
	check(t, err)
	for _, row := range rows {
		var fields []string
		for _, value := range row {
			if raw, ok := value.([]byte); ok {
				value = string(raw)
			}
			fields = append(fields, fmt.Sprint(value))
		}
		lines = append(lines, strings.Join(fields, " "))
	}
	return lines
}

// both gives statements to the site and to its twin, and wants them to succeed.
func (s *site) both(t *testing.T, statements ...string) {
	t.Helper()
	exec(t, s.plain, statements...)
	exec(t, s.db, statements...)
}

// alike gives a statement to both, and wants the same error or none. It returns the error's number.
func (s *site) alike(t *testing.T, statement string) int {
	t.Helper()
	_, want := s.plain.ExecContext(t.Context(), statement)
	_, got := s.db.ExecContext(t.Context(), statement)
	if number(got) != number(want) || got != nil && scratchName.MatchString(got.Error()) {
		t.Fatalf("%s:\n got %v\nwant %v", statement, got, want)
	}
	return number(want)
}

// fails is alike for a statement that one table refuses.
func (s *site) fails(t *testing.T, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if s.alike(t, statement) == 0 {
			t.Fatalf("%s: one table accepts it", statement)
		}
	}
}

func (s *site) refuses(t *testing.T, statement, words string) {
	t.Helper()
	if _, err := s.db.ExecContext(t.Context(), statement); !errors.Is(err, shard.ErrUnsupported) || !strings.Contains(err.Error(), words) {
		t.Errorf("%s: got %v, want a refusal with %q", statement, err, words)
	}
}

var (
	scratchName = regexp.MustCompile(`gormshard_(trial|absent)|_gst\d`)
	numbering   = regexp.MustCompile(` AUTO_INCREMENT(=\d+)?| CHARACTER SET \w+`)
	shardPart   = regexp.MustCompile("(`(?:users|orders|notes))_(?:g2_)?[012]([`_])|(CONSTRAINT `\\w+|KEY `fk_\\w+)_(?:g2_)?[012]`")
)

// definition has the columns in their order, and the other lines sorted.
func definition(t *testing.T, db *sql.DB, table string, isShard bool) string {
	t.Helper()
	text := numbering.ReplaceAllString(strings.TrimPrefix(list(t, db, "SHOW CREATE TABLE "+table)[0], table), "")
	if isShard {
		text = shardPart.ReplaceAllStringFunc(text, func(found string) string {
			part := shardPart.FindStringSubmatch(found)
			if part[3] == "" {
				return part[1] + part[2]
			} else if generated := regexp.MustCompile(`_[012]_(ibfk|chk)$`); generated.MatchString(part[3]) {
				return generated.ReplaceAllString(part[3], "_$1") + found[len(part[3]):]
			} else if strings.HasSuffix(part[3], "CONSTRAINT") {
				return found
			}
			return part[3] + "`"
		})
	}
	lines := strings.Split(strings.ReplaceAll(text, ",\n", "\n"), "\n")
	slices.Sort(lines[1+strings.Count(text, "\n  `"):])
	return strings.Join(lines, "\n")
}

func (s *site) physical(t *testing.T, table string, shard int) string {
	t.Helper()
	names := list(t, s.holder(shard), fmt.Sprintf("SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() "+
		"AND table_name REGEXP '^%s_(g2_)?%d$'", table, shard))
	if len(names) != 1 {
		t.Fatalf("shard %d of %s is %v", shard, table, names)
	}
	return names[0]
}

// same compares each shard's definition, and all the rows, with the twin's. No scratch table may be left.
func (s *site) same(t *testing.T, tables ...string) {
	t.Helper()
	for _, table := range tables {
		var rows []string
		for i := range shards {
			name := s.physical(t, table, i)
			equal(t, "the definition of "+name, definition(t, s.holder(i), name, true), definition(t, s.twin.Direct, table, false))
			rows = append(rows, list(t, s.holder(i), "SELECT * FROM "+name)...)
		}
		equal(t, "the rows of "+table, fmt.Sprint(slices.Sorted(slices.Values(rows))), fmt.Sprint(slices.Sorted(slices.Values(list(t, s.twin.Direct, "SELECT * FROM "+table)))))
	}
	equal(t, "scratch tables", s.tables(t, "gormshard\\_trial%"), "")
}

// tables lists those of both servers.
func (s *site) tables(t *testing.T, like string) string {
	t.Helper()
	query := "SHOW TABLES LIKE '" + like + "'"
	return strings.Join(append(list(t, s.main.Direct, query), list(t, s.second.Direct, query)...), " ")
}
