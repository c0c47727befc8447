package keys_test

import (
	"database/sql"
	"errors"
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
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const shards = 4

// An Order says nothing of its key's collation.
type Order struct {
	ID       int64
	TenantID string `gorm:"size:36;uniqueIndex:by_number"`
	Number   int    `gorm:"uniqueIndex:by_number"`
	Total    int
}

func byTenant(model any) shard.Table {
	return shard.Table{Model: model, Shards: shards, Key: "tenant_id", Rule: shard.Hash}
}

// tenants are UUIDs and slugs in mixed case.
var tenants = []string{
	"6BA7B810-9DAD-11D1-80B4-00C04FD430C8", "6ba7b811-9dad-11d1-80b4-00c04fd430c8", "6Ba7b812-9dAd-11d1-80b4-00c04fd430c8",
	"Acme", "cafe", "STRASSE", "north-Wind_2", "a b", "007", "",
}

func each(t *testing.T, test func(*testing.T, *testdb.Database)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		test(t, d)
	})
}

var (
	check = require.NoError
	run   = require.Exec
)

// wantError accepts any kind of error if kind is nil.
func wantError(t testing.TB, err, kind error, parts ...string) {
	t.Helper()
	lacks := func(part string) bool { return !strings.Contains(err.Error(), part) }
	if err == nil || kind != nil && !errors.Is(err, kind) || slices.ContainsFunc(parts, lacks) {
		t.Fatalf("got the error %v; want %v with %q", err, kind, parts)
	}
}

func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func list(t testing.TB, db *sql.DB, query string, args ...any) []string {
	t.Helper()
	values, err := sqlrows.Strings(t.Context(), db, query, args...)
	check(t, err)
	return values
}

func connect(t testing.TB, dsn string) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard, TranslateError: true})
	check(t, err)
	pool, err := db.DB()
	check(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return db
}

func tryStart(t testing.TB, dsn string, config shard.Config) (*gorm.DB, error) {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	db, plugin := connect(t, dsn), shard.New(config)
	t.Cleanup(func() { check(t, plugin.Close()) })
	return db, db.Use(plugin)
}

func start(t testing.TB, dsn string, tables ...shard.Table) *gorm.DB {
	t.Helper()
	db, err := tryStart(t, dsn, shard.Config{Tables: tables})
	check(t, err)
	return db
}

func migrated(t testing.TB, dsn string, tables ...shard.Table) *gorm.DB {
	t.Helper()
	db := start(t, dsn, tables...)
	for _, table := range tables {
		check(t, db.AutoMigrate(table.Model))
	}
	return db
}

func admin(t testing.TB, d *testdb.Database) *split.Admin {
	t.Helper()
	a, err := split.Open(t.Context(), d.DSN, nil)
	check(t, err)
	t.Cleanup(func() { check(t, a.Close()) })
	return a
}

// placedRows counts the rows of the shards whose names start with prefix. It fails for a row
// that is not where the documented formula puts it.
func placedRows(t testing.TB, db *sql.DB, prefix string, count int) (rows int) {
	t.Helper()
	for i := range count {
		query := fmt.Sprintf("SELECT CRC32(LOWER(RTRIM(tenant_id))) %% 1024 %% %d FROM %s%d", count, prefix, i)
		for _, home := range list(t, db, query) {
			equal(t, "the shard of a row", i, home)
			rows++
		}
	}
	return rows
}

// storedRule returns a table's rule as the format and the rule of its real entry.
func storedRule(t testing.TB, db *sql.DB, table string) string {
	t.Helper()
	const rule = "SELECT CONCAT(format, ' ', JSON_UNQUOTE(JSON_EXTRACT(layout, '$.rule'))) FROM %s WHERE name = ?"
	from := "gormshard_catalog"
	if list(t, db, "SELECT 1 FROM gormshard_catalog WHERE name = ? AND layout LIKE '%needs a newer gormshard%'", table) != nil {
		from = "gormshard_layouts"
	}
	return strings.Join(list(t, db, fmt.Sprintf(rule, from), table), "")
}

func touched(t testing.TB, db *gorm.DB, query string, args ...any) int {
	t.Helper()
	e, err := shard.Explain(db, func(tx *gorm.DB) *gorm.DB { return tx.Raw(query, args...) })
	check(t, err)
	return len(e.Tables)
}
