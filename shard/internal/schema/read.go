package schema

import (
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gormshard/gormshard/internal/exact"
)

// A Query runs SQL on one server and returns all its rows.
type Query func(sql string, args ...any) ([][]driver.Value, error)

// Read describes one table or view, which may be in any database or be temporary. It opens the table
// as a statement would. So it waits while the table is renamed, and fails with the server's own error.
func Read(query Query, name, quoted string) (*Table, error) {
	t := &Table{Name: name}
	columns, err := ReadColumns(query, quoted)
	if err != nil {
		return nil, err
	}
	for _, c := range columns {
		if strings.ContainsFunc(c.Type, func(c rune) bool { return c == '?' || c > unicode.MaxASCII }) {
			charset, err := query("SELECT IFNULL(@@character_set_results, 'binary')")
			if err != nil {
				return nil, err
			}
			c.ShownIn = exact.Printed(charset[0][0])
		}
		t.Columns = append(t.Columns, c)
	}
	parts, err := query("SHOW INDEX FROM " + quoted)
	for _, row := range parts {
		if exact.Printed(row[1]) == "0" {
			t.addPart(row[2], row[10], row[4], row[7])
		}
	}
	return t, err
}

// ReadColumns is like Read, without the indexes and without ShownIn.
func ReadColumns(query Query, quoted string) (columns []Column, err error) {
	rows, err := query("SHOW FULL COLUMNS FROM " + quoted)
	for _, row := range rows {
		c := columnOf(row[0], row[1], row[2], row[3], row[6])
		c.HasDefault = row[5] != nil
		columns = append(columns, c)
	}
	return columns, err
}

// ReadAll describes those of the named tables that the connection's database has, in two queries however
// many they are. It joins the two itself, since for a join MariaDB opens every table of every database.
func ReadAll(query Query, names ...string) (map[string]*Table, error) {
	tables := map[string]*Table{}
	if len(names) == 0 {
		return tables, nil
	}
	args := make([]any, len(names))
	for i, name := range names {
		args[i] = name
	}
	where := " WHERE table_schema = DATABASE() AND table_name IN (" + strings.Repeat(",?", len(names))[1:] + ")"
	columns, err := query("SELECT table_name, @@lower_case_table_names <> 0, column_name, column_type, collation_name, is_nullable, extra, "+
		"generation_expression, character_octet_length FROM information_schema.columns"+where+" ORDER BY ordinal_position", args...)
	if err != nil {
		return nil, err
	}
	byStoredName := map[string]*Table{}
	for _, row := range columns {
		stored, foldCase := exact.Printed(row[0]), exact.Printed(row[1]) == "1"
		if byStoredName[stored] == nil {
			at := slices.IndexFunc(names, func(asked string) bool { return asked == stored || foldCase && strings.EqualFold(asked, stored) })
			if at < 0 { // information_schema may ignore letter case where the server does not
				continue
			}
			tables[names[at]] = &Table{Name: names[at]}
			byStoredName[stored] = tables[names[at]]
		}
		c := columnOf(row[2], row[3], row[4], row[5], row[6])
		c.Expression = exact.Printed(row[7])
		c.Bytes, _ = strconv.Atoi(exact.Printed(row[8]))
		byStoredName[stored].Columns = append(byStoredName[stored].Columns, c)
	}
	parts, err := query("SELECT table_name, index_name, index_type, column_name, sub_part FROM information_schema.statistics"+where+
		" AND non_unique = 0 ORDER BY index_name, seq_in_index", args...)
	for _, row := range parts {
		if t := byStoredName[exact.Printed(row[0])]; t != nil {
			t.addPart(row[1], row[2], row[3], row[4])
		}
	}
	return tables, err
}

func columnOf(name, columnType, collation, nullable, extra driver.Value) Column {
	c := NewColumn(exact.Printed(name), exact.Printed(columnType), exact.Printed(collation), exact.Printed(extra))
	c.NotNull = exact.Printed(nullable) == "NO"
	return c
}

// addPart takes the columns of the unique indexes in order, one index after the other.
func (t *Table) addPart(index, method, column, prefix driver.Value) {
	name, part := exact.Printed(index), Part{Column: exact.Printed(column)}
	part.Prefix, _ = strconv.Atoi(exact.Printed(prefix))
	if len(t.Indexes) == 0 || t.Indexes[len(t.Indexes)-1].Name != name {
		t.Indexes = append(t.Indexes, Index{Name: name, Method: exact.Printed(method)})
	}
	last := &t.Indexes[len(t.Indexes)-1]
	last.Parts = append(last.Parts, part)
	if name == PrimaryKey {
		t.Primary = append(t.Primary, part.Column)
	}
}
