// Package table reads and writes the rows of physical tables without loss.
//
// A [Part] is one physical table on one server. A [Shape] lists the columns that are read or written
// together, and a [Row] has a value for each. A [Walk] visits tables in chunks, which are ranges of primary keys.
//
// The invariant is that a row which is read from one table and written to another with the same columns
// is stored with the same bytes. Errors never quote a row's values, which may be personal data.
package table

import (
	"database/sql/driver"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

// A Shape is some columns of a table, always with its primary key. A Row has a value for each.
type Shape struct {
	Columns []*Column
	Primary []int // indexes in Columns
}

// NewShape returns the shape of all the columns of a table that Describe has found on the server.
func NewShape(t *schema.Table, on *server.Server) *Shape {
	s, session := &Shape{}, exact.Session{MariaDB: on.Facts.MariaDB, Neutral: true}
	for i := range t.Columns {
		c := &Column{Schema: &t.Columns[i], Position: i, exact: t.Columns[i].Carried(session)}
		// Members can read alike, as '' and an ENUM's error value do. So they travel by number, which may take 64 bits.
		if c.Schema.Enumerated() {
			c.exact = session.Column("bit", "")
		}
		s.Columns = append(s.Columns, c)
	}
	s.Primary = lists.Map(t.Primary, s.Index)
	return s
}

// Index finds a column, or gives -1.
func (s *Shape) Index(name string) int {
	return slices.IndexFunc(s.Columns, func(c *Column) bool { return strings.EqualFold(c.Schema.Name, name) })
}

// Named returns some of the shape's columns.
func (s *Shape) Named(names []string) []*Column {
	return lists.Map(names, func(name string) *Column { return s.Columns[s.Index(name)] })
}

// Only returns the shape of the primary key and of the columns that keep accepts.
func (s *Shape) Only(keep func(*schema.Column) bool) *Shape {
	narrow := &Shape{}
	for i, c := range s.Columns {
		if slices.Contains(s.Primary, i) || keep(c.Schema) {
			narrow.Columns = append(narrow.Columns, c)
		}
	}
	narrow.Primary = lists.Map(s.KeyColumns(), func(c *Column) int { return slices.Index(narrow.Columns, c) })
	return narrow
}

// With returns the shape with one more column, at the end.
func (s *Shape) With(c *Column) *Shape {
	return &Shape{Columns: append(slices.Clip(s.Columns), c), Primary: s.Primary}
}

// Placed returns a shape, and the index in its rows of the value that a layout places a row by.
// A slot is computed from the key's UTF-8 text, while a row has the column's own bytes. So for
// a key in another character set, the shape has one more column, with that text.
func (s *Shape) Placed(key string) (placed *Shape, at int) {
	at = s.Index(key)
	if c := s.Columns[at]; !slices.Contains([]string{"binary", "ascii", "utf8", "utf8mb3", "utf8mb4"}, c.Schema.Charset()) {
		return s.With(Expression(c.exact.Key().Read(c.quoted()))), len(s.Columns)
	}
	return s, at
}

// Key returns the primary key of a row.
func (s *Shape) Key(row Row) Row { return row.Pick(s.Primary) }

// KeyColumns returns the columns of the primary key.
func (s *Shape) KeyColumns() []*Column {
	return lists.Map(s.Primary, func(at int) *Column { return s.Columns[at] })
}

// Name names a row in an error or a note. A key that is not a number may be
// somebody's address, so it is given as a condition that finds the row by a checksum.
func (s *Shape) Name(row Row) string {
	parts := make([]string, len(s.Primary))
	for i, c := range s.KeyColumns() {
		parts[i] = c.quoted() + " = " + fmt.Sprint(row[s.Primary[i]])
		if text, isText := row[s.Primary[i]].([]byte); isText {
			parts[i] = fmt.Sprintf("CRC32(%s) = %d", c.selected(), crc32.ChecksumIEEE(text))
		} else if len(parts) == 1 {
			return s.Key(row).String()
		}
	}
	return "(" + strings.Join(parts, " AND ") + ")"
}

func list(columns []*Column, spell func(*Column) string) string {
	return strings.Join(lists.Map(columns, spell), ",")
}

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

// unconverted is like selected for Vitess, which gives all text in UTF-8.
func (c *Column) unconverted() string {
	if c.exact.Kind == exact.Text {
		return "CONVERT(" + c.selected() + " USING binary)"
	}
	// A tablet cannot parse the path of a JSON_TABLE that names its character set, and has no need of that.
	return strings.ReplaceAll(c.selected(), "_utf8mb4'$", "'$")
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
