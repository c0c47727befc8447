package table

import (
	"slices"
	"strings"
)

// Batch is how many keys go in one filter. From 1,000, MariaDB turns a list into a subquery.
const Batch = 500

// A Filter is a condition with its values.
type Filter struct {
	SQL  string
	Args []any
}

// A Range is the keys above After and up to Through. A nil bound is open.
type Range struct{ After, Through Row }

// Among matches the rows that have one of the tuples in the columns.
func Among(columns []*Column, tuples []Row) Filter {
	args := slices.Concat(tuples...)
	if len(columns) == 1 {
		return Filter{columns[0].Quoted() + " IN (" + repeat(columns[0].compared(), ",", len(tuples)) + ")", args}
	}
	return Filter{repeat("("+equal(columns)+")", " OR ", len(tuples)), args}
}

// Keys matches the rows with these primary keys.
func (s *Shape) Keys(keys []Row) Filter { return Among(s.KeyColumns(), keys) }

// Within matches the rows in a range of primary keys.
func (s *Shape) Within(r Range) Filter {
	f := Filter{SQL: "TRUE"}
	f.bound(s.KeyColumns(), r.After, ">", ">")
	f.bound(s.KeyColumns(), r.Through, "<", "<=")
	return f
}

// bound spells a comparison of tuples out, as the servers use no index for the short form.
func (f *Filter) bound(columns []*Column, key Row, strictly, last string) {
	if key == nil {
		return
	}
	cases := make([]string, len(columns))
	for i, c := range columns {
		operator := strictly
		if i == len(columns)-1 {
			operator = last
		}
		if cases[i] = c.Quoted() + operator + c.compared(); i > 0 {
			cases[i] = equal(columns[:i]) + " AND " + cases[i]
		}
		f.Args = append(f.Args, key[:i+1]...)
	}
	f.SQL += " AND (" + strings.Join(cases, " OR ") + ")"
}

func equal(columns []*Column) string {
	conditions := make([]string, len(columns))
	for i, c := range columns {
		conditions[i] = c.Quoted() + "=" + c.compared()
	}
	return strings.Join(conditions, " AND ")
}

func repeat(part, separator string, n int) string { return part + strings.Repeat(separator+part, n-1) }
