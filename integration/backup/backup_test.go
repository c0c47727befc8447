package backup_test

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

// eachShop gives a test a running shop with six users.
func eachShop(t *testing.T, servers int, test func(t *testing.T, s site, o *operator, db *gorm.DB, stop func())) {
	t.Parallel()
	shardctl := testdb.Build(t, "cmd/shardctl")
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		s := site{main: d}
		if servers > 1 {
			s.eu = testdb.New(t, d.Kind)
		}
		db, stop := s.start(t)
		check(t, db.AutoMigrate(&User{}, &Order{}))
		signUp(t, db, "early", 6)
		test(t, s, newOperator(t, shardctl, s), db, stop)
	})
}

func wantRows(t *testing.T, s site, want []string) {
	t.Helper()
	if got := s.rows(t); !slices.Equal(got, want) {
		t.Fatalf("the shards have %q; want %q", got, want)
	}
}

// wantService starts the program, which must keep emails unique and give IDs above those of the last user.
func wantService(t *testing.T, s site, last User) {
	t.Helper()
	db, _ := s.start(t)
	check(t, db.AutoMigrate(&User{}, &Order{}))
	var found User
	if check(t, db.Preload("Orders").Take(&found, "email = ?", "early2é😀").Error); len(found.Orders) != 1 {
		t.Errorf("read %+v", found)
	}
	if err := db.Create(&User{Email: found.Email}).Error; !strings.Contains(fmt.Sprint(err), "1062") {
		t.Errorf("a second user with one email gave %v", err)
	}
	if next := signUp(t, db, "new", 1); next.ID <= last.ID || next.Orders[0].ID/1024 <= last.Orders[0].ID/1024 {
		t.Errorf("created %+v after %+v", next, last)
	}
}

func wantText(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Fatalf("%q is not in\n%s", part, output)
		}
	}
}

func TestOneServerIsBackedUpUnderWritesAndRestoredAfterAReshard(t *testing.T) {
	eachShop(t, 1, func(t *testing.T, s site, o *operator, db *gorm.DB, stop func()) {
		var writer sync.WaitGroup
		var done atomic.Bool
		writer.Go(func() {
			for i := 0; !done.Load() && !t.Failed(); i++ {
				if err := db.Create(&User{Email: fmt.Sprint("during", i), Orders: []Order{{}}}).Error; err != nil {
					t.Error(err)
				}
			}
		})
		t.Cleanup(writer.Wait)
		o.follow("Back up one server")
		done.Store(true)
		writer.Wait()
		admin, err := split.Open(t.Context(), s.main.DSN, nil)
		check(t, err)
		defer admin.Close()
		check(t, db.Migrator().DropConstraint(&User{}, "Orders"))
		_, err = admin.Split(t.Context(), "orders", split.Options{Shards: 4})
		check(t, err)
		last := signUp(t, db, "lost", 40)
		stop()

		output := o.follow("Save what is there", "Load the main database", "IDs", "Check each table")
		if strings.Count(output, " 0 problems") != 2 || strings.Contains(output, "Done:") || strings.Contains(output, "without a row") {
			t.Errorf("the dump was not of one moment:\n%s", output)
		}
		// The views are back too.
		counts := list(t, s.main, "SELECT COUNT(*) FROM users UNION ALL SELECT COUNT(*) FROM orders UNION ALL SELECT COUNT(*) FROM users WHERE email LIKE 'lost%'")
		if want := fmt.Sprint(len(s.rows(t)) / 2); !slices.Equal(counts, []string{want, want, "0"}) {
			t.Errorf("the users, the orders and the later users number %v; want %s of each, and no later one", counts, want)
		}
		wantService(t, s, last)
	})
}

func TestSeveralServersAreRestoredToOneMoment(t *testing.T) {
	eachShop(t, 2, func(t *testing.T, s site, o *operator, db *gorm.DB, stop func()) {
		saved := s.rows(t)
		o.follow("Back up several servers")
		last := signUp(t, db, "lost", 40)
		stop()
		if output := o.follow("Load the main database", "Load each further server", "IDs without a saved counter", "Check each table"); strings.Contains(output, "Done:") {
			t.Errorf("the servers were not of one moment:\n%s", output)
		}
		wantRows(t, s, saved)
		_, err := s.main.Open(t).Exec("SELECT * FROM users")
		wantText(t, fmt.Sprint(err), "shards on other servers")
		wantService(t, s, last)
	})
}

