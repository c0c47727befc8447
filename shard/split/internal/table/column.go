package table

import (
	"cmp"
	"database/sql/driver"
	"math"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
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

	exact    exact.Type
	selected string // set if it is no column of the table
}

// Computed returns a column that is only read, from an expression.
func Computed(expression string) *Column {
	return &Column{Position: -1, Generated: true, Virtual: true, selected: expression, exact: neutral.Text("binary")}
}

// Integer returns a column of integers.
func Integer(name string) *Column {
	return &Column{Name: name, Type: "int", exact: neutral.Column("int", "")}
}

// neutral is enough for the types that travel alike on both products.
var neutral = exact.Session{Neutral: true}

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
	if c.selected != "" {
		return c.selected
	}
	return c.exact.Read(c.Quoted())
}

// keep turns what the driver gave for Selected into a value of a Row. Bytes are
// parsed only if they are written, which most of those that are read never are.
func (c *Column) keep(read any) (any, error) {
	if _, ok := read.([]byte); ok {
		return read, nil
	}
	value, err := c.exact.Carry(read)
	if v, ok := value.(exact.Value); ok {
		return []byte(v.Data), err
	}
	return value, err
}

// value turns a value of a Row back into the one that package exact writes and
// compares. It does not serve for a JSON document, which must be parsed first.
func (c *Column) value(read any) driver.Value {
	if data, ok := read.([]byte); ok {
		return exact.Value{Type: c.exact, Data: string(data)}
	}
	return read
}
