package servers_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

const tellers = 6 // users 1 to 6, two on each of three servers

// totals are ways to add up the balances of the first n users.
func totals(n int) map[string]func(*gorm.DB) (int64, error) {
	sum := func(query string) func(*gorm.DB) (int64, error) {
		return func(db *gorm.DB) (total int64, err error) {
			var parts []int64
			err = db.Raw(query).Scan(&parts).Error
			for _, part := range parts {
				total += part
			}
			return total, err
		}
	}
	within := func(options sql.TxOptions, reads ...func(*gorm.DB) (int64, error)) func(*gorm.DB) (int64, error) {
		return func(db *gorm.DB) (total int64, err error) {
			err = db.Transaction(func(tx *gorm.DB) error {
				for _, read := range reads {
					part, err := read(tx)
					if total += part; err != nil {
						return err
					}
				}
				return nil
			}, &options)
			return total, err
		}
	}
	whole, byKey := sum("SELECT SUM(balance) FROM users"), "SELECT balance FROM users WHERE id "
	return map[string]func(*gorm.DB) (int64, error){
		"an aggregate":             whole,
		"a merge":                  sum("SELECT balance FROM users ORDER BY id"),
		"a locking read":           sum("SELECT SUM(balance) FROM users FOR UPDATE"),
		"a lock and a subquery":    sum("SELECT SUM(balance) + (SELECT SUM(balance) FROM users WHERE id IN (1, 2, 4)) FROM users WHERE id NOT IN (1, 2, 4) FOR UPDATE"),
		"a UNION":                  sum(byKey + "= 1 UNION ALL " + byKey + "<> 1"),
		"a join":                   sum(fmt.Sprintf("SELECT IF(a.id %% 2, a.balance + b.balance, 0) FROM users a JOIN users b ON b.id = a.id %% %d + 1", n)),
		"a read-only transaction":  within(sql.TxOptions{ReadOnly: true}, sum(byKey+"= 1"), sum(byKey+"= 2"), sum(byKey+"> 2")),
		"a read-write transaction": within(sql.TxOptions{}, sum(byKey+"<= 3"), sum(byKey+"> 3")),
		"READ COMMITTED":           within(sql.TxOptions{Isolation: sql.LevelReadCommitted}, whole),
	}
}

// meanwhile calls work again and again from some goroutines, until the function that it returns is called.
func meanwhile(t *testing.T, goroutines int, work func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	for range goroutines {
		workers.Go(func() {
			for ctx.Err() == nil {
				if err := work(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	stop = func() {
		cancel()
		workers.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func testNeverTorn(t *testing.T, s site) {
	writer, reader := s.open(t, s.config(t)), s.open(t, s.config(t))
	seedUsers(t, writer, tellers)
	var transfers atomic.Int64
	stop := meanwhile(t, 2, func() error {
		// The servers are taken in their order, as a locking read takes them.
		pair := [][2]int64{{3, 1}, {6, 2}, {4, 5}}[rand.IntN(3)]
		transfers.Add(1)
		return writer.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, pair[0], -1), add(tx, pair[1], 1)) })
	})
	for name, read := range totals(tellers) {
		for reads, began := 0, transfers.Load(); (reads < 25 || transfers.Load() < began+25) && !t.Failed(); reads++ {
			total, err := read(reader)
			check(t, err)
			equal(t, name, total, tellers*1000)
		}
	}
	stop()
	equal(t, "the stored total", s.stored(t, "users", "SUM(balance)"), tellers*1000)
}

type Member struct {
	ID     int64
	Email  *string `gorm:"size:40;uniqueIndex"`
	Visits int
}

func (s site) members(t *testing.T) shard.Config {
	config := s.config(t)
	config.Tables = []shard.Table{{Model: &Member{}, Shards: shards, On: s.on()}}
	return config
}

func TestAUniqueValueIsFoundWhileItMoves(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.members(t))
		check(t, db.Create([]Member{{ID: 1, Email: new("ann")}, {ID: 2}}).Error)
		var moves atomic.Int64
		stop := meanwhile(t, 1, func() error {
			from := 1 + (moves.Add(1)-1)%2
			return db.Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Model(&Member{ID: from}).Update("email", nil).Error, tx.Model(&Member{ID: 3 - from}).Update("email", "ann").Error)
			})
		})
		for moves.Load() < 150 && !t.Failed() {
			check(t, db.First(&Member{}, "email = ?", "ann").Error)
			check(t, db.First(&Member{}, "email IN ?", []string{"ann", "bob"}).Error)
		}
		stop()
	})
}

func TestWorkOnOneServerPassesNoGate(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		seedUsers(t, db, 6)
		for _, d := range s.databases {
			conn, err := d.Direct.Conn(t.Context())
			check(t, err)
			defer conn.Close()
			_, err = conn.ExecContext(t.Context(), "LOCK TABLES gormshard_gate WRITE")
			check(t, err)
			defer func() {
				_, err := conn.ExecContext(t.Context(), "UNLOCK TABLES")
				check(t, err)
			}()
		}
		db = withinAMinute(t, db)
		for id := int64(1); id <= 2; id++ {
			both := []int64{id, id + 2}
			check(t, db.Find(&[]User{}, both).Error)
			check(t, db.Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Find(&[]User{}, both).Error, add(tx, id, -1), add(tx, id+2, 1))
			}))
		}
	})
}

func TestServersOfTheFirstReleaseGetTheirGates(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		first, plugin, err := connect(s.databases["main"].DSN, s.config(t))
		check(t, err)
		check(t, first.AutoMigrate(&User{}, &Order{}))
		seedUsers(t, first, 2)
		check(t, plugin.Close())
		for _, d := range s.databases {
			execAll(t, d.Direct, "DROP TABLE gormshard_gate, gormshard_doubts, gormshard_waits, gormshard_whole")
		}
		db, plugin, err := connect(s.databases["main"].DSN, s.config(t))
		check(t, err)
		defer plugin.Close()
		check(t, db.Exec("UPDATE users SET balance = 1").Error)
		total, err := totals(2)["an aggregate"](db)
		check(t, err)
		equal(t, "the total", total, 2)
	})
}
