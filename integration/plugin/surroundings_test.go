package plugin_test

import (
	"fmt"
	"math"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// MySQL remembers the types that a prepared statement was run with.
func TestEarlierCallsTypesDoNotCarryOver(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, postTable)
		must(s.db.DB())(t).SetMaxOpenConns(1)
		check(t, s.db.Create([]Post{{ID: 1, Title: "ann"}, {ID: 2, Title: "bob"}}).Error)
		for _, other := range []any{123, uint64(123), 1.5, true} {
			wantAffected(t, s.db.Find(&[]Post{}, "title = ?", other), 0)
			wantAffected(t, s.db.Find(&[]Post{}, "title = ?", "ann"), 1)
			check(t, s.db.Exec("UPDATE posts SET title = ? WHERE id = 2", other).Error)
			check(t, s.db.Exec("UPDATE posts SET title = ? WHERE id = 2", "007").Error)
			s.wantColumn(t, "SELECT title FROM posts_2", "007")
		}
	})
}

func TestOtherSpellingsOfTableAndID(t *testing.T) {
	type View struct {
		UID    int64 `gorm:"column:ID;primaryKey"`
		Device int64
	}
	type Beat struct{ ID, Device int64 }
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Beat{}, Shards: 4, Key: "device"})
		views, beats := []View{{Device: 1}, {Device: 2}}, []Beat{{Device: 1}, {Device: 2}}
		check(t, s.db.Table("beats").Create(&views).Error)
		check(t, s.db.Table("other").Clauses(clause.Insert{Table: clause.Table{Name: "beats"}}).Create(&beats).Error)
		s.wantColumn(t, "SELECT id FROM beats_2", fmt.Sprint(views[1].UID), fmt.Sprint(beats[1].ID))
	})
}

func TestRejectedOwnIDLeavesTheSequence(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, postTable)
		wantServerError(t, s.db.Exec("INSERT INTO posts (id, title) VALUES (?, REPEAT('x', 100000))", math.MaxInt64).Error, 1406)
		check(t, s.db.Create(&Post{}).Error)
		s.wantColumn(t, "SELECT id FROM posts_1", "1")
	})
}

func TestOwnIDs(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Post{}, Shards: 4, OwnIDs: true})
		check(t, s.db.Create(&Post{ID: 41}).Error)
		wantError(t, s.db.Create(&Post{}).Error, shard.ErrNoKey, "posts", "OwnIDs")
		wantSet(t, "posts", s.stored(t, "posts", "id"), []string{"1 41"})
	})
}

func TestRowCountAfterARoutedWrite(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		wantError(t, migrated(t, d, postTable).db.Transaction(func(tx *gorm.DB) error {
			check(t, tx.Create([]Post{{}, {}}).Error)
			return tx.Raw("SELECT ROW_COUNT()").Scan(new(int)).Error
		}), shard.ErrUnsupported, "RowsAffected")
	})
}

func TestFirstIDAndForgottenModel(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, postTable)
		check(t, s.db.Set("gorm:table_options", "AUTO_INCREMENT=10000").AutoMigrate(&Post{}))
		check(t, s.db.Create(&Post{}).Error)
		s.wantColumn(t, "SELECT id FROM posts_0", "10000")

		wantMessage(t, start(t, d, shard.Table{Model: &Event{}, Shards: 2}).db.AutoMigrate(&Post{}), "posts", "Config.Tables")
		s.wantTables(t, "posts")
	})
}
