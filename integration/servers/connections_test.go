package servers_test

import (
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"
)

func TestConnectionsStayWithinTheLimits(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		const onMain, onOther = 20, 2
		config := s.config(t)
		config.Servers["b"].SetMaxOpenConns(onOther)
		db := withinAMinute(t, s.open(t, config))
		poolOf(t, db).SetMaxOpenConns(onMain)
		poolOf(t, db).SetMaxIdleConns(onMain)
		seedUsers(t, db, 6)
		statements := make(chan struct{})
		stop := meanwhile(t, 40, func() error {
			err := db.Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Raw("SELECT id FROM users WHERE id IN (1, 3) ORDER BY age LIMIT 1 FOR UPDATE SKIP LOCKED").Scan(new(int64)).Error, tx.First(&User{}, 2).Error)
			})
			err = errors.Join(err, db.Model(&User{}).Count(new(int64)).Error, db.Create(&Order{UserID: 1}).Error)
			select {
			case statements <- struct{}{}:
			default:
			}
			return err
		})
		watcher := s.databases["main"].Direct
		for range 100 {
			select {
			case <-statements:
			case <-db.Statement.Context.Done():
				t.Fatal("the statements have stopped")
			}
			for name, limit := range map[string]int64{"main": onMain + 17, "b": onOther + 12} { // as docs/servers.md says
				if open := number(t, watcher, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = ? AND id <> CONNECTION_ID()", s.databases[name].Name); open > limit {
					t.Fatalf("%d connections to %s, whose limit is %d", open, name, limit)
				}
			}
		}
		stop()
	})
}

// One worker gathers its candidates while another gathers the rows that it has locked. Each needs two kinds of the few further connections.
func TestQueueWorkersShareTheFurtherConnections(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		const workers = 8
		db := withinAMinute(t, s.open(t, s.config(t)))
		poolOf(t, db).SetMaxOpenConns(workers)
		seedUsers(t, db, 12)
		var turn atomic.Int64
		stop := meanwhile(t, workers, func() error {
			// A new text each time, as one that is known needs no temporary table.
			query := fmt.Sprintf("SELECT id FROM users ORDER BY id + %d LIMIT 2 FOR UPDATE SKIP LOCKED", turn.Add(1))
			return db.Transaction(func(tx *gorm.DB) error { return drain(tx, query) })
		})
		eventually(t, "the workers have had many turns", func() bool { return t.Failed() || turn.Load() > 10*workers })
		stop()
	})
}

// Those that have the other server's connections would wait for a row whose holder waits for one of them.
func TestASmallPoolDeadlocksOnlyOnce(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		const workers, transfers = 8, 25
		config := s.config(t)
		config.Servers["b"].SetMaxOpenConns(2)
		db := withinAMinute(t, s.open(t, config))
		seedUsers(t, db, 3)
		var done sync.WaitGroup
		var deadlocks atomic.Int64
		for worker := range int64(workers) {
			done.Go(func() {
				for range transfers {
					err := db.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, 1+worker%2, -1), add(tx, 2+worker%2, 1)) })
					if serverError(err) == 1213 {
						deadlocks.Add(1)
					} else if err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		done.Wait()
		if deadlocks.Load() > workers {
			t.Errorf("%d deadlocks", deadlocks.Load())
		}
		equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 3000)
	})
}

func TestASessionsSettingsDoNotStayWithABorrowedConnection(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		config := s.config(t)
		config.Servers["b"].SetMaxOpenConns(1)
		db := withinAMinute(t, s.open(t, config))
		seedUsers(t, db, 2)
		const shown = "CONCAT(@@time_zone, @@innodb_lock_wait_timeout)"
		usual := seenByShards(t, db, shown)
		var other *sql.Conn
		onConnection(t, db, func(conn *gorm.DB) {
			check(t, conn.Exec("SET time_zone = '+03:00', innodb_lock_wait_timeout = 7").Error)
			equal(t, "the session's own", seenByShards(t, conn, shown), "+03:007")
			var err error
			other, err = poolOf(t, db).Conn(t.Context())
			check(t, err)
		})
		defer other.Close()
		var seen string
		check(t, other.QueryRowContext(db.Statement.Context, "SELECT "+shown+" FROM users WHERE id = 1").Scan(&seen))
		equal(t, "another session's", seen, usual)
	})
}
