package catalog_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

func TestCreateWaitsForItsIDWhileAnIndexIsAdded(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		users, paused := s.table(&User{}), s.table(&User{})
		source := pausedSource{make(chan struct{}, 1), make(chan struct{})}
		paused.IDs = source
		db, late := s.migrated(t, users), s.start(t, paused)
		check(t, late.Create(&User{1, "kiwi"}).Error) // the next one need not read the schema, which would hold the ALTER up
		created := make(chan error, 1)
		go func() { created <- late.Create(&User{Email: "kiwi"}).Error }()
		<-source.asked

		check(t, db.AutoMigrate(&UniqueUser{}))
		close(source.resume)
		wantNumber(t, <-created, 1062)
		equal(t, "rows", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), "1kiwi")
	})
}

func TestFillWaitsForAWriteThatHasBeenSent(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		users := s.table(&User{})
		db := s.migrated(t, users)
		check(t, db.Create(&User{1, "kiwi"}).Error)
		s.onShards(t, "ALTER TABLE users_# ADD UNIQUE INDEX idx_users_email (email)")
		// This stands for a statement that has reached its shard and has yet to store its row.
		slow, err := s.main.Direct.BeginTx(t.Context(), nil)
		check(t, err)
		_, err = slow.Exec("DELETE FROM users_0 WHERE id = 2")
		check(t, err)

		migrated := make(chan error, 1)
		go func() { migrated <- db.AutoMigrate(&UniqueUser{}) }()
		eventually(t, "the migration waits", func() bool {
			return len(migrated) > 0 || len(list(t, s.main.Direct, "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table%'")) > 0
		})
		_, err = slow.Exec("INSERT INTO users_0 VALUES (2, 'kiwi')")
		check(t, errors.Join(err, slow.Commit()))
		wantNumber(t, <-migrated, 1062)
	})
}

// A slowNetwork holds up the first packet that has some text in it, until it is told to go on.
type slowNetwork struct {
	text         atomic.Pointer[string]
	held, resume chan struct{}
}

type slowConn struct {
	net.Conn
	network *slowNetwork
}

func (c slowConn) Write(packet []byte) (int, error) {
	if text := c.network.text.Load(); text != nil && bytes.Contains(packet, []byte(*text)) && c.network.text.CompareAndSwap(text, nil) {
		close(c.network.held)
		<-c.network.resume
	}
	return c.Conn.Write(packet)
}

// startOverSlowNetwork is a process whose statements have their values in their text, so that each is one packet.
func (s site) startOverSlowNetwork(t *testing.T) (*gorm.DB, *slowNetwork) {
	network := &slowNetwork{held: make(chan struct{}), resume: make(chan struct{})}
	config, err := mysql.ParseDSN(s.main.DSN)
	check(t, err)
	config.Net, config.InterpolateParams = "slow"+rand.Text(), true
	mysql.RegisterDialContext(config.Net, func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return slowConn{conn, network}, err
	})
	t.Cleanup(func() { mysql.DeregisterDialContext(config.Net) })
	slow := *s.main
	slow.DSN = config.FormatDSN()
	return site{main: &slow}.start(t, s.table(&User{})), network
}

// holdUp stores user 1, and then starts a write to shard 0 that stays on its way. The function that it returns lets that arrive.
func (s site) holdUp(t *testing.T, write func(db *gorm.DB) error) (arrive func() error) {
	return s.holdUpAt(t, "INSERT INTO `users_0`", write)
}

// holdUpAt is holdUp for the first packet that has some text.
func (s site) holdUpAt(t *testing.T, text string, write func(db *gorm.DB) error) (arrive func() error) {
	late, network := s.startOverSlowNetwork(t)
	check(t, late.Create(&User{1, "kiwi"}).Error)
	network.text.Store(&text)
	written := make(chan error, 1)
	go func() { written <- write(late) }()
	<-network.held
	arrive = sync.OnceValue(func() error {
		close(network.resume)
		return <-written
	})
	t.Cleanup(func() { _ = arrive() }) // or a test that has failed would leave it waiting
	return arrive
}

