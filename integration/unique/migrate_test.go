package unique_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// The users table, before and after it has the index.
type (
	Loose struct {
		ID    int64
		Email string `gorm:"size:60"`
	}
	Tight struct {
		ID    int64
		Email string `gorm:"size:60;uniqueIndex"`
	}
	Wide struct {
		ID    int64
		Email string `gorm:"size:120;uniqueIndex"`
	}
)

func (Loose) TableName() string { return "users" }
func (Tight) TableName() string { return "users" }
func (Wide) TableName() string  { return "users" }

func twoServers(t *testing.T, test func(t *testing.T, s site)) {
	t.Parallel() // these tests mostly wait for leases
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		test(t, site{d, testdb.New(t, d.Kind), []string{"main", "b"}})
	})
}

func TestAddIndexToRows(t *testing.T) {
	twoServers(t, func(t *testing.T, s site) {
		db, writer := s.open(t, shard.Table{Model: &Loose{}}), s.open(t, shard.Table{Model: &Loose{}})
		users := make([]Loose, 2500)
		for i := range users {
			users[i] = Loose{int64(i + 1), fmt.Sprint(i+1, "@x")}
		}
		users[1].Email, users[2499].Email = "1@X", "7@x"
		check(t, db.Create(&users).Error)

		err := db.AutoMigrate(&Tight{})
		if message := strings.ToLower(fmt.Sprint(err)); !strings.Contains(message, "1062") || strings.Count(message, "@x'") != 1 {
			t.Fatalf("got %v, want one duplicate named, as by one table", err)
		}
		equal(t, "the index after the failure", db.Migrator().HasIndex(&Tight{}, "Email"), false)
		equal(t, "lookups after the failure", len(s.lookups(t)), 0)

		check(t, db.Delete(&Loose{}, []int{2, 2500}).Error)
		var writing sync.WaitGroup
		migrated := make(chan struct{})
		writing.Go(func() {
			for i := 10; ; i++ {
				select {
				case <-migrated:
					return
				default:
				}
				if err := errors.Join(writer.Create(&Loose{Email: fmt.Sprint("new", i)}).Error,
					writer.Model(&Loose{ID: int64(10 + i*37%2400)}).Update("email", fmt.Sprint("changed", i)).Error); err != nil {
					t.Error(err)
				}
			}
		})
		err = db.AutoMigrate(&Tight{})
		close(migrated)
		writing.Wait()
		check(t, err)
		for _, email := range s.stored(t, "SELECT email FROM users_# WHERE email NOT LIKE '%@x' OR id % 100 = 3") {
			check(t, writer.First(&Loose{}, "email = ?", email).Error)
		}
		if writer.Create(&Loose{ID: 100_000, Email: "3@x"}).Error == nil {
			t.Error("another process made a duplicate")
		}
	})
}

func TestLookupFollowsTheSchema(t *testing.T) {
	twoServers(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &Tight{}})
		check(t, db.Create(&Tight{1, "a@x"}).Error)
		first := fmt.Sprint(s.lookups(t))
		check(t, db.AutoMigrate(&Tight{}))
		equal(t, "lookups after a second AutoMigrate", fmt.Sprint(s.lookups(t)), first)

		check(t, db.AutoMigrate(&Wide{}))
		check(t, db.Create(&Wide{2, strings.Repeat("w", 100)}).Error)
		s.checkLookup(t, "email")

		check(t, db.Migrator().DropIndex(&Wide{}, "Email"))
		check(t, db.Create(&Wide{3, "a@x"}).Error)
		equal(t, "lookups without the index", len(s.lookups(t)), 0)
	})
}

func TestUniquePerShard(t *testing.T) {
	twoServers(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &Tight{}, UniquePerShard: true})
		check(t, db.Create([]Tight{{1, "a@x"}, {2, "a@x"}}).Error)
		if db.Create(&Tight{1 + shards, "a@x"}).Error == nil {
			t.Error("one shard took an email twice")
		}
		equal(t, "lookups", len(s.lookups(t)), 0)
	})
}

type Reading struct {
	ID    int64
	Value float64 `gorm:"unique"`
}

func TestIndexThatNoLookupServes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db, plugin := openPlain(t, d), shard.New(shard.Config{Tables: []shard.Table{{Model: &Reading{}, Shards: 2}}})
		check(t, db.Use(plugin))
		defer plugin.Close()
		if err := db.AutoMigrate(&Reading{}); !errors.Is(err, shard.ErrUnsupported) || !strings.Contains(err.Error(), "UniquePerShard") {
			t.Errorf("got %v, want a refusal with the way round", err)
		}
		equal(t, "tables", len(list(t, d.Direct, "SHOW TABLES LIKE '%readings%'")), 0)
	})
}
