package outbox_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

var check = require.NoError

// A bank has the accounts 1 to 4. The odd ones are on its second server.
type bank struct {
	t            *testing.T
	main, second *testdb.Database
	keyed        bool
}

func eachBank(t *testing.T, test func(*testing.T, bank)) {
	t.Parallel()
	for name, keyed := range map[string]bool{"plain": false, "keyed": true} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, d *testdb.Database) {
				t.Parallel()
				b := bank{t, d, testdb.New(t, d.Kind), keyed}
				db := b.open(shard.Config{})
				check(t, db.AutoMigrate(&Account{}, &Event{}))
				check(t, db.Create([]Account{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4}}).Error)
				test(t, b)
			})
		})
	}
}

func (b bank) open(config shard.Config) *gorm.DB {
	config.Servers, config.Tables = map[string]*sql.DB{"second": b.second.Open(b.t)}, keyedLikeItsAggregate([]string{"main", "second"})
	if !b.keyed {
		config.Tables = config.Tables[:1]
	}
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: b.main.Open(b.t)}), &gorm.Config{Logger: logger.Discard})
	check(b.t, err)
	plugin := shard.New(config)
	check(b.t, db.Use(plugin))
	b.t.Cleanup(func() { check(b.t, plugin.Close()) })
	return db
}

// stored reads the accounts of the events past the plugin.
func (b bank) stored() string {
	tables := map[string]*testdb.Database{"events": b.main}
	if b.keyed {
		tables = map[string]*testdb.Database{"events_0": b.main, "events_1": b.second, "events_2": b.main, "events_3": b.second}
	}
	var accounts []string
	for table, d := range tables {
		found, err := sqlrows.Strings(b.t.Context(), d.Direct, "SELECT account_id FROM "+table)
		check(b.t, err)
		accounts = append(accounts, found...)
	}
	slices.Sort(accounts)
	return strings.Join(accounts, " ")
}

func TestEventIsStoredWithItsChangeOrNotAtAll(t *testing.T) {
	eachBank(t, func(t *testing.T, b bank) {
		db, undo := b.open(shard.Config{}), errors.New("undo")
		check(t, deposit(db, 1, 5))
		if err := db.Transaction(func(tx *gorm.DB) error { return errors.Join(deposit(tx, 1, 100), undo) }); err.Error() != "undo" {
			t.Fatal(err)
		}
		// Only an outbox beside its aggregate does without a second server.
		want := map[bool]string{false: "1, 5", true: "1 1, 12"}[b.keyed]
		if err := deposit(b.open(shard.Config{OneServerWrites: true}), 1, 7); (err == nil) != b.keyed {
			t.Errorf("with OneServerWrites: %v", err)
		}
		var balance int
		check(t, b.second.Direct.QueryRow("SELECT balance FROM accounts_1").Scan(&balance))
		if got := fmt.Sprint(b.stored(), ", ", balance); got != want {
			t.Errorf("the events and the balance are %s; want %s", got, want)
		}
	})
}

func TestRelaysClaimDifferentEventsAndLoseNone(t *testing.T) {
	eachBank(t, func(t *testing.T, b bank) {
		db := b.open(shard.Config{Strict: true})
		for i := range int64(24) {
			check(t, deposit(db, i%4+1, 1))
		}
		down := errors.New("the broker is down")
		if err := relay(db, func([]Event) error { return down }); !errors.Is(err, down) {
			t.Fatal(err)
		}
		published := map[[2]int64]int{}
		var batches []int
		// While each relay holds its claim, a deposit is made and the next relay starts.
		var publish func([]Event) error
		publish = func(events []Event) error {
			batches = append(batches, len(events))
			for _, event := range events {
				published[[2]int64{event.AccountID, event.Version}]++
			}
			if len(batches) < 3 {
				check(t, deposit(db, 1, 1))
			}
			return relay(db, publish)
		}
		check(t, relay(db, publish))
		if !slices.Equal(batches, []int{10, 10, 6}) || len(published) != 26 || b.stored() != "" {
			t.Errorf("batches of %v published %v, and left the events of %q", batches, published, b.stored())
		}
	})
}

func TestPollingByIDMissesAnEventThatCommitsLate(t *testing.T) {
	eachBank(t, func(t *testing.T, b bank) {
		db := b.open(shard.Config{})
		var last int64
		poll := func() (seen int) {
			var events []Event
			check(t, db.Order("id").Find(&events, "id > ?", last).Error)
			for _, event := range events {
				last = event.ID
			}
			return len(events)
		}
		slow := db.Begin()
		check(t, deposit(slow, 1, 1))
		check(t, deposit(db, 2, 1))
		seen := poll()
		check(t, slow.Commit().Error)
		if seen += poll(); seen != 1 || b.stored() != "1 2" {
			t.Errorf("polling saw %d of the events of %s", seen, b.stored())
		}
	})
}

// binlog returns what a server logs during some work.
func binlog(t *testing.T, d *testdb.Database, work func()) string {
	query := sqlrows.Query(t.Context(), d.Direct)
	status, err := query(map[devserver.Kind]string{devserver.MySQL: "SHOW BINARY LOG STATUS", devserver.MariaDB: "SHOW MASTER STATUS"}[d.Kind])
	check(t, err)
	work()
	events, err := query(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %s", exact.Printed(status[0][0]), exact.Printed(status[0][1])))
	check(t, err)
	var log strings.Builder
	for _, event := range events {
		log.WriteString(exact.Printed(event[5]) + "\n")
	}
	return log.String()
}

func TestBinlogShowsShardsAndTheCopiesOfASplit(t *testing.T) {
	eachBank(t, func(t *testing.T, b bank) {
		db, table := b.open(shard.Config{}), b.main.Name+".events)"
		if b.keyed {
			table = b.second.Name + ".events_1)"
		}
		if log := binlog(t, b.main, func() { check(t, deposit(db, 1, 1)) }); !strings.Contains(log, table) || !b.keyed && !strings.Contains(log, "XA COMMIT") {
			t.Errorf("the binlog has no %s, or no XA:\n%s", table, log)
		}
		if !b.keyed {
			return
		}
		admin, err := split.Open(t.Context(), b.main.DSN, map[string]string{"second": b.second.DSN})
		check(t, err)
		defer admin.Close()
		log := binlog(t, b.main, func() {
			_, err := admin.Split(t.Context(), "events", split.Options{Shards: 2})
			check(t, err)
		})
		if !strings.Contains(log, b.second.Name+".events_g2_1)") {
			t.Errorf("the binlog lacks the copy of the event:\n%s", log)
		}
	})
}
