package servers_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

// The cases share their servers, which take seconds to start.
func TestServersThatChange(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel() // it mostly waits
			first, second := testdb.Own(t, kind), testdb.Own(t, kind)
			// The named server is on the first, and the other on the shared one.
			siteWith := func(t *testing.T, name string) site {
				databases := map[string]*testdb.Database{"main": testdb.New(t, kind), "b": testdb.New(t, kind)}
				databases[name] = testdb.NewOn(t, first)
				return pairOf(kind, databases["main"], databases["b"])
			}
			t.Run("a branch's server fails over", func(t *testing.T) { testBranchFailover(t, siteWith(t, "b"), second) })
			t.Run("the deciding server fails over", func(t *testing.T) { testDeciderFailover(t, siteWith(t, "b"), second) })
			t.Run("main fails over", func(t *testing.T) { testMainFailover(t, siteWith(t, "main"), second) })
			t.Run("roles", func(t *testing.T) {
				s := siteWith(t, "main")
				s.databases["b"] = testdb.NewOn(t, first)
				testRoles(t, s)
			})
			t.Run("global settings", func(t *testing.T) {
				s := siteWith(t, "b")
				execAll(t, s.databases["b"].Direct, "SET GLOBAL autocommit = 0, GLOBAL completion_type = 'CHAIN', GLOBAL time_zone = '+05:00', GLOBAL sql_mode = 'ANSI'")
				testAcknowledgedWritesStay(t, s)
				equal(t, "settings", seenByShards(t, s.open(t, s.config(t)), `@@time_zone, "!"`), "SYSTEM!")
			})
		})
	}
}

// An address leads new connections to one server or another, as a name in the DNS does. Open ones stay.
type address struct {
	dsn    string
	target atomic.Pointer[string]
}

func newAddress(t *testing.T, dsn string) *address {
	a := &address{}
	a.point(t, dsn)
	config, err := mysql.ParseDSN(dsn)
	check(t, err)
	config.Net = "moving" + rand.Text()
	mysql.RegisterDialContext(config.Net, func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", *a.target.Load())
	})
	t.Cleanup(func() { mysql.DeregisterDialContext(config.Net) })
	a.dsn = config.FormatDSN()
	return a
}

func (a *address) point(t *testing.T, dsn string) {
	config, err := mysql.ParseDSN(dsn)
	check(t, err)
	a.target.Store(&config.Addr)
}

// promote copies a database to another server under the same name, and leaves the old server up and read-only.
// The tests' account is an administrator's, so the old server would still take its writes.
func promote(t *testing.T, old *testdb.Database, server *devserver.Server) *testdb.Database {
	execAll(t, testdb.NewOn(t, server).Direct, "CREATE DATABASE "+old.Name)
	promoted := &testdb.Database{Kind: old.Kind, Name: old.Name, DSN: server.DSN(old.Name)}
	promoted.Direct = promoted.Open(t)
	execAll(t, old.Direct, "SET GLOBAL read_only = ON")
	t.Cleanup(func() { execAll(t, old.Direct, "SET GLOBAL read_only = OFF") })
	names, err := sqlrows.Strings(t.Context(), old.Direct, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'")
	check(t, err)
	for _, name := range names {
		var definition string
		check(t, old.Direct.QueryRow("SHOW CREATE TABLE "+name).Scan(&name, &definition))
		execAll(t, promoted.Direct, definition)
		columns, err := sqlrows.Strings(t.Context(), old.Direct, "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?", name)
		check(t, err)
		row, dest := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			dest[i] = &row[i]
		}
		check(t, sqlrows.Each(t.Context(), old.Direct, "SELECT * FROM "+name, nil, dest, func() {
			_, err := promoted.Direct.Exec("INSERT INTO "+name+" VALUES (?"+strings.Repeat(", ?", len(row)-1)+")", row...)
			check(t, err)
		}))
	}
	return promoted
}

// openAt returns a handle with two users, which reaches one of its servers through an address.
func (s site) openAt(t *testing.T, name string) (*gorm.DB, *address) {
	at := newAddress(t, s.databases[name].DSN)
	moving := s.with("", "")
	moving.databases[name].DSN = at.dsn
	config := moving.config(t)
	config.Tables = config.Tables[:1]
	db := moving.open(t, config)
	seedUsers(t, db, 2)
	poolOf(t, db).SetMaxIdleConns(0) // the application's own connections follow the address
	return db, at
}

