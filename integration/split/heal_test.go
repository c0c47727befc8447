package split_test

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

// until returns once a query succeeds and gives that value.
func until(t *testing.T, db *sql.DB, query, want string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		var got string
		err := db.QueryRow(query).Scan(&got)
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s gives %q, %v; want %s", query, got, err, want)
		}
	}
}

// A write waits 10 s for a cut-over and then fails, and no writer of a load may fail.
func TestWritersGoOnWithNoOperatorAfterADeathBehindTheFence(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		reshard, offline bool
		step             string
	}{{step: "fence"}, {reshard: true, step: "drain"}, {offline: true, step: "copy"}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 1200, "UNIQUE KEY by_email (email)")
				other := testdb.New(t, d.Kind)
				task := child{DSN: d.DSN, Shards: 4, Servers: map[string]string{"eu": other.DSN}, On: []string{"main", "eu"}, Offline: c.offline}
				admin := open(t, d, task.Servers)
				if c.reshard {
					splitItems(t, admin, split.Options{Shards: 2, On: task.On})
				}
				writers := startLoad(t, application(t, d, map[string]*sql.DB{"eu": other.Open(t)}, shard.Table{Model: &Item{}, Shards: 4}), false)
				if !task.run(t, c.step) {
					t.Fatal("the split was not killed")
				}
				writers.goOn(t)
				until(t, d.Direct, "SELECT COUNT(*) FROM gormshard_catalog WHERE state <> 'ready'", "0")

				task.run(t, "")
				writers.goOn(t)
				writers.stop()
				writers.check(t, []*sql.DB{d.Direct, other.Direct}, 4, false)
				wantSound(t, admin, "items")
			})
		})
	}
}

func TestAnIdleProgramEndsTheCutOver(t *testing.T) {
	t.Parallel()
	for step, kind := range map[string]string{"fence": "BASE TABLE", "flip": "VIEW"} {
		t.Run(step, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				seed(t, d, 50)
				application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2})
				child{DSN: d.DSN, Shards: 2}.run(t, step)
				until(t, d.Direct, "SELECT COUNT(*) FROM items", "50")
				wantValue(t, d.Direct, kindOfItems, kind)
				until(t, d.Direct, "SELECT COUNT(*) FROM information_schema.views WHERE table_schema = DATABASE() AND table_name <> 'items'", "0")
			})
		})
	}
}

func TestAProgramThatStartsAfterTheDeathCanMigrate(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		child{DSN: d.DSN, Shards: 2}.run(t, "drain")
		until(t, d.Direct, "SELECT IS_FREE_LOCK(CONCAT('gormshard-split:', LEFT(SHA2(CONCAT(DATABASE(), '/items'), 256), 40)))", "1")
		must(t, application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2}).Migrator().AddColumn(&RatedItem{}, "Stars"))
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items WHERE stars IS NULL", "50")
	})
}

// A logWatch is called with each line of a log, by the goroutine that writes it.
type logWatch func(line string)

func (w logWatch) Write(line []byte) (int, error) {
	w(string(line))
	return len(line), nil
}

func TestAFamilyIsHealedInOneStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step, stray string
		out         string // how many tables are out of service each time that one is reported back
	}{
		"undone":                              {step: "link", out: "000"},
		"finished":                            {step: "decided", out: "000"},
		"but for a table whose name is taken": {step: "link", stray: "CREATE TABLE buyers (id INT)", out: "21"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				s := newStore(t, d, true)
				stopAtStep(t, open(t, d, nil), "compare", split.Options{Shards: 2, Keys: storeKeys})
				child{DSN: d.DSN, Tables: storeFamily}.run(t, c.step)
				until(t, d.Direct, "SELECT IS_FREE_LOCK(CONCAT('gormshard-split:', LEFT(SHA2(CONCAT(DATABASE(), '/buyers'), 256), 40)))", "1")
				if c.stray != "" {
					run(t, d.Direct, c.stray)
				}
				counts := make(chan string, len(storeFamily))
				configured(t, d, shard.Config{Tables: storeTables, Logger: slog.New(slog.NewTextHandler(logWatch(func(line string) {
					if strings.Contains(line, "has ended it") {
						var count string
						_ = d.Direct.QueryRow("SELECT COUNT(*) FROM gormshard_catalog WHERE state <> 'ready'").Scan(&count) // no count fails the test
						counts <- count
					}
				}), nil))})
				var out string
				for len(counts) > 0 {
					out += <-counts
				}
				if out != c.out {
					t.Errorf("the tables that were still out of service numbered %q; want %q", out, c.out)
				}
				if c.stray == "" {
					_, err := open(t, d, nil).Abort(t.Context(), "buyers") // for the copies of one that was undone
					must(t, err)
					s.check(t)
				}
			})
		})
	}
}

func TestAProgramThatMayNotRenameNamesTheCure(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		limited := account(t, d, "")[0]
		run(t, d.Direct, fmt.Sprintf("REVOKE ALTER ON %s.* FROM %[1]s@'%%', %[1]s@localhost", d.Name))
		db := application(t, limited, nil, shard.Table{Model: &Item{}, Shards: 2})
		child{DSN: d.DSN, Shards: 2}.run(t, "fence")
		wantError(t, db.Create(&Item{}).Error, "shardctl split items", "shardctl abort items")

		_, err := open(t, d, nil).Abort(t.Context(), "items")
		must(t, err)
		must(t, db.Create(&Item{}).Error)
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items", "51")
	})
}

// A cable carries connections to a server. While it is cut, nothing passes and no socket is closed, as when a machine loses power.
type cable struct{ cut sync.RWMutex }

type cableEnd struct {
	cable *cable
	to    io.Writer
}

func (e cableEnd) Write(bytes []byte) (int, error) {
	e.cable.cut.RLock()
	defer e.cable.cut.RUnlock()
	return e.to.Write(bytes)
}

// lay returns d as it is reached over the cable.
func (c *cable) lay(t *testing.T, d *testdb.Database) *testdb.Database {
	config, err := mysql.ParseDSN(d.DSN)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	carry := func(from, to net.Conn) {
		_, _ = io.Copy(cableEnd{c, to}, from) // it ends when either side hangs up
		_ = to.Close()
	}
	go func(address string) {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", address); err == nil {
				go carry(near, far)
				go carry(far, near)
			}
		}
	}(config.Addr)
	config.Addr = listener.Addr().String()
	return &testdb.Database{DSN: config.FormatDSN()}
}

func TestTheFenceOfASilentShardctlIsLiftedAndItCannotFlipAfterwards(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		db := application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2})
		var line cable
		var written error
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := open(t, line.lay(t, d), nil).Split(ctx, "items", split.Options{Shards: 2, Progress: at("drain", func() {
			line.cut.Lock()
			defer line.cut.Unlock()
			written = db.Create(&Item{Email: "late"}).Error
		})})
		must(t, written)
		wantError(t, err, "items")
		wantValue(t, d.Direct, kindOfItems, "BASE TABLE")

		splitItems(t, open(t, d, nil), split.Options{Shards: 2})
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM (SELECT id FROM items_0 UNION ALL SELECT id FROM items_1) AS shards", "51")
	})
}

func TestTheFenceOfASlowShardctlStays(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2})
		splitItems(t, open(t, d, nil), split.Options{Shards: 2, Progress: at("drain", func() { time.Sleep(5 * time.Second) })})
		wantValue(t, d.Direct, "SELECT state FROM gormshard_catalog", "ready")
	})
}
