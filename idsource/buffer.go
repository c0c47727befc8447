package idsource

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/idsource/internal/request"
)

const (
	// A short-lived program wastes the rest of its first block. If that had 16 IDs, a job that creates
	// one row per run would always write to the same one of 16 shards. So the size is a prime.
	defaultMinBlock = 17
	defaultTimeout  = 10 * time.Second
)

// BufferOptions tune a Buffer. A field that is not positive takes its default.
type BufferOptions struct {
	// MinBlock is the size of the first block, whose rest is kept for an outage; the
	// default is 17. Raise it to ride out longer outages at the price of wider gaps.
	MinBlock int

	// MaxBlock is the most that is fetched ahead at once. The default and
	// limit is 1,048,576, which takes 8 MiB.
	MaxBlock int

	// Timeout bounds one fetch from the source; the default is 10 seconds.
	Timeout time.Duration
}

// A Buffer is a Source that hands out IDs from memory, and keeps the IDs of all
// processes in the source's order to within about a second.
//
// Up to about ten calls a second each go to the source. Above that it fetches
// blocks in the background, sized to last half a second at the recent demand. An
// ID is set aside once another process may have had a higher one for a second.
// Such IDs serve only while the source fails, or takes over half a second.
//
// It runs no goroutine between fetches. What an ID encodes, such as a Snowflake's
// time, dates from its fetch.
type Buffer struct {
	source  Source
	options BufferOptions

	prefetchers atomic.Pointer[map[string]*prefetcher] // copied on write, so that Next takes no lock
	closed      atomic.Bool
	mu          sync.Mutex // keeps a prefetcher from being added during Close
	fetches     sync.WaitGroup
}

// NewBuffer returns a Buffer in front of source. It does no I/O, and options
// may be nil.
func NewBuffer(source Source, options *BufferOptions) *Buffer {
	b := &Buffer{source: source, options: *cmp.Or(options, &BufferOptions{})}
	o := &b.options
	o.MaxBlock = min(cmp.Or(max(o.MaxBlock, 0), request.MaxCount), request.MaxCount)
	o.MinBlock = min(cmp.Or(max(o.MinBlock, 0), defaultMinBlock), o.MaxBlock)
	o.Timeout = cmp.Or(max(o.Timeout, 0), defaultTimeout)
	b.prefetchers.Store(&map[string]*prefetcher{})
	return b
}

// Next returns one ID of name. While a block lasts, it allocates nothing and
// rarely takes a lock.
func (b *Buffer) Next(ctx context.Context, name string) (int64, error) {
	return b.one(ctx, name, "idsource: next ID of")
}

// Reserve returns n IDs of name, waiting for the source if too few are held.
func (b *Buffer) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	if n == 1 {
		id, err := b.one(ctx, name, "idsource: reserve")
		if err != nil {
			return nil, err
		}
		return []int64{id}, nil
	}
	if err := request.CheckCount(ctx, name, n); err != nil {
		return nil, request.Failed("idsource: reserve", name, err)
	}
	ids := make([]int64, n)
	if err := b.fill(ctx, name, ids); err != nil {
		return nil, request.Failed("idsource: reserve", name, err)
	}
	return ids, nil
}

// AdvancePast advances the source, then drops the IDs up to id that this Buffer
// holds or is fetching. It cannot reach those that another Buffer holds.
func (b *Buffer) AdvancePast(ctx context.Context, name string, id int64) error {
	p, err := b.prefetcher(ctx, name)
	if err != nil {
		return request.Failed("idsource: advance", name, err)
	}
	if err := b.source.AdvancePast(ctx, name, id); err != nil {
		return err
	}
	p.dropThrough(id)
	return nil
}

// Unwrap returns the source behind the Buffer. The plugin looks there for a
// Returner, Withholder or Spanner.
func (b *Buffer) Unwrap() Source { return b.source }

// Close cancels the fetches in flight, waits for them and discards the IDs that
// are held. Later calls fail with ErrClosed. The source stays open.
func (b *Buffer) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed.Store(true)
	for _, p := range *b.prefetchers.Load() {
		p.close()
	}
	b.fetches.Wait()
	return nil
}

// one takes an ID without the lock, if a block is open for that. Its error starts with doing.
func (b *Buffer) one(ctx context.Context, name, doing string) (int64, error) {
	if p := (*b.prefetchers.Load())[name]; p != nil && ctx.Err() == nil {
		if open := p.open.Load(); open != nil {
			if i := open.taken.Add(1) - 1; i < int64(len(open.ids)) {
				if i == open.fetchAt.Load() {
					p.fetchAhead(ctx)
				}
				return open.ids[i], nil
			}
		}
	}
	var one [1]int64
	if err := b.fill(ctx, name, one[:]); err != nil {
		return 0, request.Failed(doing, name, err)
	}
	return one[0], nil
}

func (b *Buffer) fill(ctx context.Context, name string, ids []int64) error {
	p, err := b.prefetcher(ctx, name)
	if err != nil {
		return err
	}
	return p.fill(ctx, ids)
}

func (b *Buffer) prefetcher(ctx context.Context, name string) (*prefetcher, error) {
	if err := request.Check(ctx, name); err != nil {
		return nil, err
	}
	if b.source == nil {
		return nil, errors.New("the Buffer's source is nil; give NewBuffer a Source")
	}
	if b.closed.Load() {
		return nil, ErrClosed
	}
	if p := (*b.prefetchers.Load())[name]; p != nil {
		return p, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed.Load() {
		return nil, ErrClosed
	}
	prefetchers := maps.Clone(*b.prefetchers.Load())
	if prefetchers[name] == nil {
		prefetchers[name] = &prefetcher{buffer: b, name: name, demand: demand{options: b.options}}
		b.prefetchers.Store(&prefetchers)
	}
	return prefetchers[name], nil
}
