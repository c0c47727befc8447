package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A pushdown is a SELECT in two levels:
//
//	SELECT fields FROM (SELECT atoms FROM .. WHERE .. UNION ALL ..) GROUP BY .. ORDER BY ..
//
// Atoms are evaluated beside the physical tables, with the columns' true types.
// The server itself then groups, sorts and limits them.
type pushdown struct {
	atoms []piece
	// What each branch does to cut its rows early.
	distinct    bool
	innerGroups []string
	innerOrder  []string
	topN        bool

	fields, groups, orders []piece
	having, windows        piece
	enumUses               []enumUse // of the outer level
	// reads is set if the fields are read to be bound again.
	reads []exact.Type
}

// A piece is SQL made of new text and of the caller's own.
type piece []part

type part struct {
	text string
	span span
	// instantOf, if set, is a TIMESTAMP column whose instant the part stands for.
	instantOf *column
}

func textPiece(text string) piece { return piece{{text: text}} }

func (p piece) within(before, after string) piece {
	return slices.Concat(textPiece(before), p, textPiece(after))
}

const branchesAlias = "_gs"

func atomName(atom int) string { return "_gs" + strconv.Itoa(atom) }

func atomRef(atom int) string { return branchesAlias + "." + atomName(atom) }

// planBranches prepares the ways in which b can read several shards.
func (a *analyzer) planBranches(b *block) {
	if b.correlated || b.opaque || b.span.Empty() {
		return
	}
	orders := b.orders
	if len(orders) == 0 && (b == a.root || b.limit != nil || b.aggregated && a.env.Mode.MariaDB) {
		orders = a.naturalOrder(b)
	}
	if b.leader = a.findLeader(b, orders); b.leader != nil {
		orders = totalOrder(orders, b.leader.source)
	}
	b.pushdown = a.newPushdown(b, b.fields, orders)
	if b == a.root && a.isQuery && b.span.To == a.text.Len() && len(b.sources) == 1 && b.pushdown != nil && b.pushdown.topN && !b.distinct && a.text.Contains(b.lock, "SKIP") {
		b.skipLocked = a.identityPushdown(b, b.sources[0])
	}
}

// naturalOrder is the order that one table would most likely give without an
// ORDER BY. SQL promises none, but programs page and compare by it.
func (a *analyzer) naturalOrder(b *block) []*item {
	switch {
	case b.rollup || b.windowed || b.distinct && (!b.aggregated || !a.env.Mode.MariaDB):
		return nil
	case b.aggregated:
		return b.groups
	}
	return totalOrder(nil, b.sources[0])
}

// totalOrder breaks the ties of an order by the primary key of s.
func totalOrder(orders []*item, s *source) []*item {
	if s.table == nil {
		return orders
	}
	for _, name := range s.table.Primary {
		if c := s.column(name); !slices.ContainsFunc(orders, func(it *item) bool { return it.column == c }) {
			tie := columnItem(c)
			tie.desc = len(orders) > 0 && orders[len(orders)-1].desc
			orders = append(slices.Clip(orders), tie)
		}
	}
	return orders
}

func (a *analyzer) findLeader(b *block, orders []*item) *leader {
	required := slices.DeleteFunc(slices.Clone(b.sources), func(s *source) bool { return s.nullable })
	if len(b.sources) < 2 || len(required) != 1 || b.limit == nil || !a.limitsRows(b) || b.distinct || a.loose[b] {
		return nil
	}
	s := required[0]
	if s.table == nil || len(s.table.Primary) == 0 {
		return nil
	}
	var order []string
	for _, it := range totalOrder(orders, s) {
		if it.column == nil || it.column.source != s {
			return nil
		}
		order = append(order, it.column.qualified()+direction(it))
	}
	return &leader{s, strings.Join(order, ",")}
}

// limitsRows reports whether b's LIMIT counts the rows that its WHERE passes.
func (a *analyzer) limitsRows(b *block) bool {
	return (b.limit != nil || b.exists) && !b.aggregated && !b.windowed && b.having == nil &&
		a.text.FindWord(b.options, "SQL_CALC_FOUND_ROWS") == b.options.To
}

func direction(it *item) string {
	if it.desc {
		return " DESC"
	}
	return ""
}

