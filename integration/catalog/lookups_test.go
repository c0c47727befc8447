package catalog_test

import (
	"errors"
	"strings"
	"testing"
)

type UniqueUser struct {
	ID    int64
	Email string `gorm:"size:60;uniqueIndex"`
}

type WideUser struct {
	ID    int64
	Email string `gorm:"size:120;uniqueIndex"`
}

type ExactUser struct {
	ID    int64
	Email string `gorm:"type:varchar(60) COLLATE utf8mb4_bin;uniqueIndex"`
}

// OnlyID leaves every other column and index as it is.
type OnlyID struct{ ID int64 }

func (UniqueUser) TableName() string { return "users" }
func (WideUser) TableName() string   { return "users" }
func (ExactUser) TableName() string  { return "users" }
func (OnlyID) TableName() string     { return "users" }

func (s site) lookups(t *testing.T) []string {
	return list(t, s.main.Direct, `SHOW TABLES LIKE 'gormshard\_unique\_%'`)
}

func TestIndexChangedOnThePhysicalTables(t *testing.T) {
	const taken, free = 1062, 0
	for name, c := range map[string]struct {
		model        any
		alter, email string
		want         uint16
	}{
		"added":           {&User{}, "ADD UNIQUE INDEX idx_users_email (email)", "kiwi", taken},
		"dropped":         {&UniqueUser{}, "DROP INDEX idx_users_email", "kiwi", free},
		"longer":          {&UniqueUser{}, "MODIFY email varchar(120)", strings.Repeat("k", 100), free},
		"with a column":   {&UniqueUser{}, "ADD n int, DROP INDEX idx_users_email, ADD UNIQUE INDEX idx_users_email (email, n)", "kiwi", free},
		"with the key":    {&UniqueUser{}, "DROP INDEX idx_users_email, ADD UNIQUE INDEX idx_users_email (email, id)", "kiwi", free},
		"on a prefix":     {&UniqueUser{}, "DROP INDEX idx_users_email, ADD UNIQUE INDEX idx_users_email (email(2))", "kilo", taken},
		"other collation": {&ExactUser{}, "MODIFY email varchar(60) COLLATE utf8mb4_general_ci", "KIWI", taken},
	} {
		t.Run(name, func(t *testing.T) {
			onTwo(t, func(t *testing.T, s site) {
				users := s.table(c.model)
				check(t, s.migrated(t, users).Create(&User{1, "kiwi"}).Error)
				s.onShards(t, "ALTER TABLE users_# "+c.alter)

				db := s.start(t, users)
				if name == "added" {
					writesRefused(t, db, "idx_users_email", "AutoMigrate")
				} else {
					usersRefused(t, db, "idx_users_email", "AutoMigrate")
				}
				s.notesWork(t, db)
				check(t, db.AutoMigrate(&OnlyID{}))
				if err := db.Create(&User{2, c.email}).Error; c.want == free {
					check(t, err)
				} else {
					wantNumber(t, err, c.want)
				}
			})
		})
	}
}

func TestRunningProcessNoticesAnIndexWithoutALookup(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		db := s.migrated(t, users)
		check(t, db.Create([]User{{1, "kiwi"}, {2, "kiwi"}}).Error)
		s.onShards(t, "ALTER TABLE users_# ADD UNIQUE INDEX idx_users_email (email)")
		eventually(t, "the process notices", func() bool { return db.Exec("UPDATE users SET email = email").Error != nil })
		writesRefused(t, db, "no lookup", "UniquePerShard")

		lax := users
		lax.UniquePerShard = true
		check(t, s.start(t, lax).Create(&User{3, "lime"}).Error)

		other := s.start(t, users)
		err := other.AutoMigrate(&UniqueUser{})
		wantNumber(t, err, 1062)
		writesRefused(t, other, "no lookup")
		check(t, other.Delete(&User{ID: 2}).Error)
		check(t, other.AutoMigrate(&UniqueUser{}))
		wantNumber(t, db.Create(&User{2, "kiwi"}).Error, 1062)
	})
}

func TestIndexOnSomeShardsOnly(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		running := s.migrated(t, users)
		exec(t, s.main.Direct, "ALTER TABLE users_0 ADD UNIQUE INDEX idx_users_email (email)") // as an interrupted migration leaves it
		check(t, running.Create(&User{1, "kiwi"}).Error)

		db := s.start(t, users)
		writesRefused(t, db, "users_0", "users_1", "finish the migration")
		wantMessage(t, db.AutoMigrate(&OnlyID{}), "users_0", "users_1")
		check(t, db.AutoMigrate(&UniqueUser{}))
		wantNumber(t, db.Create(&User{2, "kiwi"}).Error, 1062)
	})
}

