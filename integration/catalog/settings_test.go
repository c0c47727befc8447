package catalog_test

import (
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// Both settings are global, as the plugin's own connections must meet them too.
func TestMigrationsUnderServerSettings(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		server := testdb.Own(t, d.Kind, "--log-bin=binlog", "--binlog-format=STATEMENT")
		fresh := func() site { return site{testdb.NewOn(t, server), testdb.NewOn(t, server)} }
		t.Run("binlog_format", func(t *testing.T) { testStatementBinlog(t, fresh()) })
		if d.Kind == devserver.MySQL {
			t.Run("invisible primary key", func(t *testing.T) { testInvisiblePrimaryKey(t, fresh()) })
		}
	})
}

func testStatementBinlog(t *testing.T, s site) {
	equal(t, "the setting", list(t, s.main.Direct, "SELECT CONCAT(@@log_bin + 0, @@binlog_format)")[0], "1STATEMENT")
	db := s.migrated(t, s.table(&User{}))
	check(t, db.Create([]User{{Email: "a"}, {Email: "b"}}).Error)
	check(t, db.AutoMigrate(&UniqueUser{}))
	wantNumber(t, db.Create(&User{Email: "a"}).Error, 1062)
	equal(t, "rows", s.fromShards(t, "SELECT email FROM users_#"), "b a")
	check(t, db.Transaction(func(tx *gorm.DB) error {
		var longest int // through a temporary table, while the rows are locked
		check(t, tx.Exec("UPDATE users SET email = CONCAT(email, 'x')").Error)
		check(t, tx.Raw("SELECT MAX(LENGTH(email)) FROM users WHERE id IN (1, 2)").Scan(&longest).Error)
		equal(t, "the longest", longest, 2)
		return nil
	}))
	check(t, db.Migrator().DropTable(&User{}))
}

func testInvisiblePrimaryKey(t *testing.T, s site) {
	type Event struct {
		Device int64
		Value  int
	}
	type Coded struct {
		Code string `gorm:"size:20;uniqueIndex"`
	}
	exec(t, s.main.Direct, "SET GLOBAL sql_generate_invisible_primary_key = ON")
	events := s.table(&Event{})
	events.Key = "device"
	db := s.migrated(t, events)
	equal(t, "keys", s.fromShards(t, "SELECT column_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = 'events_#'"), "my_row_id my_row_id")
	check(t, db.Create([]Event{{1, 10}, {2, 20}, {3, 30}, {4, 40}}).Error)

	db = s.migrated(t, events)
	check(t, db.Exec("DELETE FROM events ORDER BY value LIMIT 1").Error)
	check(t, db.Exec("UPDATE events SET value = value + 1 ORDER BY value DESC LIMIT 2").Error)
	var found []Event
	check(t, db.Order("value").Find(&found).Error)
	equal(t, "events", fmt.Sprint(found), "[{2 20} {3 31} {4 41}]")
	equal(t, "rows", s.fromShards(t, "SELECT value FROM events_#"), "20 41 31")
	wantMessage(t, db.Table("events").AutoMigrate(&Coded{}), "no primary key")
}
