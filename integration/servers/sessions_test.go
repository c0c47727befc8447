package servers_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	_ "time/tzdata"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/shard"
)

func testImplicitCommit(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	for _, statement := range []string{"COMMIT", "BEGIN", "LOCK TABLES gormshard_catalog READ"} {
		err := db.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, 3, -10), add(tx, 1, 10), tx.Exec(statement).Error) })
		equal(t, statement+" is refused", errors.Is(err, shard.ErrUnsupported), true)
	}
	equal(t, "changed balances", s.stored(t, "users", "SUM(balance <> 1000)"), 0)

	// On one server it commits, as on one table. Each later statement is then whole by itself.
	_ = db.Transaction(func(tx *gorm.DB) error {
		check(t, errors.Join(add(tx, 3, 1), tx.Exec("CREATE TABLE plain (id INT)").Error))
		equal(t, "a batch with a taken ID", serverError(tx.Create([]User{{ID: 12}, {ID: 13}, {ID: 5}}).Error), 1062)
		check(t, tx.Exec("UPDATE users SET balance = balance + 10").Error)
		return errUndo
	})
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 6061)
	equal(t, "users", s.stored(t, "users", "COUNT(*)"), 6)
}

func testLostLock(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	err := db.Transaction(func(tx *gorm.DB) error {
		check(t, errors.Join(tx.Clauses(clause.Locking{Strength: "UPDATE"}).First(&User{}, 1).Error, add(tx, 3, 1)))
		direct := s.databases["b"].Direct
		_, err := direct.Exec(fmt.Sprint("KILL ", number(t, direct, "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx WHERE trx_rows_locked > 0")))
		return err
	})
	equal(t, "the commit fails", err != nil, true)
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 6000)
}

func testSettings(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	check(t, db.Connection(func(conn *gorm.DB) error {
		conn = conn.Session(&gorm.Session{})
		for _, step := range []struct{ set, want string }{
			{"SET @old = @@foreign_key_checks, @zone = '+03:00', time_zone = '+01:00'", "[1 +01:00]"},
			{"SET foreign_key_checks = 0", "[0 +01:00]"},
			{"SET foreign_key_checks = @old", "[1 +01:00]"},
			{"SET @@session.time_zone = @zone, SESSION foreign_key_checks = 1 - 1", "[0 +03:00]"},
		} {
			check(t, conn.Exec(step.set).Error)
			var seen []string
			check(t, conn.Raw("SELECT DISTINCT CONCAT(@@foreign_key_checks + 0 + 0 * id, ' ', @@time_zone) FROM users").Scan(&seen).Error)
			equal(t, "after "+step.set, fmt.Sprint(seen), step.want)
		}
		equal(t, "SET TRANSACTION is refused", errors.Is(conn.Exec("SET TRANSACTION READ ONLY").Error, shard.ErrUnsupported), true)
		return nil
	}))
}

// No server would see a deadlock between these, so they must lock in one order.
func testLockOrder(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	var rivals sync.WaitGroup
	for _, statement := range []string{
		"SELECT * FROM users WHERE id IN (1, 3) ORDER BY id FOR UPDATE",
		"UPDATE users SET age = age + 1 WHERE id IN (1, 3)",
		"INSERT INTO users (id) VALUES (1), (3) ON DUPLICATE KEY UPDATE age = age + 1",
	} {
		rivals.Go(func() {
			for range 20 {
				if err := db.Transaction(func(tx *gorm.DB) error { return tx.Exec(statement).Error }); err != nil {
					t.Errorf("%s: %v", statement, err)
					return
				}
			}
		})
	}
	rivals.Wait()
}

func testAwkwardTimes(t *testing.T, s site) {
	config := s.config(t)
	config.Tables = []shard.Table{{Model: &Sample{}, Shards: shards, On: s.on()}}
	s.open(t, config)
	db, plugin, err := connect(s.databases["main"].DSN+"&loc=America%2FNew_York", config)
	check(t, err)
	defer plugin.Close()
	check(t, db.Exec("INSERT INTO samples (id, at) VALUES (1, '0001-01-01'), (2, '2024-03-10 01:30'), (3, '2024-03-10 02:30')").Error)
	var got string
	check(t, db.Raw("SELECT CONCAT_WS(' ', COUNT(DISTINCT at), YEAR(MIN(at)), HOUR(MAX(at))) FROM samples").Scan(&got).Error)
	equal(t, "distinct times, first year and last hour", got, "3 1 2")
}
