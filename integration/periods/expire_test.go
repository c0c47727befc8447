package periods_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"golang.org/x/sync/errgroup"
)

func expire(t *testing.T, db *gorm.DB, before string) *shard.Expiry {
	t.Helper()
	expiry, err := shard.Expire(t.Context(), db, &Event{}, shard.ExpireOptions{Before: day(before)})
	check(t, err)
	return expiry
}

func entries(t *testing.T, main *sql.DB) []string {
	t.Helper()
	table := list(t, main, `SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'gormshard\_unique\_%'`)[0]
	return list(t, main, "SELECT ref FROM "+table+" ORDER BY ref")
}

func TestExpireDropsWholePeriods(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		second, table := testdb.New(t, d.Kind), monthly(&Event{})
		table.On = []string{"main", "second"}
		config := shard.Config{Tables: []shard.Table{table}, Servers: map[string]*sql.DB{"second": open(t, second.DSN+on("2026-07-15"))}}
		db, err := tryStart(t, d.DSN+on("2026-07-15"), config)
		check(t, err)
		check(t, db.AutoMigrate(&Event{}))
		add(t, db, "2026-01-01", "2026-03-31 23:59:59", "2026-04-01", "2026-06-30", "2026-07-07", "2026-08-08", "2026-09-09", "2031-01-01")
		all := contents(t, d.Direct, second.Direct)

		refused := errors.New("no")
		planned, err := shard.Expire(t.Context(), db, &Event{}, shard.ExpireOptions{Before: day("2026-09-20"), DryRun: true})
		check(t, err)
		equal(t, "the plan", *planned, fmt.Sprint("{", day("2026-09-01"), " 6 [{main events_000000 4 false} {main events_202607 1 true} {second events_202608 1 true}]}"))
		_, err = shard.Expire(t.Context(), db, &Event{}, shard.ExpireOptions{Before: day("2026-09-01"), Confirm: func(*shard.Expiry) error { return refused }})
		wantError(t, err, refused, "")
		for _, narrowed := range []*gorm.DB{db.Where("kind = 'debug'"), db.Limit(1), db.Scopes(func(db *gorm.DB) *gorm.DB { return db.Where("id > 5") })} {
			_, err = shard.Expire(t.Context(), narrowed, &Event{}, shard.ExpireOptions{Before: day("2026-09-01")})
			wantError(t, err, shard.ErrUnsupported, "no conditions")
		}
		expiring := func(db *gorm.DB, model *Event) error {
			_, err := shard.Expire(t.Context(), db, model, shard.ExpireOptions{Before: day("2026-09-01")})
			return err
		}
		wantError(t, expiring(db, &Event{ID: 5}), shard.ErrUnsupported, "no conditions")
		wantError(t, expiring(db.Table("archive"), &Event{}), shard.ErrUnsupported, "archive")
		wantError(t, expiring(db.Scopes(func(db *gorm.DB) *gorm.DB { _ = db.AddError(refused); return db }), &Event{}), refused, "")
		check(t, expiring(db.Where("id > 5").Session(&gorm.Session{NewDB: true, DryRun: true}), &Event{}))
		equal(t, "the rows before any expiry", contents(t, d.Direct, second.Direct), all)

		equal(t, "the rows from the open first shard", expire(t, db, "2026-04-01").Rows, 2)
		equal(t, "what stays in it", contents(t, d.Direct)[0], "000000:2026-04-01,2026-06-30")

		stale, err := tryStart(t, d.DSN+on("2026-07-15"), config)
		check(t, err)
		equal(t, "the rows of whole periods", expire(t, db, "2026-09-01").Rows, 4)
		equal(t, "the shards", [][]string{shardsOf(t, d.Direct), shardsOf(t, second.Direct)}, "[[000000 202609] [202610_on]]")
		equal(t, "the entries", entries(t, d.Direct), "[2026-09-09 2031-01-01]")
		late := add(t, stale, "2026-08-08")[0]
		check(t, db.First(&Event{}, late.ID).Error)
		equal(t, "the rows", contents(t, d.Direct, second.Direct), "[000000:2026-08-08 202609:2026-09-09 202610_on:2031-01-01]")

		equal(t, "the rows up to the open last shard", expire(t, db, "2030-01-01").Rows, 2)
		equal(t, "the row far ahead", contents(t, d.Direct, second.Direct), "[202610_on:2031-01-01]")
		equal(t, "a second time", *expire(t, db, "2030-01-01"), fmt.Sprint("{", day("2030-01-01"), " 0 []}"))
	})
}

