package testdb

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

// A Keyspace is a sharded keyspace of Vitess's.
type Keyspace struct {
	// Database reaches it through vtgate.
	Database *Database
	// Shards has a pool for each shard's database in MySQL, which bypasses Vitess too.
	Shards []*sql.DB
	Vitess *devserver.Keyspace
}

var sharedKeyspaces struct {
	mu      sync.Mutex
	started map[int]*devserver.Keyspace // by the number of shards
}

// Vitess returns the keyspace with that many shards which the tests of the binary share. Each must use tables
// of its own, as a TablePrefix in GORM's naming strategy gives. Only with two shards is there two-phase commit.
func Vitess(tb testing.TB, shards int) *Keyspace {
	tb.Helper()
	shared := &sharedKeyspaces
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.started[shards] == nil {
		started, err := devserver.StartKeyspace(context.Background(), devserver.KeyspaceOptions{Shards: shards})
		if err != nil {
			tb.Fatal(err)
		}
		if shared.started == nil {
			shared.started = map[int]*devserver.Keyspace{}
		}
		shared.started[shards] = started
	}
	return keyspaceOf(tb, shared.started[shards])
}

func stopKeyspaces() (err error) {
	for _, started := range sharedKeyspaces.started {
		err = errors.Join(err, started.Stop())
	}
	return err
}

// OwnVitess starts an empty keyspace for this test alone, which takes seconds. It is stopped when the test ends.
func OwnVitess(tb testing.TB, options devserver.KeyspaceOptions) *Keyspace {
	tb.Helper()
	started, err := devserver.StartKeyspace(tb.Context(), options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := started.Stop(); err != nil {
			tb.Error(err)
		}
	})
	return keyspaceOf(tb, started)
}

func keyspaceOf(tb testing.TB, started *devserver.Keyspace) *Keyspace {
	k := &Keyspace{Vitess: started, Database: &Database{Kind: devserver.Vitess, Name: devserver.KeyspaceName, DSN: started.DSN()}}
	k.Database.Direct = k.Database.Open(tb)
	for _, shard := range started.Shards {
		k.Shards = append(k.Shards, (&Database{DSN: started.MySQL.DSN(started.Database(shard))}).Open(tb))
	}
	return k
}
