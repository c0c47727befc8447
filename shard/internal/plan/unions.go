package plan

// The server flattens IN and EXISTS subqueries and simple derived tables into one join, and searches for the best
// order of its tables. A union of shards has no index or statistics by which to cut that search short, so each
// further one multiplies the time: a join of eight is planned in a fraction of a second, one of ten in many seconds.
const maxJoinedUnions = 8

// noLimit changes no result, but keeps the server from flattening a derived table.
const noLimit = " LIMIT 18446744073709551615"

// unions follows the UNIONs of shards that have been written, and the joins that the server will make of them.
type unions struct {
	errs     *firstError
	merged   map[*source]bool // written as a union of its shards
	branched map[*block]bool  // written as a pushdown
	apart    map[*block]bool  // written so that the enclosing join sees one table
	inJoin   map[*block]int   // how many unions a join has, by its outermost block
}

func (u *unions) count() int { return len(u.merged) + len(u.branched) }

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
