package servers_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

// The cases share their servers, which take seconds to start.
func TestThreeServers(t *testing.T) {
	eachKind(t, 3, func(t *testing.T, s site) {
		for _, c := range []struct {
			name string
			test func(*testing.T, site)
		}{
			{"placement", testPlacement},
			{"no shard on main", testNoShardOnMain},
			{"wrong servers", testWrongServers},
			{"reads", testReads},
			{"collations", testCollations},
			{"joins", testJoins},
			{"three servers are never torn", testNeverTorn},
			{"a deadlock around three servers", testDeadlockAround},
			{"cancel", testCancel},
			{"atomic writes", testAtomicWrites},
			{"savepoints", testSavepoints},
			{"isolation", testIsolation},
			{"no XA on one server", testNoXAOnOneServer},
			{"one-server writes", testOneServerWrites},
			{"deadlock", testDeadlock},
			{"lock order", testLockOrder},
			{"implicit commit", testImplicitCommit},
			{"lost lock", testLostLock},
			{"settings", testSettings},
			{"awkward times", testAwkwardTimes},
			{"recovery", testRecovery},
			{"a server is down", testServerDown},
			{"a server has stalled", testServerStalled},
			{"a read-only transaction does not wait for a stall", testReadOnlyDoesNotWaitForAStall},
			{"a read-only transaction is run again for a server that is back", testReadOnlyIsOvertaken},
			{"callers do no upkeep", testCallersDoNoUpkeep},
			{"a stall holds no commit back", testStallHoldsNoCommitBack},
		} {
			t.Run(c.name, func(t *testing.T) { c.test(t, s.fresh(t)) })
		}
	})
}

func testPlacement(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	users := make([]User, 30)
	for i := range users {
		users[i] = User{Name: fmt.Sprint("u", i), Orders: []Order{{Amount: i}, {Amount: 100 + i}}}
	}
	check(t, db.Create(&users).Error)
	for _, user := range users {
		at := user.ID % shards
		direct := s.databases[serverNames[at%3]].Direct
		equal(t, "stored users", number(t, direct, fmt.Sprintf("SELECT COUNT(*) FROM users_%d WHERE id = ? AND name = ?", at), user.ID, user.Name), 1)
		equal(t, "stored orders", number(t, direct, fmt.Sprintf("SELECT COUNT(*) FROM orders_%d WHERE user_id = ?", at), user.ID), 2)

		var order Order
		check(t, db.Joins("User").First(&order, user.Orders[1].ID).Error)
		equal(t, "joined user", order.User.Name, user.Name)
	}
	var loaded []User
	check(t, db.Preload("Orders").Order("id").Find(&loaded).Error)
	equal(t, "users", len(loaded), len(users))
	for i, user := range loaded {
		equal(t, "preloaded orders", fmt.Sprint(user.Orders), fmt.Sprint(users[i].Orders))
	}
	qualified := "SELECT name FROM `" + s.databases["main"].Name + "`.users WHERE id = ?"
	for _, user := range users[:3] {
		var name string
		check(t, db.Raw(qualified, user.ID).Scan(&name).Error)
		equal(t, "name through a qualified table", name, user.Name)
	}
	check(t, db.Migrator().DropTable(&Order{}, &User{}))
	for name, d := range s.databases {
		equal(t, "shards left on "+name, len(table(t, d.Direct, `SHOW TABLES LIKE 'users\_%'`)), 0)
	}
}

func testNoShardOnMain(t *testing.T, s site) {
	config := s.config(t)
	config.Tables = []shard.Table{{Model: &User{}, Shards: 3, On: []string{" B", "c", "c"}}}
	db := s.open(t, config)
	seedUsers(t, db, 9)
	equal(t, "rows on c", number(t, s.databases["c"].Direct, "SELECT COUNT(*) FROM users_2"), 3)
	var count int64
	check(t, db.Model(&User{}).Count(&count).Error)
	equal(t, "count", count, 9)
}

func testWrongServers(t *testing.T, s site) {
	s.open(t, s.config(t))
	for want, spoil := range map[string]func(*shard.Config){
		`server "c", which the configuration lacks`: func(c *shard.Config) {
			delete(c.Servers, "c")
			c.Tables[0].On, c.Tables[1].On = nil, nil
		},
		"are two names swapped":       func(c *shard.Config) { c.Servers["b"], c.Servers["c"] = c.Servers["c"], c.Servers["b"] },
		"not the server that holds":   func(c *shard.Config) { c.Servers["b"] = s.fresh(t).databases["b"].Direct },
		`table users: On: "d" is nei`: func(c *shard.Config) { c.Tables[0].On = []string{"d"} },
	} {
		config := s.config(t)
		spoil(&config)
		if _, _, err := connect(s.databases["main"].DSN, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func testCancel(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	running := func() (n int64) {
		for _, d := range s.databases {
			n += number(t, d.Direct, "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE '%BENCHMARK(%' AND id <> CONNECTION_ID()")
		}
		return n
	}
	// Unlike SLEEP, BENCHMARK never looks whether its client is still there.
	for _, fields := range []string{"id", "COUNT(*)"} {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			done <- db.WithContext(ctx).Raw("SELECT " + fields + " FROM users WHERE BENCHMARK(10000000000, SHA2(name, 256)) = 0").Scan(&[]int64{}).Error
		}()
		eventually(t, "the query runs on all three servers at once", func() bool { return running() == 3 })
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want context.Canceled", err)
		}
		eventually(t, "every branch has stopped", func() bool { return running() == 0 })
		equal(t, "connections in use", poolOf(t, db).Stats().InUse, 0)
	}
	check(t, db.First(&User{}, 1).Error)
}

func testServerDown(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 12)
	for i, down := range []string{"main", "b"} {
		check(t, s.servers[down].Kill())
		time.Sleep(1100 * time.Millisecond) // past the lease of the catalog
		for id := int64(1); id <= 6; id++ {
			read, write := db.First(&User{}, id).Error, db.Model(&User{ID: id}).Update("age", 99).Error
			for _, err := range []error{read, write} {
				if named := err != nil && strings.Contains(err.Error(), "server "+down); named != (id%3 == int64(i)) || err != nil && !named {
					t.Errorf("user %d while %s is down: %v", id, down, err)
				}
			}
		}
		var users []User
		for what, tx := range map[string]*gorm.DB{
			"find":   db.Order("age").Find(&users),
			"count":  db.Model(&User{}).Count(new(int64)),
			"update": db.Model(&User{}).Where("age > 0").Update("balance", 0),
		} {
			if tx.Error == nil || !strings.Contains(tx.Error.Error(), "server "+down) || len(users) > 0 {
				t.Errorf("%s while %s is down: %v, with %d rows", what, down, tx.Error, len(users))
			}
		}
		if down != "main" {
			check(t, s.open(t, shard.Config{Tables: []shard.Table{{Model: &Note{}, Shards: 2}}, Servers: s.config(t).Servers, Logger: s.config(t).Logger}).Create(&Note{}).Error)
		}
		check(t, s.servers[down].Restart(t.Context()))
		check(t, db.Find(&users).Error)
		equal(t, "users after the restart", len(users), 12)
		equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 12_000)
	}
}

// A Note is in a program that starts while a server is down.
type Note struct {
	ID   int64
	Text string
}
