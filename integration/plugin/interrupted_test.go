package plugin_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// A tripwire cancels a migration when a certain statement is logged.
type tripwire struct {
	logger.Interface
	words  []string
	cancel context.CancelFunc
}

func (w tripwire) Info(_ context.Context, format string, args ...any) {
	for _, word := range w.words {
		if !strings.Contains(fmt.Sprintf(format, args...), word) {
			return
		}
	}
	w.cancel()
}

// Trace comes just after a statement.
func (w tripwire) Trace(ctx context.Context, _ time.Time, statement func() (string, int64), _ error) {
	sql, _ := statement()
	w.Info(ctx, "%s", sql)
}

// until returns a session that is cut off at the first statement with all the words.
func (s site) until(t *testing.T, words ...string) *gorm.DB {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	return s.db.Session(&gorm.Session{Context: ctx, Logger: tripwire{logger.Discard, words, cancel}})
}

func TestInterruptedMigrationIsRunAgain(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, userTable, orderTable)
		for _, words := range [][]string{{"CREATE TABLE `users_2`"}, {"CREATE TABLE `orders_1`"}, {"`orders_3`", "FOREIGN KEY"}} {
			wantError(t, s.until(t, words...).AutoMigrate(&User{}, &Order{}), context.Canceled)
			s = start(t, d, userTable, orderTable)
			wantEqual(t, "HasTable", s.db.Migrator().HasTable(&Order{}), false)
			wantMessage(t, s.db.Create(&Order{UserID: 4}).Error)
		}
		wantMessage(t, s.db.Find(&[]Order{}).Error, "orders", "AutoMigrate")
		check(t, s.db.AutoMigrate(&User{}, &Order{}))
		s.wantIn(t, "table_constraints", "constraint_type = 'FOREIGN KEY'", shardsOf("orders")...)
		users, orders := s.stock(t)
		s.wantUsers(t, users...)
		s.wantOrders(t, orders...)

		wantError(t, s.until(t, "DROP TABLE", "orders_2").Migrator().DropTable(&Order{}), context.Canceled)
		s = start(t, d, userTable, orderTable)
		wantMessage(t, s.db.Find(&[]Order{}, "user_id = 3").Error, "orders", "DropTable")
		wantMessage(t, s.db.AutoMigrate(&Order{}), "orders", "DropTable")
		check(t, s.db.Migrator().DropTable(&Order{}))
		s.wantTables(t, "orders%")
	})
}

func TestHalfAlteredTableGoesOnWorking(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, postTable)
		check(t, s.db.Create(make([]Post, shards)).Error)
		wantError(t, s.until(t, "`posts_2` ADD `stars`").AutoMigrate(&PostV2{}), context.Canceled, "posts_2", "again")
		s.wantIn(t, "columns", "column_name = 'stars'", "posts_0", "posts_1")
		for _, db := range []*gorm.DB{s.db, start(t, d, postTable).db} {
			wantAffected(t, db.Order("id").Find(&[]Post{}), shards)
		}
		check(t, s.db.AutoMigrate(&PostV2{}))
		s.wantIn(t, "statistics", "index_name = 'by_stars'", shardsOf("posts")...)
		s.wantIn(t, "table_constraints", "constraint_type = 'CHECK'", shardsOf("posts")...)
	})
}

func TestLostConnectionIsNotTakenForAFinishedShard(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Post{}, Shards: shards, UniquePerShard: true})
		disconnect := func() {
			migrator := s.column(t, "SELECT IS_USED_LOCK(CONCAT('gormshard:', LEFT(SHA2(DATABASE(), 256), 40)))")[0]
			s.exec(t, "KILL "+migrator)
		}
		db := s.db.Session(&gorm.Session{Logger: tripwire{logger.Discard, []string{"`posts` DROP COLUMN"}, disconnect}})
		wantMessage(t, db.Migrator().DropColumn(&Post{}, "Title"), "posts_1", "again")
		check(t, s.db.Migrator().DropColumn(&Post{}, "Title"))
		s.wantIn(t, "columns", "column_name = 'title'")
	})
}

// migratorVariable makes the test binary a program that starts on that DSN.
const migratorVariable = "GORMSHARD_TEST_MIGRATE"

func migrateAsChild(dsn string) int {
	db, err := gorm.Open(mysql.Open(dsn), &gorm.Config{Logger: logger.Discard})
	if err == nil {
		err = db.Use(shard.New(config(userTable, orderTable)))
	}
	if err == nil {
		err = db.AutoMigrate(&Country{}, &User{}, &Order{})
	}
	if err == nil {
		err = db.Create(&User{Orders: []Order{{}}}).Error
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func TestProcessesStartTogether(t *testing.T) {
	const processes = 4
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		var group errgroup.Group
		for range processes {
			group.Go(func() error {
				cmd := exec.CommandContext(t.Context(), os.Args[0])
				cmd.Env = append(os.Environ(), migratorVariable+"="+d.DSN)
				if output, err := cmd.CombinedOutput(); err != nil {
					return fmt.Errorf("%w: %s", err, output)
				}
				return nil
			})
		}
		check(t, group.Wait())
		s := site{Database: d}
		s.wantTables(t, "users%", shardsOf("users")...)
		wantEqual(t, "users", len(s.stored(t, "users", "id")), processes)
		wantEqual(t, "orders", len(s.stored(t, "orders", "id")), processes)
	})
}
