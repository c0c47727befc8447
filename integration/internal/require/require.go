// Package require has the checks that all the integration tests use. A package names those that it needs in its setup.
package require

import (
	"context"
	"database/sql"
	"testing"
	"time"
)

// NoError ends the test on an error. It cuts the text short, which can hold a huge statement.
func NoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("%.4000v", err)
	}
}

// An Execer is a pool, a connection or a transaction.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Exec runs statements in turn, and ends the test at the first that fails. It also works in a Cleanup.
func Exec(tb testing.TB, db Execer, statements ...string) {
	tb.Helper()
	for _, statement := range statements {
		if _, err := db.ExecContext(context.WithoutCancel(tb.Context()), statement); err != nil {
			tb.Fatalf("%.200s: %v", statement, err)
		}
	}
}

// Eventually waits for what a server or a background task does in its own time, and ends the test after a minute.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}
