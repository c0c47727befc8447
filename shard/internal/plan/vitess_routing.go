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
	return inFilter(s.filter) || slices.ContainsFunc(lookupsInWhere(r.text, s), func(u lookupUse) bool {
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
		var compared []span
		for i := where.From; i < where.To && l.Routes && s.table.Column(l.Columns[0]) != nil; i++ {
			start := i
			if text.Is(i-1, ".") {
				start -= 2
			}
			switch {
			case !text.IsName(i) || !strings.EqualFold(text.Value(i), l.Columns[0]) || start < i && text.Value(start) != s.alias:
			case text.Is(i+1, "IN") && text.Is(i+2, "("):
				compared = append(compared, text.List(text.Inside(i+2))...)
			case text.Is(i+1, "="):
				compared = append(compared, span{From: i + 2, To: text.After(i + 2)})
			case text.Is(start-1, "="):
				compared = append(compared, span{From: start - 2, To: start - 1})
			}
		}
		use := lookupUse{lookup: l}
		for _, written := range compared {
			if value, ok := operandAt(text, written); ok {
				use.values = append(use.values, value)
			}
		}
		if use.values != nil {
			uses = append(uses, use)
		}
	}
	return uses
}