// identityPushdown selects the key and the primary key of the rows that b chooses from s.
func (a *analyzer) identityPushdown(b *block, s *source) *pushdown {
	if len(s.table.Primary) == 0 || b.opaque {
		return nil
	}
	return a.imagePushdown(b, s, nil)
}

// imagePushdown selects images of the rows that b chooses from s, to be bound again.
func (a *analyzer) imagePushdown(b *block, s *source, uniques []layout.Unique) *pushdown {
	var fields []*item
	types := lookup.ImageTypes(s.table, a.env.Session(), uniques)
	for i, name := range lookup.ImageColumns(s.table, uniques) {
		field := columnItem(s.column(name))
		if read := types[i].Read(field.column.qualified()); read != field.column.qualified() {
			field.read = read
		}
		fields = append(fields, field)
	}
	images := a.newPushdown(b, fields, totalOrder(b.orders, s))
	if images != nil {
		images.reads = types
	}
	return images
}

type pushdownBuilder struct {
	*analyzer
	*pushdown
	block    *block
	selected []*item
	partial  bool // the branches aggregate, and the outer level merges
	failed   bool

	byColumn   map[*column]int
	byText     map[string]int
	grouped    map[int]bool
	fieldAtoms map[int]int // the position of the field that is just this atom
}

// newPushdown returns nil for a block whose parts cannot be divided between the levels.
func (a *analyzer) newPushdown(b *block, fields, orders []*item) *pushdown {
	s := &pushdownBuilder{
		analyzer: a, pushdown: &pushdown{}, block: b, selected: fields,
		byColumn: map[*column]int{}, byText: map[string]int{}, grouped: map[int]bool{}, fieldAtoms: map[int]int{},
	}
	s.partial = s.canMerge(slices.Concat(fields, orders, []*item{b.having, b.windows}))
	s.addGroups()
	s.addFields()
	if b.having != nil {
		s.having = s.withLeaves(b.having, true)
	}
	if b.windows != nil {
		s.windows = s.withLeaves(b.windows, false)
	}
	s.addOrders(orders)
	s.breakTies(orders)
	if b.aggregated && !s.partial && b.windows == nil {
		s.distinct = ignoreDuplicates(slices.Concat(fields, orders, []*item{b.having}))
	}
	if s.failed {
		return nil
	}
	return s.pushdown
}

func (s *pushdownBuilder) canMerge(items []*item) bool {
	if !s.block.aggregated || s.block.windows != nil {
		return false
	}
	for _, it := range slices.DeleteFunc(items, func(it *item) bool { return it == nil }) {
		if slices.ContainsFunc(it.content.aggregates, func(g *aggregate) bool { return !g.mergeable }) {
			return false
		}
		// Without GROUP BY an empty shard would offer NULL for a bare column.
		if len(s.block.groups) == 0 && slices.ContainsFunc(it.content.leaves, func(l leaf) bool { return !l.inAggregate && l.field == nil }) {
			return false
		}
	}
	return true
}

// ignoreDuplicates reports whether the items' aggregates give the same if equal rows count once.
func ignoreDuplicates(items []*item) bool {
	return !slices.ContainsFunc(items, func(it *item) bool {
		return it != nil && slices.ContainsFunc(it.content.aggregates, func(g *aggregate) bool { return !g.ofSet })
	})
}

func (it *item) target() *item {
	if it.field != nil {
		return it.field
	}
	return it
}

// perRow reports whether a branch can evaluate the item.
func (it *item) perRow() bool {
	return len(it.content.aggregates) == 0 && !it.content.windowed &&
		!slices.ContainsFunc(it.content.leaves, func(l leaf) bool { return l.field != nil })
}

func (it *item) constant() bool {
	return it.perRow() && len(it.content.leaves) == 0 && !it.content.inseparable
}

// choosesBits reports whether the item is an expression on a BIT column that the outer level can compute.
// One such as COALESCE has the type BIT but gives digits, which a UNION would turn into bytes.
func (it *item) choosesBits() bool {
	return it.column == nil && !it.content.inseparable && !it.content.setValued && !it.content.volatile &&
		slices.ContainsFunc(it.content.leaves, func(l leaf) bool {
			return l.column != nil && l.column.def != nil && strings.HasPrefix(l.column.def.Type, "bit")
		})
}

