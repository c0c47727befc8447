// Package roundtrips_test pins how often common calls wait for a server. It counts, and times nothing.
package roundtrips_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/roundtrip"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// A site has a database for each of its servers. Their Direct pools bypass both the relay and the plugin.
type site struct {
	*roundtrip.Site
	databases []*testdb.Database
}

// eachSite runs test on one and on two servers of each kind.
func eachSite(t *testing.T, test func(t *testing.T, s site)) {
	for _, kind := range testdb.Kinds() {
		for i, name := range []string{"one server", "two servers"} {
			t.Run(fmt.Sprint(kind, "/", name), func(t *testing.T) {
				var s site
				var dsns []string
				for range i + 1 {
					d := testdb.New(t, kind)
					s.databases, dsns = append(s.databases, d), append(dsns, d.DSN)
				}
				var err error
				s.Site, err = roundtrip.OpenSharded(t.Context(), dsns...)
				check(t, err)
				t.Cleanup(func() { check(t, s.Close()) })
				test(t, s)
			})
		}
	}
}

// pin fails if a Work needs more trips than its limit for the site's number of servers. It returns how often the Work has run.
//
// A count can be too high by chance and never too low, so the best of a few tries holds. A try is two runs
// in a row and counts as the worse, since the rows of single runs go to the servers in turn.
func (s site) pin(t *testing.T, work roundtrip.Work, onOne, onTwo int) (ran int) {
	t.Helper()
	const tries, runsPerTry = 8, 2
	limit := []int{onOne, onTwo}[len(s.databases)-1]
	shorter := func(a, b roundtrip.Trips) int { return len(a) - len(b) }
	var tried []roundtrip.Trips
	for range tries {
		runs, err := s.Count(t.Context(), work, runsPerTry)
		if err != nil {
			t.Fatalf("%s: %v", work.Name, err)
		}
		ran += roundtrip.WarmUps + runsPerTry
		worse := slices.MaxFunc(runs, shorter)
		if len(worse) <= limit {
			t.Logf("%s: %d round trips", work.Name, len(worse))
			return ran
		}
		tried = append(tried, worse)
	}
	best := slices.MinFunc(tried, shorter)
	t.Errorf("%s: %d round trips, want at most %d:\n%s", work.Name, len(best), limit, best)
	return ran
}

// stored adds up an aggregate over a table's shards, past the plugin.
func (s site) stored(t *testing.T, table, aggregate string) (total int) {
	t.Helper()
	for i := range roundtrip.Shards {
		var n int
		query := fmt.Sprintf("SELECT COALESCE(%s, 0) FROM %s_%02d", aggregate, table, i)
		check(t, s.databases[i%len(s.databases)].Direct.QueryRowContext(t.Context(), query).Scan(&n))
		total += n
	}
	return total
}

var check = require.NoError

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
