package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// place returns the shards that s must read, in ascending order. There is
// always one: even a query that can match no row needs a table.
func (r *renderer) place(s *source) []int {
	if fixed := r.states[s.index].fixed; fixed > 0 {
		return []int{fixed - 1}
	}
	set := bitset{all: true}
	for _, t := range r.neighbours(s) {
		state := &r.states[t.index]
		if state.fixed > 0 {
			return []int{state.fixed - 1}
		}
		set.intersect(&state.shards)
	}
	if set.all && r.route.Everywhere == "" {
		r.route.Everywhere = s.table.Name
	}
	shards := set.members(s.table.Layout.Shards)
	if len(shards) == 0 {
		shards = append(r.states[s.index].shards.members(s.table.Layout.Shards), 0)[:1]
	}
	if r.describing {
		// The server must see when a statement reads the table that it writes.
		if c := r.change; c != nil && c.targets[0].table == s.table && r.states[c.targets[0].index].fixed > 0 {
			return r.place(c.targets[0])
		}
		return r.describingShard(s, shards)
	}
	return shards
}

// neighbours returns s and all the sources that it sits beside, through any chain of joins.
func (r *renderer) neighbours(s *source) []*source {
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

// eachShard calls visit with s fixed to each of the shards in turn.
func (r *renderer) eachShard(s *source, shards []int, visit func(i int)) {
	state := &r.states[s.index]
	before, outer := state.fixed, r.fixed
	if before == 0 {
		r.fixed = append(outer, s)
	}
	for i := 0; i < len(shards) && r.err == nil; i++ {
		state.fixed = shards[i] + 1
		visit(i)
	}
	state.fixed, r.fixed = before, outer
}

func (r *renderer) spansShards(s *source) bool { return s.sharded() && len(r.place(s)) > 1 }

func (r *renderer) source(s *source) {
	shards := r.place(s)
	if len(shards) > 1 {
		r.union(s, shards)
		return
	}
	r.checkSequential(s, shards[0])
	r.noteTable(s.table, shards[0])
	r.nameFrom = r.out.Len()
	r.write(qualifier(s.prefix, s.table, shards[0]), s.table.Physical(shards[0]))
	if r.nameTo = r.out.Len(); !s.bare || r.written == "" {
		r.write(" AS ", sqltext.Quote(s.alias))
	}
	if !s.hints.Empty() {
		r.write(" ", r.text.Slice(s.hints))
	}
}

// A cutList holds the positions of an IN list's items, by the shard they can match in.
type cutList struct {
	byShard  map[int][]int
	anywhere []int
	// mixed is true if an item is not of the key's type. The server may then
	// choose how to compare by all the items, so none can be left out.
	mixed bool
}

// list writes the part of an IN list that concerns the shard at hand, if there is just one.
func (r *renderer) list(list *valueList) bool {
	shards := r.place(list.source)
	if len(shards) > 1 {
		return false
	}
	cut := r.lists[list]
	if cut == nil {
		cut = &cutList{byShard: map[int][]int{}}
		l := list.source.table.Layout
		for i, o := range list.values {
			value := o.value(r.args)
			if slot, ok := r.slotOf(list.source.table, list.byID, value); ok {
				cut.byShard[l.Shard(slot)] = append(cut.byShard[l.Shard(slot)], i)
			} else {
				_, isInteger := layout.ParseInt(value)
				cut.anywhere, cut.mixed = append(cut.anywhere, i), cut.mixed || value != nil && (!isInteger || !list.byID)
			}
		}
		mark(&r.lists, list, cut)
	}
	if cut.mixed {
		return false
	}
	kept := slices.Concat(cut.byShard[shards[0]], cut.anywhere)
	if len(kept) == 0 {
		kept = []int{0} // a list cannot be empty, and this item matches nothing here
	}
	separator := "("
	for _, i := range kept {
		r.write(separator)
		r.emit(list.items[i])
		separator = ","
	}
	r.write(")")
	return true
}

// mark makes a renderer's maps on first use; most statements need none.
func mark[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// restrictTo limits s to the given rows. Each row is a shard key followed by its primary key.
func (r *renderer) restrictTo(s *source, rows [][]driver.Value) {
	l, state := s.table.Layout, &r.states[s.index]
	first := r.place(s)[0]
	if s.nullable { // an outer join has made these rows up
		rows = slices.DeleteFunc(slices.Clone(rows), func(row []driver.Value) bool { return row[0] == nil })
	}
	if r.only, state.shards = (map[int][][]driver.Value{}), (bitset{}); len(rows) == 0 {
		state.shards.add(first)
	}
	seen := map[string]bool{}
	for _, row := range rows {
		slot, ok := l.KeySlot(row[0])
		if !ok {
			r.fail(r.unsupported("a stored %s is not a valid key", l.Key))
			slot = first // the statement is still written, and never sent
		}
		if id := Identity(row); !seen[id] {
			seen[id], r.only[l.Shard(slot)] = true, append(r.only[l.Shard(slot)], row[1:1+len(s.table.Primary)])
			state.shards.add(l.Shard(slot))
		}
	}
}

// listable reports whether IN can name the rows. The server then needs no longer for each row if there are many.
func listable(rows [][]driver.Value) bool {
	return !slices.ContainsFunc(rows, func(row []driver.Value) bool {
		return slices.ContainsFunc(row, func(value driver.Value) bool { return !exact.Listable(value) })
	})
}

// restriction writes the condition that restrictTo set, for the shard at hand.
func (r *renderer) restriction(s *source) {
	rows := r.only[r.place(s)[0]]
	if len(rows) == 0 {
		r.write("FALSE")
		return
	}
	var columns []string
	for _, name := range s.table.Primary {
		if name = sqltext.Quote(name); len(s.block.sources) > 1 && r.change != nil && !r.change.sets.Empty() {
			name = sqltext.Quote(s.alias) + "." + name
		}
		columns = append(columns, name)
	}
	if !listable(rows) {
		for i, row := range rows {
			if i > 0 {
				r.write(" OR ")
			}
			r.expr(exact.Match(columns, row))
		}
		return
	}
	r.write("(", strings.Join(columns, ","), ") IN (")
	for i, row := range rows {
		separator := "("
		if i > 0 {
			separator = ",("
		}
		for _, value := range row {
			r.write(separator)
			r.bind(value)
			separator = ","
		}
		r.write(")")
	}
	r.write(")")
}