func TestAWriteThatIsHeldUpOnItsWayWhileAnIndexIsAdded(t *testing.T) {
	const insert = "INSERT INTO users (id, email) VALUES (2, ?)"
	duplicate := func(err error) bool { return err != nil && strings.HasPrefix(err.Error(), "Error 1062") }
	for name, c := range map[string]struct {
		write  func(db *gorm.DB) error
		want   func(err error) bool
		stored string
	}{
		"runs again if it is alone in its transaction": {
			func(db *gorm.DB) error { return db.Create(&User{2, "kiwi"}).Error },
			duplicate, "1kiwi",
		},
		"ends a transaction that has done more": {
			func(db *gorm.DB) error {
				tx := db.Begin()
				return cmp.Or(tx.Create(&Note{}).Error, tx.Exec(insert, "kiwi").Error, tx.Commit().Error)
			},
			func(err error) bool { return errors.Is(err, shard.ErrLayoutChanged) }, "1kiwi",
		},
		"runs again in a transaction that SQL has begun": {
			func(db *gorm.DB) error {
				return db.Connection(func(conn *gorm.DB) error {
					conn = conn.Session(&gorm.Session{})
					return cmp.Or(conn.Exec("BEGIN").Error, conn.Exec(insert, "kiwi").Error, conn.Exec("COMMIT").Error)
				})
			},
			duplicate, "1kiwi",
		},
		"is refused outside a transaction if its value is taken": {
			func(db *gorm.DB) error { return db.Exec(insert, "kiwi").Error }, duplicate, "1kiwi",
		},
		"gets its entry outside a transaction if its value is free": {
			func(db *gorm.DB) error { return db.Exec(insert, "lime").Error },
			func(err error) bool { return err == nil }, "2lime 1kiwi",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onOne(t, func(t *testing.T, s site) {
				db := s.migrated(t, s.table(&User{}))
				arrive := s.holdUp(t, c.write)
				check(t, db.AutoMigrate(&UniqueUser{}))
				if err := arrive(); !c.want(err) {
					t.Errorf("the write gave %v", err)
				}
				equal(t, "rows", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), c.stored)
				entries := list(t, s.main.Direct, "SELECT CONCAT(gormshard_slot, email) FROM "+s.lookups(t)[0])
				equal(t, "entries", fmt.Sprint(entries), fmt.Sprint(slices.Sorted(strings.FieldsSeq(c.stored))))
			})
		})
	}
}

// updateBoth writes notes first, and gives user 2 the email of user 1.
const updateBoth = "UPDATE notes n JOIN users u ON u.id = n.id SET n.text = 'late', u.email = 'kiwi' WHERE n.id = 2"

func TestAHeldUpUpdateOfTwoTablesWhileTheSecondGainsAnIndex(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		db := s.migrated(t, s.table(&User{}))
		check(t, errors.Join(db.Create(&User{2, "lime"}).Error, db.Create(&Note{2, "early"}).Error))
		arrive := s.holdUpAt(t, "'late'", func(db *gorm.DB) error { return db.Exec(updateBoth).Error })
		check(t, db.AutoMigrate(&UniqueUser{}))
		wantMessage(t, arrive(), "one table per statement")
		equal(t, "users", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), "2lime 1kiwi")
		equal(t, "notes", s.fromShards(t, "SELECT text FROM notes_#"), "early")
	})
}

func TestAnUpdateOfTwoTablesIsRefusedIfTheSecondLacksALookup(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		db := s.migrated(t, s.table(&User{}))
		check(t, errors.Join(db.Create(&[]User{{1, "kiwi"}, {2, "lime"}}).Error, db.Create(&Note{2, "early"}).Error))
		s.onShards(t, "ALTER TABLE users_# ADD UNIQUE INDEX idx_users_email (email)")
		wantMessage(t, s.start(t, s.table(&User{})).Exec(updateBoth).Error, "users", "idx_users_email")
		equal(t, "users", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), "2lime 1kiwi")
	})
}

