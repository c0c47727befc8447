package idsource

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// A block is a fixed list of IDs. Callers take them without a lock, by adding to a counter.
type block struct {
	ids     []int64
	taken   atomic.Int64 // runs past len(ids) once the block is spent
	fetchAt atomic.Int64 // whoever takes the ID at this position, or a later one, starts the next fetch
}

func newBlock(ids []int64) *block {
	b := &block{ids: ids}
	b.fetchAtHalf()
	return b
}

func (b *block) take(n int) []int64 {
	end, size := b.taken.Add(int64(n)), int64(len(b.ids))
	return b.ids[min(end-int64(n), size):min(end, size)]
}

func (b *block) takeRest() []int64 { return b.take(len(b.ids)) }

func (b *block) left() int { return int(max(int64(len(b.ids))-b.taken.Load(), 0)) }

func (b *block) fetchAtHalf() { b.fetchAt.Store(int64(len(b.ids) - (b.left()+1)/2)) }

func (b *block) fetchNever() { b.fetchAt.Store(math.MaxInt64) }

func (b *block) wantsFetch() bool { return b.taken.Load() > b.fetchAt.Load() }

// above returns the ids that exceed floor. It leaves ids as they are, since a
// source may have kept the slice.
func above(ids []int64, floor int64) []int64 {
	low := func(id int64) bool { return id <= floor }
	if !slices.ContainsFunc(ids, low) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), low)
}

const (
	// blockDuration is how long a block should last at the recent demand.
	blockDuration = 2 * time.Second
	// maxGrowth keeps a short burst from claiming a huge block.
	maxGrowth = 4
	// A block is kept so small that a slow source needs only 1/timeoutDivisor of the timeout for it.
	timeoutDivisor = 10
)

// A blockSizer chooses the size of each block from how fast IDs were used since the last fetch.
type blockSizer struct {
	since    time.Time // when the last fetch began
	held     int       // IDs held then, plus those fetched since, less those that AdvancePast dropped
	lastSize int
	lastTook time.Duration
}

// nextSize returns the size of a fetch that begins now, when left IDs are still unused.
func (s *blockSizer) nextSize(left int, options BufferOptions) int {
	now := time.Now()
	used := float64(s.held - left)
	size := used * min(maxGrowth, float64(blockDuration)/float64(max(now.Sub(s.since), 1)))
	if s.lastTook > 0 {
		size = min(size, float64(s.lastSize)*float64(options.Timeout/timeoutDivisor)/float64(s.lastTook))
	}
	s.since, s.held = now, left
	return max(int(min(size, float64(options.MaxBlock))), options.MinBlock)
}
