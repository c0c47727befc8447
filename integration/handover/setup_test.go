package handover_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

const childVariable = "GORMSHARD_HANDOVER_CHILD"

// A child is a hand-over in a process of its own, which kills itself right after a step.
type child struct {
	DSN, To, KillAt string
	Servers         map[string]string
	Offline         bool
}

func TestMain(m *testing.M) { os.Exit(testdb.MainOrChild(m, childVariable, runChild)) }

func runChild(c child) error {
	admin, err := split.Open(context.Background(), c.DSN, c.Servers)
	if err != nil {
		return err
	}
	defer admin.Close()
	_, err = admin.Handover(context.Background(), c.To, split.Options{Offline: c.Offline, Progress: func(p split.Progress) {
		switch {
		case p.Step == "differ":
			fmt.Println("differ:", p.Note)
		case p.Step != c.KillAt:
		case p.Step == "create":
			time.AfterFunc(700*time.Millisecond, testdb.KillSelf) // among the statements that make the tables
		case p.Total == 0 || p.Table == "orders" && p.Done > 0:
			testdb.KillSelf()
		}
	}})
	return err
}

// kill runs the hand-over until it has died at a step.
func (c child) kill(t *testing.T, step string) {
	t.Helper()
	t.Log("running until", step)
	c.KillAt = step
	task, err := json.Marshal(c)
	check(t, err)
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+string(task))
	if output, err := cmd.CombinedOutput(); len(output) > 0 || cmd.ProcessState.Exited() {
		t.Fatalf("the hand-over was to die at %s: %v\n%s", step, err, output)
	}
}

type User struct {
	ID      int64
	Email   *string `gorm:"size:60;uniqueIndex"`
	Version int64
	Orders  []Order `gorm:"constraint:OnDelete:CASCADE"`
}

type Order struct {
	ID     int64
	UserID int64
	Total  int64 `gorm:"check:total >= 0"`
}

// A Ticket is keyed by text, and has 768 slots.
type Ticket struct {
	ID     int64
	Tenant string `gorm:"size:36"`
	Serial int64  `gorm:"uniqueIndex"`
}

// A Note is configured, and has never been split.
type Note struct {
	ID     int64
	Author int64
}

// Country and City are not sharded.
type Country struct {
	ID     int64
	Code   string `gorm:"size:12;uniqueIndex"`
	Cities []City `gorm:"constraint:OnDelete:CASCADE"`
}

type City struct {
	ID        int64
	CountryID int64
}

var models = []any{&User{}, &Order{}, &Ticket{}, &Note{}, &Country{}, &City{}}

// shop returns the program's configuration. The other server may be nil.
func shop(t *testing.T, other *testdb.Database) shard.Config {
	var config shard.Config
	var on []string
	if other != nil {
		config.Servers, on = map[string]*sql.DB{"eu": other.Open(t)}, []string{"main", "eu"}
	}
	config.Tables = []shard.Table{
		{Model: &User{}, Shards: 4, On: on}, {Model: &Order{}, Shards: 4, Key: "user_id", On: on},
		{Model: &Ticket{}, Shards: 3, Key: "tenant", Rule: shard.Hash, On: on}, {Model: &Note{}, Shards: 2, Key: "author"},
	}
	return config
}

func start(t *testing.T, dsn string, config shard.Config) (*gorm.DB, error) {
	t.Helper()
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	pool, _ := db.DB()
	config.Logger = slog.New(slog.DiscardHandler)
	plugin := shard.New(config)
	t.Cleanup(func() { _, _ = plugin.Close(), pool.Close() })
	return db, db.Use(plugin)
}

func program(t *testing.T, dsn string, config shard.Config) *gorm.DB {
	t.Helper()
	db, err := start(t, dsn, config)
	check(t, err)
	return db
}

// lastNote and lastCountry are the IDs of rows that have been deleted.
const lastNote, lastCountry = 5_000_000, 9_000

// seed makes the shop's tables and some rows.
func seed(t *testing.T, d *testdb.Database, config shard.Config, users int) *gorm.DB {
	t.Helper()
	run(t, d.Direct, "CREATE TABLE notes (id BIGINT AUTO_INCREMENT PRIMARY KEY, author BIGINT)",
		fmt.Sprintf("INSERT INTO notes VALUES (1, 2), (2, 2), (3, 7), (%d, 1)", lastNote), "DELETE FROM notes WHERE author = 1")
	db := program(t, d.DSN, config)
	check(t, db.AutoMigrate(models...))
	all, tickets := make([]User, users), make([]Ticket, users/4)
	for i := range all {
		all[i] = User{Orders: []Order{{Total: 1}, {Total: 2}}}
		if i%5 > 0 {
			all[i].Email = new(fmt.Sprint("Seed", i, "@x"))
		}
	}
	for i := range tickets {
		tickets[i] = Ticket{Tenant: fmt.Sprint("Tenant ", i%17), Serial: int64(-i)}
	}
	check(t, db.CreateInBatches(all, 200).Error)
	check(t, db.Create(tickets).Error)
	check(t, db.Create([]Country{{ID: 1, Code: "de", Cities: []City{{}, {}}}, {ID: lastCountry, Code: "gone"}}).Error)
	check(t, db.Delete(&Country{}, lastCountry).Error)
	return db
}

func open(t *testing.T, d *testdb.Database, servers map[string]string) *split.Admin {
	t.Helper()
	admin, err := split.Open(t.Context(), d.DSN, servers)
	check(t, err)
	t.Cleanup(func() { check(t, admin.Close()) })
	return admin
}

// rows returns what a query gives in all the databases, in order, with spaces between the values.
func rows(t *testing.T, query string, databases ...*sql.DB) (lines []string) {
	t.Helper()
	for _, db := range databases {
		_, found, err := sqlrows.All(t.Context(), db, query)
		check(t, err)
		for _, row := range found {
			lines = append(lines, strings.Join(lists.Map(row, exact.Printed), " "))
		}
	}
	slices.Sort(lines)
	return lines
}

// retired returns some columns of the rows that a table had when it was fenced.
func retired(t *testing.T, table, columns string, databases ...*sql.DB) (lines []string) {
	t.Helper()
	for _, db := range databases {
		for _, name := range rows(t, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name REGEXP '^"+table+"(_[0-9]+)?_retired$'", db) {
			lines = append(lines, rows(t, "SELECT "+columns+" FROM "+name, db)...)
		}
	}
	slices.Sort(lines)
	return lines
}

// everything returns the definitions of all the tables and views of some databases.
func everything(t *testing.T, databases ...*sql.DB) (definitions []string) {
	t.Helper()
	for _, db := range databases {
		for _, name := range rows(t, "SHOW TABLES", db) {
			_, shown, err := sqlrows.All(t.Context(), db, "SHOW CREATE TABLE `"+strings.ReplaceAll(name, "`", "``")+"`")
			check(t, err)
			definitions = append(definitions, name+" "+exact.Printed(shown[0][1])) // a view also shows the collation of the session that made it
		}
	}
	return definitions
}

var (
	check      = require.NoError
	run        = require.Exec
	eventually = require.Eventually
)

func same(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("%s: got %d, want %d; from the first that differs, got %.600q, want %.600q", what, len(got), len(want), got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
		}
	}
}

func refused(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got the error %v, want one with %q", err, word)
		}
	}
}
