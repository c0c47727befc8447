// Package table describes physical tables, and reads and writes their rows without loss.
package table

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
)

// A Shape is the columns of a table. A Row has a value for each.
type Shape struct {
	Columns []*Column
	Primary []int // indexes in Columns
}

var generated = regexp.MustCompile(`(?i)(virtual|stored|persistent) generated`)

// Describe reads the shape of a table.
func Describe(ctx context.Context, p Part) (*Shape, error) {
	const where = " WHERE table_schema = DATABASE() AND table_name = ?"
	columns, err := p.Server.Records(ctx, "SELECT column_name, data_type, column_type, character_set_name, collation_name, "+
		"character_octet_length, is_nullable, extra, generation_expression FROM information_schema.columns"+where+" ORDER BY ordinal_position", p.Name)
	if err != nil {
		return nil, err
	}
	if len(columns) == 0 {
		return nil, fmt.Errorf("%s does not exist", p)
	}
	s, session := &Shape{}, exact.Session{MariaDB: p.Server.MariaDB, Neutral: true}
	for i, c := range columns {
		s.Columns = append(s.Columns, &Column{
			Name: c["column_name"], Position: i, Type: c["data_type"], FullType: c["column_type"],
			Charset: c["character_set_name"], Collation: c["collation_name"], Bytes: int(c.Int("character_octet_length")),
			Nullable: c["is_nullable"] == "YES", Generated: generated.MatchString(c["extra"]),
			AutoIncrement: strings.Contains(c["extra"], "auto_increment"),
			Virtual:       strings.Contains(c["extra"], "VIRTUAL GENERATED"), Expression: c["generation_expression"],
			RowNumber: c["column_name"] == "my_row_id" && c["extra"] == "auto_increment INVISIBLE",
			exact:     session.Column(c["column_type"], c["collation_name"]),
		})
		// Members can read alike, as '' and an ENUM's error value do. So they travel by number, which may take 64 bits.
		if column := s.Columns[i]; column.Is("enum", "set") {
			column.exact = session.Column("bit", "")
		}
	}
	primary, err := p.Server.Strings(ctx, "SELECT column_name FROM information_schema.statistics"+where+
		" AND index_name = 'PRIMARY' ORDER BY seq_in_index", p.Name)
	for _, name := range primary {
		if at := s.Index(name); at >= 0 {
			s.Primary = append(s.Primary, at)
		}
	}
	return s, err
}

// Index finds a column, or gives -1.
func (s *Shape) Index(name string) int {
	return slices.IndexFunc(s.Columns, func(c *Column) bool { return strings.EqualFold(c.Name, name) })
}

// Column finds a column, or gives nil.
func (s *Shape) Column(name string) *Column {
	if at := s.Index(name); at >= 0 {
		return s.Columns[at]
	}
	return nil
}

// Names lists the columns.
func (s *Shape) Names() []string {
	names := make([]string, len(s.Columns))
	for i, c := range s.Columns {
		names[i] = c.Name
	}
	return names
}

// ID returns the column that the plugin numbers, or nil.
func (s *Shape) ID() *Column {
	for _, at := range s.Primary {
		if c := s.Columns[at]; c.Bits() > 0 && !c.RowNumber && (len(s.Primary) == 1 || c.AutoIncrement) {
			return c
		}
	}
	return nil
}

// Only returns the shape of the primary key and of the columns that keep accepts.
func (s *Shape) Only(keep func(*Column) bool) *Shape {
	narrow := &Shape{}
	for i, c := range s.Columns {
		if slices.Contains(s.Primary, i) || keep(c) {
			narrow.Columns = append(narrow.Columns, c)
		}
	}
	for _, at := range s.Primary {
		narrow.Primary = append(narrow.Primary, slices.Index(narrow.Columns, s.Columns[at]))
	}
	return narrow
}

// NumbersRows reports whether the primary key is a RowNumber.
func (s *Shape) NumbersRows() bool { return len(s.Primary) == 1 && s.KeyColumns()[0].RowNumber }

// With returns the shape with one more column, at the end.
func (s *Shape) With(c *Column) *Shape {
	return &Shape{Columns: append(slices.Clip(s.Columns), c), Primary: s.Primary}
}

// Placed returns a shape in whose rows the value at an index is what a layout places the
// row by. A slot is computed from a key's UTF-8 text, and a row has the column's own bytes.
func (s *Shape) Placed(key string) (placed *Shape, at int) {
	at = s.Index(key)
	if c := s.Columns[at]; !slices.Contains([]string{"binary", "ascii", "utf8", "utf8mb3", "utf8mb4"}, c.charset()) {
		return s.With(Computed(c.exact.Key().Read(c.Quoted()))), len(s.Columns)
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

func list(columns []*Column, each func(*Column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = each(c)
	}
	return strings.Join(parts, ",")
}
