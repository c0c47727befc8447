package idsource

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/internal/idhook"
)

const (
	// maxAge is how long a busy process may use an ID after others could have drawn higher ones.
	maxAge = time.Second
	// renewAge is when a busy process fetches though it has IDs left, so as not to wait when they expire.
	renewAge = maxAge * 7 / 10
	// patience is how long a fetch may take before callers get old IDs instead, and how long they do after it has failed.
	patience = 500 * time.Millisecond
	// lendTime is how long a block is open to callers who look at neither the lock nor the clock.
	lendTime = 100 * time.Millisecond
)

// A prefetcher is the part of a Buffer that serves one name.
type prefetcher struct {
	buffer *Buffer
	name   string
	open   atomic.Pointer[block] // what callers may take from without the lock, or nil

	mu       sync.Mutex
	stock    stock
	demand   demand
	inFlight *fetch
	failed   time.Time // when the last fetch failed, if it did
	advances int       // calls of dropThrough so far
	lent     *block    // the block that was last open, until its use has been counted
	lentLeft int       // how many IDs it had then
	closer   *time.Timer
}

type fetch struct {
	began  time.Time
	cancel context.CancelFunc
	floor  int64 // AdvancePast has ruled out the IDs up to this one since the fetch began
	done   chan struct{}
	err    error // set before done is closed
}

// worthWaiting is how long a caller that could have old IDs waits for new ones. It leaves the caller time to use them.
func (f *fetch) worthWaiting(ctx context.Context) time.Duration {
	wait := patience - time.Since(f.began)
	if deadline, ok := ctx.Deadline(); ok {
		return min(wait, time.Until(deadline)/2)
	}
	return wait
}

// lock takes the lock, and ends the lending of a block.
func (p *prefetcher) lock() {
	p.mu.Lock()
	p.open.Store(nil)
	if p.lent != nil {
		used := p.lentLeft - p.lent.left()
		p.demand.add(used, used)
		p.lent = nil
	}
	p.demand.advance(time.Now())
}

// fill fills ids, waiting for fetches as needed.
func (p *prefetcher) fill(ctx context.Context, ids []int64) error {
	p.lock()
	defer p.mu.Unlock()
	p.demand.add(1, len(ids))
	oldest := time.Now()
	if p.demand.busy() {
		oldest = oldest.Add(-maxAge)
	}
	// A fetch that began before this call may fail from an outage that is over by now. Its error
	// is not returned; this call starts a fetch of its own instead.
	earlier, advances := p.inFlight, p.advances
	var err error
	var impatient bool
	for filled := 0; ; {
		if p.buffer.closed.Load() {
			return ErrClosed
		}
		filled += p.stock.takeSince(oldest, ids[filled:])
		need := len(ids) - filled
		canSpare := p.stock.size() >= need
		if need > 0 && canSpare && (err != nil || p.sourceDown() || impatient) {
			need -= p.stock.takeAny(ids[filled:])
			filled, canSpare = len(ids)-need, false
		}
		if need == 0 {
			p.prepare(ctx)
			return nil
		}
		if err != nil {
			if advances == p.advances { // otherwise AdvancePast may have ruled these IDs out
				p.stock.putBack(ids[:filled])
			}
			return err
		}
		if p.inFlight == nil {
			p.startFetch(ctx, need)
		}
		awaited := p.inFlight
		var overdue <-chan time.Time
		if canSpare {
			overdue = time.After(awaited.worthWaiting(ctx))
		}
		impatient, err = p.await(ctx, awaited, overdue)
		if awaited == earlier && ctx.Err() == nil {
			err = nil
		}
	}
}

// sourceDown reports whether a fetch is overdue or has just failed. So an outage holds up only the calls that meet its start.
func (p *prefetcher) sourceDown() bool {
	return time.Since(p.failed) < patience || p.inFlight != nil && time.Since(p.inFlight.began) >= patience
}

// await waits without the lock.
func (p *prefetcher) await(ctx context.Context, f *fetch, overdue <-chan time.Time) (gaveUp bool, err error) {
	p.mu.Unlock()
	defer p.lock()
	select {
	case <-f.done:
		return false, f.err
	case <-ctx.Done():
		return false, ctx.Err()
	case <-overdue:
		return true, nil
	}
}

func (p *prefetcher) fetchAhead(ctx context.Context) {
	p.lock()
	defer p.mu.Unlock()
	p.prepare(ctx)
}

// prepare gets a busy process ready for its next calls: it starts a fetch if one is due, and lends the first block.
func (p *prefetcher) prepare(ctx context.Context) {
	if !p.demand.busy() || p.buffer.closed.Load() {
		return
	}
	s := &p.stock
	untilLow := s.inBlocks() - p.demand.block()/2 - max(p.demand.spare()/2-len(s.spare), 0)
	if p.inFlight == nil && !p.sourceDown() && (untilLow <= 0 || time.Since(*s.latest) >= renewAge) {
		p.startFetch(ctx, 0)
	}
	if len(s.blocks) == 0 {
		return
	}
	first := s.blocks[0]
	life := min(maxAge-time.Since(*first.latest), lendTime)
	if life <= 0 {
		return
	}
	p.lent, p.lentLeft = first, first.left()
	first.fetchAt.Store(int64(len(first.ids) - p.lentLeft + untilLow - 1))
	p.open.Store(first)
	if p.closer == nil {
		p.closer = time.AfterFunc(life, func() { p.open.Store(nil) })
	} else {
		p.closer.Reset(life)
	}
}

// startFetch asks the source for at least need IDs. The fetch serves other
// callers too, so it keeps the values of ctx but not its cancellation.
func (p *prefetcher) startFetch(ctx context.Context, need int) {
	size := p.demand.fetchSize(need, p.stock.size())
	p.stock.maxSpare = max(p.stock.maxSpare, p.demand.spare())
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.buffer.options.Timeout)
	f := &fetch{began: time.Now(), cancel: cancel, done: make(chan struct{})}
	p.inFlight = f
	p.buffer.fetches.Go(func() {
		defer cancel()
		ids, err := p.reserve(ctx, size, max(need, 1))
		idhook.ReportRefill(ctx, err)
		p.lock()
		defer p.mu.Unlock()
		p.demand.fetched, p.demand.took = size, time.Since(f.began)
		p.inFlight, p.failed, f.err = nil, time.Time{}, err
		close(f.done)
		if err != nil {
			p.failed = time.Now()
		} else if !p.buffer.closed.Load() {
			p.stock.add(ids, f.floor, time.Now())
		}
	})
}

// reserve asks for size IDs. Near the end of a sequence it halves the request, but not below need.
func (p *prefetcher) reserve(ctx context.Context, size, need int) ([]int64, error) {
	ids, err := p.buffer.source.Reserve(ctx, p.name, size)
	if errors.Is(err, ErrExhausted) && size > need {
		return p.reserve(ctx, max(size/2, need), need)
	}
	if err == nil && len(ids) != size {
		return nil, fmt.Errorf("the source %T returned %d IDs for a request of %d", p.buffer.source, len(ids), size)
	}
	return ids, err
}

// dropThrough discards every ID up to id.
func (p *prefetcher) dropThrough(id int64) {
	p.lock()
	defer p.mu.Unlock()
	p.advances++
	if p.inFlight != nil {
		p.inFlight.floor = max(p.inFlight.floor, id)
	}
	p.stock.dropThrough(id)
}

func (p *prefetcher) close() {
	p.lock()
	defer p.mu.Unlock()
	if p.inFlight != nil {
		p.inFlight.cancel()
	}
	if p.closer != nil {
		p.closer.Stop()
	}
	p.stock = stock{}
}
