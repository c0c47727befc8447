package exact

import "database/sql/driver"

// An Operator compares a column with a value.
type Operator string

// The operators.
const (
	Less    Operator = "<"
	Same    Operator = "="
	Greater Operator = ">"
)

// Compare returns a condition on a column and a value that was read from it,
// which can use an index. Less and Greater agree with ORDER BY, for a value that an Ordered type gave.
func Compare(column string, operator Operator, value driver.Value) Expr {
	v, _ := value.(Value)
	switch {
	case v.Type.Kind == Timestamp:
		return v.instant().compare(column, operator)
	case v.irregular() && !v.Type.Neutral: // a strict session refuses even to compare with it
		return bound(v.Data).Between("CONVERT("+column+" USING binary)"+string(operator), "")
	}
	return Write(value).Between(column+string(operator), "")
}

// Match returns the condition that each column holds its value, in parentheses.
func Match(columns []string, values []driver.Value) Expr {
	parts := make([]Expr, len(columns))
	for i, column := range columns {
		parts[i] = Compare(column, Same, values[i])
	}
	return Join(" AND ", parts...).Between("(", ")")
}

// Listable reports whether a list after IN can stand for Match. MySQL cannot prepare one with
// dates on a table that is partitioned by them, and MariaDB misses rows if it mixes collations.
func Listable(value driver.Value) bool { return Write(value).SQL == "?" }
