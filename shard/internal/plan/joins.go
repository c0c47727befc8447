package plan

import (
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A join says that rows of own's source matter only where own equals other.
type join struct{ own, other *column }

// namesShard reports whether every value of c tells the shard of its row.
func (c *column) namesShard() bool {
	return c.source.sharded() && c.source.table.Layout.NamesShard(c.name)
}

// classifyJoins finds the sources that s sits beside, and the joins that can narrow it.
func (s *source) classifyJoins() {
	for _, j := range s.joins {
		other := j.other.source
		if other.sharded() && layout.Aligned(layout.Column{Layout: s.table.Layout, Name: j.own.name}, layout.Column{Layout: other.table.Layout, Name: j.other.name}) {
			s.beside = append(s.beside, other)
		}
		if other.table != nil && !j.other.def.Enumerated() && !j.own.def.Enumerated() {
			s.feeds = append(s.feeds, j)
		}
	}
}

// neighbours returns s and all the sources that it sits beside, through any chain of joins.
func (s *source) neighbours() []*source {
	found := []*source{s}
	for i := 0; i < len(found); i++ {
		for _, t := range found[i].beside {
			if !slices.Contains(found, t) {
				found = append(found, t)
			}
		}
	}
	return found
}

// equalColumns returns the other integer columns that joins make equal to c.
func (c *column) equalColumns() []*column {
	equal := []*column{c}
	for i := 0; i < len(equal) && c.def.Bits > 0; i++ {
		for _, j := range equal[i].source.joins {
			if j.own == equal[i] && j.other.source.table != nil && j.other.def.Bits > 0 && !slices.Contains(equal, j.other) {
				equal = append(equal, j.other)
			}
		}
	}
	return equal[1:]
}
