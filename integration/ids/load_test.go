package ids_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gormshard/gormshard/idsource"
)

// A ledger collects the IDs of one sequence.
type ledger struct {
	mu    sync.Mutex
	ids   []int64
	calls int
}

func (l *ledger) record(ids ...int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids = append(l.ids, ids...)
	l.calls++
}

func (l *ledger) size() (ids, calls int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.ids), l.calls
}

// awaitCalls waits until n more calls have succeeded.
func (l *ledger) awaitCalls(t *testing.T, n int) {
	t.Helper()
	_, before := l.size()
	eventually(t, "more IDs were issued", func() bool {
		_, calls := l.size()
		return calls >= before+n
	})
}

// expectNoRepeat returns how many IDs there were.
func (l *ledger) expectNoRepeat(t *testing.T, source string) int {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	distinct := slices.Compact(slices.Sorted(slices.Values(l.ids)))
	if len(distinct) != len(l.ids) || len(distinct) == 0 || distinct[0] < 1 {
		t.Errorf("%s: %d of %d IDs are repeats, or some are not positive", source, len(l.ids)-len(distinct), len(l.ids))
	}
	return len(l.ids)
}

// startLoad draws IDs until stop is called, whatever errors come. Each caller keeps
// replacing its instance, as what an instance remembers would hide a lost write.
func startLoad(t *testing.T, r recipe, s site, callers int) (issued *ledger, stop func()) {
	issued = &ledger{}
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for ctx.Err() == nil {
				in := &instance{site: s}
				drawUntilError(ctx, r.build(in), issued.record)
				_ = in.Close()
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	stop = func() { cancel(); group.Wait() }
	t.Cleanup(stop)
	return issued, stop
}

func drawUntilError(ctx context.Context, source idsource.Source, record func(...int64)) {
	for _, n := range slices.Repeat([]int{1, 7, 1, 600}, 10) {
		bounded, cancel := context.WithTimeout(ctx, 5*time.Second)
		ids, err := source.Reserve(bounded, users, n)
		cancel()
		if err != nil {
			return
		}
		record(ids...)
		time.Sleep(time.Millisecond)
	}
}

// together runs work on n goroutines that start at once.
func together(t *testing.T, n int, work func(i int) error) {
	t.Helper()
	start := make(chan struct{})
	errs := make([]error, n)
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			<-start
			errs[i] = work(i)
		})
	}
	close(start)
	group.Wait()
	check(t, errors.Join(errs...))
}