func testBranchFailover(t *testing.T, s site, spare *devserver.Server) {
	db, at := s.openAt(t, "b")
	old := s.databases["b"]
	s.databases["b"] = promote(t, old, spare)
	var armed atomic.Pointer[trap]
	at.point(t, proxied(t, "b", s.databases["b"].DSN, &armed))

	// The transaction reaches the new primary, while the plugin's own connections still lead to the old one.
	tx := db.Begin()
	check(t, errors.Join(add(tx, 2, 1), add(tx, 1, 1)))
	at.point(t, old.DSN)
	sprung := &trap{statement: "XA COMMIT", struck: make(chan string, 1), resume: make(chan struct{})}
	close(sprung.resume)
	armed.Store(sprung)
	check(t, tx.Commit().Error)
	equal(t, "the server that lost its connection", <-sprung.struck, "b")

	time.Sleep(6 * time.Second) // past a sweep that prunes
	at.point(t, s.databases["b"].DSN)
	eventually(t, "the branch is settled", func() bool { return len(table(t, s.databases["b"].Direct, "XA RECOVER")) == 0 })
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), 2002)
	s.wantPruning(t)
}

func testDeciderFailover(t *testing.T, s site, spare *devserver.Server) {
	_, at := s.openAt(t, "b")
	old := s.databases["b"]
	s.databases["b"] = promote(t, old, spare)
	// Another instance has followed the failover sooner, and dies after its decision.
	check(t, s.prepareByHand(t, "UPDATE users_2 SET balance = balance + 1 WHERE id = 2", s.databases["b"].Direct).Close())
	time.Sleep(4 * time.Second) // several sweeps
	at.point(t, s.databases["b"].DSN)
	eventually(t, "the branch is committed", func() bool { return s.stored(t, "users", "SUM(balance)") == 2001 })
	equal(t, "abort rows on the old primary", number(t, old.Direct, "SELECT COUNT(*) FROM gormshard_decisions WHERE NOT committed"), 0)
}

func testMainFailover(t *testing.T, s site, spare *devserver.Server) {
	db, at := s.openAt(t, "main")
	s.databases["main"] = promote(t, s.databases["main"], spare)
	time.Sleep(1100 * time.Millisecond)  // past the catalog's refresh interval
	check(t, db.First(&User{}, 2).Error) // a read-only main server still serves reads
	at.point(t, s.databases["main"].DSN)
	time.Sleep(300 * time.Millisecond) // past the time for which the connection that has just read the catalog is trusted

	admin, err := split.Open(t.Context(), s.databases["main"].DSN, map[string]string{"b": s.databases["b"].DSN})
	check(t, err)
	defer admin.Close()
	_, err = admin.Split(t.Context(), "users", split.Options{Shards: 2, On: []string{"main"}, Offline: true})
	check(t, err)
	check(t, db.Create(&User{Name: "new"}).Error)
	check(t, db.Exec("UPDATE users SET balance = 5").Error)
	equal(t, "balances", number(t, s.databases["main"].Direct, "SELECT SUM(balance) FROM (SELECT * FROM users_g2_0 UNION ALL SELECT * FROM users_g2_1) AS u"), 15)
}

func testRoles(t *testing.T, s site) {
	execAll(t, s.databases["main"].Direct, "CREATE ROLE auditor")
	if s.kind == devserver.MySQL {
		execAll(t, s.databases["main"].Direct, "GRANT auditor TO CURRENT_USER")
	}
	db := s.open(t, shard.Config{Servers: map[string]*sql.DB{"b": s.databases["b"].Open(t)}, Tables: s.config(t).Tables[:1]})
	seedUsers(t, db, 2)
	onConnection(t, db, func(conn *gorm.DB) {
		for _, step := range [][2]string{{"auditor", "1"}, {"NONE", "0"}} {
			check(t, conn.Exec("SET ROLE "+step[0]).Error)
			equal(t, "after SET ROLE "+step[0], seenByShards(t, conn, "COALESCE(CURRENT_ROLE(), '') LIKE '%auditor%'"), step[1])
		}
	})
}
