package vitess_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/shard"
)

func spread() *[]User { return &[]User{{Name: "x"}, {Name: "x"}, {Name: "x"}, {Name: "x"}} }

func TestWritesOnSeveralShardsUseTwoPhaseCommit(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	check(t, db.Create(spread()).Error)
	check(t, db.Exec(s.sql("UPDATE #users SET visits = 1")).Error)
	equal(t, "rows", s.inShards("SELECT SUM(visits) FROM #users"), [][]string{{"2"}, {"2"}})
	check(t, db.Transaction(func(tx *gorm.DB) error {
		var mode string
		check(t, tx.Raw("SELECT @@transaction_mode").Scan(&mode).Error)
		equal(t, "the mode", mode, "TWOPC")
		return nil
	}))
}

func TestWithoutTwoPhaseCommit(t *testing.T) {
	s := newSite(t, 4)
	db := s.migrated()
	refused(t, db.Create(spread()).Error, shard.ErrUnsupported, "no two-phase commit")
	users := createUsers(t, db, "ann", "bob")
	refused(t, db.Exec(s.sql("UPDATE #users SET visits = 1")).Error, shard.ErrUnsupported, "no two-phase commit")

	tx := db.Begin()
	check(t, tx.Model(&users[0]).Update("visits", 1).Error)
	refused(t, tx.Model(&users[1]).Update("visits", 1).Error, shard.ErrUnsupported, "no two-phase commit")
	refused(t, tx.Create(&Country{}).Error, nil, "transaction is lost") // Vitess would commit it at once
	refused(t, tx.Commit().Error, nil, "transaction is lost")
	s.expect("SELECT CONCAT(name, visits) FROM #users", "ann0", "bob0")
	s.expect("SELECT id FROM #countries")

	check(t, db.Transaction(func(tx *gorm.DB) error { // it may read every shard
		return errors.Join(tx.Find(&[]User{}).Error, tx.Model(&users[0]).Update("visits", 2).Error)
	}))
	check(t, s.open("&transaction_mode=%27multi%27", shop...).Create(spread()).Error)
	s.expect("SELECT CONCAT(name, visits) FROM #users", "ann2", "bob0", "x0", "x0", "x0", "x0")
}

func TestOnlyTheFailedPartIsUndone(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	taken := createUsers(t, db, "ann")[0]
	check(t, db.Transaction(func(tx *gorm.DB) error {
		duplicate(t, tx.Transaction(func(tx *gorm.DB) error {
			createUsers(t, tx, "nested")
			return tx.Create(&User{Email: taken.Email}).Error
		}))
		createUsers(t, tx, "before")
		duplicate(t, tx.Create(&[]User{{Name: "first", Email: new("first@x")}, {Email: taken.Email}}).Error)
		duplicate(t, tx.Create(&[]User{{ID: taken.ID + 1001, Name: "first"}, {ID: taken.ID}}).Error)
		createUsers(t, tx, "after")
		return nil
	}))
	check(t, db.Transaction(func(tx *gorm.DB) error { // the failure is the first thing that reaches a shard
		duplicate(t, tx.Transaction(func(tx *gorm.DB) error { return tx.Create(&User{ID: taken.ID}).Error }))
		createUsers(t, tx, "nested", "first")
		return nil
	}))
	s.expect("SELECT name FROM #users", "ann", "before", "after", "nested", "first")
}

// Vitess reads a lookup in a transaction apart from the caller's, and for a write in one that does not see the caller's new entries.
func TestATransactionSeesItsOwnRows(t *testing.T) {
	s := newSite(t, 4)
	db := s.migrated()
	affects := func(result *gorm.DB) {
		t.Helper()
		check(t, result.Error)
		equal(t, "affected rows", result.RowsAffected, 1)
	}
	check(t, db.Transaction(func(tx *gorm.DB) error {
		ticket := Ticket{Tenant: "acme"}
		affects(tx.Create(&ticket))
		affects(tx.Model(&ticket).Update("title", "one"))
		affects(tx.Model(&Ticket{}).Where("id IN ?", []int64{ticket.ID, 5}).Update("title", "two"))
		affects(tx.Clauses(clause.Locking{Strength: "UPDATE"}).Find(&Ticket{}, ticket.ID))
		return nil
	}))
	s.expect("SELECT title FROM #tickets", "two")
	check(t, db.Transaction(func(tx *gorm.DB) error {
		user := createUsers(t, tx, "ann")[0]
		affects(tx.Model(&User{}).Where("email = ?", "ann@x").Update("visits", 1))
		order := Order{UserID: user.ID}
		affects(tx.Create(&order))
		affects(tx.Model(&order).Update("total", 1))
		affects(tx.Delete(&order))
		user.Visits = 2
		affects(tx.Save(&user))
		return nil
	}))
	s.expect("SELECT visits FROM #users", "2")

	check(t, db.Transaction(func(tx *gorm.DB) error { // and rows that are newer than its snapshot
		equal(t, "rows at first", tx.Find(&User{}, "email = ?", "bob@x").RowsAffected, 0)
		createUsers(t, db, "bob")
		affects(tx.Model(&User{}).Where("email = ?", "bob@x").Update("visits", 7))
		return nil
	}))
	s.expect("SELECT visits FROM #users", "2", "7")
}

func TestTakingAndFreeingOneValueIsRefused(t *testing.T) {
	s := newSite(t, 2)
	db := s.migrated()
	ann := createUsers(t, db, "ann")[0]
	err := db.Transaction(func(tx *gorm.DB) error {
		check(t, tx.Delete(&ann).Error)
		check(t, tx.Create(&User{Name: "other", Email: new("other@x")}).Error)
		return tx.Create(&User{Name: "again", Email: ann.Email}).Error
	})
	refused(t, err, shard.ErrUnsupported, "both take and free")
	s.expect("SELECT CONCAT(id, name) FROM #users", fmt.Sprint(ann.ID, "ann"))
}

func TestATransactionsLevelEndsWithIt(t *testing.T) {
	s := newSite(t, 2)
	check(t, s.migrated().Connection(func(conn *gorm.DB) error {
		conn = conn.Session(&gorm.Session{})
		level := func(db *gorm.DB) (name string) {
			check(t, db.Raw("SELECT @@transaction_isolation").Scan(&name).Error)
			return name
		}
		check(t, conn.Create(&Country{}).Error)
		check(t, conn.Transaction(func(tx *gorm.DB) error {
			equal(t, "inside", level(tx), "SERIALIZABLE")
			return tx.Create(spread()).Error
		}, &sql.TxOptions{Isolation: sql.LevelSerializable}))
		equal(t, "afterwards", level(conn), "REPEATABLE-READ")
		return conn.Create(spread()).Error
	}))
	s.expect("SELECT COUNT(*) FROM #users", "4", "4")
}
