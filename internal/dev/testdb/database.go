package testdb

import (
	"context"
	"database/sql"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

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
	d := create(tb, server)
	tb.Cleanup(func() {
		if err := server.DropDatabase(context.Background(), d.Name); err != nil {
			tb.Error(err)
		}
	})
	d.Direct = d.Open(tb) // after the cleanup above, so that it closes before the drop
	return d
}

// NewOn makes a database on a server from Own. It goes with the server, which
// need not be running when the test ends.
func NewOn(tb testing.TB, server *devserver.Server) *Database {
	tb.Helper()
	d := create(tb, server)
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

func create(tb testing.TB, server *devserver.Server) *Database {
	tb.Helper()
	name, err := server.CreateDatabase(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	return &Database{Kind: server.Kind, Name: name, DSN: server.DSN(name)}
}
