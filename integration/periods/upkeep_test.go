package periods_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

type Account struct {
	ID   int64
	Name string `gorm:"size:20"`
}

// An owned event refers to a plain table, and has a constraint of its own.
type owned struct {
	ID        int64
	Kind      string `gorm:"size:20;check:kind <> 'bad'"`
	AccountID int64
	Account   *Account
	CreatedAt time.Time
}

func (owned) TableName() string { return "events" }

func TestPeriodsAreAddedUnderLoad(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		second := testdb.New(t, d.Kind)
		process := func(options string) *gorm.DB {
			table := monthly(&Event{})
			table.On = []string{"main", "second"}
			db, err := tryStart(t, d.DSN+options, shard.Config{Tables: []shard.Table{table}, Servers: map[string]*sql.DB{"second": open(t, second.DSN+options)}})
			check(t, err)
			return db
		}
		old := process(on("2026-12-15"))
		check(t, old.AutoMigrate(&Event{}))
		far := add(t, old, "2027-03-05", "2027-04-05", "2032-01-01")

		var writers sync.WaitGroup
		var written atomic.Int64
		var done atomic.Bool
		for month := range 3 {
			writers.Go(func() {
				for !done.Load() && !t.Failed() {
					event := Event{Kind: "w", CreatedAt: day("2027-03-10").AddDate(0, month, 0)}
					if err := old.Create(&event).Error; err != nil {
						t.Error(err)
					} else if err := old.First(&Event{}, event.ID).Error; err != nil {
						t.Error(err)
					}
					written.Add(1)
					time.Sleep(5 * time.Millisecond)
				}
			})
		}
		// The two are on either side of a midnight, and go by the same bounds even so.
		process(on("2027-02-28") + "&loc=Pacific%2FKiritimati&time_zone=%27%2B13%3A00%27")
		process(on("2027-02-28") + "&loc=America%2FNew_York&time_zone=%27-11%3A00%27")
		awaitShards(t, d.Direct, "202705_on", second.Direct)
		before := written.Load()
		eventually(t, "the writers went on", func() bool { return written.Load() > before+10 || t.Failed() })
		done.Store(true)
		writers.Wait()

		equal(t, "the shards", [][]string{shardsOf(t, d.Direct), shardsOf(t, second.Direct)}, "[[000000 202701 202703 202705_on] [202612 202702 202704]]")
		all := strings.Join(contents(t, d.Direct, second.Direct), " ")
		equal(t, "the rows", strings.ReplaceAll(all, ",w", ""), "202703:2027-03-05 202704:2027-04-05 202705_on:2032-01-01")
		equal(t, "the writers' rows", strings.Count(all, ",w"), written.Load())
		equal(t, "rows in another month", list(t, second.Direct, "SELECT id FROM events_202704 WHERE MONTH(created_at) <> 4"), "[]")
		for _, event := range far {
			var found Event
			check(t, old.First(&found, "ref = ?", event.Ref).Error)
			equal(t, "a row that has moved", found.CreatedAt, event.CreatedAt)
		}
	})
}

