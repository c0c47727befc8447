package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// This file tells from the conditions on a table how Vitess would choose its shards.

// narrows reports whether f names keys, or IDs if those count, rather than let any pass.
func (f *filter) narrows(byID bool) bool {
	switch {
	case f == nil:
		return false
	case f.kind == allOf:
		return slices.ContainsFunc(f.parts, func(part *filter) bool { return part.narrows(byID) })
	case f.kind == anyOf:
		return !slices.ContainsFunc(f.parts, func(part *filter) bool { return !part.narrows(byID) })
	}
	return f.kind != between && (byID || !f.byID)
}

func (f *filter) namesOneID(l *layout.Layout) bool {
	if f != nil && f.kind == allOf {
		return slices.ContainsFunc(f.parts, func(part *filter) bool { return part.namesOneID(l) })
	}
	return f != nil && f.kind == oneOf && len(f.values) == 1 && (f.byID || l.KeyedByID())
}

// hasUnreadableValue reports whether the conditions on s compare a vindex's column with a value that MySQL may find equal
// to a stored one, but that Vitess does not hash alike: 7.0 for an integer, a number for text, or é for a key in ASCII.
func hasUnreadableValue(r *renderer, s *source) bool {
	l, values := s.table.Layout, r.matcher(s)
	unreadable := func(column string, o operand) bool {
		switch value := o.value(r.args); {
		case value == nil:
			return false
		case s.table.Column(column).Bits > 0:
			number, ok := layout.ParseInt(value)
			text, isText := textValue(value)
			return !ok || is[float64](value) || isText && (number.Negative || text != number.String())
		case strings.EqualFold(column, l.Key):
			_, ok := values.slot(value, false)
			return !ok
		default:
			_, isText := textValue(value)
			return !isText
		}
	}
	var inFilter func(f *filter) bool
	inFilter = func(f *filter) bool {
		return f != nil && (slices.ContainsFunc(f.parts, inFilter) || f.kind != between && slices.ContainsFunc(f.values, func(o operand) bool {
			return unreadable(map[bool]string{true: l.ID, false: l.Key}[f.byID], o)
		}))
	}
	return inFilter(s.filter) || hasComputedNumber(r, s) || slices.ContainsFunc(lookupsInWhere(r.text, s), func(u lookupUse) bool {
		return slices.ContainsFunc(u.values, func(o operand) bool { return unreadable(u.lookup.Columns[0], o) })
	})
}

func textValue(value driver.Value) (string, bool) {
	if raw, ok := value.([]byte); ok {
		return string(raw), true
	}
	text, ok := value.(string)
	return text, ok
}

// A lookupUse is a lookup whose column a WHERE equates with values.
type lookupUse struct {
	lookup layout.Lookup
	values []operand
}

// lookupsInWhere returns the lookups through which Vitess may find the rows of s. It goes by tokens, so it can name too many.
func lookupsInWhere(text *sqltext.Text, s *source) (uses []lookupUse) {
	where := s.block.where
	for _, l := range s.table.Layout.Vitess.Lookups {
		if !l.Routes || s.table.Column(l.Columns[0]) == nil {
			continue
		}
		use := lookupUse{lookup: l}
		for _, written := range comparedWith(text, s, where, l.Columns[0]) {
			value, ok := operandAt(text, written)
			if !ok { // it may have a COLLATE
				value, ok = operandAt(text, span{From: written.From, To: text.After(written.From)})
			}
			if ok {
				use.values = append(use.values, value)
			}
		}
		if use.values != nil {
			uses = append(uses, use)
		}
	}
	return uses
}

// comparedWith returns what some conditions equate a column of s with. Left of an =, it sees only one token.
func comparedWith(text *sqltext.Text, s *source, conditions span, column string) (compared []span) {
	for i := conditions.From; i < conditions.To; i++ {
		start := i
		if text.Is(i-1, ".") {
			start -= 2
		}
		switch {
		case !text.IsName(i) || !strings.EqualFold(text.Value(i), column) || start < i && text.Value(start) != s.alias:
		case text.Is(i+1, "IN") && text.Is(i+2, "("):
			compared = append(compared, text.List(text.Inside(i+2))...)
		case text.Is(i+1, "="):
			rest := span{From: i + 2, To: conditions.To}
			rest.To = text.FindWord(rest, "AND", "&&", "OR", "||", "XOR", ",", "IS", "THEN", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "FOR", "LOCK")
			compared = append(compared, rest)
		case text.Is(start-1, "="):
			compared = append(compared, span{From: start - 2, To: start - 1})
		}
	}
	return compared
}

// hasComputedNumber reports whether the WHERE equates an integer column of a vindex with a value that vtgate
// would work out itself, and that may not come out as an integer. It finds no shard for 4/2, which is 2.0000.
func hasComputedNumber(r *renderer, s *source) bool {
	text, l := r.text, s.table.Layout
	columns := []string{l.Key}
	for _, lookup := range l.Vitess.Lookups {
		if lookup.Routes {
			columns = append(columns, lookup.Columns[0])
		}
	}
	isComputed := func(value span) (risky bool) {
		if _, ok := operandAt(text, value); ok || text.Mentions(value, "SELECT") {
			return false
		}
		for i := value.From; i < value.To; i++ {
			if o, ok := operandAt(text, span{From: i, To: i + 1}); ok {
				risky = risky || !is[int64](o.value(r.args)) && !is[uint64](o.value(r.args))
			} else if mayBeColumn(text, i) {
				return false // so vtgate does not work it out
			} else {
				risky = risky || !text.Is(i, "+", "-", "*", "(", ")")
			}
		}
		return risky
	}
	return slices.ContainsFunc(columns, func(name string) bool {
		c := s.table.Column(name)
		return c != nil && c.Bits > 0 && slices.ContainsFunc(comparedWith(text, s, s.block.where, name), isComputed)
	})
}

// mayBeColumn is false for the words of a call, of a CAST, and of a literal such as 0x02 or x'02'.
func mayBeColumn(text *sqltext.Text, i int) bool {
	return text.IsName(i) && !text.Is(i+1, "(") && !text.Is(i, "AS", "DIV", "MOD") && !text.Is(i-1, "AS") &&
		text.Kind(i+1) != sqltext.String && !strings.HasPrefix(text.Token(i), "0")
}

// narrowedByLookup reports whether every row of s that meets some conditions has one of the values that they name for a lookup.
func narrowedByLookup(text *sqltext.Text, s *source, conditions span) bool {
	for text.Parenthesized(conditions) {
		conditions = text.Inside(conditions.From)
	}
	for _, operators := range [][]string{{"OR", "||", "XOR"}, {"AND", "&&"}} {
		needsAll, narrowed := operators[0] == "OR", 0
		var parts []span
		for from := conditions.From; from < conditions.To; from = parts[len(parts)-1].To + 1 {
			parts = append(parts, span{From: from, To: text.FindWord(span{From: from, To: conditions.To}, operators...)})
		}
		if len(parts) < 2 {
			continue
		}
		for _, part := range parts {
			if narrowedByLookup(text, s, part) {
				narrowed++
			}
		}
		return narrowed == len(parts) || !needsAll && narrowed > 0
	}
	if text.Contains(conditions, "NOT", "!", "IS") {
		return false
	}
	return slices.ContainsFunc(s.table.Layout.Vitess.Lookups, func(l layout.Lookup) bool {
		compared := comparedWith(text, s, conditions, l.Columns[0])
		return l.Routes && len(compared) > 0 && !slices.ContainsFunc(compared, func(value span) bool {
			_, ok := operandAt(text, value)
			return !ok
		})
	})
}
