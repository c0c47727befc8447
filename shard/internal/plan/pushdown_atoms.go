package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// perRow reports whether a branch can evaluate the item.
func (it *item) perRow() bool {
	return len(it.content.aggregates) == 0 && !it.content.windowed &&
		!slices.ContainsFunc(it.content.leaves, func(l leaf) bool { return l.field != nil })
}

func (it *item) constant() bool {
	return it.perRow() && len(it.content.leaves) == 0 && !it.content.inseparable
}

// changesInUnion reports whether the item is an expression that the outer level can compute, and whose value a UNION would change.
// One on a BIT column, such as COALESCE, has the type BIT but gives digits, which would become bytes.
// A quotient would lose its hidden digits, which matter to a query that goes on to compute with it.
func (s *pushdownBuilder) changesInUnion(it *item) bool {
	isBits := func(l leaf) bool {
		return l.column != nil && l.column.def != nil && strings.HasPrefix(l.column.def.Type, "bit")
	}
	return it.column == nil && !it.content.inseparable && !it.content.setValued && !it.content.volatile &&
		(slices.ContainsFunc(it.content.leaves, isBits) || it.content.divides && s.block.depth > 0 && slices.Contains(s.selected, it))
}

func (s *pushdownBuilder) keyOf(it *item) atomKey {
	if it.column != nil {
		return atomKey{column: it.column}
	}
	var key strings.Builder
	for i := it.span.From; i < it.span.To; i++ {
		switch kind := s.text.Kind(i); {
		case kind == sqltext.Param || it.content.volatile:
			return atomKey{text: strconv.Itoa(it.span.From)}
		case kind == sqltext.Word:
			key.WriteString(" " + strings.ToLower(s.text.Token(i)))
		default:
			key.WriteString(" " + s.text.Token(i))
		}
	}
	return atomKey{text: key.String()}
}

// addAtom returns the atom with a key, which it makes of value if there is none yet.
func (s *pushdown) addAtom(key atomKey, value piece) int {
	if _, known := s.atomOf[key]; !known {
		s.atomOf[key] = len(s.atoms)
		s.atoms = append(s.atoms, value)
	}
	return s.atomOf[key]
}

func (s *pushdownBuilder) atom(it *item, isGroup bool) int {
	value := piece{{span: it.span}}
	if it.column != nil {
		value = textPiece(it.column.qualified())
	}
	if s.partial && !isGroup {
		value = value.within(s.anyValue()+"(", ")")
	}
	return s.out.addAtom(s.keyOf(it), value)
}

// instantAtom returns a reference to the atom that holds a column's instant.
func (s *pushdownBuilder) instantAtom(c *column) string {
	if !s.env.Mode.MariaDB {
		c.exposeInstant()
	}
	return atomRef(s.out.addAtom(atomKey{column: c, instant: true}, piece{{instantOf: c}}))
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

// value returns an item as the outer level computes it, and its atom or -1.
func (s *pushdownBuilder) value(it *item, mayAddAtom bool) (piece, int) {
	atom, known := s.out.atomOf[s.keyOf(it)]
	switch {
	case known && it.perRow():
	case it.perRow() && !it.constant() && mayAddAtom && !s.block.rollup && !s.changesInUnion(it):
		atom = s.atom(it, false)
	default:
		return s.withLeaves(it, false), -1
	}
	return textPiece(s.outer(atom)), atom
}

// withLeaves returns the item's own text, with atoms in place of all that needs the rows.
func (s *pushdownBuilder) withLeaves(it *item, inHaving bool) piece {
	s.failed = s.failed || it.content.inseparable || it.content.setValued
	var swaps []part // the text of each takes the place of its span
	for _, g := range it.content.aggregates {
		if s.partial {
			swaps = append(swaps, part{span: g.span, text: s.merged(g)})
		}
	}
	for _, l := range it.content.leaves {
		switch perRow := l.inAggregate || s.block.windowed && !s.block.aggregated && !inHaving; {
		case s.partial && l.inAggregate:
			if l.enum != nil && l.enum.extreme {
				s.out.enumUses = append(s.out.enumUses, *l.enum)
			}
		case perRow && !l.instant.Empty():
			swaps = append(swaps, part{span: l.instant, text: s.instantAtom(l.column)})
		default:
			swaps = append(swaps, part{span: l.span, text: s.leaf(l, inHaving)})
		}
	}
	slices.SortFunc(swaps, func(x, y part) int { return x.span.From - y.span.From })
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
	s.out.enumUses = append(s.out.enumUses, *l.enum)
	if l.enum.ordering {
		return rank(l.column.def, text)
	}
	return text
}

// merged returns what gives an aggregate from the branches' partial results.
func (s *pushdownBuilder) merged(g *aggregate) string {
	partial := func(function string) string {
		s.out.atoms = append(s.out.atoms, piece{{span: g.args}}.within(function+"(", ")"))
		return atomRef(len(s.out.atoms) - 1)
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
