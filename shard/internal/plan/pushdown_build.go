package plan

import (
	"slices"
	"strconv"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A pushdownBuilder divides the expressions of a block between the two levels.
type pushdownBuilder struct {
	text     *sqltext.Text
	env      Env
	out      *pushdown
	block    *block
	selected []*item
	partial  bool // the branches aggregate, and the outer level merges
	failed   bool

	// By atom.
	grouped    map[int]bool
	fieldAtoms map[int]int // the position of the field that is just this atom
}

// newPushdown returns nil for a block whose parts cannot be divided between the levels.
func newPushdown(p *Plan, b *block, fields, orders []*item) *pushdown {
	s := &pushdownBuilder{
		text: p.text, env: p.env, out: &pushdown{atomOf: map[atomKey]int{}}, block: b, selected: fields,
		grouped: map[int]bool{}, fieldAtoms: map[int]int{},
	}
	held := contentOf(slices.Concat(fields, orders, []*item{b.having}))
	s.partial = canMerge(b, held)
	s.addGroups()
	s.addFields()
	if b.having != nil {
		s.out.having = s.withLeaves(b.having, true)
	}
	if b.windows != nil {
		s.out.windows = s.withLeaves(b.windows, false)
	}
	s.addOrders(orders)
	s.breakTies(orders)
	if b.aggregated && !s.partial && b.windows == nil {
		// Equal rows may count once if no aggregate can tell.
		s.out.distinct = !slices.ContainsFunc(held.aggregates, func(g *aggregate) bool { return !g.ofSet })
	}
	if s.failed {
		return nil
	}
	return s.out
}

// contentOf gathers the aggregates and the leaves of those items that are not nil.
func contentOf(items []*item) (all content) {
	for _, it := range items {
		if it != nil {
			all.aggregates = append(all.aggregates, it.content.aggregates...)
			all.leaves = append(all.leaves, it.content.leaves...)
		}
	}
	return all
}

// canMerge reports whether the branches of a block with that content can aggregate.
func canMerge(b *block, held content) bool {
	mergeable := !slices.ContainsFunc(held.aggregates, func(g *aggregate) bool { return !g.mergeable })
	// Without GROUP BY an empty shard would offer NULL for a bare column.
	bare := len(b.groups) == 0 && slices.ContainsFunc(held.leaves, func(l leaf) bool { return !l.inAggregate && l.field == nil })
	return b.aggregated && b.windows == nil && mergeable && !bare
}

func (s *pushdownBuilder) addGroups() {
	for _, group := range s.block.groups {
		it := group.target()
		s.failed = s.failed || !it.perRow()
		atom := s.atom(it, true)
		// A ROLLUP gives each mention of one value a level of its own.
		s.failed = s.failed || s.block.rollup && s.grouped[atom]
		s.grouped[atom], s.out.groups = true, append(s.out.groups, textPiece(atomRef(atom)))
		if s.partial {
			s.out.innerGroups = append(s.out.innerGroups, textPiece(strconv.Itoa(atom+1)))
		}
		// MariaDB gives a ROLLUP in the order of its groups, and allows no ORDER BY.
		if s.block.rollup && s.env.Mode.MariaDB && it.column != nil && it.column.def.Enumerated() {
			s.out.enumUses = append(s.out.enumUses, enumUse{column: it.column, numeric: true})
		}
	}
}

func (s *pushdownBuilder) addFields() {
	b := s.block
	s.out.distinct = b.distinct && !b.aggregated && !b.windowed && b.having == nil
	for i, field := range s.selected {
		if field.read != "" { // in the branches, as a UNION can change a value
			s.out.fields = append(s.out.fields, textPiece(atomRef(s.out.addAtom(atomKey{text: field.read}, textPiece(field.read)))))
			continue
		}
		value, atom := s.value(field, true)
		if atom >= 0 {
			s.fieldAtoms[atom] = i + 1
		} else if !field.constant() || field.content.volatile {
			s.out.distinct = false
		}
		if field.named || !field.constant() || slices.Contains(b.renamed, field) {
			value = value.within("", " AS "+sqltext.Quote(field.name))
		}
		s.out.fields = append(s.out.fields, value)
	}
}

func (s *pushdownBuilder) addOrders(orders []*item) {
	b := s.block
	s.out.topN = b.limitsRows() && b.distinct == s.out.distinct
	for _, order := range orders {
		it := order.target()
		position := slices.Index(s.selected, it) + 1
		atom, known := s.out.atomOf[s.keyOf(it)]
		var value piece
		if position == 0 {
			value, atom = s.value(it, !b.distinct)
			known, position = atom >= 0, s.fieldAtoms[atom]
		}
		switch enumerated := it.column != nil && it.column.def.Enumerated(); {
		case s.sortsByInstant(it):
			value = textPiece(s.instantAtom(it.column))
		case enumerated && known:
			value = textPiece(rank(it.column.def, s.outer(atom)))
			s.out.topN = s.out.topN && it.column.source.table != nil
			s.out.enumUses = append(s.out.enumUses, enumUse{column: it.column, ordering: true})
		case position > 0:
			value = textPiece(strconv.Itoa(position))
		}
		s.out.topN = s.out.topN && known && it.perRow() && (position > 0 || !b.distinct)
		s.out.innerOrder = append(s.out.innerOrder, textPiece(strconv.Itoa(atom+1)+direction(order)))
		s.out.orders = append(s.out.orders, value.within("", direction(order)))
	}
}

// sortsByInstant reports whether an item of ORDER BY is a TIMESTAMP column that one table would sort by its instant.
// With GROUP BY or DISTINCT, one table goes by local time too.
func (s *pushdownBuilder) sortsByInstant(it *item) bool {
	return it.column != nil && it.column.def.IsTimestamp() && !s.block.aggregated && !s.block.distinct
}

// breakTies keeps tied rows in the order of their primary key, as an index does, so that pages do not overlap.
// It does so only in the outer level, because in a branch it could turn an indexed order into a sort.
func (s *pushdownBuilder) breakTies(orders []*item) {
	b := s.block
	if len(orders) == 0 || b.aggregated || b.distinct || b.windowed || len(b.sources) == 0 {
		return
	}
	for _, tie := range totalOrder(orders, b.sources[0])[len(orders):] {
		if s.sortsByInstant(tie) {
			s.out.orders = append(s.out.orders, textPiece(s.instantAtom(tie.column)+direction(tie)))
		} else {
			s.out.orders = append(s.out.orders, textPiece(atomRef(s.atom(tie, false))+direction(tie)))
		}
	}
}
