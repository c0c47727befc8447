package catalog_test

import (
	"fmt"
	"testing"

	"github.com/gormshard/gormshard/shard/split"
)

func TestEntryThatCannotBeUnderstood(t *testing.T) {
	for name, c := range map[string]struct{ set, cause, remedy string }{
		"newer format":   {"format = 2", "format version 2", "upgrade"},
		"unknown state":  {"state = 'merging'", "merging", "upgrade"},
		"unknown field":  {"layout = JSON_SET(layout, '$.salt', 7)", "salt", "upgrade"},
		"nested field":   {`layout = JSON_SET(layout, '$.uniques', JSON_ARRAY(JSON_OBJECT('on', 'b')))`, `"on"`, "upgrade"},
		"text after it":  {"layout = CONCAT(layout, '}')", "damaged", "backup"},
		"no such shards": {"layout = JSON_SET(layout, '$.shards', 0)", "damaged", "backup"},
	} {
		t.Run(name, func(t *testing.T) {
			onOne(t, func(t *testing.T, s site) {
				users, direct := s.table(&User{}), s.main.Direct
				running := s.migrated(t, users)
				check(t, running.Create([]User{{1, "a"}, {2, "b"}}).Error)
				const row = "SELECT CONCAT_WS(' ', format, state, layout) FROM gormshard_catalog WHERE name = 'users'"
				exec(t, direct, "CREATE TABLE backup LIKE gormshard_catalog", "INSERT INTO backup SELECT * FROM gormshard_catalog",
					"UPDATE gormshard_catalog SET "+c.set+" WHERE name = 'users'", "DROP VIEW users", "CREATE TABLE users LIKE users_0")
				stored := list(t, direct, row)[0]

				eventually(t, "the process notices", func() bool { return running.Find(&[]User{}).Error != nil })
				usersRefused(t, running, c.cause, c.remedy)
				started := s.start(t, users)
				usersRefused(t, started, c.cause, c.remedy)
				s.notesWork(t, started)
				wantMessage(t, running.AutoMigrate(&User{}), c.cause)
				wantMessage(t, running.Migrator().DropTable(&User{}), c.cause)
				equal(t, "the entry", list(t, direct, row)[0], stored)
				equal(t, "rows in the plain table", len(list(t, direct, "SELECT id FROM users")), 0)

				exec(t, direct, "DROP TABLE users", "REPLACE INTO gormshard_catalog SELECT * FROM backup")
				eventually(t, "the table is back", func() bool { return running.Create(&User{3, "c"}).Error == nil })
				equal(t, "rows", s.fromShards(t, "SELECT email FROM users_#"), "b a c")
			})
		})
	}
}

func TestOtherTablesChangeBesideANewerEntry(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		running := s.migrated(t, s.table(&User{}))
		exec(t, s.main.Direct, "UPDATE gormshard_catalog SET format = 2 WHERE name = 'users'")
		admin, err := split.Open(t.Context(), s.main.DSN, nil)
		check(t, err)
		defer admin.Close()
		_, err = admin.Abort(t.Context(), "notes")
		check(t, err)
		_, err = admin.Abort(t.Context(), "users")
		wantMessage(t, err, "users", "upgrade")
		status, err := admin.Status(t.Context())
		check(t, err)
		equal(t, "states", fmt.Sprint(status.Tables[0].State, " ", status.Tables[1].State), "ready unreadable")

		_, err = admin.Split(t.Context(), "notes", split.Options{Shards: 4, Offline: true})
		check(t, err)
		check(t, running.Create(&Note{3, "moved"}).Error)
		equal(t, "the note", fmt.Sprint(list(t, s.main.Direct, "SELECT text FROM notes_g2_3")), "[moved]")
	})
}

func TestCatalogThatLacksAColumn(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		db := s.migrated(t, s.table(&User{}))
		exec(t, s.main.Direct, "ALTER TABLE gormshard_catalog RENAME COLUMN layout TO other")
		eventually(t, "the process notices", func() bool { return db.Find(&[]User{}).Error != nil })
		usersRefused(t, db, "gormshard_catalog", "restore")
		exec(t, s.main.Direct, "ALTER TABLE gormshard_catalog RENAME COLUMN other TO layout")
		eventually(t, "the table is back", func() bool { return db.Find(&[]User{}).Error == nil })
	})
}