func TestMainIsRestoredAlone(t *testing.T) {
	eachShop(t, 2, func(t *testing.T, s site, o *operator, db *gorm.DB, stop func()) {
		o.follow("Back up several servers")
		last := signUp(t, db, "late", 41) // user 47, on eu
		stop()
		kept := list(t, s.eu, "SELECT email FROM users_1 ORDER BY id")
		wantText(t, o.follow("Load the main database", "Check each table"), "Done: rebuild the lookup", "Done: raise the counter")
		entries := list(t, s.main, "SELECT email FROM "+list(t, s.main, "SHOW TABLES LIKE 'gormshard_unique%'")[0]+" WHERE gormshard_slot % 2 ORDER BY gormshard_slot")
		if !slices.Equal(entries, kept) {
			t.Errorf("the lookup has %q; want %q", entries, kept)
		}
		wantService(t, s, last)
	})
}

func TestFurtherServerIsRestoredAlone(t *testing.T) {
	eachShop(t, 2, func(t *testing.T, s site, o *operator, db *gorm.DB, stop func()) {
		o.follow("Back up several servers")
		last := signUp(t, db, "late", 1)
		// An email moves from eu to main.
		check(t, db.Model(&User{ID: 1}).Update("email", "other").Error)
		check(t, db.Model(&User{ID: 2}).Update("email", "early0é😀").Error)
		stop()
		o.follow("Load each further server")
		wantText(t, o.run("Check each table", 3), `"early0é😀" twice: in row 2 of users_0 and in row 1 of users_1`, `"late0é😀", which no row of users_1 has`)
		db, _ = s.start(t)
		check(t, db.Select("Orders").Delete(&User{ID: 1}).Error)
		o.follow("Check each table")
		wantService(t, s, last)
	})
}

func TestCopyUnderOtherNamesLeavesTheOriginalAlone(t *testing.T) {
	eachShop(t, 2, func(t *testing.T, s site, o *operator, db *gorm.DB, _ func()) {
		last, saved := signUp(t, db, "last", 1), s.rows(t)
		staging := site{testdb.New(t, s.main.Kind), testdb.New(t, s.main.Kind)}
		for name, d := range map[string]*testdb.Database{"staging": staging.main, "staging_eu": staging.eu} {
			o.names[name] = d.Name
			_, err := d.Direct.Exec("DROP DATABASE " + d.Name) // the runbook creates it
			check(t, err)
		}
		o.follow("Back up several servers", "A copy under another name")
		mixed, _ := site{staging.main, s.eu}.start(t)
		wantText(t, fmt.Sprint(mixed.Create(&User{ID: 101}).Error), "is a copy")
		wantRows(t, staging, saved)
		wantService(t, staging, last)
		wantRows(t, s, saved)
	})
}

func TestTransactionInDoubtStopsTheBackupUntilAProgramSettlesIt(t *testing.T) {
	eachShop(t, 2, func(t *testing.T, s site, o *operator, _ *gorm.DB, stop func()) {
		stop()
		cluster, transaction := list(t, s.main, "SELECT cluster FROM gormshard_server")[0], rand.Text()[:26]
		tag := func(server string, d *testdb.Database) string {
			sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", cluster, server, d.Name))
			return fmt.Sprintf("%.12x", sum[:])
		}
		// This is what a program leaves if it dies right after the commit on main.
		xid := fmt.Sprintf("'%s','%s%s%.16s',%d", transaction, tag("main", s.main), tag("eu", s.eu), rand.Text(), 0x677301)
		session := s.eu.Open(t)
		session.SetMaxOpenConns(1)
		for _, statement := range []string{"XA START " + xid, "INSERT INTO orders_1 VALUES (102401, 1)", "XA END " + xid, "XA PREPARE " + xid} {
			_, err := session.Exec(statement)
			check(t, err)
		}
		_, err := s.main.Direct.Exec("INSERT INTO gormshard_decisions (xid, committed) VALUES (?, TRUE)", transaction)
		check(t, errors.Join(err, session.Close()))

		o.run("Back up several servers", 1)
		_, stop = s.start(t)
		list(t, s.eu, "SELECT id FROM orders_1 FOR UPDATE") // it waits for the branch
		stop()
		o.follow("Back up several servers", "Load each further server")
		if got := list(t, s.eu, "SELECT user_id FROM orders_1 WHERE id = 102401"); len(got) != 1 {
			t.Errorf("the backup has %d rows of the transaction", len(got))
		}
	})
}
