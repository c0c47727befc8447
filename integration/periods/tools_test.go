package periods_test

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/golang-migrate/migrate/v4"
	migratemysql "github.com/golang-migrate/migrate/v4/database/mysql"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/pressly/goose/v3"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/plugin/dbresolver"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// The migrations of an application, each up and down.
var migrations = [][2]string{
	{
		"CREATE TABLE events (id BIGINT AUTO_INCREMENT PRIMARY KEY, kind VARCHAR(20), created_at DATETIME(3) NOT NULL, KEY (created_at));\n" +
			"INSERT INTO events (kind, created_at) VALUES ('old', '2020-01-01'), ('now', '2026-12-15'), ('far', '2027-04-04');\n",
		"DROP TABLE events;\n",
	},
	{
		"ALTER TABLE events ADD ref VARCHAR(20);\nUPDATE events SET ref = kind;\nCREATE UNIQUE INDEX by_ref ON events (ref);\n",
		"DROP INDEX by_ref ON events;\nALTER TABLE events DROP ref;\n",
	},
}

// A migrationTool takes a database to a version, which is 0 for none of the migrations.
type migrationTool func(t *testing.T, db *sql.DB, version uint)

func withGoose(t *testing.T, db *sql.DB, version uint) {
	files := fstest.MapFS{}
	for i, m := range migrations {
		files[fmt.Sprint(i+1, "_step.sql")] = &fstest.MapFile{Data: []byte("-- +goose Up\n" + m[0] + "\n-- +goose Down\n" + m[1])}
	}
	provider, err := goose.NewProvider(goose.DialectMySQL, db, files)
	check(t, err)
	if version == uint(len(migrations)) {
		_, err = provider.Up(t.Context())
	} else {
		_, err = provider.DownTo(t.Context(), int64(version))
	}
	check(t, err)
}

func withGolangMigrate(t *testing.T, db *sql.DB, version uint) {
	files := fstest.MapFS{}
	for i, m := range migrations {
		files[fmt.Sprint(i+1, "_step.up.sql")] = &fstest.MapFile{Data: []byte(m[0])}
		files[fmt.Sprint(i+1, "_step.down.sql")] = &fstest.MapFile{Data: []byte(m[1])}
	}
	conn, err := db.Conn(t.Context())
	check(t, err)
	defer conn.Close()
	database, err := migratemysql.WithConnection(t.Context(), conn, &migratemysql.Config{})
	check(t, err)
	source, err := iofs.New(files, ".")
	check(t, err)
	m, err := migrate.NewWithInstance("iofs", source, "mysql", database)
	check(t, err)
	if version == 0 {
		check(t, m.Down())
	} else {
		check(t, m.Migrate(version))
	}
}

func TestMigrationToolsReachEveryPeriod(t *testing.T) {
	for name, migrateTo := range map[string]migrationTool{"goose": withGoose, "golang-migrate": withGolangMigrate} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				db := start(t, d.DSN+"&multiStatements=true"+on("2026-12-15"), monthly(&Event{}))
				withRef := func() []string {
					return slices.Sorted(slices.Values(list(t, d.Direct, `SELECT SUBSTRING(table_name, 8) FROM information_schema.statistics
						WHERE table_schema = DATABASE() AND table_name LIKE 'events\_%' AND index_name = 'by_ref'`)))
				}
				migrateTo(t, poolOf(t, db), 2)
				equal(t, "the rows", contents(t, d.Direct), "[000000:old 202612:now 202703_on:far]")
				equal(t, "the shards with the index", withRef(), "[000000 202612 202701 202702 202703_on]")

				start(t, d.DSN+on("2027-02-15"), monthly(&Event{}))
				awaitShards(t, d.Direct, "202705_on")
				equal(t, "the shards with the index, two months later", withRef(), "[000000 202612 202701 202702 202703 202704 202705_on]")
				wantError(t, db.Create(&Event{Ref: new("far"), CreatedAt: day("2027-01-01")}).Error, gorm.ErrDuplicatedKey, "")

				migrateTo(t, poolOf(t, db), 1)
				equal(t, "the shards with the index, one step down", withRef(), "[]")
				equal(t, "the rows, one step down", contents(t, d.Direct), "[000000:old 202612:now 202704:far]")
				migrateTo(t, poolOf(t, db), 0)
				equal(t, "the shards at the end", shardsOf(t, d.Direct), "[]")
			})
		})
	}
}

func TestDBResolverReadsPeriodsOnItsReplica(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			replication := testdb.Replicated(t, kind)
			primary, replica := testdb.NewReplicated(t, replication)
			db := migrated(t, primary.DSN+on("2026-12-15"), monthly(&Event{}))
			check(t, db.Use(dbresolver.Register(dbresolver.Config{Replicas: []gorm.Dialector{mysql.New(mysql.Config{Conn: replica.Open(t)})}})))
			stored := add(t, db, "2026-12-16", "2027-01-16")
			check(t, replication.Resume(t.Context()))
			check(t, replication.Pause(t.Context()))
			check(t, db.Exec("UPDATE events SET kind = 'changed'").Error)
			kinds := func(db *gorm.DB) string {
				var byID, newest, inRange, byValue Event
				db = db.Session(&gorm.Session{})
				check(t, db.First(&byID, stored[0].ID).Error)
				check(t, db.Order("created_at DESC").Take(&newest).Error)
				check(t, db.Take(&inRange, "created_at >= ? AND created_at < ?", day("2026-12-01"), day("2027-01-01")).Error)
				check(t, db.Take(&byValue, "ref = ?", "2027-01-16").Error)
				return fmt.Sprint([]string{byID.Kind, newest.Kind, inRange.Kind, byValue.Kind})
			}
			eventually(t, "the replica answered", func() bool { return kinds(db) == "[2026-12-16 2027-01-16 2026-12-16 2027-01-16]" })
			equal(t, "the primary's rows", kinds(db.Clauses(dbresolver.Write)), "[changed changed changed changed]")
		})
	}
}