func TestLookupThatIsNotWhole(t *testing.T) {
	for name, damage := range map[string][]string{
		"dropped":     {"DROP TABLE #"},
		"altered":     {"ALTER TABLE # MODIFY email varchar(60) COLLATE utf8mb4_bin NOT NULL"},
		"MyISAM":      {"ALTER TABLE # ENGINE=MyISAM"},
		"half filled": {"DELETE FROM #", `UPDATE gormshard_catalog SET layout = REPLACE(layout, '"ready":true', '"ready":false')`},
	} {
		t.Run(name, func(t *testing.T) {
			onOne(t, func(t *testing.T, s site) {
				users := s.table(&UniqueUser{})
				running := s.migrated(t, users)
				check(t, running.Create(&User{1, "kiwi"}).Error)
				for _, statement := range damage {
					exec(t, s.main.Direct, strings.Replace(statement, "#", s.lookups(t)[0], 1))
				}
				if name == "dropped" {
					wantMessage(t, running.Create(&User{2, "lime"}).Error, "idx_users_email", "AutoMigrate")
				}
				wantMessage(t, errors.New(s.verified(t)), "idx_users_email", "AutoMigrate")
				db := s.start(t, users)
				if name == "half filled" {
					writesRefused(t, db, "idx_users_email", "AutoMigrate")
				} else {
					usersRefused(t, db, "idx_users_email", "AutoMigrate")
				}
				check(t, db.AutoMigrate(users.Model))
				wantNumber(t, db.Create(&User{2, "KIWI"}).Error, 1062)
			})
		})
	}
}

func TestProcessStartsDuringAMigration(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		db := s.migrated(t, users)
		migrated := make(chan error, 1)
		go func() { migrated <- db.AutoMigrate(&UniqueUser{}) }()
		eventually(t, "the lookup exists", func() bool { return len(s.lookups(t)) > 0 })
		check(t, s.start(t, users).Create(&User{1, "kiwi"}).Error)
		check(t, <-migrated)
		wantNumber(t, db.Create(&User{2, "kiwi"}).Error, 1062)
	})
}

func TestLockedEntryWithoutARowIsNoDuplicate(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		s.main.DSN += "&innodb_lock_wait_timeout=1"
		db := s.migrated(t, s.table(&UniqueUser{}))
		check(t, db.Create(&User{1, "kiwi"}).Error)
		exec(t, s.main.Direct, "DELETE FROM users_1")
		rival, err := s.main.Direct.BeginTx(t.Context(), nil)
		check(t, err)
		var email string
		check(t, rival.QueryRow("SELECT email FROM "+s.lookups(t)[0]+" LOCK IN SHARE MODE").Scan(&email))
		wantNumber(t, db.Create(&User{2, "kiwi"}).Error, 1205)
		check(t, rival.Rollback())
		check(t, db.Create(&User{2, "kiwi"}).Error)
	})
}

func TestStoredRowWithoutAKey(t *testing.T) {
	type Order struct {
		ID     int64
		UserID *int64
		Code   string `gorm:"size:20"`
	}
	type Coded struct {
		Code string `gorm:"size:20;uniqueIndex"`
	}
	onOne(t, func(t *testing.T, s site) {
		orders := s.table(&Order{})
		orders.Key = "user_id"
		db := s.migrated(t, orders)
		exec(t, s.main.Direct, "INSERT INTO orders_1 VALUES (1, NULL, 'secret')")
		wantMessage(t, db.Exec("DELETE FROM orders ORDER BY code LIMIT 1").Error, "user_id")
		wantMessage(t, db.Table("orders").AutoMigrate(&Coded{}), "user_id", "NULL", "physical tables")
		equal(t, "entries", len(list(t, s.main.Direct, "SELECT code FROM "+s.lookups(t)[0])), 0)

		exec(t, s.main.Direct, "UPDATE orders_1 SET user_id = 1")
		check(t, db.Table("orders").AutoMigrate(&Coded{}))
		check(t, db.First(&Order{}, "code = 'secret'").Error)
	})
}
