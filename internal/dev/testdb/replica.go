package testdb

import (
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

// Replicated starts a primary and a replica of it, for this test alone. Both are stopped when the test ends.
func Replicated(tb testing.TB, kind devserver.Kind) *devserver.Replica {
	tb.Helper()
	replica, err := devserver.StartReplica(tb.Context(), Own(tb, kind), nil)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := replica.Server.Stop(); err != nil {
			tb.Error(err)
		}
	})
	return replica
}

// NewReplicated makes a database on the primary, and returns it as each of the two servers has it.
// It resumes the replica if that is paused.
func NewReplicated(tb testing.TB, r *devserver.Replica) (primary, replica *Database) {
	tb.Helper()
	primary = NewOn(tb, r.Primary)
	if err := r.Resume(tb.Context()); err != nil {
		tb.Fatal(err)
	}
	replica = &Database{Kind: primary.Kind, Name: primary.Name, DSN: r.Server.DSN(primary.Name)}
	replica.Direct = replica.Open(tb)
	return primary, replica
}
