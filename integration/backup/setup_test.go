// Package backup_test follows docs/backups.md, with the servers' own dump and client programs.
package backup_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type User struct {
	ID     int64
	Email  string `gorm:"size:60;uniqueIndex"`
	Orders []Order
}

type Order struct{ ID, UserID int64 }

var check = require.NoError

// A site is the databases of one shop. It has no eu if it is on one server.
type site struct{ main, eu *testdb.Database }

// start runs the shop's program, until stop is called.
func (s site) start(t *testing.T) (db *gorm.DB, stop func()) {
	t.Helper()
	config := shard.Config{Logger: slog.New(slog.DiscardHandler)}
	var on []string
	if s.eu != nil {
		on, config.Servers = []string{"main", "eu"}, map[string]*sql.DB{"eu": s.eu.Open(t)}
	}
	config.Tables = []shard.Table{{Model: &User{}, Shards: 2, On: on}, {Model: &Order{}, Shards: 2, On: on, Key: "user_id"}}
	db, err := gorm.Open(gormmysql.New(gormmysql.Config{Conn: s.main.Open(t)}), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	plugin := shard.New(config)
	check(t, db.Use(plugin))
	stop = func() { check(t, plugin.Close()) }
	t.Cleanup(stop)
	return db, stop
}

// rows reads the first shards' rows past the plugin. Its pools are new, as a restore leaves the old ones without a database.
func (s site) rows(t *testing.T) (all []string) {
	t.Helper()
	for i, d := range []*testdb.Database{s.main, cmp.Or(s.eu, s.main)} {
		all = append(all, list(t, d, fmt.Sprintf("SELECT CONCAT(id, ' ', email) FROM users_%d UNION ALL SELECT CONCAT(id, ' ', user_id) FROM orders_%[1]d ORDER BY 1", i))...)
	}
	return all
}

func list(t *testing.T, d *testdb.Database, query string) []string {
	t.Helper()
	db := d.Open(t)
	defer db.Close()
	values, err := sqlrows.Strings(t.Context(), db, query)
	check(t, err)
	return values
}

func signUp(t *testing.T, db *gorm.DB, prefix string, n int) (last User) {
	t.Helper()
	for i := range n {
		last = User{Email: fmt.Sprint(prefix, i, "é😀"), Orders: []Order{{}}}
		check(t, db.Create(&last).Error)
	}
	return last
}

// An operator types the runbook's commands, with the test's databases and server in place of the page's.
type operator struct {
	t         *testing.T
	site      site
	page, dir string
	shardctl  string
	names     map[string]string
}

func newOperator(t *testing.T, shardctl string, s site) *operator {
	page, err := os.ReadFile("../../docs/backups.md")
	check(t, err)
	o := &operator{t: t, site: s, page: string(page), dir: t.TempDir(), shardctl: shardctl, names: map[string]string{"shop": s.main.Name}}
	if s.eu != nil {
		o.names["shop_eu"] = s.eu.Name
	}
	login, err := mysql.ParseDSN(s.main.DSN)
	check(t, err)
	host, port, err := net.SplitHostPort(login.Addr)
	check(t, err)
	options := filepath.Join(o.dir, "login.cnf")
	check(t, os.WriteFile(options, fmt.Appendf(nil, "[client]\nprotocol=tcp\nhost=%s\nport=%s\nuser=%s\npassword=%q\n", host, port, login.User, login.Passwd), 0o600))
	programs := map[string]string{"mysql": "mysql", "mysqldump": "mysqldump"}
	if s.main.Kind == devserver.MariaDB {
		programs = map[string]string{"mysql": "mariadb", "mysqldump": "mariadb-dump"}
		o.page = strings.ReplaceAll(o.page, " --set-gtid-purged=OFF", "")
	}
	for typed, name := range programs {
		path, err := devserver.Program(t.Context(), name)
		check(t, err)
		o.page = regexp.MustCompile(`(?m)^`+typed+` -h db\d`).ReplaceAllLiteralString(o.page, fmt.Sprintf("'%s' '--defaults-file=%s'", path, options))
	}
	return o
}

var databaseName = regexp.MustCompile(`\b(shop|staging)(_eu)?\b`)

// follow runs the commands under each heading, and returns their output.
func (o *operator) follow(headings ...string) (output string) {
	o.t.Helper()
	for _, heading := range headings {
		output += o.run(heading, 0)
	}
	return output
}

func (o *operator) run(heading string, code int) string {
	o.t.Helper()
	block := regexp.MustCompile("# " + heading + "\n[^#]*?```sh\n([^`]*)```").FindStringSubmatch(o.page)
	if block == nil {
		o.t.Fatalf("the runbook has no commands under %q", heading)
	}
	cmd := exec.CommandContext(o.t.Context(), "sh", "-ec", databaseName.ReplaceAllStringFunc(block[1], func(name string) string { return o.names[name] }))
	cmd.Dir = o.dir
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(o.shardctl)+string(os.PathListSeparator)+os.Getenv("PATH"),
		"SHARDCTL_DSN="+o.site.main.DSN, "SHARDCTL_SERVERS=", "GORACE=atexit_sleep_ms=0")
	if o.site.eu != nil {
		cmd.Env = append(cmd.Env, "SHARDCTL_SERVERS=eu="+o.site.eu.DSN)
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		o.t.Fatalf("%s: %v; want the exit code %d\n%s", heading, err, code, output)
	}
	return string(output)
}