func TestAddingPeriodsLeavesTransactionsAlone(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db := migrated(t, d.DSN+on("2026-12-15"), monthly(&owned{}))
		check(t, db.Create(&Account{ID: 1}).Error)
		kept, undone := db.Begin(), db.Begin()
		check(t, kept.Create(&owned{Kind: "kept", AccountID: 1, CreatedAt: day("2027-03-01")}).Error)
		check(t, undone.Create(&owned{Kind: "undone", AccountID: 1, CreatedAt: day("2027-03-01")}).Error)
		later := start(t, d.DSN+on("2027-01-15"), monthly(&owned{}))
		for began := time.Now(); time.Since(began) < 3*time.Second; time.Sleep(100 * time.Millisecond) { // the two hold every attempt up
			check(t, later.Transaction(func(tx *gorm.DB) error {
				other := owned{Kind: "other", AccountID: 1, CreatedAt: day("2027-03-02")}
				check(t, tx.Create(&other).Error)
				return tx.Delete(&owned{}, "created_at = ? AND id = ?", other.CreatedAt, other.ID).Error
			}))
		}
		check(t, undone.Rollback().Error)
		check(t, kept.Commit().Error)
		awaitShards(t, d.Direct, "202704_on")
		equal(t, "the rows", contents(t, d.Direct), "[202703:kept]")

		// The new shard has both constraints, under names by which a migration finds them.
		wantError(t, db.Create(&owned{AccountID: 2, CreatedAt: day("2027-04-01")}).Error, gorm.ErrForeignKeyViolated, "")
		if db.Create(&owned{Kind: "bad", AccountID: 1, CreatedAt: day("2027-04-01")}).Error == nil {
			t.Error("the new shard lacks the CHECK")
		}
		check(t, db.AutoMigrate(&owned{}))
		check(t, db.Migrator().DropConstraint(&owned{}, "Account"))
		equal(t, "the foreign keys", list(t, d.Direct, "SELECT constraint_name FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"), "[]")
		equal(t, "the view", list(t, d.Direct, "SELECT kind FROM events"), "[kept]")
	})
}

func TestAnOlderSnapshotGoesOnWriting(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		db := migrated(t, d.DSN+on("2026-12-15"), monthly(&Event{}))
		add(t, db, "2026-12-01")
		december := func(tx *gorm.DB) (n int64) {
			check(t, tx.Model(&Event{}).Where("created_at BETWEEN '2026-12-01' AND '2026-12-31'").Count(&n).Error)
			return n
		}
		check(t, db.Transaction(func(tx *gorm.DB) error {
			equal(t, "the rows before", december(tx), 1)
			start(t, d.DSN+on("2027-01-15"), monthly(&Event{}))
			awaitShards(t, d.Direct, "202704_on")
			add(t, tx, "2027-03-03", "2027-04-04", "2026-12-02")
			equal(t, "the rows after", december(tx), 2)
			return nil
		}))
		equal(t, "the rows", contents(t, d.Direct), "[202612:2026-12-01,2026-12-02 202703:2027-03-03 202704_on:2027-04-04]")
	})
}

func TestManyRowsStayWhereTheyAre(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		table := shard.Table{Model: &Event{}, Key: "created_at", Rule: shard.Monthly, UniquePerShard: true}
		db := migrated(t, d.DSN+on("2026-12-15"), table)
		events := make([]Event, 10_001)
		for i := range events {
			events[i].CreatedAt = day("2027-04-04")
		}
		check(t, db.CreateInBatches(events, 5000).Error)
		add(t, db, "2027-05-05")
		start(t, d.DSN+on("2027-04-15"), table)
		awaitShards(t, d.Direct, "202707_on")
		equal(t, "the shards", shardsOf(t, d.Direct)[4:], "[202703_to_202704 202705 202706 202707_on]")
		equal(t, "the row that has moved", list(t, d.Direct, "SELECT kind FROM events_202705"), "[2027-05-05]")
		check(t, db.First(&Event{}, events[0].ID).Error)
	})
}

const meantUntilMay = `UPDATE gormshard_layouts SET state = 'moving', layout = JSON_SET(layout, '$.periods.next', JSON_EXTRACT('[0,24323,24324,24325,24326,24327,24328]', '$'))`

