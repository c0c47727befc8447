// Package testdb gives tests real servers and empty databases on them. A shared server serves
// many tests at once, each in its own database. A test that kills or reconfigures a server
// starts one with [Own]. A server that cannot be had fails the test; nothing is skipped.
package testdb

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

// A sharedServer serves every test of the binary, from its first use.
type sharedServer struct {
	once   sync.Once
	server *devserver.Server
	err    error
}

var sharedServers = map[devserver.Kind]*sharedServer{
	devserver.MySQL: {}, devserver.MariaDB: {}, devserver.Redis: {},
}

// Main runs the tests, then stops the servers that they shared:
//
//	func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }
func Main(m *testing.M) int {
	code := m.Run()
	if err := stopKeyspaces(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = max(code, 1)
	}
	for _, shared := range sharedServers {
		if shared.server == nil {
			continue
		}
		if err := shared.server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = max(code, 1)
		}
	}
	return code
}

// Kinds returns the kinds of SQL server to test on: MySQL and MariaDB, or the
// one that this machine has. With CI=true it always returns both.
func Kinds() []devserver.Kind { return slices.Clone(kinds()) }

var kinds = sync.OnceValue(func() []devserver.Kind {
	both := []devserver.Kind{devserver.MySQL, devserver.MariaDB}
	if devserver.BothRequired() {
		return both
	}
	available := slices.DeleteFunc(slices.Clone(both), func(kind devserver.Kind) bool {
		return !devserver.Available(context.Background(), kind)
	})
	if len(available) != 1 {
		return both // with neither, each test fails and says how to get one
	}
	fmt.Fprintf(os.Stderr, "testdb: testing on %s only, as this machine lacks the other server\n", available[0].Product())
	return available
})

// Redis returns the address of the shared Redis. Other test binaries may be
// using it: choose keys of your own, and flush only a server from Own.
func Redis(tb testing.TB) string {
	tb.Helper()
	return obtain(tb, devserver.Redis).Addr()
}

// Own starts a server for this test alone, to kill, restart or reconfigure.
// It is stopped when the test ends.
func Own(tb testing.TB, kind devserver.Kind, args ...string) *devserver.Server {
	tb.Helper()
	server, err := devserver.Start(tb.Context(), kind, &devserver.Options{Args: args})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := server.Stop(); err != nil {
			tb.Error(err)
		}
	})
	return server
}

func obtain(tb testing.TB, kind devserver.Kind) *devserver.Server {
	tb.Helper()
	shared, ok := sharedServers[kind]
	if !ok {
		tb.Fatalf("testdb: unknown kind of server %q", kind)
	}
	shared.once.Do(func() {
		shared.server, shared.err = devserver.Obtain(context.Background(), kind, nil)
	})
	if shared.err != nil {
		tb.Fatal(shared.err)
	}
	return shared.server
}

// A Database is empty at first and is dropped when its test ends.
type Database struct {
	Kind devserver.Kind
	Name string
	// DSN sets parseTime=true, so further parameters follow an "&".
	DSN string
	// Direct is a plain pool, for looking at the physical tables.
	Direct *sql.DB
}

// Each runs test as a subtest on each of Kinds, with a new database.
func Each(t *testing.T, test func(t *testing.T, d *Database)) {
	t.Helper()
	for _, kind := range Kinds() {
		t.Run(string(kind), func(t *testing.T) { test(t, New(t, kind)) })
	}
}

// New makes a database on the shared server of that kind.
func New(tb testing.TB, kind devserver.Kind) *Database {
	tb.Helper()
	server := obtain(tb, kind)
	d := NewOn(tb, server)
	tb.Cleanup(func() {
		_ = d.Direct.Close() // before the drop; Open says why it may fail
		if err := server.DropDatabase(context.Background(), d.Name); err != nil {
			tb.Error(err)
		}
	})
	return d
}

// NewOn makes a database on a server from Own. It goes with the server, which
// need not be running when the test ends.
func NewOn(tb testing.TB, server *devserver.Server) *Database {
	tb.Helper()
	name, err := server.CreateDatabase(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	d := &Database{Kind: server.Kind, Name: name, DSN: server.DSN(name)}
	d.Direct = d.Open(tb)
	return d
}

// Open returns another plain pool, which is closed when the test ends.
func (d *Database) Open(tb testing.TB) *sql.DB {
	tb.Helper()
	db, err := sql.Open("mysql", d.DSN)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = db.Close() }) // fails when the test has killed the server
	return db
}
