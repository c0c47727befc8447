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
	case v.invalidDate() && !v.Type.Session.Neutral: // a strict session refuses to compare with an invalid date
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

// Listable reports whether value may be matched with IN (..) instead of Match. Only a plain
// parameter may: MySQL cannot prepare a list of cast dates on a table partitioned by them,
// and MariaDB misses rows if a list mixes collations.
func Listable(value driver.Value) bool { return Write(value).SQL == "?" }