func TestExpireKeepsARowThatIsInTheWrongShard(t *testing.T) {
	d := testdb.New(t, testdb.Kinds()[0])
	db := migrated(t, d.DSN+on("2026-07-15"), monthly(&Event{}))
	run(t, d.Direct, "INSERT INTO events_202607 (id, kind, created_at) VALUES (1, 'stray', '2026-08-01')")
	_, err := shard.Expire(t.Context(), db, &Event{}, shard.ExpireOptions{Before: day("2026-08-01")})
	wantError(t, err, nil, "events_202607 holds 1 rows that are not from before 2026-08-01")
	equal(t, "the rows", contents(t, d.Direct), "[202607:stray]")
	wantError(t, db.Transaction(func(tx *gorm.DB) error {
		_, err := shard.Expire(t.Context(), tx, &Event{}, shard.ExpireOptions{Before: day("2026-01-01")})
		return err
	}), shard.ErrUnsupported, "transaction")
	_, err = shard.Expire(t.Context(), db, &Account{}, shard.ExpireOptions{Before: day("2026-01-01")})
	wantError(t, err, nil, "not in Config.Tables")
}

// Whatever the zones make of a time on its way to the server, they make the same of the bound.
func TestExpireGoesByTheProgramsTimes(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		for _, column := range []string{"DATETIME(3)", "TIMESTAMP NULL"} {
			for _, options := range []string{"&loc=America%2FNew_York", "&time_zone=%27%2B08%3A00%27"} {
				db := start(t, d.DSN+on("2026-07-15")+options, monthly(&Event{}))
				check(t, db.Exec("CREATE TABLE events (id BIGINT AUTO_INCREMENT PRIMARY KEY, kind VARCHAR(20), ref VARCHAR(20), created_at "+column+")").Error)
				add(t, db, "2026-07-15", "2026-09-01")
				expire(t, db, "2026-09-01")
				equal(t, column+options, list(t, d.Direct, "SELECT kind FROM events"), "[2026-09-01]")
				check(t, db.Exec("DROP TABLE events").Error)
			}
		}
	})
}

func TestExpireWaitsForATransactionAndLetsOthersPass(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db := migrated(t, d.DSN+on("2026-07-15"), monthly(&owned{}))
		check(t, db.Create(&Account{ID: 1}).Error)
		check(t, db.Create(&owned{Kind: "old", AccountID: 1, CreatedAt: day("2026-07-07")}).Error)
		long := db.Begin()
		check(t, long.First(&Account{}).Error)
		check(t, long.Find(&[]owned{}, "created_at = '2026-07-07'").Error) // MariaDB's DROP does not wait for the parent
		options := shard.ExpireOptions{Before: day("2026-08-01")}
		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := shard.Expire(short, db, &owned{}, options)
		wantError(t, err, context.DeadlineExceeded, "")

		ended := make(chan error, 1)
		go func() {
			_, err := shard.Expire(t.Context(), db, &owned{}, options)
			ended <- err
		}()
		for range 20 {
			check(t, db.Save(&Account{ID: 1, Name: time.Now().Format(time.StampMilli)}).Error)
			check(t, db.First(&owned{}).Error)
			time.Sleep(100 * time.Millisecond)
		}
		check(t, long.Rollback().Error)
		check(t, <-ended)
		equal(t, "the shards", shardsOf(t, d.Direct), "[000000 202608 202609 202610_on]")
		equal(t, "the view", list(t, d.Direct, "SELECT COUNT(*) FROM events"), "[0]")
	})
}

