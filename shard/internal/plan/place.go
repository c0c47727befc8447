package plan

import (
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

// maxRepeatedReads bounds the tables of subqueries, summed over the branches that repeat them.
const maxRepeatedReads = 4096

// maxRepeatedDepth bounds the levels of such subqueries, each of which multiplies the copies of those inside it.
const maxRepeatedDepth = 2

// A placement says which shards of each source the SQL that is being written must read.
type placement struct {
	plan   *Plan
	errs   *firstError
	route  *Route
	states []sourceState // by source index
	// picked has, by shard, the primary keys of the only rows that the root block may match. It is nil if any may.
	picked map[int][][]driver.Value
	// describing is true while one shard of each table stands for all, for the shape of the result.
	describing bool
	describeOn string // the server whose shards do that
	// tablesOnly is true while even an imported source is written as its table.
	tablesOnly bool
}

type sourceState struct {
	shards layout.Set // that its own filter passes
	// Each of these is a shard's number plus one, so that the zero value means none.
	fixed int // the shard that is being written, while the source stands for just that one
	named int // the shard that was last written, if the plan is singleShard
}

// of returns the shards that s must read, in ascending order. There is
// always one: even a query that can match no row needs a table.
func (p *placement) of(s *source) []int {
	if fixed := p.states[s.index].fixed; fixed > 0 {
		return []int{fixed - 1}
	}
	l, set := s.table.Layout, layout.Set{All: true}
	for _, t := range s.neighbours() {
		state := &p.states[t.index]
		if state.fixed > 0 {
			return []int{state.fixed - 1}
		}
		set.Intersect(&state.shards)
	}
	if set.All && p.route.Everywhere == "" && !p.plan.imports.replaces(s) && !p.plan.imports.covers(s.span.From) {
		p.route.Everywhere = s.table.Name
	}
	shards := set.Members(l.Shards)
	if len(shards) == 0 {
		shards = append(p.states[s.index].shards.Members(l.Shards), 0)[:1]
	}
	if !p.describing {
		return shards
	}
	// The server must see when a statement reads the table that it writes.
	if c := p.plan.change; c != nil && c.target().table == s.table && p.states[c.target().index].fixed > 0 {
		return p.of(c.target())
	}
	if shard, ok := l.ShardOn(p.describeOn); ok && l.Server(shards[0]) != p.describeOn {
		return []int{shard}
	}
	return shards[:1]
}

// imported reports whether s is written as its imported rows, and so reads no shard.
func (p *placement) imported(s *source) bool { return !p.tablesOnly && p.plan.imports.replaces(s) }

// several reports whether s must read more than one shard.
func (p *placement) several(s *source) bool { return s.sharded() && !p.imported(s) && len(p.of(s)) > 1 }

// each calls visit with s fixed to each of the shards in turn.
func (p *placement) each(s *source, shards []int, visit func(i int)) {
	state := &p.states[s.index]
	before := state.fixed
	for i := 0; i < len(shards) && p.errs.err == nil; i++ {
		state.fixed = shards[i] + 1
		visit(i)
	}
	state.fixed = before
}

// byServer divides the shards of s among their servers.
func (p *placement) byServer(s *source) (groups [][]int) {
	l := s.table.Layout
	for _, shard := range p.of(s) {
		if at := slices.IndexFunc(groups, func(group []int) bool { return l.Server(group[0]) == l.Server(shard) }); at >= 0 {
			groups[at] = append(groups[at], shard)
		} else {
			groups = append(groups, []int{shard})
		}
	}
	return groups
}

// checkSingleShard refuses the second shard of a source, in a statement that must have one.
func (p *placement) checkSingleShard(s *source, shard int) {
	if p.plan.singleShard == "" || p.describing {
		return
	}
	state := &p.states[s.index]
	if state.named != 0 && state.named != shard+1 {
		p.errs.refuse("%s", p.plan.singleShard)
	}
	state.named = shard + 1
}

// restrictTo limits s to the given rows. Each row is a shard key followed by its primary key.
func (p *placement) restrictTo(s *source, rows [][]driver.Value) {
	l, state := s.table.Layout, &p.states[s.index]
	first := p.of(s)[0]
	if s.nullable { // an outer join has made these rows up
		rows = slices.DeleteFunc(slices.Clone(rows), func(row []driver.Value) bool { return row[0] == nil })
	}
	p.picked, state.shards = map[int][][]driver.Value{}, layout.Set{}
	if len(rows) == 0 {
		state.shards.Add(first)
	}
	seen := map[string]bool{}
	for _, row := range rows {
		shard, ok := l.KeyShard(row[0])
		if !ok {
			p.errs.refuse("a stored %s is not a valid key", l.Key)
			shard = first // the statement is still written, and never sent
		}
		if id := Identity(row); !seen[id] {
			seen[id] = true
			p.picked[shard] = append(p.picked[shard], row[1:1+len(s.table.Primary)])
			state.shards.Add(shard)
		}
	}
}

// drivingSource returns a source such that the join of b can run once for each of its shards, with every
// other source reading just one table. The results together are then the whole join. It returns nil if there is none.
func (p *placement) drivingSource(b *block) *source {
	for _, d := range b.sources {
		if !d.sharded() || d.nullable || p.imported(d) {
			continue
		}
		shards := p.of(d)
		if p.picked != nil && b == p.plan.root {
			return d
		}
		suits, copies, budget := len(shards) > 1 && !b.volatileInside, len(shards), maxRepeatedReads
		if repeats := p.repeats(); repeats > 1 { // its neighbours may be repeated as often
			copies, budget = copies*repeats, budget/4
		}
		p.each(d, shards[:1], func(int) {
			suits = suits && !slices.ContainsFunc(b.sources, p.several)
			for _, s := range b.nested {
				if n := len(p.of(s)); n > 1 && !p.imported(s) && !p.plan.imports.covers(s.span.From) {
					// Reading a whole table once beats reading it in every branch.
					suits = suits && len(s.pushed) > 0 && s.block.depth-b.depth <= maxRepeatedDepth
					budget -= n * copies
				}
			}
		})
		if suits && budget >= 0 {
			return d
		}
	}
	return nil
}

// repeats bounds how often enclosing blocks write out what is being written.
func (p *placement) repeats() int {
	n := 1
	for i, s := range p.plan.sources {
		if state := &p.states[i]; state.fixed > 0 {
			n = min(n*len(state.shards.Members(s.table.Layout.Shards)), maxRepeatedReads)
		}
	}
	return max(n, 1)
}
