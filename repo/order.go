package repo

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/internal/exact"
)

// A term is a column and its direction, in an index or an ORDER BY.
type term struct {
	name string // in lower case, as MySQL ignores the case of column names
	desc bool
}

func (t term) String() string {
	if t.desc {
		return t.name + " DESC"
	}
	return t.name
}

// parseOrder reads Query.Order. Nothing but the model's columns gets through,
// so the text may come from a request.
func parseOrder(text string, model *schema.Schema) ([]term, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var terms []term
	for item := range strings.SplitSeq(text, ",") {
		words := append(strings.Fields(item), "asc")
		direction := strings.ToLower(words[min(1, len(words)-1)])
		if len(words) < 2 || len(words) > 3 || direction != "asc" && direction != "desc" {
			return nil, fmt.Errorf("%w: want a column and an optional ASC or DESC, got %.64q", ErrBadQuery, item)
		}
		name := strings.Trim(words[0], "`")
		i := slices.IndexFunc(model.Fields, func(field *schema.Field) bool {
			return field.DBName != "" && (field.Name == name || strings.EqualFold(field.DBName, name))
		})
		if i < 0 {
			return nil, fmt.Errorf("%w: %s has no column %.64q", ErrBadQuery, model.Name, name)
		}
		name = strings.ToLower(model.Fields[i].DBName)
		if slices.ContainsFunc(terms, func(t term) bool { return t.name == name }) {
			return nil, fmt.Errorf("%w: the order names %s twice", ErrBadQuery, name)
		}
		terms = append(terms, term{name, direction == "desc"})
	}
	return terms, nil
}

// A sortKey is a term with its column's type.
type sortKey struct {
	term term
	typ  columnType
}

// An order has no ties: its last key is the ID.
type order []sortKey

// A position is a row's value for each key of an order, as package exact carries it.
type position []driver.Value

func (p position) hasNull() bool { return slices.Contains(p, nil) }

func (o order) orderBy() []clause.Expr {
	terms := make([]clause.Expr, len(o))
	for i, key := range o {
		terms[i] = clause.Expr{SQL: "?", Vars: []any{column(key.term.name)}}
		if key.term.desc {
			terms[i].SQL += " DESC"
		}
	}
	return terms
}

// after returns the condition for the rows that follow from, which is nil on the first page. held is how
// many leading keys the condition holds to one value. The condition is spelt out as a > 1 OR a = 1 AND b
// > 2, which MySQL reads as ranges of the index. For (a, b) > (1, 2) it would scan the whole index.
func (o order) after(from position) (_ clause.Expression, held int) {
	if from == nil {
		return nil, 0
	}
	var common, tied, ranges []clause.Expr
	for i, key := range o {
		same, later := key.compare(from[i])
		for _, condition := range later {
			ranges = append(ranges, join(append(slices.Clone(tied), condition), " AND "))
		}
		if len(ranges) == 0 { // no value of this key comes later
			common = append(common, same)
		} else {
			tied = append(tied, same)
		}
	}
	if len(ranges) == 0 {
		return clause.Expr{SQL: "FALSE"}, 0
	}
	anyRange := clause.Expr{SQL: "(?)", Vars: []any{join(ranges, " OR ")}}
	return join(append(common, anyRange), " AND "), len(common)
}

// compare returns the condition for a tie with value, and the alternatives for
// coming after it. NULL sorts before every other value.
func (k sortKey) compare(value driver.Value) (same clause.Expr, later []clause.Expr) {
	is := func(predicate string) clause.Expr {
		return clause.Expr{SQL: "? " + predicate, Vars: []any{column(k.term.name)}}
	}
	by := func(operator exact.Operator) clause.Expr {
		return withColumn(exact.Compare(columnMark, operator, value), k.term.name)
	}
	if value == nil {
		if !k.term.desc {
			later = append(later, is("IS NOT NULL"))
		}
		return is("IS NULL"), later
	}
	switch {
	case k.typ.kind == enumKind:
		if members := k.typ.membersBeyond(value, k.term.desc); len(members) > 0 {
			later = append(later, is("IN ("+strings.Join(members, ",")+")"))
		}
	case k.term.desc:
		later = append(later, by(exact.Less))
	default:
		later = append(later, by(exact.Greater))
	}
	if k.term.desc && k.typ.nullable {
		later = append(later, is("IS NULL"))
	}
	return by(exact.Same), later
}

func join(conditions []clause.Expr, operator string) clause.Expr {
	var joined clause.Expr
	for i, condition := range conditions {
		if i > 0 {
			joined.SQL += operator
		}
		joined.SQL += condition.SQL
		joined.Vars = append(joined.Vars, condition.Vars...)
	}
	return joined
}