func TestStatementsOutlastAnExpiryOnTwoServers(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		second := testdb.New(t, d.Kind)
		program := func(date string) *gorm.DB {
			db, err := tryStart(t, d.DSN+on(date), shard.Config{
				Servers: map[string]*sql.DB{"second": second.Open(t)},
				Tables:  []shard.Table{{Model: &Event{}, Key: "created_at", Rule: shard.Daily, On: []string{"main", "second"}}},
			})
			check(t, err)
			return db
		}
		expiring := program("2026-11-01")
		check(t, expiring.AutoMigrate(&Event{}))
		db := program("2026-12-01")
		awaitShards(t, d.Direct, "20261204_on", second.Direct)
		add(t, db, "2026-11-05", "2026-12-01")
		var over atomic.Bool
		var callers errgroup.Group
		for _, call := range []func() *gorm.DB{
			func() *gorm.DB { return db.Model(&Event{}).Count(new(int64)) },
			func() *gorm.DB { return db.First(&Event{}, "kind = '2026-12-01'") },
			func() *gorm.DB { return db.Exec("UPDATE events SET kind = '' WHERE kind = 'none'") },
			func() *gorm.DB { return db.Create(&Event{Kind: "new", CreatedAt: day("2026-12-02")}) },
		} {
			callers.Go(func() (err error) {
				for ; err == nil && !over.Load(); time.Sleep(20 * time.Millisecond) {
					err = call().Error
				}
				return err
			})
		}
		_, err := shard.Expire(t.Context(), expiring, &Event{}, shard.ExpireOptions{Before: day("2026-11-28")})
		over.Store(true)
		check(t, errors.Join(err, callers.Wait()))
		equal(t, "the shards that are left", len(shardsOf(t, d.Direct))+len(shardsOf(t, second.Direct)), 8)
	})
}

func TestExpireSaysIfItHasCostTheView(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		add(t, migrated(t, d.DSN+on("2026-07-15"), monthly(&Event{})), "2026-01-01", "2026-07-07", "2026-08-08")
		db := start(t, accountWith(t, d, "DROP")+on("2026-07-15"), monthly(&Event{}))
		_, err := shard.Expire(t.Context(), db, &Event{}, shard.ExpireOptions{Before: day("2026-08-01")})
		wantError(t, err, nil, "the periods are gone, but events is left without a working view")
		equal(t, "the rows and the lookup", []any{contents(t, d.Direct), entries(t, d.Direct)}, "[[202608:2026-08-08] [2026-08-08]]")
	})
}

func TestExpireOfATableThatIsNotSplitYet(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE events (id BIGINT AUTO_INCREMENT PRIMARY KEY, kind VARCHAR(20), ref VARCHAR(20), created_at TIMESTAMP NULL)")
		db := start(t, d.DSN, monthly(&Event{}))
		events := make([]Event, 1200)
		for i := range events {
			events[i].CreatedAt = day("2026-03-31 23:59:59").Add(time.Duration(i%12/11) * time.Second)
		}
		check(t, db.Create(&events).Error)
		equal(t, "the rows that went", expire(t, db, "2026-04-01").Rows, 1100)
		equal(t, "the rows that stay", list(t, d.Direct, "SELECT CONCAT(COUNT(*), ' ', MIN(created_at)) FROM events"), "[100 2026-04-01 00:00:00]")
	})
}

func TestTheExampleRuns(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), testdb.Build(t, "examples/events")).CombinedOutput()
	check(t, err)
	for _, line := range []string{"This month has 2 events, read from 1 table", "The newest is logout", "Expired 1 event", "2 events are left"} {
		if !strings.Contains(string(output), line) {
			t.Errorf("it has not printed %q:\n%s", line, output)
		}
	}
}

func TestManyExpiriesAtOnce(t *testing.T) {
	d := testdb.New(t, testdb.Kinds()[0])
	db := migrated(t, d.DSN+on("2026-07-15"), monthly(&Event{}))
	add(t, db, "2026-01-01", "2026-07-07", "2026-08-08", "2026-09-09")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var expiries sync.WaitGroup
	for n := range 6 {
		expiries.Go(func() {
			if _, err := shard.Expire(ctx, db, &Event{}, shard.ExpireOptions{Before: day("2026-08-01").AddDate(0, n%2, 0)}); err != nil {
				t.Error(err)
			}
		})
	}
	expiries.Wait()
	equal(t, "the rows", contents(t, d.Direct), "[202609:2026-09-09]")
}