// identity is the same for expressions that surely have the same value.
func (s *pushdownBuilder) identity(it *item) string {
	var key strings.Builder
	for i := it.span.From; i < it.span.To; i++ {
		switch kind := s.text.Kind(i); {
		case kind == sqltext.Param || it.content.volatile:
			return strconv.Itoa(it.span.From)
		case kind == sqltext.Word:
			key.WriteString(" " + strings.ToLower(s.text.Token(i)))
		default:
			key.WriteString(" " + s.text.Token(i))
		}
	}
	return key.String()
}

func (s *pushdownBuilder) known(it *item) (atom int, ok bool) {
	if it.column != nil {
		atom, ok = s.byColumn[it.column]
	} else {
		atom, ok = s.byText[s.identity(it)]
	}
	return atom, ok
}

func (s *pushdownBuilder) atom(it *item, isGroup bool) int {
	if atom, ok := s.known(it); ok {
		return atom
	}
	value := piece{{span: it.span}}
	if it.column != nil {
		value, s.byColumn[it.column] = textPiece(it.column.qualified()), len(s.atoms)
	} else {
		s.byText[s.identity(it)] = len(s.atoms)
	}
	if s.partial && !isGroup {
		value = value.within(s.anyValue()+"(", ")")
	}
	s.atoms = append(s.atoms, value)
	return len(s.atoms) - 1
}

// textAtom returns the atom for an expression that is not the caller's.
func (s *pushdownBuilder) textAtom(expression string) int {
	if _, ok := s.byText[expression]; !ok {
		s.byText[expression], s.atoms = len(s.atoms), append(s.atoms, textPiece(expression))
	}
	return s.byText[expression]
}

// anyValue names the function that exempts a column from ONLY_FULL_GROUP_BY,
// which cannot see through a UNION that a column depends on the group.
func (s *pushdownBuilder) anyValue() string {
	switch {
	case !s.env.FullGroupBy:
		return ""
	case s.env.Mode.MariaDB:
		return "MIN"
	}
	return "ANY_VALUE"
}

// outer returns how the outer level refers to an atom outside an aggregate.
func (s *pushdownBuilder) outer(atom int) string {
	if !s.block.aggregated || s.grouped[atom] {
		return atomRef(atom)
	}
	s.failed = s.failed || s.block.rollup
	return s.anyValue() + "(" + atomRef(atom) + ")"
}

func (s *pushdownBuilder) addGroups() {
	for _, group := range s.block.groups {
		it := group.target()
		s.failed = s.failed || !it.perRow()
		atom := s.atom(it, true)
		// A ROLLUP gives each mention of one value a level of its own.
		s.failed = s.failed || s.block.rollup && s.grouped[atom]
		s.grouped[atom], s.groups = true, append(s.groups, textPiece(atomRef(atom)))
		if s.partial {
			s.innerGroups = append(s.innerGroups, strconv.Itoa(atom+1))
		}
		// MariaDB gives a ROLLUP in the order of its groups, and allows no ORDER BY.
		if s.block.rollup && s.env.Mode.MariaDB && it.column != nil && it.column.def.Enumerated() {
			s.enumUses = append(s.enumUses, enumUse{column: it.column, numeric: true})
		}
	}
}

// value returns an item as the outer level computes it, and its atom or -1.
func (s *pushdownBuilder) value(it *item, mayAddAtom bool) (piece, int) {
	atom, known := s.known(it)
	switch {
	case known && it.perRow():
	case it.perRow() && !it.constant() && mayAddAtom && !s.block.rollup && !it.choosesBits():
		atom = s.atom(it, false)
	default:
		return s.withLeaves(it, false), -1
	}
	return textPiece(s.outer(atom)), atom
}

func (s *pushdownBuilder) addFields() {
	b := s.block
	s.distinct = b.distinct && !b.aggregated && !b.windowed && b.having == nil
	for i, field := range s.selected {
		if field.read != "" { // in the branches, as a UNION can change a value
			s.pushdown.fields = append(s.pushdown.fields, textPiece(atomRef(s.textAtom(field.read))))
			continue
		}
		value, atom := s.value(field, true)
		if atom >= 0 {
			s.fieldAtoms[atom] = i + 1
		} else if !field.constant() || field.content.volatile {
			s.distinct = false
		}
		if field.named || !field.constant() || slices.Contains(b.renamed, field) {
			value = value.within("", " AS "+sqltext.Quote(field.name))
		}
		s.pushdown.fields = append(s.pushdown.fields, value)
	}
}

