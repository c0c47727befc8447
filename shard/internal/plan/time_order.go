package plan

import (
	"database/sql/driver"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A query that is sorted by a time key takes its first rows from the shards at one end. If it gives all the rows of
// its LIMIT from some of those, the others could only have added rows after them. Otherwise it is run again on more.
// So its answer always comes from one statement, and one snapshot.

// maxLeadingRows bounds the LIMIT of such a query, whose rows are held until they have been counted.
const maxLeadingRows = 10_000

// timeOrdered returns the source by whose time key a query with a LIMIT is first sorted, or nil.
func timeOrdered(p *Plan, calls calls) *source {
	b := p.root
	if !p.isQuery || b == nil || b.span != p.text.All() || b.limit == nil || len(b.orders) == 0 || !b.lock.Empty() || !canRunInParts(p, b, calls) {
		return nil
	}
	c := b.orders[0].target().column
	if c == nil || c.source.block != b || !c.source.sharded() || c.source.nullable {
		return nil
	}
	if l := c.source.table.Layout; !l.ByTime() || !strings.EqualFold(c.name, l.Key) {
		return nil
	}
	return c.source
}

// canRunInParts reports whether a statement treats each row by itself, and nobody can tell if it has been tried on fewer shards first.
func canRunInParts(p *Plan, b *block, calls calls) bool {
	return !b.aggregated && !b.windowed && !b.distinct && !b.opaque && !b.assigns && !b.countsAll &&
		calls.changing == 0 && len(p.locators) == 0 && !p.UsesLastID && !p.MayImport() &&
		!p.text.Mentions(p.text.All(), append([]string{":="}, volatileFunctions...)...)
}

// routeWithin returns the route on which a source has only some of its shards.
func (p *Plan) routeWithin(s *source, shards layout.Set, args []driver.NamedValue, explain bool) (*Route, error) {
	r := newRenderer(p, args, explain)
	r.shards.states[s.index].shards = shards
	return r.route, r.route.Unlocated()
}

// Leading gives the routes of such a query, each on more shards than the last.
type Leading struct {
	// Rows is how many the LIMIT asks for.
	Rows int

	plan    *Plan
	args    []driver.NamedValue
	explain bool
	shards  []int // in the order of the query
	narrow  bool  // by a key
	// The first route has the shards that are likely empty, and one more. The next has so many that are not.
	empty, further int
}

// Leading returns nil unless the query is one of those. The time only says where rows are likely to begin.
func (p *Plan) Leading(args []driver.NamedValue, explain bool, now func() time.Time) *Leading {
	s := p.timeOrdered
	if s == nil || p.checkArgs(args) != nil {
		return nil
	}
	count, _, ok := p.root.limit.values(args)
	l, set := s.table.Layout, p.matcher(s.table, args).eval(s.filter)
	shards := set.Members(l.Shards)
	if !ok || count == 0 || count > maxLeadingRows || len(shards) < 2 {
		return nil
	}
	isEmpty := func(shard int) bool { return shard == 0 }
	if p.root.orders[0].desc {
		slices.Reverse(shards)
		present := l.Shard(l.PeriodOf(now()))
		isEmpty = func(shard int) bool { return shard > present }
	}
	leading := &Leading{Rows: int(count), plan: p, args: args, explain: explain, shards: shards, narrow: !set.All, further: 1}
	for leading.empty < len(shards) && isEmpty(shards[leading.empty]) {
		leading.empty++
	}
	return leading
}

// Next returns the next route, and whether that has all the shards.
func (l *Leading) Next() (route *Route, last bool, err error) {
	const oneByOne, growth = 3, 4
	n := l.empty + l.further
	if last = n >= len(l.shards); last {
		n = len(l.shards)
	}
	if l.further < oneByOne {
		l.further++
	} else {
		l.further *= growth
	}
	var set layout.Set
	for _, shard := range l.shards[:n] {
		set.Add(shard)
	}
	route, err = l.plan.routeWithin(l.plan.timeOrdered, set, l.args, l.explain)
	if !l.narrow { // it may come to read them all
		route.Everywhere = l.plan.timeOrdered.table.Name
	}
	return route, last, err
}
