package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"gorm.io/datatypes"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

func TestRefusalNamesItsTableAndAWayRound(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		db := s.migrated(t, s.table(&User{}))
		check(t, db.Create([]User{{1, "a"}, {2, "b"}}).Error)

		query := db.Model(&User{}).Select("id").Where("email <> ?", "c").Session(&gorm.Session{})
		err := db.Migrator().CreateView("recent", gorm.ViewOption{Query: query})
		wantMessage(t, err, "create recent", "view", "users", "subquery")
		equal(t, "advises the Migrator", strings.Contains(err.Error(), "Migrator"), false)
		var count int64
		check(t, db.Table("(?) AS recent", query).Count(&count).Error)
		equal(t, "rows of the subquery", count, 2)

		wantMessage(t, db.Exec("CREATE TABLE user_tags (user_id bigint, FOREIGN KEY (user_id) REFERENCES users(id))").Error, "create user_tags", "foreign key", "leave it out")
		wantMessage(t, db.Exec("CREATE TABLE user_tags (user_id bigint REFERENCES users(id))").Error, "create user_tags", "foreign key")
		check(t, db.Exec("CREATE TABLE user_tags (user_id bigint)").Error)
		wantMessage(t, db.Exec("ALTER TABLE user_tags ADD FOREIGN KEY (user_id) REFERENCES users(id)").Error, "alter user_tags", "foreign key")

		exec(t, s.main.Direct, "INSERT INTO user_tags VALUES (1), (2), (3)")
		wantMessage(t, db.Exec("DELETE t, u FROM user_tags t JOIN users u ON u.id = t.user_id WHERE u.id = 1").Error, "delete users", "read the values first")
		var ids []int64
		check(t, query.Find(&ids).Error)
		check(t, db.Exec("DELETE FROM user_tags WHERE user_id IN ?", ids).Error)
		equal(t, "rows left", fmt.Sprint(list(t, s.main.Direct, "SELECT user_id FROM user_tags")), "[3]")
	})
}

func TestKeyWhoseTypeChoosesItsColumn(t *testing.T) {
	type Text struct {
		ID datatypes.UUID `gorm:"primaryKey;type:varchar(64) COLLATE utf8mb4_bin"` // which its type overrules with LONGTEXT
	}
	type Token struct {
		ID datatypes.BinUUID `gorm:"primaryKey"`
	}
	onOne(t, func(t *testing.T, s site) {
		texts, err := s.tryStart(t, shard.Table{Model: &Text{}, Shards: 2, Rule: shard.Hash})
		check(t, err)
		wantMessage(t, texts.AutoMigrate(&Text{}), "BLOB/TEXT column 'id' used in key specification") // as on one table

		db := s.migrated(t, shard.Table{Model: &Token{}, Shards: 2, Rule: shard.Hash})
		token := Token{datatypes.BinUUIDFromString("6ba7b810-9dad-11d1-80b4-00c04fd430c8")}
		check(t, db.Create(&token).Error)
		check(t, db.First(&Token{}, "id = ?", token.ID).Error)
		equal(t, "rows", s.fromShards(t, "SELECT HEX(id) FROM tokens_#"), "6BA7B8109DAD11D180B400C04FD430C8")
	})
}