func (s *pushdownBuilder) addOrders(orders []*item) {
	b := s.block
	s.topN = s.limitsRows(b) && b.distinct == s.distinct
	for _, order := range orders {
		it := order.target()
		position := slices.Index(s.selected, it) + 1
		atom, known := s.known(it)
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
			s.topN = s.topN && it.column.source.table != nil
			s.enumUses = append(s.enumUses, enumUse{column: it.column, ordering: true})
		case position > 0:
			value = textPiece(strconv.Itoa(position))
		}
		s.topN = s.topN && known && it.perRow() && (position > 0 || !b.distinct)
		s.innerOrder = append(s.innerOrder, strconv.Itoa(atom+1)+direction(order))
		s.orders = append(s.orders, value.within("", direction(order)))
	}
}

// breakTies keeps tied rows in the order of their primary key, as an index does,
// so that pages do not overlap. In the branches it could turn an indexed order into a sort.
func (s *pushdownBuilder) breakTies(orders []*item) {
	b := s.block
	if len(orders) == 0 || b.aggregated || b.distinct || b.windowed || len(b.sources) == 0 {
		return
	}
	for _, tie := range totalOrder(orders, b.sources[0])[len(orders):] {
		if s.sortsByInstant(tie) {
			s.orders = append(s.orders, textPiece(s.instantAtom(tie.column)+direction(tie)))
		} else {
			s.orders = append(s.orders, textPiece(atomRef(s.atom(tie, false))+direction(tie)))
		}
	}
}

// withLeaves returns the item's own text, with atoms in place of all that needs the rows.
func (s *pushdownBuilder) withLeaves(it *item, inHaving bool) piece {
	s.failed = s.failed || it.content.inseparable || it.content.setValued
	type swap struct {
		span span
		text string
	}
	var swaps []swap
	for _, g := range it.content.aggregates {
		if s.partial {
			swaps = append(swaps, swap{g.span, s.merged(g)})
		}
	}
	for _, l := range it.content.leaves {
		switch perRow := l.inAggregate || s.block.windowed && !s.block.aggregated && !inHaving; {
		case s.partial && l.inAggregate:
			if l.enum != nil && l.enum.extreme {
				s.enumUses = append(s.enumUses, *l.enum)
			}
		case perRow && !l.instant.Empty():
			swaps = append(swaps, swap{l.instant, s.instantAtom(l.column)})
		default:
			swaps = append(swaps, swap{l.span, s.leaf(l, inHaving)})
		}
	}
	slices.SortFunc(swaps, func(x, y swap) int { return x.span.From - y.span.From })
	var result piece
	rest := it.span
	for _, swapped := range swaps {
		result = append(result, part{span: span{From: rest.From, To: swapped.span.From}}, part{text: " " + swapped.text + " "})
		rest.From = swapped.span.To
	}
	return append(result, part{span: rest})
}

func (s *pushdownBuilder) leaf(l leaf, inHaving bool) string {
	var text string
	if l.field != nil {
		s.failed = s.failed || !slices.Contains(s.selected, l.field)
		text = sqltext.Quote(l.field.name)
	} else {
		atom := s.atom(&item{span: l.span, column: l.column}, false)
		switch position := s.fieldAtoms[atom]; {
		case l.inAggregate || s.grouped[atom]:
			text = atomRef(atom)
		case !inHaving:
			text = s.outer(atom)
		case position > 0: // HAVING sees only groups and fields
			text = sqltext.Quote(s.selected[position-1].name)
		default:
			s.failed = true
		}
	}
	if l.enum == nil {
		return text
	}
	if s.enumUses = append(s.enumUses, *l.enum); l.enum.ordering {
		return rank(l.column.def, text)
	}
	return text
}

// merged returns what gives an aggregate from the branches' partial results.
func (s *pushdownBuilder) merged(g *aggregate) string {
	partial := func(function string) string {
		s.atoms = append(s.atoms, piece{{span: g.args}}.within(function+"(", ")"))
		return atomRef(len(s.atoms) - 1)
	}
	switch function := strings.ToUpper(g.name); function {
	case "COUNT":
		return "CAST(COALESCE(SUM(" + partial(function) + "),0) AS SIGNED)"
	case "AVG":
		return "(SUM(" + partial("SUM") + ")/SUM(" + partial("COUNT") + "))"
	default:
		return function + "(" + partial(function) + ")"
	}
}
