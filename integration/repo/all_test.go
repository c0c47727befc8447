package repo_test

import (
	"context"
	"runtime"
	"slices"
	"testing"

	"github.com/gormshard/gormshard/repo"
)

func TestAllHoldsNoConnectionInTheLoop(t *testing.T) {
	eachStore(t, 50, func(t *testing.T, s store) {
		pool := must(s.db.DB())(t)
		pool.SetMaxOpenConns(1)
		var got []int64
		for item, err := range s.items.All(t.Context(), repo.Query{Order: "name desc", PageSize: 7}) {
			check(t, err)
			if pool.Stats().InUse > 0 {
				t.Fatal("a connection is in use")
			}
			check(t, s.items.Delete(t.Context(), item.ID))
			got = append(got, item.ID)
		}
		if want := s.referenceIDs(t, "ORDER BY name DESC, id DESC"); !slices.Equal(got, want) {
			t.Errorf("got %v\nwant %v", got, want)
		}
	})
}

func TestAllEndsAtABreakOrAnError(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		users := s.addUsers(t, 10)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		all := s.users.All(ctx, repo.Query{PageSize: 3})
		for user, err := range all {
			if err != nil || user != users[0] {
				t.Errorf("got %v, %v first", user, err)
			}
			break
		}

		var errs []error
		for _, err := range all { // from the start again
			cancel()
			errs = append(errs, err)
		}
		if len(errs) != 4 || errs[2] != nil {
			t.Fatalf("got %v, want one page and one error", errs)
		}
		wantError(t, "after the page", errs[3], context.Canceled)
	})
}

func TestAllRunsInConstantMemory(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		const rows = 30000
		s.addUsers(t, rows)
		var seen int
		var early, late uint64
		for _, err := range s.users.All(t.Context(), repo.Query{PageSize: 200}) {
			check(t, err)
			switch seen++; seen {
			case 2000:
				early = liveHeap()
			case rows - 1000:
				late = liveHeap()
			}
		}
		// Keeping the rows between the two would take over a megabyte.
		if seen != rows || late > early+500<<10 {
			t.Errorf("saw %d rows, and the heap went from %d to %d bytes", seen, early, late)
		}
	})
}

func liveHeap() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
