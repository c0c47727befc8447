package idsource_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gormshard/gormshard/idsource"
)

const users = "users"

var errDown = errors.New("the source is down")

// A remote is a Memory that takes time to answer, on synctest's clock.
type remote struct {
	idsource.Memory
	delay, delayPerID time.Duration

	mu    sync.Mutex
	down  bool
	sizes []int
}

func (r *remote) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	r.mu.Lock()
	r.sizes = append(r.sizes, n)
	down := r.down
	r.mu.Unlock()
	ids, err := r.Memory.Reserve(ctx, name, n)
	select {
	case <-time.After(r.delay + time.Duration(n)*r.delayPerID):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if down {
		return nil, errDown
	}
	return ids, err
}

func (r *remote) setDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
}

// fetches returns the sizes asked for since it was last called.
func (r *remote) fetches() (sizes []int) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	sizes, r.sizes = r.sizes, nil
	return sizes
}

func withBuffer(t *testing.T, source idsource.Source, options *idsource.BufferOptions, test func(*testing.T, *idsource.Buffer)) {
	synctest.Test(t, func(t *testing.T) {
		buffer := idsource.NewBuffer(source, options)
		defer buffer.Close()
		test(t, buffer)
	})
}

func next(t *testing.T, buffer *idsource.Buffer) int64 {
	t.Helper()
	id, err := buffer.Next(t.Context(), users)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

// draw takes n IDs with a pause after each, and returns how long it waited for them.
func draw(t *testing.T, buffer *idsource.Buffer, n int, pause time.Duration) (waited time.Duration) {
	t.Helper()
	began := time.Now()
	for range n {
		next(t, buffer)
		time.Sleep(pause)
	}
	return time.Since(began) - time.Duration(n)*pause
}

func TestBlocksFollowDemand(t *testing.T) {
	source := &remote{delay: 5 * time.Millisecond}
	withBuffer(t, source, nil, func(t *testing.T, buffer *idsource.Buffer) {
		draw(t, buffer, 100, time.Second)
		if sizes := source.fetches(); sizes[0] != 17 || slices.Max(sizes[1:]) != 1 {
			t.Errorf("at one ID a second it fetched %v", sizes)
		}
		draw(t, buffer, 10_000, time.Millisecond)
		source.fetches()
		if waited := draw(t, buffer, 10_000, time.Millisecond); waited != 0 {
			t.Errorf("in steady load it waited for %s", waited)
		}
		if sizes := source.fetches(); len(sizes) > 21 || slices.Max(sizes) > 1000 {
			t.Errorf("at 1,000 IDs a second it fetched %v, want two fetches a second", sizes)
		}
		draw(t, buffer, 4000, time.Second)
		if sizes := source.fetches(); slices.Max(sizes[1:]) != 1 {
			t.Errorf("after the rush it fetched %v", sizes)
		}
	})
}

func TestSlowSourceIsAskedForWhatItCanGiveInTime(t *testing.T) {
	source := &remote{delayPerID: time.Millisecond}
	withBuffer(t, source, &idsource.BufferOptions{Timeout: time.Second}, func(t *testing.T, buffer *idsource.Buffer) {
		draw(t, buffer, 5000, 0)
		if sizes := source.fetches(); slices.Max(sizes) > 100 {
			t.Errorf("it fetched %v", sizes)
		}
	})
}

func TestOutageIsRiddenOutUntilTheBlocksAreSpent(t *testing.T) {
	source := &remote{}
	withBuffer(t, source, &idsource.BufferOptions{MinBlock: 1000, MaxBlock: 1000}, func(t *testing.T, buffer *idsource.Buffer) {
		draw(t, buffer, 600, time.Millisecond)
		var fetched int64
		for _, size := range source.fetches() {
			fetched += int64(size)
		}
		if fetched < 600+500 {
			t.Fatalf("it holds %d IDs, less than half of MinBlock", fetched-600)
		}
		source.setDown(true)
		if ids, err := buffer.Reserve(t.Context(), users, int(fetched)-600+1); ids != nil || !errors.Is(err, errDown) {
			t.Fatalf("a request for more than it holds gave %d IDs and the error %v", len(ids), err)
		}
		for want := int64(601); want <= fetched; want++ {
			if id := next(t, buffer); id != want {
				t.Fatalf("got %d, want %d", id, want)
			}
			time.Sleep(time.Millisecond)
		}
		if id, err := buffer.Next(t.Context(), users); id != 0 || !errors.Is(err, errDown) {
			t.Fatalf("an empty Buffer gave %d and the error %v", id, err)
		}
		if tries := len(source.fetches()); tries > 20 {
			t.Errorf("the failing source was asked %d times", tries)
		}
		source.setDown(false)
		if id := next(t, buffer); id <= fetched {
			t.Errorf("after the outage it gave %d", id)
		}
	})
}

func TestImpatientCallerLeavesTheFetchToOthers(t *testing.T) {
	source := &remote{delay: time.Second}
	withBuffer(t, source, nil, func(t *testing.T, buffer *idsource.Buffer) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		began := time.Now()
		if _, err := buffer.Next(ctx, users); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Millisecond {
			t.Fatalf("after %s the error is %v", time.Since(began), err)
		}
		if id := next(t, buffer); id != 1 {
			t.Errorf("got %d, want the first fetch's first ID", id)
		}
	})
}

