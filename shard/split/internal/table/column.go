package table

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Column is one column of a table.
type Column struct {
	Name               string
	Position           int    // from 0, among all columns
	Type, FullType     string // "int", and "int unsigned"
	Charset, Collation string
	Bytes              int // the most that a string holds
	// Expression is how the server computes a generated column.
	Expression string

	Nullable, AutoIncrement bool
	Generated, Virtual      bool // a virtual column is generated and not stored
	// RowNumber marks the hidden primary key that MySQL adds to a table without one. No model has it.
	RowNumber bool

	selected string // set if it is no column of the table
}

// Computed returns a column that is only read, from an expression.
func Computed(expression string) *Column {
	return &Column{Position: -1, Generated: true, Virtual: true, selected: expression}
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

// Is reports whether the column has one of the types.
func (c *Column) Is(types ...string) bool { return slices.Contains(types, c.Type) }

// IsLong reports whether the column's values can be larger than a row.
func (c *Column) IsLong() bool {
	return strings.HasSuffix(c.Type, "blob") || strings.HasSuffix(c.Type, "text") || c.Is("json", "vector", "geometry", "point", "linestring",
		"polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection", "geomcollection")
}

func (c *Column) charset() string { return cmp.Or(c.Charset, "binary") }

// Bits returns the width of an integer column, and 0 for any other.
func (c *Column) Bits() int { return integerBits[c.Type] }

// Unsigned reports whether a number column has no sign.
func (c *Column) Unsigned() bool { return strings.Contains(c.FullType, "unsigned") }

// HighestID returns the highest ID that an integer column holds.
func (c *Column) HighestID() int64 {
	if c.Unsigned() && c.Bits() < 64 {
		return 1<<c.Bits() - 1
	}
	return math.MaxInt64 >> (64 - c.Bits())
}

// Quoted returns the name as SQL.
func (c *Column) Quoted() string { return sqltext.Quote(c.Name) }

// Selected returns the expression that reads the column without loss.
func (c *Column) Selected() string {
	switch {
	case c.selected != "":
		return c.selected
	case c.Is("float", "double"): // as text, a FLOAT is rounded to six digits
		return c.Quoted() + "*1e0"
	case c.Is("bit"):
		return "CAST(" + c.Quoted() + " AS UNSIGNED)"
	}
	return c.Quoted()
}

// stored returns the placeholder that writes back what Selected read. Strings
// are bound as bytes, which these types would take for their inner form.
func (c *Column) stored() string {
	if c.Is("json", "uuid", "inet4", "inet6", "enum", "set") {
		return "CONVERT(? USING " + c.encoding() + ")"
	}
	return "?"
}

// compared returns the placeholder for a value that compares as the column's own do.
func (c *Column) compared() string {
	switch {
	case c.Collation != "" && c.Collation != "binary":
		return "CONVERT(? USING " + c.Charset + ") COLLATE " + c.Collation
	case c.Is("decimal"):
		precision, _, _ := strings.Cut(c.FullType, " ")
		return "CAST(? AS " + precision + ")"
	case c.Is("date", "datetime", "timestamp", "time"):
		return "CONVERT(? USING ascii)"
	}
	return c.stored()
}

func (c *Column) encoding() string {
	if c.Charset == "" {
		return "utf8mb4"
	}
	return c.Charset
}
