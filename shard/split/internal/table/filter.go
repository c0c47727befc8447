package table

import (
	"database/sql/driver"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

// BatchSize is how many keys go in one filter. From 1,000, MariaDB turns a list into a subquery.
const BatchSize = 500

// A Filter is a condition with its values.
type Filter = exact.Expr

// A Range is the keys above After and up to Through. A nil bound is open.
type Range struct{ After, Through Row }

// Keys matches the rows with these primary keys.
func (s *Shape) Keys(keys []Row) Filter {
	columns, parts := s.quotedKey(), make([]Filter, len(keys))
	if first := values(s.KeyColumns(), keys[0]); len(first) == 1 && exact.Listable(first[0]) {
		c := s.Columns[s.Primary[0]]
		for i, key := range keys {
			parts[i] = exact.Write(c.value(key[0]))
		}
		return exact.Join(",", parts...).Between(columns[0]+" IN (", ")")
	}
	for i, key := range keys {
		parts[i] = exact.Match(columns, values(s.KeyColumns(), key))
	}
	return exact.Join(" OR ", parts...)
}

// Within matches the rows in a range of primary keys.
func (s *Shape) Within(r Range) Filter {
	columns, parts := s.quotedKey(), []Filter{{SQL: "TRUE"}}
	if r.After != nil {
		parts = append(parts, lookup.Beyond(columns, exact.Greater, values(s.KeyColumns(), r.After)).Between("(", ")"))
	}
	if r.Through != nil {
		last := values(s.KeyColumns(), r.Through)
		parts = append(parts, exact.Join(" OR ", lookup.Beyond(columns, exact.Less, last), exact.Match(columns, last)).Between("(", ")"))
	}
	return exact.Join(" AND ", parts...)
}

func (s *Shape) quotedKey() (names []string) {
	for _, c := range s.KeyColumns() {
		names = append(names, c.quoted())
	}
	return names
}

// values returns a row of the columns in the form that package exact writes and compares.
func values(columns []*Column, row Row) []driver.Value {
	converted := make([]driver.Value, len(columns))
	for i, c := range columns {
		converted[i] = c.value(row[i])
	}
	return converted
}

func arguments(e exact.Expr) []any {
	args := make([]any, len(e.Args))
	for i, arg := range e.Args {
		args[i] = arg
	}
	return args
}