// The steps are those of a process that adds April and May, and is killed after one of them.
func TestAnyProcessEndsAnInterruptedChange(t *testing.T) {
	steps := [][]string{
		{"CREATE TABLE events_202704 LIKE events_202702", "CREATE TABLE events_202705_on LIKE events_202702", meantUntilMay, "UPDATE gormshard_catalog SET state = 'moving'"},
		{"RENAME TABLE events_202703_on TO events_202703"},
		{"INSERT INTO events_202704 SELECT * FROM events_202703 WHERE kind = '2027-04-05'"},
		{"INSERT INTO events_202705_on SELECT * FROM events_202703 WHERE kind = '2030-01-01'", "DELETE FROM events_202703 WHERE kind > '2027-04'"},
	}
	for last := range len(steps) + 1 {
		t.Run(fmt.Sprint("after step ", last), func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				db := migrated(t, d.DSN+on("2026-12-15"), monthly(&Event{}))
				events := add(t, db, "2027-03-05", "2027-04-05", "2030-01-01")
				check(t, poolOf(t, db).Close())
				taken := steps[:min(last+1, len(steps))]
				if last == len(steps) { // it has begun to undo the change instead
					taken = append(steps[:3:3], []string{"RENAME TABLE events_202703 TO events_202703_on"})
				}
				for _, step := range taken {
					run(t, d.Direct, step...)
				}
				db = start(t, d.DSN+on("2027-02-15"), monthly(&Event{}))
				for _, event := range events {
					check(t, db.First(&Event{}, event.ID).Error)
				}
				awaitShards(t, d.Direct, "202705_on")
				equal(t, "the rows", contents(t, d.Direct), "[202703:2027-03-05 202704:2027-04-05 202705_on:2030-01-01]")
			})
		})
	}
}

// A lineWriter passes each line of a log on.
type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	select {
	case w <- string(line):
	default:
	}
	return len(line), nil
}

// logging starts a program, and returns its warnings too.
func logging(t *testing.T, dsn string, table shard.Table) (*gorm.DB, lineWriter) {
	t.Helper()
	log := make(lineWriter, 10)
	db, err := tryStart(t, dsn, shard.Config{Tables: []shard.Table{table}, Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))})
	check(t, err)
	return db, log
}

func (w lineWriter) await(t *testing.T, part string) {
	t.Helper()
	eventually(t, "a warning was logged", func() bool { return len(w) > 0 })
	if line := <-w; !strings.Contains(line, part) {
		t.Error("the log has", line)
	}
}

// accountWith returns the DSN of an account that may write rows, and has some more privileges.
func accountWith(t *testing.T, d *testdb.Database, privileges string) string {
	t.Helper()
	user := d.Name[len(d.Name)-16:]
	run(t, d.Direct, "CREATE USER '"+user+"'@'127.0.0.1'", "GRANT SELECT, INSERT, UPDATE, DELETE, "+privileges+" ON "+d.Name+".* TO '"+user+"'@'127.0.0.1'")
	t.Cleanup(func() { run(t, d.Direct, "DROP USER '"+user+"'@'127.0.0.1'") })
	config, err := mysql.ParseDSN(d.DSN)
	check(t, err)
	config.User, config.Passwd = user, ""
	return config.FormatDSN()
}

func TestRowsLandWithoutThePrivilege(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		add(t, migrated(t, d.DSN+on("2026-12-15"), monthly(&Event{})), "2026-12-01")
		db, log := logging(t, accountWith(t, d, "CREATE")+on("2027-06-15"), monthly(&Event{}))
		log.await(t, "the account needs CREATE")
		add(t, db, "2027-06-15")
		equal(t, "the shards", shardsOf(t, d.Direct), "[000000 202612 202701 202702 202703_on]")
		equal(t, "the rows", contents(t, d.Direct), "[202612:2026-12-01 202703_on:2027-06-15]")
	})
}

func TestATableInTheWayIsNeverDropped(t *testing.T) {
	d := testdb.New(t, testdb.Kinds()[0])
	migrated(t, d.DSN+on("2026-12-15"), monthly(&Event{}))
	run(t, d.Direct, "CREATE TABLE events_202703 (kind TEXT)", "INSERT INTO events_202703 VALUES ('mine')")
	_, log := logging(t, d.DSN+on("2027-01-15"), monthly(&Event{}))
	log.await(t, "events_202703 on server main holds rows")
	equal(t, "the rows", contents(t, d.Direct), "[202703:mine]")
}
