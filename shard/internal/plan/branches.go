package plan

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// maxRepeatedReads bounds the tables of subqueries, summed over the branches that repeat them.
const maxRepeatedReads = 4096

// maxRepeatedDepth bounds the levels of such subqueries, each of which multiplies the copies of those inside it.
const maxRepeatedDepth = 2

// block writes the start of a SELECT, or all of it, and returns the token after that.
func (r *renderer) block(b *block) int {
	if slices.ContainsFunc(b.sources, r.spansShards) {
		if b.ranked && len(b.orders) == 0 && !b.aggregated && (b == r.root || b.limit != nil) {
			r.fail(r.unsupported("MATCH orders rows by scores, which differ from shard to shard; add an ORDER BY"))
		}
		if b.pushdown != nil {
			r.branches(b, b.pushdown, r.limitOf(b), r.lock(b))
			return b.span.To
		}
	}
	r.write(r.text.Token(b.span.From))
	next := b.span.From + 1
	for _, field := range b.renamed {
		r.write(r.gapBefore(next))
		r.emit(span{From: next, To: field.span.To})
		r.write(" AS ", sqltext.Quote(field.name))
		next = field.span.To
	}
	return next
}

// gapBefore returns the spaces, comments and optimizer hints before a token.
func (p *Plan) gapBefore(i int) string { return p.text.SQL[p.text.End(i-1):p.text.Start(i)] }

func (r *renderer) lock(b *block) string {
	switch {
	case !b.lock.Empty():
		return " " + r.text.Slice(b.lock)
	case b == r.root:
		return r.rootLock
	}
	return ""
}

// A cutoff is a LIMIT as both levels of a pushdown apply it.
type cutoff struct {
	outer piece
	rows  uint64 // that a branch may have to supply; 0 if there is no bound
}

func (r *renderer) limitOf(b *block) cutoff {
	if b.limit == nil && b.exists {
		return cutoff{rows: 1}
	} else if b.limit == nil {
		return cutoff{}
	}
	rows, _ := r.rowsNeeded(b)
	return cutoff{piece{{text: " LIMIT ", span: b.limit.span}}, rows}
}

func (r *renderer) rowsNeeded(b *block) (rows uint64, known bool) {
	count, hasCount := layout.ParseInt(b.limit.count.value(r.args))
	offset, hasOffset := layout.ParseInt(b.limit.offset.value(r.args))
	if !hasCount || !hasOffset || count.Negative || offset.Negative || count.Abs > math.MaxUint64-offset.Abs {
		return 0, false
	}
	return max(count.Abs+offset.Abs, 1), true
}

// driver returns a source over whose shards the whole join distributes: with
// it fixed, no other source of the block needs more than one table.
func (r *renderer) driver(b *block) *source {
	for _, d := range b.sources {
		if !d.sharded() || d.nullable {
			continue
		}
		shards := r.place(d)
		if r.only != nil && b == r.root {
			return d
		}
		suits, copies, budget := len(shards) > 1 && !b.volatileInside, len(shards), maxRepeatedReads
		if repeats := r.repeats(); repeats > 1 { // its neighbours may be repeated as often
			copies, budget = copies*repeats, budget/4
		}
		r.eachShard(d, shards[:1], func(int) {
			suits = suits && !slices.ContainsFunc(b.sources, r.spansShards)
			reads := 0
			for _, s := range b.nested {
				if n := len(r.place(s)); n > 1 {
					// Reading a whole table once beats reading it in every branch.
					suits, reads = suits && len(s.pushed) > 0 && s.block.depth-b.depth <= maxRepeatedDepth, reads+n*copies
				}
			}
			suits = suits && reads <= budget
		})
		if suits {
			return d
		}
	}
	return nil
}

// repeats bounds how often enclosing blocks write out what is being written.
func (r *renderer) repeats() int {
	n := 1
	for _, s := range r.fixed {
		n = min(n*len(r.states[s.index].shards.members(s.table.Layout.Shards)), maxRepeatedReads)
	}
	return max(n, 1)
}

// branches writes b in its two levels.
func (r *renderer) branches(b *block, s *pushdown, cut cutoff, lock string) {
	mark(&r.branched, b, true)
	for _, use := range s.enumUses {
		r.checkEnumUse(use)
	}
	if s == b.pushdown {
		r.write(r.text.Slice(b.options), r.gapBefore(b.options.To))
	} else {
		r.write("SELECT", r.hintOf(b))
	}
	r.pieces(" ", s.fields)
	if !s.topN {
		cut.rows = 0
	}
	r.write(" FROM ")
	r.innerLevel(b, s, cut.rows, lock)
	r.write(" AS ", branchesAlias)
	if r.pieces(" GROUP BY ", s.groups); b.rollup {
		r.write(" WITH ROLLUP")
	}
	if s.having != nil {
		r.pieces(" HAVING ", []piece{s.having})
	}
	if s.windows != nil {
		r.pieces(" WINDOW ", []piece{s.windows})
	}
	r.pieces(" ORDER BY ", s.orders)
	r.piece(cut.outer)
}

// unionOf writes a branch for each of the shards of the driver d, or just one if there is no driver.
func (r *renderer) unionOf(b *block, s *pushdown, d *source, shards []int, rows uint64, lock string) {
	if d == nil && !b.nestedInJoin() {
		r.branch(b, s, 0, lock)
		return
	}
	r.setApart(b)
	if d == nil {
		r.branch(b, s, 0, noLimit+lock)
		return
	}
	if b.where.Empty() && rows == 0 && !slices.ContainsFunc(b.sources, func(s *source) bool { return !s.nullable && len(s.pushed) > 0 }) {
		r.noteScan(d)
	}
	r.eachShard(d, shards, func(i int) {
		if i > 0 {
			r.write(" UNION ALL ")
		}
		r.write("(")
		r.branch(b, s, rows, lock)
		r.write(")")
	})
}

func (r *renderer) branch(b *block, s *pushdown, rows uint64, lock string) {
	r.write("SELECT ")
	r.write(r.hintOf(b))
	if r.text.FindWord(b.options, "STRAIGHT_JOIN") < b.options.To {
		r.write("STRAIGHT_JOIN ")
	}
	if s.distinct {
		r.write("DISTINCT ")
	}
	derived := r.derived
	r.derived = true
	for i, atom := range s.atoms {
		if i > 0 {
			r.write(",")
		}
		r.piece(atom)
		r.write(" AS ", atomName(i))
	}
	if r.derived = derived; len(s.atoms) == 0 {
		r.write("1 AS ", atomName(0))
	}
	r.write(" FROM ")
	r.emit(b.from)
	where := conditions{renderer: r}
	if where.andSpan(b.where); r.only != nil && b == r.root {
		where.and(func() { r.restriction(b.sources[0]) })
	}
	if len(s.innerGroups) > 0 {
		r.write(" GROUP BY ", strings.Join(s.innerGroups, ","))
	}
	if rows > 0 && len(s.innerOrder) > 0 {
		r.write(" ORDER BY ", strings.Join(s.innerOrder, ","))
	}
	if rows > 0 {
		r.write(" LIMIT ", strconv.FormatUint(rows, 10))
	}
	r.write(lock)
}
