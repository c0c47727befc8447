package plugin_test

import (
	"database/sql"
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

type Login struct {
	Token string `gorm:"primaryKey;type:varchar(20) COLLATE utf8mb4_bin"`
	Uses  int
}

type Event struct {
	ID     int64
	Device *int64
}

func TestTablesWithTheirOwnRulesCountsAndSources(t *testing.T) {
	type Setting struct{ ID int64 }
	type Like struct {
		PostID int32 `gorm:"primaryKey;autoIncrement:false"`
		UserID int32 `gorm:"primaryKey;autoIncrement:false"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		own := new(idsource.Memory)
		check(t, own.AdvancePast(t.Context(), "settings", 700))
		s := migrated(t, d,
			shard.Table{Model: &Setting{}, Shards: 1, IDs: own},
			shard.Table{Model: &Login{}, Shards: shards, Rule: shard.Hash},
			shard.Table{Model: &Event{}, Shards: shards, Key: "Device", Rule: shard.Hash, PlainIDs: true},
			shard.Table{Model: &Like{}, Shards: 3, Key: "`user_id`"})
		var events []Event
		var logins []Login
		for i := range int64(12) {
			events, logins = append(events, Event{Device: new(i * 1024)}), append(logins, Login{Token: fmt.Sprint("Tök", i)})
		}
		create := func(tx *gorm.DB) {
			for _, rows := range []any{&Setting{}, logins, events, []Like{{1, 4}, {1, 5}, {2, 0}}} {
				check(t, tx.Create(rows).Error)
			}
		}
		check(t, s.db.Transaction(func(tx *gorm.DB) error { create(tx); return nil }))

		s.wantColumn(t, "SELECT id FROM settings_0", "701")
		for i, want := range []string{"0", "4", "5"} {
			s.wantColumn(t, fmt.Sprint("SELECT user_id FROM likes_", i), want)
		}
		// The server's own CRC32 is the reference.
		for table, key := range map[string]string{"logins": "token", "events": "device"} {
			places, used := s.stored(t, table, "CRC32("+key+") % 4"), map[byte]bool{}
			wantEqual(t, table, len(places), 12)
			for _, place := range places {
				wantEqual(t, "the shard of a row of "+table, place[:1], place[2:])
				used[place[0]] = true
			}
			wantEqual(t, "shards of "+table+" in use", len(used) > 2, true)
		}
		for i, event := range events {
			wantEqual(t, "a plain ID", event.ID, int64(i+1))
			check(t, s.db.First(&Event{}, event.ID).Error)
			check(t, s.db.First(&Event{}, "device = ?", event.Device).Error)
			check(t, s.db.First(&Login{}, "token = ?", logins[i].Token+" ").Error) // PAD SPACE
		}
		wantError(t, s.db.First(&Login{}, "token = ?", "tök1").Error, gorm.ErrRecordNotFound)
		wantServerError(t, s.db.Create(&Login{Token: "Tök1 "}).Error, 1062)
		wantServerError(t, s.db.Create(&Like{1, 4}).Error, 1062)
	})
}

func TestMostShards(t *testing.T) {
	type Dot struct{ ID, Size int64 }
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Dot{}, Shards: 1024})
		dots := make([]Dot, 1030)
		check(t, s.db.Create(&dots).Error)
		s.wantColumn(t, "SELECT id FROM dots_0000", "1024")
		s.wantColumn(t, "SELECT id FROM dots_0001", "1", "1025")
		s.wantColumn(t, "SELECT id FROM dots_1023", "1023")
		var count int64
		check(t, s.db.Model(&Dot{}).Count(&count).Error)
		wantEqual(t, "rows", count, 1030)
		var last Dot
		check(t, s.db.Last(&last).Error)
		wantEqual(t, "the last row", last, dots[1029])
	})
}

func TestIDCarriesItsKeysSlot(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		check(t, s.db.Create([]User{{ID: 7}, {ID: 2050}}).Error)
		orders := []Order{{UserID: 7}, {UserID: 2050}, {ID: 90*1024 + 7, UserID: 7}}
		check(t, s.db.Create(&orders).Error)
		later := Order{UserID: 2050}
		check(t, s.db.Create(&later).Error)
		wantEqual(t, "a later ID passes an own one", later.ID > orders[2].ID, true)
		for _, order := range append(orders, later) {
			wantEqual(t, "the ID's slot", order.ID%1024, order.UserID%1024)
		}
		wantError(t, s.db.Create(&Order{ID: 5, UserID: 7}).Error, shard.ErrUnsupported, "orders", "PlainIDs")
		s.wantOrders(t, append(orders, later)...)
	})
}

func TestRowWithoutAKeyIsRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Event{}, Shards: shards, Key: "device"})
		events := []Event{{Device: new(int64(1))}, {}}
		for _, refused := range []*gorm.DB{
			s.db.Create(&Event{}),
			s.db.Create(&events),
			s.db.Omit("Device").Create(&events[0]),
			s.db.Model(&Event{}).Create(map[string]any{"device": sql.NullInt64{}}),
			s.db.Exec("INSERT INTO events () VALUES ()"),
			s.db.Exec("INSERT INTO events (device) VALUES (1), (NULL)"),
			s.db.Exec("INSERT INTO events (device) VALUES (?)", "seven"),
		} {
			wantError(t, refused.Error, shard.ErrNoKey, "events", "device")
		}
		wantEqual(t, "the ID", events[0].ID, 0)
		wantSet(t, "events", s.stored(t, "events", "id"), nil)
	})
}

func TestRowCannotMove(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		users := []User{{ID: 7, Orders: []Order{{Total: 1}}}, {ID: 9}}
		check(t, s.db.Create(&users).Error)
		order := users[0].Orders[0]
		moved := Order{ID: order.ID, UserID: 9, Total: 2}
		for i, refused := range []*gorm.DB{
			s.db.Save(&moved),
			s.db.Save([]Order{moved}),
			s.db.Model(&Order{ID: order.ID}).Update("user_id", 9),
			s.db.Model(&Order{ID: order.ID}).Update("user_id", nil),
			s.db.Model(&Order{}).Where("total = 1").Updates(map[string]any{"total": 2, "user_id": 9}),
			s.db.Model(&Order{}).Where("user_id = 7").UpdateColumn("user_id", gorm.Expr("user_id + 2")),
			s.db.Exec("UPDATE users SET id = 10 WHERE id = 9"),
		} {
			t.Run(fmt.Sprint(i), func(t *testing.T) { wantError(t, refused.Error, shard.ErrKeyChange) })
		}
		wantError(t, s.db.Model(&users[1]).Association("Orders").Append(&Order{ID: order.ID}), shard.ErrKeyChange, "orders")
		wantError(t, s.db.Exec("ALTER TABLE users RENAME TO people").Error, shard.ErrUnsupported, "users", "INSERT .. SELECT")
		s.wantUsers(t, users...)
		s.wantOrders(t, order)
	})
}
