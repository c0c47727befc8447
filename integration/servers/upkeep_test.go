package servers_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/shard"
)

// A call's context has a flag under this key, which is set if the catalog or a table's definition is read under that context.
type upkeepKey struct{}

var upkeepQuery = regexp.MustCompile(`(?i)gormshard_catalog|information_schema|^SHOW (FULL|COLUMNS|INDEX|CREATE)`)

func noteUpkeep(ctx context.Context, query string) {
	if flag, ok := ctx.Value(upkeepKey{}).(*atomic.Bool); ok && upkeepQuery.MatchString(query) {
		flag.Store(true)
	}
}

type mysqlConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

type watchedConn struct{ mysqlConn }

func (c watchedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	noteUpkeep(ctx, query)
	return c.mysqlConn.QueryContext(ctx, query, args)
}

func (c watchedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	noteUpkeep(ctx, query)
	return c.mysqlConn.PrepareContext(ctx, query)
}

type watchedConnector struct{ driver.Connector }

func (c watchedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	full, _ := conn.(mysqlConn)
	return watchedConn{full}, err
}

func watchedPool(t *testing.T, dsn string) *sql.DB {
	connector, err := mysqldriver.MySQLDriver{}.OpenConnector(dsn)
	check(t, err)
	pool := sql.OpenDB(watchedConnector{connector})
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// callsWithUpkeep repeats a call for longer than any copy is kept, and counts those that have read one again.
func callsWithUpkeep(t *testing.T, db *gorm.DB, call func(*gorm.DB) error) (n int) {
	for began := time.Now(); time.Since(began) < 7*time.Second; time.Sleep(10 * time.Millisecond) {
		flag := new(atomic.Bool)
		check(t, call(db.WithContext(context.WithValue(t.Context(), upkeepKey{}, flag))))
		if flag.Load() {
			n++
		}
	}
	return n
}

func testCallersDoNoUpkeep(t *testing.T, s site) {
	seedUsers(t, s.open(t, s.config(t)), 6)
	config := s.config(t)
	config.Servers["b"], config.Servers["c"] = watchedPool(t, s.databases["b"].DSN), watchedPool(t, s.databases["c"].DSN)
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: watchedPool(t, s.databases["main"].DSN)}), &gorm.Config{Logger: logger.Discard})
	check(t, err)
	plugin := shard.New(config)
	check(t, db.Use(plugin))
	defer func() { check(t, plugin.Close()) }()

	calls := 0
	equal(t, "the reads that did upkeep: just the first", callsWithUpkeep(t, db, func(db *gorm.DB) error {
		if calls++; calls == 2 { // as another process's migration would
			for shard := range shards {
				_, err := s.databases[serverNames[shard%3]].Direct.Exec(fmt.Sprintf("ALTER TABLE users_%d ADD note INT", shard))
				check(t, err)
			}
		}
		return db.First(&User{}, 1).Error
	}), 1)

	check(t, s.servers["main"].Signal(syscall.SIGSTOP))
	defer func() { check(t, s.servers["main"].Signal(syscall.SIGCONT)) }()
	// A write checks for itself if the upkeep is late, as on a busy machine. Without the upkeep one does in each second.
	if n := callsWithUpkeep(t, db, func(db *gorm.DB) error { return add(db, 1, 1) }); n > 3 {
		t.Errorf("%d writes did upkeep while main had stalled", n)
	}
}
