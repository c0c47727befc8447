package plugin_test

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestKeyThatWouldChangeOnItsWayHasNoShard(t *testing.T) {
	type Visit struct {
		ID   int64
		City string `gorm:"type:varchar(20) CHARACTER SET latin1 COLLATE latin1_bin"`
	}
	table := shard.Table{Model: &Visit{}, Shards: shards, Key: "city", Rule: shard.Hash}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, table)
		check(t, s.db.Create(&[]Visit{{City: "Malmö"}, {City: "Oslo"}}).Error)
		wantError(t, s.db.Exec("INSERT IGNORE INTO visits (city) VALUES (?)", "Łódź").Error, shard.ErrNoKey, "character set")

		inLatin1 := use(t, connect(t, d.DSN+"&charset=latin1", gorm.Config{}), config(table))
		wantError(t, inLatin1.Create(&Visit{City: "Malmö"}).Error, shard.ErrNoKey, "latin1")
		check(t, inLatin1.Create(&Visit{City: "Bergen"}).Error)
		wantAffected(t, inLatin1.Find(&[]Visit{}, "city = ?", "Malm\xf6"), 1)
		wantAffected(t, inLatin1.Exec("DELETE FROM visits ORDER BY city DESC LIMIT 2"), 2)
		s.wantColumn(t, "SELECT city FROM visits_0 UNION SELECT city FROM visits_1 UNION SELECT city FROM visits_2 UNION SELECT city FROM visits_3", "Bergen")
	})
}
