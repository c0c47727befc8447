package table

import (
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
)

// BatchSize is how many keys go in one filter. From 1,000, MariaDB turns a list into a subquery.
const BatchSize = 500

// A Filter is a condition with its values.
type Filter = exact.Expr

// A Range is the keys above After and up to Through. A nil bound is open.
type Range struct{ After, Through Row }

// Among matches the rows that have one of the tuples in the columns.
func Among(columns []*Column, tuples []Row) Filter {
	parts := make([]Filter, len(tuples))
	if c := columns[0]; len(columns) == 1 && exact.Listable(c.value(tuples[0][0])) {
		for i, tuple := range tuples {
			parts[i] = exact.Write(c.value(tuple[0]))
		}
		return exact.Join(",", parts...).Between(c.Quoted()+" IN (", ")")
	}
	for i, tuple := range tuples {
		parts[i] = compare(columns, tuple, exact.Same)
	}
	return exact.Join(" OR ", parts...)
}

// Keys matches the rows with these primary keys.
func (s *Shape) Keys(keys []Row) Filter { return Among(s.KeyColumns(), keys) }

// Within matches the rows in a range of primary keys.
func (s *Shape) Within(r Range) Filter {
	columns, parts := s.KeyColumns(), []Filter{{SQL: "TRUE"}}
	if r.After != nil {
		parts = append(parts, exact.Join(" OR ", beyond(columns, r.After, exact.Greater)...).Between("(", ")"))
	}
	if r.Through != nil {
		cases := append(beyond(columns, r.Through, exact.Less), compare(columns, r.Through, exact.Same))
		parts = append(parts, exact.Join(" OR ", cases...).Between("(", ")"))
	}
	return exact.Join(" AND ", parts...)
}

// beyond spells a comparison of tuples out as its cases, since the servers use no index for the short form.
func beyond(columns []*Column, key Row, operator exact.Operator) (cases []Filter) {
	for i := range columns {
		cases = append(cases, compare(columns[:i+1], key, operator))
	}
	return cases
}

// compare applies an operator to the last of the columns, and needs the others to equal their values.
func compare(columns []*Column, values Row, last exact.Operator) Filter {
	parts, operators := make([]Filter, len(columns)), append(slices.Repeat([]exact.Operator{exact.Same}, len(columns)-1), last)
	for i, c := range columns {
		parts[i] = exact.Compare(c.Quoted(), operators[i], c.value(values[i]))
	}
	return exact.Join(" AND ", parts...).Between("(", ")")
}

func arguments(e exact.Expr) []any {
	args := make([]any, len(e.Args))
	for i, arg := range e.Args {
		args[i] = arg
	}
	return args
}