func TestFetchThatHangsTimesOut(t *testing.T) {
	withBuffer(t, &remote{delay: time.Hour}, nil, func(t *testing.T, buffer *idsource.Buffer) {
		began := time.Now()
		if _, err := buffer.Next(t.Context(), users); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != 10*time.Second {
			t.Errorf("after %s the error is %v", time.Since(began), err)
		}
	})
}

func TestAdvancePastReachesAFetchInFlight(t *testing.T) {
	withBuffer(t, &remote{delay: time.Second}, nil, func(t *testing.T, buffer *idsource.Buffer) {
		draw(t, buffer, 2, time.Millisecond) // 18 is on its way
		if err := buffer.AdvancePast(t.Context(), users, 20); err != nil {
			t.Fatal(err)
		}
		if id := next(t, buffer); id != 21 {
			t.Errorf("got %d, want 21", id)
		}
	})
}

func TestCloseFreesWaitingCallers(t *testing.T) {
	withBuffer(t, &remote{delay: time.Hour}, nil, func(t *testing.T, buffer *idsource.Buffer) {
		time.AfterFunc(time.Second, func() { _ = buffer.Close() })
		began := time.Now()
		for _, name := range []string{users, users, "orders"} {
			if _, err := buffer.Next(t.Context(), name); !errors.Is(err, idsource.ErrClosed) || time.Since(began) != time.Second {
				t.Errorf("after %s the error is %v", time.Since(began), err)
			}
		}
	})
}

func TestBufferIssuesTheLastNumbersOfASequence(t *testing.T) {
	withBuffer(t, idsource.NewMemory(), nil, func(t *testing.T, buffer *idsource.Buffer) {
		if err := buffer.AdvancePast(t.Context(), users, math.MaxInt64-3); err != nil {
			t.Fatal(err)
		}
		if ids := []int64{next(t, buffer), next(t, buffer), next(t, buffer)}; ids[2] != math.MaxInt64 {
			t.Errorf("got %v", ids)
		}
		if _, err := buffer.Next(t.Context(), users); !errors.Is(err, idsource.ErrExhausted) {
			t.Errorf("past the end the error is %v", err)
		}
	})
}

type stingy struct{ idsource.Memory }

func (s *stingy) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	return s.Memory.Reserve(ctx, name, n-1)
}

func TestBrokenSourceGivesAnError(t *testing.T) {
	for cause, source := range map[string]idsource.Source{"source is nil": nil, "16 IDs for a request of 17": &stingy{}} {
		withBuffer(t, source, nil, func(t *testing.T, buffer *idsource.Buffer) {
			if _, err := buffer.Next(t.Context(), users); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got the error %v, want one with %q", err, cause)
			}
		})
	}
}

func TestNextAllocatesNothing(t *testing.T) {
	buffer := idsource.NewBuffer(idsource.NewMemory(), &idsource.BufferOptions{MinBlock: 100_000})
	defer buffer.Close()
	ctx := t.Context()
	// One run of many calls, since AllocsPerRun rounds its average down.
	allocations := testing.AllocsPerRun(1, func() {
		for range 10_000 {
			if _, err := buffer.Next(ctx, users); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations != 0 {
		t.Errorf("10,000 calls made %v allocations", allocations)
	}
}

func TestConcurrentCallersGetAscendingDistinctIDs(t *testing.T) {
	buffer := idsource.NewBuffer(idsource.NewMemory(), &idsource.BufferOptions{MaxBlock: 50})
	defer buffer.Close()
	drawn := make([][]int64, 16)
	var callers sync.WaitGroup
	for i := range drawn {
		callers.Go(func() {
			for call := range 3000 {
				id, err := buffer.Next(t.Context(), users)
				drawn[i] = append(drawn[i], id)
				if err == nil && call%100 == i {
					var ids []int64
					ids, err = buffer.Reserve(t.Context(), users, 70)
					drawn[i] = append(drawn[i], ids...)
					err = errors.Join(err, buffer.AdvancePast(t.Context(), users, id+90))
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
	if slices.ContainsFunc(drawn, func(ids []int64) bool { return !slices.IsSorted(ids) }) {
		t.Error("a caller's IDs do not ascend")
	}
	all := slices.Sorted(slices.Values(slices.Concat(drawn...)))
	if total, distinct := len(all), len(slices.Compact(all)); total != distinct {
		t.Errorf("%d of %d IDs are repeats", total-distinct, total)
	}
}
