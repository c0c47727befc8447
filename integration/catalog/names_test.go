package catalog_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/gormshard/gormshard/shard"
)

// GORM takes a doubled backtick for an escape, so the server's names have one.
type Tick struct {
	ID   int64  `gorm:"primaryKey"`
	Name string `gorm:"size:20;uniqueIndex"`
}

func (Tick) TableName() string { return "ti``ck" }

type Tock struct {
	ID  int64
	Key int64 "gorm:\"column:k``ey\""
}

func TestDoubledBacktickInNames(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		tocks := s.table(&Tock{})
		tocks.Key = "k``ey"
		db := s.start(t, s.table(&Tick{}), tocks)
		check(t, db.AutoMigrate(&Tick{}, &Tock{}))

		ticks := []Tick{{Name: "a"}, {Name: "b"}}
		check(t, db.Create(&ticks).Error)
		wantNumber(t, db.Create(&Tick{ID: 100, Name: "a"}).Error, 1062)
		equal(t, "ticks", s.fromShards(t, "SELECT CONCAT(id, name) FROM `ti``ck_#`"), fmt.Sprint(ticks[1].ID, "b ", ticks[0].ID, "a"))
		equal(t, "HasTable", db.Migrator().HasTable(&Tick{}), true)

		tock := Tock{Key: 7}
		check(t, db.Create(&tock).Error)
		equal(t, "tocks", fmt.Sprint(list(t, s.second.Direct, "SELECT id FROM tocks_1 WHERE `k``ey` = 7")), fmt.Sprint([]int64{tock.ID}))
		check(t, db.First(&Tock{}, tock.ID).Error)
		if err := db.Migrator().DropColumn(&Tock{}, "Key"); !errors.Is(err, shard.ErrUnsupported) {
			t.Errorf("dropping the key: %v", err)
		}
		check(t, db.Migrator().DropTable(&Tick{}))
		equal(t, "tables", s.fromShards(t, "SHOW TABLES LIKE 'ti%'"), "")
	})
}
