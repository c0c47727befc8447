package servers_test

import (
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"
)

// deadlockAround has each of some processes lock one user, and then the next one's. One of them must give way.
func deadlockAround(t *testing.T, s site, processes ...*gorm.DB) {
	seedUsers(t, processes[0], len(processes))
	var holding, done sync.WaitGroup
	holding.Add(len(processes))
	errs := make([]error, len(processes))
	for i, db := range processes {
		done.Go(func() {
			errs[i] = db.Transaction(func(tx *gorm.DB) error {
				first := errors.Join(tx.Exec("SET innodb_lock_wait_timeout = 60").Error, add(tx, int64(i+1), 1))
				holding.Done()
				holding.Wait()
				_ = add(tx, int64((i+1)%len(processes)+1), 1) // a careless caller, whose commit must fail
				return first
			})
		})
	}
	done.Wait()
	victims := 0
	for _, err := range errs {
		if err != nil {
			victims++
			equal(t, "the error "+err.Error(), serverError(err), 1213)
		}
	}
	equal(t, "victims", victims, 1)
	equal(t, "balances", s.stored(t, "users", "SUM(balance - 1000)"), int64(2*(len(processes)-1)))
	for name, d := range s.databases {
		eventually(t, "the waits are gone from "+name, func() bool { return number(t, d.Direct, "SELECT COUNT(*) FROM gormshard_waits") == 0 })
	}
}

func testDeadlockAround(t *testing.T, s site) {
	deadlockAround(t, s, s.open(t, s.config(t)), s.open(t, s.config(t)), s.open(t, s.config(t)))
}

func TestADeadlockBetweenServersEndsForAnAccountThatCannotSeeLocks(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		s.open(t, s.config(t))
		root, account := s.databases["main"].Direct, "app"+strings.ToLower(rand.Text()[:8])
		execAll(t, root, "CREATE USER "+account+"@'127.0.0.1'")
		t.Cleanup(func() { execAll(t, root, "DROP USER "+account+"@'127.0.0.1'") })
		_, _ = root.Exec("GRANT XA_RECOVER_ADMIN ON *.* TO " + account + "@'127.0.0.1'") // MariaDB neither has nor needs it
		limited := s.with("", "")
		for _, d := range limited.databases {
			execAll(t, root, "GRANT ALL ON `"+d.Name+"`.* TO "+account+"@'127.0.0.1'")
			config, err := mysql.ParseDSN(d.DSN)
			check(t, err)
			config.User, config.Passwd = account, ""
			d.DSN = config.FormatDSN()
		}
		db := limited.open(t, limited.config(t))
		deadlockAround(t, s, db, db)
	})
}

// Two transactions wait in opposite directions, but each for a third one.
func TestLongWaitsAreNoDeadlock(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		seedUsers(t, db, 4)
		holder := db.Begin()
		check(t, errors.Join(add(holder, 1, 1), add(holder, 2, 1)))
		var waiters sync.WaitGroup
		for _, ids := range [][2]int64{{3, 2}, {4, 1}} {
			waiters.Go(func() {
				if err := db.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, ids[0], 1), add(tx, ids[1], 1)) }); err != nil {
					t.Error(err)
				}
			})
		}
		for _, d := range s.databases {
			eventually(t, "the wait is posted", func() bool { return number(t, d.Direct, "SELECT COUNT(*) FROM gormshard_waits") == 1 })
		}
		time.Sleep(1500 * time.Millisecond) // past the time in which a deadlock ends
		check(t, holder.Commit().Error)
		waiters.Wait()
		equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 4006)
	})
}
