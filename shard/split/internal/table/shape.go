// Package table reads and writes the rows of physical tables without loss.
//
// A [Part] is one physical table on one server. A [Shape] lists the columns that are read or written
// together, and a [Row] has a value for each. A [Walk] visits tables in chunks, which are ranges of primary keys.
//
// The invariant is that a row which is read from one table and written to another with the same columns
// is stored with the same bytes. Errors never quote a row's values, which may be personal data.
package table

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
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
	for _, name := range t.Primary {
		s.Primary = append(s.Primary, s.Index(name))
	}
	return s
}

// Index finds a column, or gives -1.
func (s *Shape) Index(name string) int {
	return slices.IndexFunc(s.Columns, func(c *Column) bool { return strings.EqualFold(c.Schema.Name, name) })
}

// Only returns the shape of the primary key and of the columns that keep accepts.
func (s *Shape) Only(keep func(*schema.Column) bool) *Shape {
	narrow := &Shape{}
	for i, c := range s.Columns {
		if slices.Contains(s.Primary, i) || keep(c.Schema) {
			narrow.Columns = append(narrow.Columns, c)
		}
	}
	for _, at := range s.Primary {
		narrow.Primary = append(narrow.Primary, slices.Index(narrow.Columns, s.Columns[at]))
	}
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
	columns := make([]*Column, len(s.Primary))
	for i, at := range s.Primary {
		columns[i] = s.Columns[at]
	}
	return columns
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

func list(columns []*Column, each func(*Column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = each(c)
	}
	return strings.Join(parts, ",")
}
