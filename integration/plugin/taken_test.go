package plugin_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestTakenIDIsRecognisedWhateverTheRestOfTheKey(t *testing.T) {
	type Ticket struct {
		Tenant string `gorm:"primaryKey;type:varbinary(250)"`
		ID     int64  `gorm:"primaryKey;autoIncrement;index"`
		Note   string `gorm:"size:10"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Ticket{}, Shards: 1, Key: "tenant", Rule: shard.Hash, PlainIDs: true, IDs: new(idsource.Memory)})
		// The server cuts the long tenant short in its message, and the ID with it.
		for _, tenant := range []string{"ox", "o'x", "a-1'-'", strings.Repeat("long", 60)} {
			s.exec(t, "DELETE FROM tickets_0")
			first := Ticket{Tenant: tenant, Note: "first"}
			check(t, s.db.Create(&first).Error)
			next := Ticket{Tenant: tenant, Note: "next"}
			check(t, s.db.Transaction(func(tx *gorm.DB) error {
				check(t, tx.Take(&Ticket{}).Error) // a snapshot from before the squatter
				s.exec(t, "INSERT INTO tickets_0 VALUES (?, ?, 'squatter')", tenant, first.ID+1)
				return tx.Create(&next).Error
			}))
			s.wantColumn(t, "SELECT CONCAT(id, note) FROM tickets_0",
				fmt.Sprint(first.ID, "first"), fmt.Sprint(first.ID+1, "squatter"), fmt.Sprint(next.ID, "next"))
		}
	})
}

func TestClashOnAnotherIndexIsNotTakenForAnID(t *testing.T) {
	type Label struct {
		ID     int64
		UserID int64  `gorm:"uniqueIndex:once"`
		Text   string `gorm:"uniqueIndex:once;size:20"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		source := &brokenSource{id: 7}
		s := migrated(t, d, shard.Table{Model: &Label{}, Shards: 1, Key: "user_id", PlainIDs: true, IDs: source})
		s.exec(t, "INSERT INTO labels_0 VALUES (1, 7, 'PRIMARY')")
		wantServerError(t, s.db.Create(&Label{UserID: 7, Text: "PRIMARY"}).Error, 1062)
		wantEqual(t, "draws", source.draws.Load(), 1)
	})
}

func TestIDThatCarriesItsSlotRunsOut(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		check(t, s.db.Create(&User{ID: 1}).Error)
		const slots = 1024
		s.exec(t, "INSERT INTO orders_1 (id, user_id) VALUES (?, 1)", int64(math.MaxInt64-2*slots+2))
		last := Order{UserID: 1}
		check(t, s.db.Create(&last).Error)
		wantEqual(t, "the last ID", last.ID, math.MaxInt64-slots+2)

		err := s.db.Create(&Order{UserID: 1}).Error
		wantError(t, err, idsource.ErrExhausted, "orders")
		if err != nil && strings.Contains(err.Error(), "widen") {
			t.Errorf("BIGINT cannot be widened: %v", err)
		}
		s.wantColumn(t, "SELECT COUNT(*) FROM orders_1", "2")
	})
}
