package plan

import (
	"slices"
	"strconv"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// maxFeedReads bounds shards times feeding shards: MariaDB runs a CTE anew for each use.
const maxFeedReads = 1 << 14

// union writes a source as a derived table over its shards. This serves any
// statement; filters go into the branches so that they still use indexes.
func (r *run) union(s *source, shards []int) {
	mark(&r.merged, s, true)
	b := s.block
	if r.text.FindWord(b.lock, "OF") < b.lock.To {
		r.fail(r.unsupported("FOR UPDATE OF cannot reach into a join of tables that sit on different shards; leave out OF"))
	}
	feeds := r.feedsOf(s, len(shards))
	if len(s.pushed)+len(feeds) == 0 && !r.leads(s) {
		r.noteScan(s)
	}
	r.write("(")
	for i, feed := range feeds {
		if i == 0 {
			r.write("WITH ")
		} else {
			r.write(",")
		}
		r.write(feedName(s, i), " AS (")
		r.filtered(feed.other.source, feed.other.qualified(), nil, " UNION ")
		r.write(") ")
	}
	r.filtered(s, s.exposed, feeds, " UNION ALL ")
	r.write(") AS ", sqltext.Quote(s.alias))
}

func feedName(s *source, i int) string {
	return "_gs_feed" + strconv.Itoa(s.index) + "_" + strconv.Itoa(i)
}

// feedsOf returns the joins through which a filter on another table narrows s.
func (r *run) feedsOf(s *source, shards int) []join {
	// A locking read sees newer rows than a subquery does, and a write may not
	// read its own table in one.
	if r.change != nil || r.lock(s.block) != "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.feeds), func(feed join) bool {
		other := feed.other.source
		tooMany := other.sharded() && shards*len(r.place(other)) > maxFeedReads
		return tooMany || r.lock(other.block) != "" || len(other.pushed) == 0 && !r.leads(other)
	})
}

func (r *run) leads(s *source) bool {
	if s.block.leader == nil || s.block.leader.source != s || !r.branched[s.block] {
		return false
	}
	_, known := r.rowsNeeded(s.block)
	return known
}

// filtered writes a query for columns of the rows of s that can matter.
func (r *run) filtered(s *source, columns string, feeds []join, union string) {
	branch := func(i int) {
		if i > 0 {
			r.write(union)
		}
		if r.write("(SELECT ", columns, " FROM "); s.sharded() {
			r.source(s)
		} else {
			r.write(s.prefix, sqltext.Quote(s.table.Name), " AS ", sqltext.Quote(s.alias))
		}
		where := conditions{run: r}
		for _, condition := range s.pushed {
			where.andSpan(condition)
		}
		for i, feed := range feeds {
			where.and(func() { r.write(feed.own.qualified(), " IN (SELECT * FROM ", feedName(s, i), ")") })
		}
		if r.leads(s) {
			rows, _ := r.rowsNeeded(s.block)
			r.write(" ORDER BY ", s.block.leader.order, " LIMIT ", strconv.FormatUint(rows, 10))
		}
		r.write(r.lock(s.block), ")")
	}
	if s.sharded() {
		r.eachShard(s, r.place(s), branch)
	} else {
		branch(0)
	}
}
