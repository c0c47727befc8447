package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// MariaDB runs a CTE anew for each use, so a feed costs its own shards times those of the union. These bound the product.
const (
	maxFeedReads    = 1 << 14
	maxChainedReads = 1 << 12
	maxFeedChain    = 3
)

// union writes a source as a derived table over its shards. This serves any
// statement; filters go into the branches so that they still use indexes.
func (r *renderer) union(s *source, shards []int) {
	r.unions.merge(s)
	b := s.block
	if r.text.Contains(b.lock, "OF") {
		r.errs.refuse("FOR UPDATE OF cannot reach into a join of tables that sit on different shards; leave out OF")
	}
	feeds := r.feedsOf([]*source{s}, "_gs_feed"+strconv.Itoa(s.index), len(shards))
	if len(s.pushed)+len(feeds) == 0 && !r.leads(s) {
		r.noteScan(s)
	}
	r.out.write("(")
	r.defineFeeds(feeds, new("WITH "))
	columns := columnList(s.exposed)
	for i, c := range s.exposedInstants() {
		columns += "," + seconds(c) + " AS " + instantName(s, i)
	}
	r.filtered(s, columns, feeds)
	r.out.write(") AS ", sqltext.Quote(s.alias))
}

// A feed is a CTE with the values that a join can match, which narrows the table on its other side.
type feed struct {
	join  join
	name  string
	feeds []feed // that narrow it in turn
}

func (r *renderer) defineFeeds(feeds []feed, separator *string) {
	for _, f := range feeds {
		r.defineFeeds(f.feeds, separator)
		r.out.write(*separator, f.name, " AS (")
		r.filtered(f.join.other.source, f.join.other.qualified(), f.feeds)
		r.out.write(") ")
		*separator = ","
	}
}

// feedsOf returns the joins through which a filter on another table narrows the
// last source of a chain, whose tables are read that many times.
func (r *renderer) feedsOf(chain []*source, name string, reads int) (feeds []feed) {
	s := chain[len(chain)-1]
	// A locking read sees newer rows than a subquery does, and a write may not
	// read its own table in one.
	if r.plan.change != nil || r.lock(s.block) != "" || len(chain) > maxFeedChain {
		return nil
	}
	for _, j := range s.feeds {
		other, total := j.other.source, reads
		if r.shards.several(other) {
			total *= len(r.shards.of(other))
		}
		if total > maxFeedReads || len(chain) > 1 && total > maxChainedReads || r.lock(other.block) != "" || slices.Contains(chain, other) {
			continue
		}
		f := feed{join: j, name: name + "_" + strconv.Itoa(len(feeds))}
		narrow := len(other.pushed) > 0 || r.leads(other) || r.shards.imported(other)
		if !narrow {
			f.feeds = r.feedsOf(append(slices.Clip(chain), other), f.name, total)
		}
		if narrow || len(f.feeds) > 0 {
			feeds = append(feeds, f)
		}
	}
	return feeds
}

// leads reports whether only the first rows of s matter, in its leadingOrder.
func (r *renderer) leads(s *source) bool {
	return s.leadingOrder != "" && r.unions.branched[s.block] && s.block.limit.rowsNeeded(r.args) > 0
}

// filtered writes a query for columns of the rows of s that can matter.
func (r *renderer) filtered(s *source, columns string, feeds []feed) {
	branch := func(i int) {
		if i > 0 {
			r.out.write(" UNION ALL ")
		}
		r.out.write("(SELECT ", columns, " FROM ")
		if !s.span.Empty() {
			r.source(s)
		} else {
			r.out.write(s.prefix, sqltext.Quote(s.table.Name), " AS ", sqltext.Quote(s.alias))
		}
		where := newWhere(r, s.pushed...)
		for _, f := range feeds {
			where.and(func() { r.out.write(f.join.own.qualified(), " IN (SELECT * FROM ", f.name, ")") })
		}
		if r.leads(s) && !r.shards.imported(s) {
			r.out.write(" ORDER BY ", s.leadingOrder, " LIMIT ", strconv.FormatUint(s.block.limit.rowsNeeded(r.args), 10))
		}
		r.out.write(r.lock(s.block), ")")
	}
	if s.sharded() && !r.shards.imported(s) {
		r.shards.each(s, r.shards.of(s), branch)
	} else {
		branch(0)
	}
}

