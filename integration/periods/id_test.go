package periods_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// sameSlot has three days that are 1,024 apart, so their IDs carry the same period. Only the second has a shard of its own.
var sameSlot = []string{"2024-02-26", "2026-12-16", "2029-10-05"}

// withSameSlot returns a daily table on two servers that has a row on each of those days, with the servers' own connections.
func withSameSlot(t *testing.T, d *testdb.Database) (*gorm.DB, []Event, []*sql.DB) {
	t.Helper()
	second := testdb.New(t, d.Kind)
	db, err := tryStart(t, d.DSN+on("2026-12-15"), shard.Config{
		Servers: map[string]*sql.DB{"second": second.Open(t)},
		Tables:  []shard.Table{{Model: &Event{}, Key: "created_at", Rule: shard.Daily, On: []string{"main", "second"}}},
	})
	check(t, err)
	check(t, db.AutoMigrate(&Event{}))
	events := add(t, db, sameSlot...)
	for _, e := range events {
		equal(t, "the period in the ID of "+e.Kind, e.ID%1024, events[0].ID%1024)
	}
	return db, events, []*sql.DB{d.Direct, second.Direct}
}

func TestAStatementByIDStopsAtTheShardThatHasItsRow(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db, events, servers := withSameSlot(t, d)
		const own, all = "[20261216]", "[00000000 20261216 20261218_on]"
		const upToFirst = "[00000000 20261216]" // a write looks in one shard after the other
		for i, shards := range []string{all, own, all} {
			stored := events[i]
			for name, call := range map[string]func(*gorm.DB) *gorm.DB{
				"First": func(db *gorm.DB) *gorm.DB { return db.First(&Event{}, stored.ID) },
				"Find":  func(db *gorm.DB) *gorm.DB { return db.Find(&[]Event{}, "kind <> '' AND id = ?", fmt.Sprint(stored.ID)) },
				"FOR UPDATE": func(db *gorm.DB) *gorm.DB {
					return db.Clauses(clause.Locking{Strength: "UPDATE"}).Take(&Event{ID: stored.ID})
				},
				"Update":               func(db *gorm.DB) *gorm.DB { return db.Model(&stored).Update("kind", gorm.Expr("CONCAT(kind, '+')")) },
				"Update of its lookup": func(db *gorm.DB) *gorm.DB { return db.Model(&stored).Update("ref", fmt.Sprint("new", i)) },
			} {
				read := touched(t, db, func(db *gorm.DB) error {
					done := call(db)
					equal(t, name+" of "+sameSlot[i]+": the rows", done.RowsAffected, 1)
					return done.Error
				})
				if i == 0 && strings.HasPrefix(name, "Update") {
					equal(t, name+" of "+sameSlot[i], read, upToFirst)
				} else {
					equal(t, name+" of "+sameSlot[i], read, shards)
				}
			}
		}
		equal(t, "the rows", contents(t, servers...), "[00000000:2024-02-26+ 20261216:2026-12-16+ 20261218_on:2029-10-05+]")
		equal(t, "the lookup", entries(t, d.Direct), "[new0 new1 new2]")

		for i, shards := range []string{upToFirst, own, all} {
			equal(t, "Delete of "+sameSlot[i], touched(t, db, func(db *gorm.DB) error { return db.Delete(&Event{}, events[i].ID).Error }), shards)
			wantError(t, db.First(&Event{}, events[i].ID).Error, gorm.ErrRecordNotFound, "")
		}
		equal(t, "what is left", []any{contents(t, servers...), entries(t, d.Direct)}, "[[] []]")
	})
}

func TestOnlyOneRowEndsTheSearchByID(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db, events, _ := withSameSlot(t, d)
		check(t, db.AutoMigrate(&Account{}))
		check(t, db.Create(&Account{ID: 1}).Error)
		old, own := events[0].ID, events[1].ID
		for _, c := range []struct {
			query, want string
			args        []any
		}{
			{"SELECT COUNT(*) FROM events WHERE id = ?", "[1]", []any{old}},
			{"SELECT MAX(kind) FROM events WHERE id = ?", "[2024-02-26]", []any{old}},
			{"SELECT kind FROM events WHERE id = ? OR id = ? ORDER BY kind", "[2024-02-26 2026-12-16]", []any{old, own}},
			{"SELECT kind FROM events WHERE id IN (?, ?) ORDER BY kind", "[2024-02-26 2026-12-16]", []any{old, own}},
			{"SELECT kind FROM events WHERE id = ? AND created_at < '2025-01-01'", "[2024-02-26]", []any{old}},
			{"SELECT kind FROM events WHERE id = ? LIMIT 1 OFFSET 1", "[]", []any{own}},
			{"SELECT IFNULL(e.kind, 'none') FROM accounts a LEFT JOIN events e ON e.id = ?", "[2024-02-26]", []any{old}},
			{"SELECT (SELECT kind FROM events WHERE id = ?) FROM accounts", "[2024-02-26]", []any{old}},
			{"SELECT kind FROM events WHERE id = ? UNION ALL SELECT 'more' ORDER BY 1", "[2024-02-26 more]", []any{old}},
		} {
			equal(t, c.query, list(t, poolOf(t, db), c.query, c.args...), c.want)
		}
	})
}

func TestAnUpdateByIDThatChangesNothingFiresItsTriggerOnce(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db := migrated(t, d.DSN+on("2026-12-15"), monthly(&Event{}))
		stored := add(t, db, "2026-12-16")[0]
		run(t, d.Direct, "CREATE TABLE fired (n INT)", "CREATE TRIGGER counts BEFORE UPDATE ON events_202612 FOR EACH ROW INSERT INTO fired VALUES (1)")
		check(t, db.Exec("UPDATE events SET kind = kind WHERE id = ?", stored.ID).Error)
		equal(t, "the times that it fired", list(t, d.Direct, "SELECT COUNT(*) FROM fired"), "[1]")
	})
}

func TestAWriteByIDThatChangesNothingStaysOnItsServer(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		second := testdb.New(t, d.Kind)
		db, err := tryStart(t, d.DSN+on("2026-12-15"), shard.Config{
			OneServerWrites: true,
			Servers:         map[string]*sql.DB{"second": second.Open(t)},
			Tables:          []shard.Table{{Model: &owned{}, Key: "created_at", Rule: shard.Daily, On: []string{"main", "second"}}},
		})
		check(t, err)
		check(t, db.Exec("CREATE TABLE events (id BIGINT AUTO_INCREMENT PRIMARY KEY, kind VARCHAR(20), account_id BIGINT, created_at DATETIME(3))").Error)
		for _, date := range []string{"2026-12-15", "2026-12-16"} { // one on each server
			row := owned{Kind: "same", CreatedAt: day(date)}
			check(t, db.Create(&row).Error)
			check(t, db.Model(&row).Update("kind", "same").Error)
			check(t, db.Model(&row).Where("kind = 'other'").Update("kind", "new").Error)
			check(t, db.Delete(&row).Error)
			check(t, db.Delete(&row).Error)
		}
		equal(t, "the rows", contents(t, d.Direct, second.Direct), "[]")
	})
}
