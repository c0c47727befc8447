package schema

import (
	"database/sql/driver"
	"strings"
	"testing"
)

// The name of a lookup is made from the printed collation, and catalogs store that name.
func TestAPartHasItsColumnsTypeAsPrinted(t *testing.T) {
	tables, err := ReadAll(func(query string, _ ...any) ([][]driver.Value, error) {
		if strings.Contains(query, "information_schema.columns") {
			return [][]driver.Value{{"t", "0", "e", "enum('a')", "binary", "NO", "", nil, "1"}}, nil
		}
		return [][]driver.Value{{"t", "by_e", "BTREE", "E", nil}}, nil
	}, "t")
	if err != nil {
		t.Fatal(err)
	}
	column, part := tables["t"].Columns[0], tables["t"].Indexes[0].Parts[0]
	if column.Collation != "" || part.Type != "enum('a')" || part.Collation != "binary" {
		t.Errorf("got the column %+v and the part %+v", column, part)
	}
}