// mentionedColumns returns the names, in lower case, of all the columns that a statement may read.
func mentionedColumns(p *Plan) map[string]bool {
	mentioned := map[string]bool{}
	if p.change != nil && p.Target != nil { // a Pick reads them
		for _, name := range lookup.ImageColumns(p.Target, p.Target.Uniques) {
			mentioned[strings.ToLower(name)] = true
		}
	}
	for i := range p.text.Len() {
		if p.text.IsName(i) {
			mentioned[strings.ToLower(p.text.Value(i))] = true
		}
	}
	return mentioned
}

// neededColumns returns those that a derived table in the source's place must give.
func (s *source) neededColumns(mentioned map[string]bool) []*column {
	return slices.DeleteFunc(slices.Clone(s.columns), func(c *column) bool {
		return !mentioned[strings.ToLower(c.name)] && !slices.Contains(s.table.Primary, c.name) && (!s.allColumns || c.def.Invisible)
	})
}

func columnList(columns []*column) string {
	return cmp.Or(strings.Join(lists.Map(columns, func(c *column) string { return sqltext.Quote(c.name) }), ","), "1")
}

// The server flattens IN and EXISTS subqueries and simple derived tables into one join, and searches for the best
// order of its tables. A union of shards has no index or statistics by which to cut that search short, so each
// further one multiplies the time: a join of eight is planned in a fraction of a second, one of ten in many seconds.
const maxJoinedUnions = 8

// noLimit changes no result, but keeps the server from flattening a derived table.
const noLimit = " LIMIT 18446744073709551615"

// unions follows the UNIONs of shards that have been written, and the joins that the server will make of them.
type unions struct {
	errs     *firstError
	merged   map[*source]bool // written as a union of its shards, or as an import
	branched map[*block]bool  // written as a pushdown
	apart    map[*block]bool  // written so that the enclosing join sees one table
	inJoin   map[*block]int   // how many unions a join has, by its outermost block
}

func (u *unions) count() int { return len(u.merged) + len(u.branched) }

// merge notes that s is being written as a derived table.
func (u *unions) merge(s *source) {
	if !u.merged[s] && !s.nullable {
		u.countUnion(s.block)
	}
	mark(&u.merged, s, true)
}

// passed reports whether a column has come through a UNION of shards.
func (u *unions) passed(c *column) bool {
	for ; c != nil; c = c.origin {
		if c.source != nil && (u.merged[c.source] || u.branched[c.source.query]) || u.branched[c.givenBy] {
			return true
		}
	}
	return false
}

// nestedInJoin reports whether b would be flattened through two levels or more. Such a block is set apart,
// so that a chain of subqueries is a chain of small joins. EXISTS is not, as it stops at its first row.
func (b *block) nestedInJoin() bool {
	return !b.exists && b.joinedInto != nil && b.joinedInto.joinedInto != nil
}

// setApart notes that b is being written as a derived table that the server cannot flatten.
func (u *unions) setApart(b *block) {
	if !u.apart[b] && b.joinedInto != nil {
		mark(&u.apart, b, true)
		u.countUnion(b.joinedInto)
	}
}

// countUnion adds a union to the join that b is part of. Outer joins are not counted: their order is mostly fixed.
func (u *unions) countUnion(b *block) {
	for b.joinedInto != nil && !u.apart[b] {
		b = b.joinedInto
	}
	mark(&u.inJoin, b, u.inJoin[b]+1)
	if u.inJoin[b] > maxJoinedUnions {
		u.errs.refuse("one join, with its IN and EXISTS subqueries, is past the limit of %d tables that each span shards, "+
			"which the server would take very long to plan; join by the shard key, narrow by it, or use several queries", maxJoinedUnions)
	}
}
