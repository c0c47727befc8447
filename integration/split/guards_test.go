package split_test

import (
	"fmt"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

type Parcel struct {
	gorm.Model
	Code string `gorm:"size:20;uniqueIndex"`
}

func TestAdoptShardsThatGORMMade(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		plain, err := gorm.Open(mysql.New(mysql.Config{Conn: d.Direct}))
		must(t, err)
		for _, name := range []string{"parcels", "parcels_0", "parcels_1"} {
			must(t, plain.Table(name).AutoMigrate(&Parcel{}))
		}
		run(t, d.Direct, "INSERT INTO parcels (id, code) VALUES (1, 'a')")
		admin := open(t, d, nil)
		_, err = admin.Adopt(t.Context(), "parcels", split.Options{Shards: 2})
		wantError(t, err, "has 1 rows and the shards only 0")

		run(t, d.Direct, "INSERT INTO parcels_1 SELECT * FROM parcels")
		_, err = admin.Adopt(t.Context(), d.Name+".parcels", split.Options{Shards: 2})
		must(t, err)
		db := application(t, d, nil, shard.Table{Model: &Parcel{}, Shards: 2})
		must(t, db.AutoMigrate(&Parcel{}))
		wantValue(t, d.Direct, "SELECT GROUP_CONCAT(index_name ORDER BY index_name) FROM information_schema.statistics "+
			"WHERE table_schema = DATABASE() AND table_name = 'parcels_1'", "idx_parcels_code,idx_parcels_deleted_at,PRIMARY")
		wantError(t, db.Create(&Parcel{Model: gorm.Model{ID: 2}, Code: "a"}).Error, "1062", "idx_parcels_code")
	})
}

func TestTablesInUseAreRefused(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 10)
		admin := open(t, d, nil)
		splitItems(t, admin, split.Options{Shards: 2})
		_, err := admin.Adopt(t.Context(), "items_", split.Options{Shards: 2})
		wantError(t, err, "a shard of items")
		for name, want := range map[string]string{"gormshard_catalog": "own tables", "items_retired": "old copy"} {
			_, err := admin.Split(t.Context(), name, split.Options{Shards: 2})
			wantError(t, err, want)
		}
		for name, want := range map[string]string{"Items": "there is items", "items_0": "a shard of items", "other.items": "no such table"} {
			_, err := admin.NextIDs(t.Context(), "counter", name, "", 1)
			wantError(t, err, want)
		}
		if ids, err := admin.NextIDs(t.Context(), "counter", d.Name+".items", "", 1); err != nil || ids[0] <= 10 {
			t.Errorf("got the IDs %v, %v", ids, err)
		}

		run(t, d.Direct, "CREATE TABLE items LIKE items_0")
		if verdict, err := admin.Verify(t.Context(), "items", split.Options{}); err != nil || len(verdict.Problems) != 1 || verdict.Problems[0].Kind != "plain table" {
			t.Errorf("verify gave %+v, %v", verdict, err)
		}
	})
}

func TestWayBackFromTheWrongKey(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 10)
		db, admin := application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2, Key: "owner"}), open(t, d, nil)
		run(t, d.Direct, "DELETE FROM gormshard_tables") // as under a program of the first release, which records nothing
		splitItems(t, admin, split.Options{Shards: 2})
		wantError(t, db.First(&Item{}, 3).Error, "Key is owner in the code")
		splitItems(t, admin, split.Options{Shards: 1})
		splitItems(t, admin, split.Options{Shards: 2, Key: "owner"})

		db, fresh := application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2, Key: "owner"}), Item{Owner: 5, Email: "fresh"}
		must(t, expect(db, Item{ID: 3, Owner: 21, Email: "seed-3"}))
		must(t, db.Create(&fresh).Error)
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items_g3_1 WHERE owner % 2 = 1", "6")
		wantValue(t, d.Direct, "SELECT id FROM items_g3_1 WHERE email = 'fresh'", fmt.Sprint(fresh.ID))
	})
}

type Box struct {
	ID    int64
	Items []Item `gorm:"foreignKey:Owner"`
}

func TestForeignKeysAreNoDrift(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db, err := gorm.Open(mysql.Open(d.DSN))
		must(t, err)
		plugin := shard.New(shard.Config{Tables: []shard.Table{{Model: &Box{}, Shards: 2}, {Model: &Item{}, Shards: 2, Key: "owner"}}})
		must(t, db.Use(plugin))
		defer plugin.Close()
		must(t, db.AutoMigrate(&Box{}, &Item{}))
		status, err := open(t, d, nil).Status(t.Context(), "items")
		must(t, err)
		for _, s := range status.Tables[0].Shards {
			if s.Problem != "" {
				t.Errorf("%s %s", s.Table, s.Problem)
			}
		}
	})
}
