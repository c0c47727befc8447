package plan

import (
	"database/sql/driver"
	"math/bits"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A bitset holds slots or shards.
type bitset struct {
	all   bool // nothing narrows it
	words [layout.MaxSlots / 64]uint64
}

func (s *bitset) add(n int) { s.words[n/64] |= 1 << (n % 64) }

func (s *bitset) intersect(other *bitset) {
	if s.all {
		*s = *other
	} else if !other.all {
		for i := range s.words {
			s.words[i] &= other.words[i]
		}
	}
}

func (s *bitset) unite(other *bitset) {
	s.all = s.all || other.all
	for i := range s.words {
		s.words[i] |= other.words[i]
	}
}

// only returns the member of a set that has just one.
func (s *bitset) only() (n int, ok bool) {
	count := 0
	for i, word := range s.words {
		if word != 0 {
			n, count = i*64+bits.TrailingZeros64(word), count+bits.OnesCount64(word)
		}
	}
	return n, count == 1 && !s.all
}

// members returns the numbers in s, which are below size, in ascending order.
func (s *bitset) members(size int) []int {
	var members []int
	for n := 0; s.all && n < size; n++ {
		members = append(members, n)
	}
	for i := 0; !s.all && i*64 < size; i++ {
		for word := s.words[i]; word != 0; word &= word - 1 {
			members = append(members, i*64+bits.TrailingZeros64(word))
		}
	}
	return members
}

// slotOf returns the slot that a key or an ID names, if that can be told.
func (p *Plan) slotOf(t *schema.Table, byID bool, value driver.Value) (int, bool) {
	l := t.Layout
	if !byID {
		slot, ok := l.KeySlot(value)
		return slot, ok && (!l.TextKey || t.Column(l.Key).TakesUnchanged(p.env.Charset, value))
	}
	if id, ok := layout.ParseInt(value); ok {
		return l.IDSlot(id)
	}
	return 0, false
}

// eval returns the slots that pass f, each taken modulo size.
func (f *filter) eval(p *Plan, t *schema.Table, args []driver.NamedValue, size int) (set bitset) {
	if f == nil {
		return bitset{all: true}
	}
	l := t.Layout
	add := func(value driver.Value) {
		if slot, ok := p.slotOf(t, f.byID, value); ok {
			set.add(slot % size)
		} else {
			set.all = true
		}
	}
	switch f.kind {
	case oneOf, sameAs:
		for _, o := range f.values {
			if value := o.value(args); value != nil || f.kind == sameAs {
				add(value)
			}
		}
	case between:
		low, high, ok := f.bounds(args)
		if !ok || l.TextKey && !f.byID || high >= low && uint64(high-low) >= uint64(l.Slots) {
			return bitset{all: true}
		}
		for n := int64(0); high >= low && n <= high-low; n++ {
			add(low + n)
		}
	case allOf:
		set.all = true
		for _, part := range f.parts {
			other := part.eval(p, t, args, size)
			set.intersect(&other)
		}
	case anyOf:
		for _, part := range f.parts {
			other := part.eval(p, t, args, size)
			set.unite(&other)
		}
	}
	return set
}

// bounds accepts numbers only: between two strings a server may compare text.
func (f *filter) bounds(args []driver.NamedValue) (low, high int64, ok bool) {
	var ends [2]int64
	for i, o := range f.values {
		switch value := o.value(args); value.(type) {
		case int64, uint64:
			number, _ := layout.ParseInt(value)
			if ends[i], ok = number.Int64(); ok {
				continue
			}
		}
		return 0, 0, false
	}
	return ends[0], ends[1], true
}

// pins reports whether f passes only rows whose ID or key is the given value.
func (f *filter) pins(byID bool, value layout.Int, args []driver.NamedValue) bool {
	switch {
	case f == nil:
		return false
	case f.kind == allOf:
		return slices.ContainsFunc(f.parts, func(part *filter) bool { return part.pins(byID, value, args) })
	case f.kind != oneOf || f.byID != byID || len(f.values) != 1:
		return false
	}
	pinned, ok := layout.ParseInt(f.values[0].value(args))
	return ok && pinned == value
}
