package plugin_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestCatalogWinsOverTheCode(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		early := start(t, d, shard.Table{Model: &Post{}, Shards: 2})
		s := migrated(t, d, postTable)
		check(t, early.db.Create(&Post{ID: 3}).Error)

		var logged bytes.Buffer
		c := config(shard.Table{Model: &Post{}, Shards: 16})
		c.Logger = slog.New(slog.NewTextHandler(&logged, nil))
		db := use(t, connect(t, d.DSN, gorm.Config{}), c)
		check(t, db.AutoMigrate(&Post{}))
		check(t, db.Create(&Post{ID: 6}).Error)
		s.wantTables(t, "posts%", shardsOf("posts")...)
		wantSet(t, "posts", s.stored(t, "posts", "id"), []string{"3 3", "2 6"})
		wantEqual(t, "log lines in "+logged.String(), strings.Count(logged.String(), "catalog's layout wins"), 1)
	})
}

func TestLayoutThatCannotBeUsedFailsAtStart(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		stored := shard.Table{Model: &Event{}, Shards: 2, Key: "device"}
		s := migrated(t, d, stored)
		useOf := func(table shard.Table) error { return connect(t, d.DSN, gorm.Config{}).Use(shard.New(config(table))) }
		wantMessage(t, useOf(shard.Table{Model: &Event{}, Shards: 2}), "events", "Key", "device")
		wantMessage(t, useOf(shard.Table{Model: &Event{}, Shards: 2, Key: "device", Rule: shard.Hash}), "events", "Rule")
		wantMessage(t, useOf(shard.Table{Model: &Event{}, Shards: 2, Key: "device", PlainIDs: true}), "events", "PlainIDs")
		s.exec(t, "UPDATE gormshard_catalog SET layout = '{'")
		wantMessage(t, useOf(stored), "events", "damaged")
		s.exec(t, "UPDATE gormshard_catalog SET format = 99")
		wantMessage(t, useOf(stored), "events", "99", "upgrade")
		wantMessage(t, s.db.AutoMigrate(&Event{}), "events", "99")
	})
}

func TestExistingTableStaysUnsplit(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		before := connect(t, d.DSN, gorm.Config{})
		check(t, before.AutoMigrate(&Post{}))
		check(t, before.Create(&Post{ID: 40, Title: "old"}).Error)

		s := start(t, d, postTable)
		check(t, s.db.AutoMigrate(&PostV2{}))
		posts := []PostV2{{Title: "a"}, {Title: "b"}}
		check(t, s.db.Create(&posts).Error)
		wantEqual(t, "the ID from AUTO_INCREMENT", posts[1].ID, 42)
		check(t, s.db.Exec("UPDATE posts SET id = 7 WHERE id = 41").Error)
		wantAffected(t, s.db.Find(&posts), 3)
		wantEqual(t, "HasTable", s.db.Migrator().HasTable(&Post{}), true)
		s.wantTables(t, "%", "posts")
		s.wantColumn(t, "SELECT CONCAT(id, title, stars) FROM posts", "40old3", "7a3", "42b3")
	})
}

func TestAutoMigrateHidesNoRows(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, postTable)
		s.exec(t, "CREATE TABLE posts_07 AS SELECT 7 AS id")
		wantMessage(t, s.db.AutoMigrate(&Post{}), "posts_07", "adopt")
		s.wantTables(t, "posts%", "posts_07")

		s.exec(t, "DROP TABLE posts_07")
		check(t, s.db.AutoMigrate(&Post{}))
		s.exec(t, "DROP VIEW posts") // as for a table of the first release
		s.exec(t, "CREATE TABLE posts AS SELECT 7 AS id")
		wantMessage(t, s.db.AutoMigrate(&Post{}), "posts", "plain table")
		wantError(t, s.db.First(&Post{}, 7).Error, gorm.ErrRecordNotFound)
	})
}
