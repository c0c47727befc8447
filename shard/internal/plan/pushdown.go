package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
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
	atoms  []piece
	atomOf map[atomKey]int
	// What each branch does to cut its rows early.
	distinct                bool
	innerGroups, innerOrder []piece
	topN                    bool // the block's LIMIT can be applied in each branch too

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

// An atomKey is the same for atoms that surely have the same value.
type atomKey struct {
	column  *column
	instant bool   // of the column, and not its value
	text    string // of anything but a column
}

func textPiece(text string) piece { return piece{{text: text}} }

func (p piece) within(before, after string) piece {
	return slices.Concat(textPiece(before), p, textPiece(after))
}

const branchesAlias = "_gs"

func atomName(atom int) string { return "_gs" + strconv.Itoa(atom) }

func atomRef(atom int) string { return branchesAlias + "." + atomName(atom) }

// planBranches prepares the pushdowns of b.
func planBranches(p *Plan, b *block) {
	if b.correlated || b.opaque || b.span.Empty() {
		return
	}
	orders := b.orders
	if len(orders) == 0 && (b == p.root || b.limit != nil || b.aggregated && p.env.Mode.MariaDB) {
		orders = b.naturalOrder(p.env.Mode)
	}
	b.pushdown = newPushdown(p, b, b.fields, b.markLeader(orders))
	if b == p.root && p.isQuery && b.span.To == p.text.Len() && len(b.sources) == 1 && b.pushdown != nil && b.pushdown.topN && !b.distinct && p.text.Contains(b.lock, "SKIP") {
		b.skipLocked = imagePushdown(p, b, b.sources[0], nil)
	}
}

// naturalOrder is the order that one table would most likely give without an
// ORDER BY. SQL promises none, but programs page and compare by it.
func (b *block) naturalOrder(mode sqltext.Mode) []*item {
	switch {
	case b.rollup || b.windowed || b.distinct && (!b.aggregated || !mode.MariaDB):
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

// markLeader sets the leadingOrder of the source that can have one, and returns the orders with its ties broken.
func (b *block) markLeader(orders []*item) []*item {
	required := slices.DeleteFunc(slices.Clone(b.sources), func(s *source) bool { return s.nullable })
	if len(b.sources) < 2 || len(required) != 1 || b.limit == nil || !b.limitsRows() || b.distinct || b.filtersAfterJoin {
		return orders
	}
	s := required[0]
	total := totalOrder(orders, s)
	foreign := func(it *item) bool { return it.column == nil || it.column.source != s }
	if s.table == nil || len(s.table.Primary) == 0 || slices.ContainsFunc(total, foreign) {
		return orders
	}
	terms := lists.Map(total, func(it *item) string { return it.column.qualified() + direction(it) })
	s.leadingOrder = strings.Join(terms, ",")
	return total
}

// limitsRows reports whether b's LIMIT counts the rows that its WHERE passes.
func (b *block) limitsRows() bool {
	return (b.limit != nil || b.exists) && !b.aggregated && !b.windowed && b.having == nil && !b.countsAll
}

func direction(it *item) string {
	if it.desc {
		return " DESC"
	}
	return ""
}

// imagePushdown selects the images of the rows that b chooses from s, to be bound again. It returns nil if it cannot.
func imagePushdown(p *Plan, b *block, s *source, uniques []layout.Unique) *pushdown {
	if len(s.table.Primary) == 0 || b.opaque {
		return nil
	}
	var fields []*item
	types := lookup.ImageTypes(s.table, p.env.Session(), uniques)
	for i, name := range lookup.ImageColumns(s.table, uniques) {
		field := columnItem(s.column(name))
		if read := types[i].Read(field.column.qualified()); read != field.column.qualified() {
			field.read = read
		}
		fields = append(fields, field)
	}
	images := newPushdown(p, b, fields, totalOrder(b.orders, s))
	if images != nil {
		images.reads = types
	}
	return images
}
