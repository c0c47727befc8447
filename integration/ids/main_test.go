// Package ids_test runs the ID sources against real servers.
package ids_test

import (
	"context"
	"database/sql"
	"flag"
	"log"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9/logging"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/idhook"
)

const users = "users"

func TestMain(m *testing.M) {
	// Both drivers log every connection that a test breaks.
	_ = mysql.SetLogger(&mysql.NopLogger{})
	logging.Disable()
	if job := os.Getenv(clientJobVariable); job != "" {
		os.Exit(runClient(job))
	}
	if job := os.Getenv(creatorJobVariable); job != "" {
		if err := runCreator(job); err != nil {
			log.Fatal(err)
		}
		return
	}
	// These tests mostly wait, so more run at once than there are cores. -parallel overrides it.
	_ = flag.Set("test.parallel", "6")
	os.Exit(testdb.Main(m))
}

// rounds returns long in a soak run, and otherwise short.
func rounds(short, long int) int {
	if os.Getenv("GORMSHARD_SOAK") == "1" {
		return long
	}
	return short
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	check      = require.NoError
	execute    = require.Exec
	eventually = require.Eventually
)

func expectError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got the error %v, want one with %q", err, cause)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func closing[T interface{ Close() error }](t *testing.T, value T) T {
	t.Cleanup(func() { _ = value.Close() })
	return value
}

func queryInt(t *testing.T, db *sql.DB, query string, args ...any) (value int64) {
	t.Helper()
	check(t, db.QueryRowContext(t.Context(), query, args...).Scan(&value))
	return value
}

func reserve(t *testing.T, source idsource.Source, n int) []int64 {
	t.Helper()
	ids, err := source.Reserve(t.Context(), users, n)
	check(t, err)
	return ids
}

func expectIDs(t *testing.T, got []int64, want ...int64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got the IDs %v, want %v", got, want)
	}
}

func expectAbove(t *testing.T, ids []int64, floor int64) {
	t.Helper()
	if lowest := slices.Min(ids); lowest <= floor {
		t.Fatalf("got the ID %d, want more than %d", lowest, floor)
	}
}

// withRowsUpTo is the context that the plugin passes when the shards hold IDs up to highest.
func withRowsUpTo(t *testing.T, highest int64) context.Context {
	return idhook.WithFinder(t.Context(), func(context.Context) (int64, error) { return highest, nil })
}
