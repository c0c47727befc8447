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

// unreadable reports whether an equation has a value that MySQL may find equal to a stored one, but that
// Vitess does not hash alike: 7.0 for an integer, a number for text, or é for a key in ASCII.
func (e equation) unreadable(r *renderer) bool {
	s := e.column.source
	isMisread := func(o operand) bool {
		switch value := o.value(r.args); {
		case value == nil:
			return false
		case e.column.def.Bits > 0:
			number, ok := layout.ParseInt(value)
			text, isText := textValue(value)
			return !ok || is[float64](value) || isText && (number.Negative || text != number.String())
		case strings.EqualFold(e.column.name, s.table.Layout.Key):
			_, ok := r.matcher(s).slot(value, false)
			return !ok
		default:
			_, isText := textValue(value)
			return !isText
		}
	}
	return e.foreign || slices.ContainsFunc(e.values, isMisread) || slices.ContainsFunc(e.integers, func(o operand) bool {
		value := o.value(r.args)
		return value != nil && !is[int64](value) && !is[uint64](value)
	})
}

func textValue(value driver.Value) (string, bool) {
	if raw, ok := value.([]byte); ok {
		return string(raw), true
	}
	text, ok := value.(string)
	return text, ok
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
