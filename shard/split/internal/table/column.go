package table

import (
	"database/sql/driver"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A Column says how one value of a Row is read and written.
type Column struct {
	Schema   *schema.Column
	Position int // in the table, from 0; -1 for an Expression

	exact      exact.Type
	expression string // set if it is no column of the table
}

// Expression returns a column that is only read, as bytes, from an expression.
func Expression(sql string) *Column {
	anyProduct := exact.Session{Neutral: true}
	return &Column{Schema: &schema.Column{Generated: true, Virtual: true}, Position: -1, exact: anyProduct.Text("binary"), expression: sql}
}

func (c *Column) quoted() string { return c.Schema.Quoted() }

// selected returns the expression that reads the column without loss.
func (c *Column) selected() string {
	if c.expression != "" {
		return c.expression
	}
	return c.exact.Read(c.quoted())
}

// keep turns what the driver gave for selected into a value of a Row. Bytes are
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
