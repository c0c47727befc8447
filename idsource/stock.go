package idsource

import (
	"slices"
	"sync/atomic"
	"time"
)

// A block is the IDs of one fetch. Callers take them without a lock, by adding to a counter.
type block struct {
	ids []int64
	// latest is the last time at which the source was seen to have issued nothing after these IDs to anyone
	// else. Blocks that follow each other without a gap share it, so that the newest renews them all.
	latest  *time.Time
	taken   atomic.Int64 // runs past len(ids) once the block is spent
	fetchAt atomic.Int64 // whoever takes the ID at this position without the lock starts the next fetch
}

func (b *block) take(n int) []int64 {
	end, size := b.taken.Add(int64(n)), int64(len(b.ids))
	return b.ids[min(end-int64(n), size):min(end, size)]
}

func (b *block) takeRest() []int64 { return b.take(len(b.ids)) }

func (b *block) left() int { return int(max(int64(len(b.ids))-b.taken.Load(), 0)) }

// A stock is the IDs that a Buffer holds for one name. Its owner's lock guards it.
type stock struct {
	blocks []*block // oldest first; only the first has been taken from
	behind int      // how many IDs the blocks after the first have
	// spare has the IDs that grew old while other processes drew higher ones. They are out
	// of order for good, so they serve only while the source does not answer.
	spare    []int64
	maxSpare int

	lastID int64      // of the last fetch
	latest *time.Time // of the last fetch's block
}

// add stores the IDs of a fetch, except those up to floor.
func (s *stock) add(ids []int64, floor int64, now time.Time) {
	if s.latest == nil || ids[0]-1 != s.lastID {
		s.latest = new(time.Time)
	}
	*s.latest, s.lastID = now, ids[len(ids)-1]
	if floor > 0 {
		ids = above(ids, floor)
	}
	s.push(ids, s.latest)
}

func (s *stock) push(ids []int64, latest *time.Time) {
	if len(ids) == 0 {
		return
	}
	if len(s.blocks) > 0 {
		s.behind += len(ids)
	}
	s.blocks = append(s.blocks, &block{ids: ids, latest: latest})
}

func (s *stock) pop() {
	s.blocks[0] = nil
	s.blocks = s.blocks[1:]
	if len(s.blocks) > 0 {
		s.behind -= len(s.blocks[0].ids)
	}
}

// inBlocks counts the IDs that are not spare.
func (s *stock) inBlocks() int {
	if len(s.blocks) == 0 {
		return 0
	}
	return s.blocks[0].left() + s.behind
}

func (s *stock) size() int { return s.inBlocks() + len(s.spare) }

// takeSince fills ids from the blocks that were the latest at some time since then, and returns how many it got.
// Older blocks become spare, but only once a newer one has passed them. Until then the next fetch may renew them.
func (s *stock) takeSince(then time.Time, ids []int64) (n int) {
	for n < len(ids) && len(s.blocks) > 0 && !s.blocks[len(s.blocks)-1].latest.Before(then) {
		first := s.blocks[0]
		if first.latest.Before(then) {
			s.spare = append(s.spare, first.takeRest()...)
			s.spare = s.spare[max(len(s.spare)-s.maxSpare, 0):]
		}
		n += copy(ids[n:], first.take(len(ids)-n))
		if first.left() == 0 {
			s.pop()
		}
	}
	return n
}

// takeAny is takeSince for IDs of any age, with the spare ones last.
func (s *stock) takeAny(ids []int64) int {
	n := s.takeSince(time.Time{}, ids)
	spared := copy(ids[n:], s.spare)
	s.spare = s.spare[spared:]
	return n + spared
}

// putBack makes spare the IDs that a failed request had collected. Otherwise one large
// request during an outage would waste IDs that can still serve many small ones.
func (s *stock) putBack(ids []int64) { s.spare = append(s.spare, ids...) }

// dropThrough discards every ID up to id.
func (s *stock) dropThrough(id int64) {
	blocks := s.blocks
	s.blocks, s.behind, s.spare = nil, 0, above(s.spare, id)
	for _, b := range blocks {
		s.push(above(b.takeRest(), id), b.latest)
	}
}

// above returns the ids that exceed floor. It leaves ids as they are, since a
// source may have kept the slice.
func above(ids []int64, floor int64) []int64 {
	low := func(id int64) bool { return id <= floor }
	if !slices.ContainsFunc(ids, low) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), low)
}
