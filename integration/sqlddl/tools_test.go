package sqlddl_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/golang-migrate/migrate/v4"
	migratemysql "github.com/golang-migrate/migrate/v4/database/mysql"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/pressly/goose/v3"
)

// The migrations of an application, each up and down.
var migrations = [][2]string{
	{createUsers + ";\n" + createOrders + ";\n", "DROP TABLE orders;\nDROP TABLE users;\n"},
	{seedUsers + ";\nCREATE TABLE plans (name VARCHAR(9));\nINSERT INTO plans VALUES ('a;b');\n", "DELETE FROM users;\nDROP TABLE plans;\n"},
	{
		"UPDATE users SET score = 0;\nALTER TABLE users ADD plan VARCHAR(9);\nUPDATE users SET plan = 'free';\nALTER TABLE users MODIFY plan VARCHAR(9) NOT NULL;\n" +
			strings.ReplaceAll(guarded, "; ", ";\n") + "\nCREATE INDEX by_plan ON users (plan);\n",
		"DROP INDEX by_plan ON users;\nALTER TABLE users DROP plan, DROP nick;\n",
	},
}

func TestGoose(t *testing.T) {
	files := fstest.MapFS{}
	for i, m := range migrations {
		files[fmt.Sprint(i+1, "_step.sql")] = &fstest.MapFile{Data: []byte("-- +goose Up\n" + m[0] + "\n-- +goose Down\n" + m[1])}
	}
	onOneAndTwo(t, "", func(t *testing.T, s *site) {
		onBoth := func(step func(*goose.Provider) ([]*goose.MigrationResult, error)) {
			t.Helper()
			for _, db := range []*sql.DB{s.plain, s.db} {
				provider, err := goose.NewProvider(goose.DialectMySQL, db, files)
				check(t, err)
				_, err = step(provider)
				check(t, err)
			}
		}
		up := func(p *goose.Provider) ([]*goose.MigrationResult, error) { return p.Up(t.Context()) }
		onBoth(up)
		s.same(t, "users", "orders")
		onBoth(func(p *goose.Provider) ([]*goose.MigrationResult, error) { return p.DownTo(t.Context(), 2) })
		s.same(t, "users", "orders")
		onBoth(func(p *goose.Provider) ([]*goose.MigrationResult, error) { return p.DownTo(t.Context(), 0) })
		equal(t, "tables", s.tables(t, "users%")+s.tables(t, "orders%"), "")
		onBoth(up)
		s.same(t, "users", "orders")
		equal(t, "versions", fmt.Sprint(list(t, s.main.Direct, "SELECT version_id FROM goose_db_version ORDER BY 1")), "[0 1 2 3]")
	})
}

func TestGolangMigrate(t *testing.T) {
	files := fstest.MapFS{}
	for i, m := range migrations {
		files[fmt.Sprint(i+1, "_step.up.sql")] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(m[0], "\n", "\r\n"))}
		files[fmt.Sprint(i+1, "_step.down.sql")] = &fstest.MapFile{Data: []byte(m[1])}
	}
	each(t, multi, func(t *testing.T, s *site) {
		onBoth := func(step func(*migrate.Migrate) error) {
			t.Helper()
			for _, db := range []*sql.DB{s.plain, s.db} {
				conn, err := db.Conn(t.Context())
				check(t, err)
				database, err := migratemysql.WithConnection(t.Context(), conn, &migratemysql.Config{})
				check(t, err)
				source, err := iofs.New(files, ".")
				check(t, err)
				m, err := migrate.NewWithInstance("iofs", source, "mysql", database)
				check(t, err)
				check(t, step(m))
				check(t, conn.Close())
			}
		}
		onBoth((*migrate.Migrate).Up)
		s.same(t, "users", "orders")
		onBoth(func(m *migrate.Migrate) error { return m.Steps(-1) })
		s.same(t, "users", "orders")
		onBoth((*migrate.Migrate).Down)
		equal(t, "tables after Down", s.tables(t, "users%")+s.tables(t, "orders%"), "")

		for range 2 {
			onBoth((*migrate.Migrate).Up)
			s.same(t, "users", "orders")
			exec(t, s.db, "INSERT INTO users (plan) VALUES ('a'), ('b'), ('c')", "INSERT INTO orders (user_id) VALUES (4)")
			onBoth((*migrate.Migrate).Drop)
			for _, table := range strings.Fields(s.tables(t, "%")) {
				equal(t, table+" is bookkeeping", strings.HasPrefix(table, "gormshard_"), true)
			}
		}
	})
}