func TestAProcessThatCannotReadTheCatalogDoesNotWritePastANewIndex(t *testing.T) {
	onTwo(t, func(t *testing.T, s site) {
		db := s.migrated(t, s.table(&User{}))
		check(t, db.Create(&User{2, "kiwi"}).Error)
		lock, err := s.main.Direct.Conn(t.Context())
		check(t, err)
		defer lock.Close()
		_, err = lock.ExecContext(t.Context(), "LOCK TABLES gormshard_catalog WRITE")
		check(t, err)
		defer lock.ExecContext(t.Context(), "UNLOCK TABLES") //nolint:errcheck // the database is dropped next

		time.Sleep(1100 * time.Millisecond) // past the catalog's refresh interval
		check(t, db.Create(&User{3, "lime"}).Error)
		s.onShards(t, "ALTER TABLE users_# ADD UNIQUE INDEX idx_users_email (email)")
		time.Sleep(2 * time.Second) // as a migration waits before it fills the lookup
		wantMessage(t, db.Create(&User{1, "kiwi"}).Error, "users", "unique index")
		equal(t, "rows", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), "2kiwi 3lime")
	})
}

// MySQL shows a transaction the indexes as they were in its snapshot.
func TestAnOldSnapshotDoesNotHideANewIndexWhileTheCatalogCannotBeRead(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		db := s.migrated(t, s.table(&User{}))
		check(t, db.Create(&User{1, "kiwi"}).Error)
		check(t, db.Exec("CREATE TABLE others (id INT)").Error)
		tx := db.Begin()
		defer tx.Rollback()
		check(t, tx.Exec("SELECT * FROM others").Error)

		lock, err := s.main.Direct.Conn(t.Context())
		check(t, err)
		defer lock.Close()
		_, err = lock.ExecContext(t.Context(), "LOCK TABLES gormshard_catalog WRITE")
		check(t, err)
		defer lock.ExecContext(t.Context(), "UNLOCK TABLES") //nolint:errcheck // the database is dropped next
		s.onShards(t, "ALTER TABLE users_# ADD UNIQUE INDEX idx_users_email (email)")
		time.Sleep(2 * time.Second) // as a migration waits before it fills the lookup
		wantMessage(t, tx.Exec("INSERT INTO users (id, email) VALUES (2, 'kiwi')").Error, "users", "unique index")
		check(t, tx.Commit().Error)
		equal(t, "rows", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), "1kiwi")
	})
}

func TestAHeldUpWriteIsUndoneIfTheCatalogOfItsNewLookupCannotBeRead(t *testing.T) {
	onOne(t, func(t *testing.T, s site) {
		s.migrated(t, s.table(&User{}))
		arrive := s.holdUp(t, func(db *gorm.DB) error { return db.Exec("INSERT INTO users (id, email) VALUES (2, 'kiwi')").Error })

		lock, err := s.main.Direct.Conn(t.Context())
		check(t, err)
		defer lock.Close()
		_, err = lock.ExecContext(t.Context(), "LOCK TABLES gormshard_catalog WRITE")
		check(t, err)
		defer lock.ExecContext(t.Context(), "UNLOCK TABLES") //nolint:errcheck // the database is dropped next
		s.onShards(t, "ALTER TABLE users_# ADD UNIQUE INDEX idx_users_email (email)")
		time.Sleep(2 * time.Second) // as a migration waits before it fills the lookup
		wantMessage(t, arrive(), "users", "unique index")
		equal(t, "rows", s.fromShards(t, "SELECT CONCAT(id, email) FROM users_#"), "1kiwi")
	})
}
