package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

const emailTypes = "SELECT CONCAT_WS(' ', column_type, collation_name) FROM information_schema.columns " +
	"WHERE table_schema = DATABASE() AND table_name = 'users_#' AND column_name = 'email'"

func TestAlterColumnThatMakesValuesEqual(t *testing.T) {
	type Fine struct {
		ID    int64
		Email string `gorm:"type:decimal(6,2);uniqueIndex"`
	}
	type Coarse struct {
		ID    int64
		Email string `gorm:"type:decimal(6,1);uniqueIndex"`
	}
	for name, c := range map[string]struct {
		from, to any
		rows     []User
	}{
		"collation":           {&ExactUser{}, &UniqueUser{}, []User{{1, "kiwi"}, {2, "Kiwi"}}},
		"in the second shard": {&ExactUser{}, &UniqueUser{}, []User{{1, "kiwi"}, {3, "Kiwi"}}},
		"rounding":            {&Fine{}, &Coarse{}, []User{{1, "1.21"}, {2, "1.22"}}},
	} {
		t.Run(name, func(t *testing.T) {
			onTwo(t, func(t *testing.T, s site) {
				one := plain(t, s.second).Table("users")
				check(t, one.Session(&gorm.Session{}).AutoMigrate(c.from))
				check(t, one.Session(&gorm.Session{}).Create(c.rows).Error)
				want := one.Migrator().AlterColumn(c.to, "Email")
				wantNumber(t, want, 1062)

				db := s.start(t, s.table(&User{}))
				m := db.Table("users").Migrator()
				check(t, m.AutoMigrate(c.from))
				check(t, db.Create(c.rows).Error)
				state := func() string {
					return fmt.Sprint(s.fromShards(t, emailTypes), s.fromShards(t, "SELECT email FROM users_#"), s.lookups(t))
				}
				before := state()
				err := m.AlterColumn(c.to, "Email")
				wantNumber(t, err, 1062)
				_, key, _ := strings.Cut(want.Error(), " for key ")
				wantMessage(t, err, " for key "+key)
				equal(t, "the shards", state(), before)
				wantNumber(t, db.Create(&User{4, c.rows[0].Email}).Error, 1062)

				// The entry stays, as after a cascade, and must not be taken for a row.
				s.onShards(t, fmt.Sprint("DELETE FROM users_# WHERE id = ", c.rows[1].ID))
				check(t, m.AlterColumn(c.to, "Email"))
				wantNumber(t, db.Create(&User{4, c.rows[1].Email}).Error, 1062)
				equal(t, "lookups", len(s.lookups(t)), 1)
			})
		})
	}
}

func TestAlterColumnThatGivesRowsOtherValues(t *testing.T) {
	type Lower struct {
		ID    int64
		Email string `gorm:"size:60"`
		Tag   string `gorm:"->;type:varchar(70) AS (CONCAT('a', email)) STORED;uniqueIndex"`
	}
	type Upper struct {
		Tag string `gorm:"->;type:varchar(70) AS (CONCAT('b', email)) STORED;uniqueIndex"`
	}
	onOne(t, func(t *testing.T, s site) {
		db := s.start(t, s.table(&User{}))
		m := db.Table("users").Migrator()
		check(t, m.AutoMigrate(&Lower{}))
		check(t, db.Create(&User{1, "kiwi"}).Error)
		check(t, m.AlterColumn(&Upper{}, "Tag"))
		check(t, db.First(&User{}, "tag = ?", "bkiwi").Error)
		wantNumber(t, db.Create(&User{2, "kiwi"}).Error, 1062)
	})
}

func TestIndexThatALateShardRefusesIsOnNone(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		db := s.migrated(t, users)
		check(t, db.Create([]User{{1, "kiwi"}, {3, "kiwi"}}).Error)
		wantNumber(t, db.AutoMigrate(&UniqueUser{}), 1062)
		equal(t, "indexes", s.fromShards(t, "SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = 'users_#'"), "PRIMARY PRIMARY")
		check(t, s.start(t, users).Create(&User{2, "kiwi"}).Error)
	})
}

func TestMigrationWithAPartialStruct(t *testing.T) {
	type Partial struct {
		Nick *string `gorm:"size:20;uniqueIndex"`
	}
	type Event struct{ Device int64 }
	onOne(t, func(t *testing.T, s site) {
		db := s.start(t, s.table(&User{}), shard.Table{Model: &Event{}, Shards: 2, Key: "device"})
		check(t, db.AutoMigrate(&User{}, &Event{}))
		check(t, db.Table("users").AutoMigrate(&Partial{}))
		check(t, db.Exec("INSERT INTO users (id, nick) VALUES (1, 'k')").Error)
		wantNumber(t, db.Exec("INSERT INTO users (id, nick) VALUES (2, 'k')").Error, 1062)

		wantMessage(t, db.Table("events").AutoMigrate(&Partial{}), "no primary key")
		equal(t, "the refused column", db.Migrator().HasColumn("events", "nick"), false)
	})
}
