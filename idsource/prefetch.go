package idsource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/internal/idhook"
)

// A prefetcher is the part of a Buffer that serves one name. It holds the block in use, and
// either the next block or the fetch that will bring it.
type prefetcher struct {
	buffer  *Buffer
	name    string
	current atomic.Pointer[block]

	mu       sync.Mutex
	next     []int64
	inFlight *fetch
	sizer    blockSizer
	allAbove int64 // every ID held is above this, so dropThrough need not scan for a lower one
	advances int   // calls of dropThrough so far
}

type fetch struct {
	cancel context.CancelFunc
	floor  int64 // AdvancePast has ruled out the IDs up to this one since the fetch began
	done   chan struct{}
	err    error // set before done is closed
}

// fill fills ids, waiting for fetches as needed.
func (p *prefetcher) fill(ctx context.Context, ids []int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A fetch that began before this call may fail from an outage that is over by now. Its error
	// is not returned; this call starts a fetch of its own instead.
	earlier, advances := p.inFlight, p.advances
	for filled := 0; ; {
		if p.buffer.closed.Load() {
			return ErrClosed
		}
		filled += p.take(ids[filled:])
		if filled == len(ids) {
			p.fetchIfLow(ctx)
			return nil
		}
		if p.inFlight == nil {
			p.startFetch(ctx, len(ids)-filled)
		}
		awaited := p.inFlight
		err := p.await(ctx, awaited)
		if err != nil && !p.buffer.closed.Load() && (awaited != earlier || ctx.Err() != nil) {
			if advances == p.advances { // otherwise AdvancePast may have ruled these IDs out
				p.putBack(ids[:filled])
			}
			return err
		}
	}
}

func (p *prefetcher) await(ctx context.Context, f *fetch) error {
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *prefetcher) take(ids []int64) int {
	n := copy(ids, p.current.Load().take(len(ids)))
	if n < len(ids) && len(p.next) > 0 {
		next := newBlock(p.next)
		n += copy(ids[n:], next.take(len(ids)-n))
		p.current.Store(next)
		p.next = nil
	}
	return n
}

// putBack keeps the IDs that a failed request had collected. Otherwise one large request
// during an outage would waste IDs that can still serve many small ones.
func (p *prefetcher) putBack(ids []int64) {
	if len(ids) > 0 {
		p.current.Store(newBlock(slices.Concat(ids, p.current.Load().takeRest())))
		p.allAbove = 0
	}
}

func (p *prefetcher) fetchAhead(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fetchIfLow(ctx)
}

func (p *prefetcher) fetchIfLow(ctx context.Context) {
	current := p.current.Load()
	if !current.wantsFetch() {
		return
	}
	current.fetchNever()
	if p.inFlight == nil && len(p.next) == 0 && !p.buffer.closed.Load() {
		p.startFetch(ctx, 1)
	}
}

// startFetch asks the source for at least need IDs. The fetch serves other
// callers too, so it keeps the values of ctx but not its cancellation.
func (p *prefetcher) startFetch(ctx context.Context, need int) {
	size := max(need, p.sizer.nextSize(p.current.Load().left(), p.buffer.options))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.buffer.options.Timeout)
	f := &fetch{cancel: cancel, done: make(chan struct{})}
	p.inFlight = f
	p.buffer.fetches.Go(func() {
		defer cancel()
		began := time.Now()
		ids, err := p.reserve(ctx, size, need)
		idhook.ReportRefill(ctx, err)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.sizer.lastSize, p.sizer.lastTook = size, time.Since(began)
		p.finish(f, ids, err)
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

func (p *prefetcher) finish(f *fetch, ids []int64, err error) {
	p.inFlight, f.err = nil, err
	close(f.done)
	if err == nil && !p.buffer.closed.Load() {
		if f.floor > 0 {
			ids = above(ids, f.floor)
		}
		p.next, p.allAbove = ids, 0
		p.sizer.held += len(ids)
	}
	if len(p.next) == 0 {
		// Try again when half of the remaining IDs are used, so that a failing source is not asked at every call.
		p.current.Load().fetchAtHalf()
	}
}

// dropThrough discards every ID up to id.
func (p *prefetcher) dropThrough(id int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advances++
	if p.inFlight != nil {
		p.inFlight.floor = max(p.inFlight.floor, id)
	}
	if id <= p.allAbove {
		return
	}
	held := slices.Concat(p.current.Load().takeRest(), p.next)
	kept := above(held, id)
	p.sizer.held -= len(held) - len(kept)
	p.current.Store(newBlock(kept))
	p.next, p.allAbove = nil, id
	if len(kept) > 0 {
		p.allAbove = slices.Min(kept) - 1
	}
}

func (p *prefetcher) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inFlight != nil {
		p.inFlight.cancel()
	}
	p.current.Store(newBlock(nil))
	p.next = nil
}
