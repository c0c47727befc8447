package ids_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// Every source runs at once while its servers are killed. Redis comes back from
// a snapshot that is out of date.
func TestKilledServersSoak(t *testing.T) {
	t.Parallel()
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			sqlServer, cache := testdb.Own(t, kind), ownRedis(t)
			ledgers := map[string]*ledger{}
			var stops []func()
			for _, r := range append([]recipe{counter.buffered()}, allRecipes...) {
				s := site{DSN: testdb.NewOn(t, sqlServer).DSN, PeerDSN: testdb.New(t, kind).DSN, Redis: []string{cache.Addr()}, Prefix: r.name}
				issued, stop := startLoad(t, r, s, 2)
				ledgers[r.name], stops = issued, append(stops, stop)
			}
			awaitProgress := func() {
				for _, issued := range ledgers {
					issued.awaitCalls(t, 4)
				}
			}
			for range rounds(2, 20) {
				awaitProgress()
				cache.do(t, "SAVE")
				awaitProgress()
				for _, server := range []*devserver.Server{cache.Server, sqlServer} {
					check(t, server.Kill())
					check(t, server.Restart(t.Context()))
				}
			}
			awaitProgress()
			eventually(t, "a million IDs were issued over all kinds of server", func() bool {
				total := 0
				for _, issued := range ledgers {
					ids, _ := issued.size()
					total += ids
				}
				return total >= 1_000_000/len(testdb.Kinds())
			})
			for _, stop := range stops {
				stop()
			}
			for name, issued := range ledgers {
				t.Logf("%s: %d IDs", name, issued.expectNoRepeat(t, name))
			}
		})
	}
}

// Connections break in the middle of replies, at a different point each round,
// while the server has already done the work.
func TestLostRepliesSoak(t *testing.T) {
	t.Parallel()
	eachRecipe(t, allRecipes, func(t *testing.T, r recipe, d *testdb.Database) {
		var net network
		issued, stop := startLoad(t, r, net.reroute(t, r.siteIn(t, d)), 3)
		for round := range rounds(6, 100) {
			issued.awaitCalls(t, 4)
			cure := net.cutRepliesAfter(t, 300+round*397%3000)
			time.Sleep(60 * time.Millisecond)
			cure()
		}
		issued.awaitCalls(t, 4)
		stop()
		t.Logf("%d IDs", issued.expectNoRepeat(t, r.name))
	})
}

func TestUnreachableServerGivesNoID(t *testing.T) {
	eachRecipe(t, andBuffered(allRecipes...), func(t *testing.T, r recipe, d *testdb.Database) {
		var net network
		source := r.open(t, net.reroute(t, r.siteIn(t, d)))
		for _, proxy := range net.proxies {
			proxy.Stop()
		}
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		if ids, err := source.Reserve(ctx, users, 1); err == nil || ids != nil {
			t.Fatalf("got %v and the error %v from a server that refuses connections", ids, err)
		}
	})
}

func TestCloseEndsEverything(t *testing.T) {
	for _, r := range andBuffered(allRecipes...) {
		in := r.siteIn(t, testdb.New(t, anyKind())).instance(t)
		running := goleak.IgnoreCurrent()
		source := r.build(in)
		reserve(t, source, 450) // enough to start a fetch in the background
		check(t, source.(io.Closer).Close())
		if _, err := source.Reserve(t.Context(), users, 1); !errors.Is(err, idsource.ErrClosed) {
			t.Errorf("%s: Reserve after Close: %v", r.name, err)
		}
		if err := source.AdvancePast(t.Context(), users, 1); !errors.Is(err, idsource.ErrClosed) {
			t.Errorf("%s: AdvancePast after Close: %v", r.name, err)
		}
		check(t, in.Close())
		goleak.VerifyNone(t, running)
	}
}
