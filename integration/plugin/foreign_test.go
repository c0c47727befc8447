package plugin_test

import (
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

const foreignKeys = "SELECT CONCAT(table_name, '>', referenced_table_name) FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"

func TestForeignKeyHoldsWithinEachShard(t *testing.T) {
	type Line struct {
		ID        int64
		OrderID   int64
		Order     Order `gorm:"constraint:OnDelete:CASCADE"`
		CountryID *int64
		Country   *Country
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, userTable, orderTable, shard.Table{Model: &Line{}, Shards: shards, Key: "order_id"})
		var want []string
		for i := range shards {
			want = append(want, fmt.Sprintf("orders_%d>users_%[1]d", i), fmt.Sprintf("lines_%d>orders_%[1]d", i), fmt.Sprintf("lines_%d>countries", i))
		}
		for range 2 {
			check(t, s.db.AutoMigrate(&Line{})) // GORM adds the models that it belongs to
			s.wantColumn(t, foreignKeys, want...)
		}
		s.wantTables(t, "users%", shardsOf("users")...)

		line := Line{Order: Order{User: &User{ID: 6}}, Country: &Country{Name: "Peru"}}
		check(t, s.db.Create(&line).Error)
		wantSet(t, "lines", s.stored(t, "lines", "country_id"), []string{"2 1"})
		wantServerError(t, s.db.Create(&Order{UserID: 5}).Error, 1452)
		wantServerError(t, s.db.Delete(line.Order.User).Error, 1451)
		check(t, s.db.Unscoped().Delete(&line.Order).Error)
		wantSet(t, "lines after the cascade", s.stored(t, "lines", "id"), nil)

		m := s.db.Migrator()
		wantEqual(t, "HasConstraint", m.HasConstraint(&User{}, "Orders"), true)
		check(t, m.DropConstraint(&User{}, "Orders"))
		s.wantColumn(t, foreignKeys+" AND table_name LIKE 'orders%'")
		check(t, m.CreateConstraint(&User{}, "Orders"))
		s.wantColumn(t, foreignKeys, want...)
		check(t, m.DropTable(&User{}, &Order{}, &Line{}, &Country{}))
		wantSet(t, "tables", must(m.GetTables())(t), []string{"auto_id"})
	})
}

func TestForeignKeyThatCannotHoldIsRefused(t *testing.T) {
	type Comment struct {
		ID     int64
		PostID int64
		Post   Post
	}
	type Pin struct {
		ID     int64
		PostID *int64
		Post   *Post `gorm:"constraint:OnDelete:SET NULL"`
	}
	type Mention struct {
		ID     int64
		PostID int64
		Post   Post `gorm:"constraint:-"`
	}
	type Tag struct {
		ID    int64
		Posts []Post `gorm:"many2many:post_tags"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		for _, c := range []struct {
			model any
			table string
			also  []shard.Table
		}{
			{&Comment{}, "comments", nil},
			{&Comment{}, "comments", []shard.Table{{Model: &Comment{}, Shards: shards}}},
			{&Comment{}, "comments", []shard.Table{{Model: &Comment{}, Shards: 3, Key: "post_id"}}},
			{&Pin{}, "pins", []shard.Table{{Model: &Pin{}, Shards: shards, Key: "post_id"}}},
			{&Tag{}, "post_tags", nil},
		} {
			s := start(t, d, append(c.also, postTable)...)
			wantError(t, s.db.AutoMigrate(c.model), shard.ErrUnsupported, c.table, "posts", "constraint:-")
			s.wantTables(t, "%")
		}

		s := start(t, d, postTable)
		check(t, s.db.AutoMigrate(&Post{}, &Mention{}))
		s.db = use(t, connect(t, d.DSN, gorm.Config{DisableForeignKeyConstraintWhenMigrating: true}), config(postTable))
		check(t, s.db.AutoMigrate(&Comment{}, &Tag{}))
		check(t, s.db.Create(&Tag{Posts: []Post{{}, {}}}).Error)
		s.wantColumn(t, "SELECT post_id FROM post_tags", "1", "2")
		s.wantColumn(t, foreignKeys)
		s.wantTables(t, "posts%", shardsOf("posts")...)
	})
}

func TestHasManyConstraintIsNotLost(t *testing.T) {
	type Book struct{ ID, ShelfID int64 }
	type Shelf struct {
		ID    int64
		Books []Book
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		shelves := shard.Table{Model: &Shelf{}, Shards: 2}
		s := start(t, d, shelves)
		wantError(t, s.db.AutoMigrate(&Shelf{}, &Book{}), shard.ErrUnsupported, "books", "shelves")
		s.wantTables(t, "%")

		s = start(t, d, shelves, shard.Table{Model: &Book{}, Shards: 4, Key: "shelf_id"})
		check(t, s.db.AutoMigrate(&Shelf{}, &Book{}))
		s.wantColumn(t, foreignKeys, "books_0>shelves_0", "books_1>shelves_1", "books_2>shelves_0", "books_3>shelves_1")
	})
}
