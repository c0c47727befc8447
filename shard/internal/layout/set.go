package layout

import (
	"database/sql/driver"
	"math/bits"
)

// A Set holds slots or shards. The zero value is empty.
type Set struct {
	// All is true if nothing narrows the set. A set that lists every member is not All.
	All   bool
	words [MaxSlots / 64]uint64
}

// Add puts n in the set.
func (s *Set) Add(n int) { s.words[n/64] |= 1 << (n % 64) }

// Intersect removes what other lacks.
func (s *Set) Intersect(other *Set) {
	if s.All {
		*s = *other
	} else if !other.All {
		for i := range s.words {
			s.words[i] &= other.words[i]
		}
	}
}

// Unite adds what other has.
func (s *Set) Unite(other *Set) {
	s.All = s.All || other.All
	for i := range s.words {
		s.words[i] |= other.words[i]
	}
}

// each yields the members that have been added, in ascending order.
func (s *Set) each(yield func(int) bool) {
	for i, word := range &s.words {
		for ; word != 0; word &= word - 1 {
			if !yield(i*64 + bits.TrailingZeros64(word)) {
				return
			}
		}
	}
}

// Len counts the members that have been added.
func (s *Set) Len() (n int) {
	for _, word := range &s.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// Only returns the member of a set that has just one. It does not allocate.
func (s *Set) Only() (int, bool) {
	for member := range s.each {
		return member, !s.All && s.Len() == 1
	}
	return 0, false
}

// Members lists the set in ascending order. One that is All has the numbers below size.
func (s *Set) Members(size int) []int {
	if s.All {
		members := make([]int, size)
		for n := range members {
			members[n] = n
		}
		return members
	}
	members := make([]int, 0, s.Len())
	for n := range s.each {
		members = append(members, n)
	}
	return members
}

// ShardsOf returns the shards that hold a set of slots.
func (l *Layout) ShardsOf(slots *Set) Set {
	shards := Set{All: slots.All}
	for slot := range slots.each {
		shards.Add(l.Shard(slot))
	}
	return shards
}

// Between returns the slots of the keys from low to high, or of the IDs if byID is true.
func (l *Layout) Between(low, high driver.Value, byID bool) (slots Set) {
	from, hasFrom := bound(low)
	to, hasTo := bound(high)
	if !hasFrom || !hasTo || l.TextKey && !byID || to >= from && uint64(to-from) >= uint64(l.Slots) {
		return Set{All: true}
	}
	for n := int64(0); to >= from && n <= to-from; n++ {
		slot, ok := l.ValueSlot(from+n, byID)
		if !ok {
			return Set{All: true}
		}
		slots.Add(slot)
	}
	return slots
}

// bound accepts integers only, because between two strings a server may compare text.
func bound(value driver.Value) (int64, bool) {
	if unsigned, ok := value.(uint64); ok {
		return Int{Abs: unsigned}.Int64()
	}
	signed, ok := value.(int64)
	return signed, ok
}
