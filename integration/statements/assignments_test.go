package statements_test

import (
	"errors"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

type Shop struct {
	ID   int64
	Name string `gorm:"size:20"`
}

type Ware struct {
	ID     int64
	ShopID int64
	Shop   *Shop
	Title  string `gorm:"size:20"`
}

func TestUpdateWithALoadedAssociation(t *testing.T) {
	for _, key := range []string{"shop_id", "id"} {
		t.Run("keyed by "+key, func(t *testing.T) {
			eachTwin(t, []shard.Table{{Model: &Shop{}}, {Model: &Ware{}, Key: key, PlainIDs: true}}, func(t *testing.T, w twin) {
				w.exec(t, "INSERT INTO shops VALUES (1, 'one'), (2, 'two')")
				w.exec(t, "INSERT INTO wares (id, shop_id, title) VALUES (7, 1, 'old'), (8, 1, 'old')")
				// GORM puts shop_id = <the loaded shop's ID> before the title.
				retitle := func(db *gorm.DB, change func(*Ware), conditions ...any) error {
					var ware Ware
					check(t, db.Preload("Shop").First(&ware, 7).Error)
					change(&ware)
					tx := db.Model(&ware)
					if len(conditions) > 0 {
						tx = tx.Where(conditions[0])
					}
					return tx.Update("title", db.Model(&Shop{}).Select("CONCAT(name, LENGTH(wares.title))").Where("shops.id = wares.shop_id")).Error
				}
				keep, move := func(*Ware) {}, func(ware *Ware) { ware.Shop = &Shop{ID: 2, Name: "two"} }
				const joined = "shop_id IN (SELECT id FROM shops)"
				for _, db := range w.sides() {
					check(t, retitle(db, keep))
					check(t, retitle(db, keep, joined))
				}
				w.sameStored(t, "wares", "*")
				if key != "id" {
					return
				}
				if err := retitle(w.sharded, move, joined); !errors.Is(err, shard.ErrUnsupported) {
					t.Errorf("where the server's plan decides which shop is read: got %v, want a refusal", err)
				}
				w.sameStored(t, "wares", "*")
				for _, db := range w.sides() {
					check(t, retitle(db, move, "shop_id = 1"))
				}
				w.sameStored(t, "wares", "*")
				w.same(t, "SELECT title FROM wares ORDER BY id")
			})
		})
	}
}

func TestSubqueryOfAPlainTablesUpdateReadsTheNewValue(t *testing.T) {
	eachTwin(t, []shard.Table{{Model: &Shop{}}, {Model: &Ware{}, Shards: -1}}, func(t *testing.T, w twin) {
		w.exec(t, "INSERT INTO shops VALUES (1, 'one'), (2, 'two')")
		w.exec(t, "INSERT INTO wares (id, shop_id) VALUES (7, 2)")
		w.exec(t, "UPDATE wares SET shop_id = 1, title = (SELECT name FROM shops WHERE shops.id = wares.shop_id) WHERE shop_id = 2")
		w.same(t, "SELECT * FROM wares")
	})
}
