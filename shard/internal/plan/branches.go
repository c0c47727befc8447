package plan

import (
	"slices"
	"strconv"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// block writes the start of a SELECT, or all of it, and returns the token after that.
func (r *renderer) block(b *block) int {
	if r.plan.imports.results[b] != nil && !r.shards.tablesOnly {
		writeResult(r, b)
		return b.span.To
	}
	// A statement that gathers may itself read no table, so even a block on one shard becomes an input.
	gathers := r.gathering && b.pushdown != nil && !b.usesOuterCTE
	spansShards := !gathers && slices.ContainsFunc(b.sources, r.shards.several)
	if spansShards && b.ranked && len(b.orders) == 0 && !b.aggregated && (b == r.plan.root || b.limit != nil) {
		r.errs.refuse("MATCH orders rows by scores, which differ from shard to shard; add an ORDER BY")
	}
	// Imported rows come in no order, so they too need a pushdown's natural order and its ties broken.
	if gathers || b.pushdown != nil && (spansShards || slices.ContainsFunc(b.sources, r.shards.imported)) {
		r.branches(b, b.pushdown, r.cutoff(b), r.lock(b))
		return b.span.To
	}
	r.out.write(r.text.Token(b.span.From))
	next := b.span.From + 1
	for _, field := range b.renamed {
		r.out.write(r.text.Gap(next))
		r.emit(span{From: next, To: field.span.To})
		r.out.write(" AS ", sqltext.Quote(field.name))
		next = field.span.To
	}
	if r.needsOneRow(b) {
		r.out.write(r.text.Gap(next))
		r.emit(span{From: next, To: b.from.To})
		r.out.write(oneRow)
		return b.from.To
	}
	return next
}

// lock returns the locking clause of a block, with a space before it.
func (r *renderer) lock(b *block) string {
	switch {
	case !b.lock.Empty():
		return " " + r.text.Slice(b.lock)
	case b == r.plan.root:
		return r.rootLock
	}
	return r.innerLock
}

// rootBranches returns the query that is a pushdown of the root block, after the CTEs in with.
func (r *renderer) rootBranches(with span, s *pushdown, cut cutoff, lock string) Statement {
	statement := r.query(func() {
		r.emit(with)
		r.out.write(" ")
		r.branches(r.plan.root, s, cut, lock)
	})
	statement.Reads = s.reads
	return statement
}

// branches writes b in its two levels.
func (r *renderer) branches(b *block, s *pushdown, cut cutoff, lock string) {
	mark(&r.unions.branched, b, true)
	for _, use := range s.enumUses {
		use.check(r.args, r.route, r.errs)
	}
	if s == b.pushdown {
		r.out.write(r.text.Slice(b.options), r.text.Gap(b.options.To))
	} else {
		r.out.write("SELECT", b.hint)
	}
	r.pieces(" ", s.fields...)
	// A branch would sort the imported members of an ENUM as text.
	if !s.topN || slices.ContainsFunc(s.enumUses, func(use enumUse) bool { return use.ordering && r.shards.imported(use.column.source) }) {
		cut.rows = 0
	}
	r.out.write(" FROM ")
	r.innerLevel(b, s, cut.rows, lock)
	r.out.write(" AS ", branchesAlias)
	if b.searched {
		r.out.write(oneRow)
	}
	r.noteStar(b)
	r.pieces(" GROUP BY ", s.groups...)
	if b.rollup {
		r.out.write(" WITH ROLLUP")
	}
	r.pieces(" HAVING ", s.having)
	r.pieces(" WINDOW ", s.windows)
	r.pieces(" ORDER BY ", s.orders...)
	r.piece(cut.outer)
}

// innerLevel writes what the outer level of a pushdown reads.
func (r *renderer) innerLevel(b *block, s *pushdown, rows uint64, lock string) {
	d := r.shards.drivingSource(b)
	var groups [][]int
	switch {
	case d == nil:
		groups = [][]int{nil}
	case r.gathering:
		groups = r.shards.byServer(d)
	case r.streamPart != nil && b == r.plan.root:
		groups = [][]int{r.streamPart}
	default:
		groups = [][]int{r.shards.of(d)}
	}
	if !r.gathering || b.usesOuterCTE {
		r.out.write("(")
		r.unionOf(b, s, d, slices.Concat(groups...), rows, lock)
		r.out.write(")")
		return
	}
	r.errs.add(r.plan.checkSetVarsOfMerge())
	var parts []Statement
	for _, shards := range groups {
		part := r.nested(func(r *renderer) { r.unionOf(b, s, d, shards, rows, lock) })
		part.Locks = lock != ""
		parts = append(parts, part)
	}
	r.input(b, s, parts)
}

// unionOf writes a branch for each of the shards of the driving source d, or just one if d is nil.
func (r *renderer) unionOf(b *block, s *pushdown, d *source, shards []int, rows uint64, lock string) {
	if d == nil && !b.nestedInJoin() && !r.plan.mergesWrongly(b, s) {
		r.branch(b, s, 0, lock)
		return
	}
	r.unions.setApart(b)
	if d == nil {
		r.branch(b, s, 0, noLimit+lock)
		return
	}
	if b.where.Empty() && rows == 0 && !slices.ContainsFunc(b.sources, func(s *source) bool { return !s.nullable && len(s.pushed) > 0 }) {
		r.noteScan(d)
	}
	sharingImports(r, b, func() {
		r.shards.each(d, shards, func(i int) {
			if i > 0 {
				r.out.write(" UNION ALL ")
			}
			r.out.write("(")
			r.branch(b, s, rows, lock)
			r.out.write(")")
		})
	})
}

func (r *renderer) branch(b *block, s *pushdown, rows uint64, lock string) {
	r.out.write("SELECT ", b.hint)
	if r.text.Contains(b.options, "STRAIGHT_JOIN") {
		r.out.write("STRAIGHT_JOIN ")
	}
	if s.distinct {
		r.out.write("DISTINCT ")
	}
	derived := r.out.derived
	r.out.derived = true
	for i := range r.out.list(",", len(s.atoms)) {
		r.piece(s.atoms[i])
		r.out.write(" AS ", atomName(i))
	}
	r.out.derived = derived
	if len(s.atoms) == 0 {
		r.out.write("1 AS ", atomName(0))
	}
	r.out.write(" FROM ")
	r.emit(b.from)
	r.hintOrder(b, rows)
	where := newWhere(r, b.where)
	if b == r.plan.root {
		r.page.narrow(&where)
	}
	if r.shards.picked != nil && b == r.plan.root {
		where.andPicked(b.sources[0])
	}
	r.pieces(" GROUP BY ", s.innerGroups...)
	if rows > 0 {
		r.pieces(" ORDER BY ", s.innerOrder...)
		r.out.write(" LIMIT ", strconv.FormatUint(rows, 10))
	}
	r.out.write(lock)
}

func (r *renderer) piece(p piece) {
	for _, part := range p {
		r.out.write(part.text)
		r.emit(part.span)
		if part.instantOf != nil && !r.mergedInstant(part.instantOf) {
			r.out.write(seconds(part.instantOf))
		}
	}
}

// pieces writes a clause, unless it has nothing after its keyword.
func (r *renderer) pieces(keyword string, list ...piece) {
	if len(list) > 0 && list[0] != nil {
		r.out.write(keyword)
	}
	for i := range r.out.list(",", len(list)) {
		r.piece(list[i])
	}
}
