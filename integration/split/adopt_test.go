package split_test

import (
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

func TestAdoptTablesMadeByHand(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		const shards = 10
		for i := range shards {
			run(t, d.Direct, fmt.Sprintf("CREATE TABLE items_%d (%s, UNIQUE KEY (email))", i, itemColumns),
				fmt.Sprintf("INSERT INTO items_%d VALUES (%d, 0, 'user-%[1]d', 0, 0)", i, 500+i))
		}
		admin := open(t, d, nil)
		adopt := func(shards int) error {
			_, err := admin.Adopt(t.Context(), "items", split.Options{Shards: shards})
			return err
		}
		wantError(t, adopt(8), "there is also items_8")
		wantError(t, adopt(12), "2 of its 12 shards are missing, first items_10")
		run(t, d.Direct, "INSERT INTO items_3 VALUES (14, 0, 'user-1', 0, 0)")
		wantError(t, adopt(shards), "row 14 of items_3 belongs in items_4")
		run(t, d.Direct, "UPDATE items_3 SET id = 13 WHERE id = 14")
		duplicate := adopt(shards)
		wantError(t, duplicate, "two shards hold the same (email)")
		wantHidden(t, duplicate, "user-1")
		run(t, d.Direct, "DELETE FROM items_3 WHERE id = 13")
		must(t, adopt(shards))
		must(t, adopt(shards))

		db := application(t, d, nil, shard.Table{Model: &Item{}, Shards: shards})
		must(t, expect(db, Item{ID: 507, Email: "user-7"}))
		wantError(t, db.Create(&Item{Email: "user-2"}).Error, "1062")
		fresh := Item{Email: "fresh"}
		must(t, db.Create(&fresh).Error)
		wantValue(t, d.Direct, fmt.Sprintf("SELECT id > 510 FROM items_%d WHERE email = 'fresh'", fresh.ID%shards), "1")
		splitItems(t, admin, split.Options{Shards: 2})
		must(t, expect(db, fresh))
	})
}

// Visit has a string key.
type Visit struct {
	ID   int64
	Site string `gorm:"type:varchar(32) COLLATE utf8mb4_bin"`
}

func TestAdoptTablesOfGormSharding(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		const snowflakeID = 1724551110456266752
		for _, name := range []string{"visits", "visits_0", "visits_1", "visits_2"} {
			run(t, d.Direct, "CREATE TABLE "+name+" (id BIGINT PRIMARY KEY, site VARCHAR(32) COLLATE utf8mb4_bin)")
		}
		named := fmt.Sprint("visits_", crc32.ChecksumIEEE([]byte("example.org"))%3)
		run(t, d.Direct, "INSERT INTO visits VALUES (1, 'stale')", fmt.Sprintf("INSERT INTO %s VALUES (%d, 'example.org')", named, snowflakeID),
			"INSERT INTO visits_0 VALUES (1, '30'), (2, '33')", "INSERT INTO visits_1 VALUES (3, '31'), (2, '34')",
			"CREATE TABLE gorm_sharding_visits_id_seq (id BIGINT)", fmt.Sprintf("INSERT INTO gorm_sharding_visits_id_seq VALUES (1), (%d)", snowflakeID+90_000))
		admin, options := open(t, d, nil), split.Options{Shards: 3, Key: "site", GormSharding: true}
		_, err := admin.Adopt(t.Context(), "visits", options)
		wantError(t, err, "2 is in visits_0 and in visits_1")
		run(t, d.Direct, "UPDATE visits_1 SET id = 4 WHERE id = 2")
		_, err = admin.Adopt(t.Context(), "visits", options)
		must(t, err)
		wantTables(t, d.Direct, "gorm_sharding_visits_id_seq visits_0 visits_1 visits_2 visits_retired")

		db := application(t, d, nil, shard.Table{Model: &Visit{}, Shards: 3, Key: "site", Rule: shard.Hash})
		var byID, bySite Visit
		must(t, db.First(&byID, snowflakeID).Error)
		must(t, db.First(&bySite, "site = ?", "34").Error)
		fresh := Visit{Site: "32"}
		if must(t, db.Create(&fresh).Error); byID.Site != "example.org" || bySite.ID != 4 || fresh.ID <= snowflakeID+90_000 {
			t.Errorf("read %+v and %+v, and created %+v", byID, bySite, fresh)
		}
		wantValue(t, d.Direct, "SELECT id FROM visits_2 WHERE site = '32'", fmt.Sprint(fresh.ID))
		if found, err := admin.LocateID(t.Context(), "visits", fmt.Sprint(snowflakeID)); err != nil || len(found) != 1 || found[0].Table != named {
			t.Errorf("located %+v, %v", found, err)
		}
	})
}
