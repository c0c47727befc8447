package servers_test

import (
	"database/sql"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

var errUndo = errors.New("undo")

func add(tx *gorm.DB, id, amount int64) error {
	return tx.Model(&User{ID: id}).Update("balance", gorm.Expr("balance + ?", amount)).Error
}

func serverError(err error) uint16 {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return server.Number
	}
	return 0
}

func testAtomicWrites(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	for _, db := range []*gorm.DB{db, db.Session(&gorm.Session{SkipDefaultTransaction: true}), db.Session(&gorm.Session{PrepareStmt: true})} {
		equal(t, "a batch with a taken ID", serverError(db.Create([]User{{ID: 12}, {ID: 13}, {ID: 14}, {ID: 5}}).Error), 1062)
		equal(t, "an update that overflows in the last shard", serverError(db.Exec("UPDATE users SET balance = IF(id = 5, 1e30, 1)").Error), 1264)
		equal(t, "a rollback", db.Transaction(func(tx *gorm.DB) error {
			return errors.Join(add(tx, 1, 1), add(tx, 2, 1), add(tx, 3, 1), errUndo)
		}).Error(), errUndo.Error())
		equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 6000)
		equal(t, "users", s.stored(t, "users", "COUNT(*)"), 6)
	}
	// A statement that fails takes back its own work only.
	check(t, db.Transaction(func(tx *gorm.DB) error {
		check(t, errors.Join(add(tx, 1, 1), add(tx, 2, 1)))
		equal(t, "a batch with a taken ID", serverError(tx.Create([]User{{ID: 12}, {ID: 13}, {ID: 14}, {ID: 5}}).Error), 1062)
		return nil
	}))
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 6002)
	equal(t, "users", s.stored(t, "users", "COUNT(*)"), 6)
	equal(t, "deleted", db.Exec("DELETE FROM users ORDER BY id DESC LIMIT 4").RowsAffected, 4)
	equal(t, "IDs left", s.stored(t, "users", "SUM(id)"), 3)
}

func testSavepoints(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	check(t, db.Transaction(func(tx *gorm.DB) error {
		check(t, add(tx, 1, 1))
		_ = tx.Transaction(func(tx *gorm.DB) error { // two servers join after the savepoint
			check(t, errors.Join(add(tx, 1, 10), add(tx, 2, 10), add(tx, 3, 10)))
			return errUndo
		})
		return tx.Transaction(func(tx *gorm.DB) error { return add(tx, 2, 100) })
	}))
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 6101)
}

func testIsolation(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	total := func(tx *gorm.DB) (sum int64) {
		check(t, tx.Model(&User{}).Select("SUM(balance)").Scan(&sum).Error)
		return sum
	}
	for level, want := range map[sql.IsolationLevel]int64{sql.LevelReadCommitted: 6, sql.LevelRepeatableRead: 0, sql.LevelDefault: 0} {
		check(t, db.Transaction(func(tx *gorm.DB) error {
			before := total(tx)
			check(t, db.Exec("UPDATE users SET balance = balance + 1").Error)
			equal(t, "change seen at "+level.String(), total(tx)-before, want)
			return nil
		}, &sql.TxOptions{Isolation: level}))
	}
	err := db.Transaction(func(tx *gorm.DB) error { return errors.Join(tx.First(&User{}, 1).Error, add(tx, 2, 1)) }, &sql.TxOptions{ReadOnly: true})
	equal(t, "a write in a read-only transaction", serverError(err), 1792)
}

func (s site) xaStarts(t *testing.T) (n int64) {
	for _, d := range s.databases {
		var name string
		var count int64
		check(t, d.Direct.QueryRow("SHOW GLOBAL STATUS LIKE 'Com_xa_start'").Scan(&name, &count))
		n += count
	}
	return n
}

func testNoXAOnOneServer(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 12)
	before := s.xaStarts(t)
	for id := int64(1); id <= 3; id++ {
		check(t, db.Transaction(func(tx *gorm.DB) error {
			return errors.Join(add(tx, id, 1), add(tx, id+3, 1), tx.Create(&Order{UserID: id}).Error)
		}))
	}
	equal(t, "XA STARTs on one server", s.xaStarts(t)-before, 0)
	check(t, db.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, 1, 1), add(tx, 2, 1)) }))
	equal(t, "XA STARTs on two servers", s.xaStarts(t)-before, 1)
}

func testOneServerWrites(t *testing.T, s site) {
	seedUsers(t, s.open(t, s.config(t)), 6)
	config := s.config(t)
	config.OneServerWrites = true
	db := s.open(t, config)
	for _, err := range []error{
		db.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, 1, 1), add(tx, 2, 1)) }),
		db.Exec("UPDATE users SET balance = 0").Error,
		db.Create([]User{{ID: 7, Balance: 1}, {ID: 8, Balance: 1}}).Error,
	} {
		if !errors.Is(err, shard.ErrUnsupported) || !strings.Contains(err.Error(), "OneServerWrites") {
			t.Errorf("got %v, want a refusal that names the option", err)
		}
	}
	check(t, db.Transaction(func(tx *gorm.DB) error { return errors.Join(tx.First(&User{}, 2).Error, add(tx, 1, 1), add(tx, 4, 1)) }))
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 6002)
}

// After a deadlock the server has ended its branch, so later statements would commit by themselves.
func testDeadlock(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 12)
	var holding, done sync.WaitGroup
	holding.Add(2)
	errs := make([]error, 2)
	for i, ids := range [][]int64{{3, 1, 4, 7}, {6, 4, 1, 10}} {
		done.Go(func() {
			errs[i] = db.Transaction(func(tx *gorm.DB) error {
				_, _ = add(tx, ids[0], 1), add(tx, ids[1], 1)
				holding.Done()
				holding.Wait()
				_, _ = add(tx, ids[2], 1), add(tx, ids[3], 1) // a careless caller
				return nil
			})
		})
	}
	done.Wait()
	equal(t, "the victim's error", serverError(errors.Join(errs...)), 1213)
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 12_004)
}

func testRecovery(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	foreign := s.databases["b"].Open(t)
	foreign.SetMaxOpenConns(1)
	for _, statement := range []string{"CREATE TABLE theirs (id INT PRIMARY KEY)", "XA START 'theirs'", "INSERT INTO theirs VALUES (1)", "XA END 'theirs'", "XA PREPARE 'theirs'"} {
		_, err := foreign.Exec(statement)
		check(t, err)
	}
	check(t, foreign.Close())
	time.Sleep(3 * time.Second) // recovery would settle a branch of its own by now
	eventually(t, "the decisions are pruned", func() bool {
		return number(t, s.databases["main"].Direct, "SELECT COUNT(*) FROM gormshard_decisions") == 0
	})
	equal(t, "prepared branches", s.prepared(t), 1)
	_, err := s.databases["b"].Direct.Exec("XA ROLLBACK 'theirs'")
	check(t, err)
}
