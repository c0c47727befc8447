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

// A stock is what a Buffer holds of one name: the block in use, and the one
// after it or the fetch that will bring it.
type stock struct {
	buffer  *Buffer
	name    string
	current atomic.Pointer[block]

	mu       sync.Mutex
	spare    []int64
	inFlight *fetch
	demand   demand
	cleared  int64 // nothing in stock is this low, which spares dropThrough a scan
	advances int   // calls of dropThrough so far
}

type fetch struct {
	cancel context.CancelFunc
	floor  int64 // IDs up to this one were advanced past meanwhile
	done   chan struct{}
	err    error // set before done is closed
}

func newStock(buffer *Buffer, name string) *stock {
	s := &stock{buffer: buffer, name: name}
	s.current.Store(newBlock(nil))
	return s
}

// fill fills ids, waiting for fetches as needed.
func (s *stock) fill(ctx context.Context, ids []int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A fetch from before this call may fail of an outage that is over by now.
	earlier, advances := s.inFlight, s.advances
	for filled := 0; ; {
		if s.buffer.closed.Load() {
			return ErrClosed
		}
		if filled += s.take(ids[filled:]); filled == len(ids) {
			s.fetchIfLow(ctx)
			return nil
		}
		if s.inFlight == nil {
			s.startFetch(ctx, len(ids)-filled)
		}
		awaited := s.inFlight
		err := s.await(ctx, awaited)
		if s.buffer.closed.Load() {
			return ErrClosed
		}
		if err != nil && (awaited != earlier || ctx.Err() != nil) {
			if advances == s.advances {
				s.putBack(ids[:filled])
			}
			return err
		}
	}
}

func (s *stock) await(ctx context.Context, f *fetch) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stock) take(ids []int64) int {
	n := copy(ids, s.current.Load().take(len(ids)))
	if n < len(ids) && len(s.spare) > 0 {
		next := newBlock(s.spare)
		n += copy(ids[n:], next.take(len(ids)-n))
		s.current.Store(next)
		s.spare = nil
	}
	return n
}

// putBack keeps the part of a failed request for smaller ones, so that one large
// request does not cut short the ride through an outage.
func (s *stock) putBack(ids []int64) {
	if len(ids) > 0 {
		s.current.Store(newBlock(slices.Concat(ids, s.current.Load().takeRest())))
		s.cleared = 0
	}
}

func (s *stock) fetchAhead(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetchIfLow(ctx)
}

func (s *stock) fetchIfLow(ctx context.Context) {
	current := s.current.Load()
	if !current.wantsFetch() {
		return
	}
	current.fetchNever()
	if s.inFlight == nil && len(s.spare) == 0 && !s.buffer.closed.Load() {
		s.startFetch(ctx, 1)
	}
}

// startFetch asks the source for at least need IDs. The fetch serves other
// callers too, so it keeps the values of ctx but not its cancellation.
func (s *stock) startFetch(ctx context.Context, need int) {
	size := max(need, s.demand.nextSize(s.current.Load().left(), s.buffer.options))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.buffer.options.Timeout)
	f := &fetch{cancel: cancel, done: make(chan struct{})}
	s.inFlight = f
	s.buffer.fetches.Go(func() {
		defer cancel()
		began := time.Now()
		ids, err := s.reserve(ctx, size, need)
		idhook.ReportRefill(ctx, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.demand.lastSize, s.demand.lastTook = size, time.Since(began)
		s.finish(f, ids, err)
	})
}

// reserve settles for fewer than size IDs near the end of a sequence.
func (s *stock) reserve(ctx context.Context, size, need int) ([]int64, error) {
	ids, err := s.buffer.source.Reserve(ctx, s.name, size)
	if errors.Is(err, ErrExhausted) && size > need {
		return s.reserve(ctx, max(size/2, need), need)
	}
	if err == nil && len(ids) != size {
		return nil, fmt.Errorf("the source %T returned %d IDs for a request of %d", s.buffer.source, len(ids), size)
	}
	return ids, err
}

func (s *stock) finish(f *fetch, ids []int64, err error) {
	s.inFlight, f.err = nil, err
	close(f.done)
	if err == nil && !s.buffer.closed.Load() {
		if f.floor > 0 {
			ids = above(ids, f.floor)
		}
		s.spare, s.cleared = ids, 0
		s.demand.held += len(ids)
	}
	if len(s.spare) == 0 {
		// Trying again at each half of what is left spares a failing source.
		s.current.Load().fetchAtHalf()
	}
}

// dropThrough discards every ID up to id.
func (s *stock) dropThrough(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advances++
	if s.inFlight != nil {
		s.inFlight.floor = max(s.inFlight.floor, id)
	}
	if id <= s.cleared {
		return
	}
	held := slices.Concat(s.current.Load().takeRest(), s.spare)
	kept := above(held, id)
	s.demand.held -= len(held) - len(kept)
	s.current.Store(newBlock(kept))
	s.spare, s.cleared = nil, id
	if len(kept) > 0 {
		s.cleared = slices.Min(kept) - 1
	}
}

func (s *stock) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inFlight != nil {
		s.inFlight.cancel()
	}
	s.current.Store(newBlock(nil))
	s.spare = nil
}
