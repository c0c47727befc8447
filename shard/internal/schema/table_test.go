package schema

import "testing"

func TestID(t *testing.T) {
	columns := []Column{
		NewColumn("tenant", "int", "", ""),
		NewColumn("number", "bigint unsigned", "", "auto_increment"),
		NewColumn("code", "varchar(9)", "utf8mb4_bin", ""),
		NewColumn("my_row_id", "bigint unsigned", "", "auto_increment INVISIBLE"),
	}
	for _, c := range []struct {
		primary []string
		want    string
	}{
		{[]string{"tenant"}, "tenant"},
		{[]string{"tenant", "number"}, "number"},
		{[]string{"tenant", "code"}, ""},
		{[]string{"code"}, ""},
		{[]string{"my_row_id"}, ""},
		{nil, ""},
	} {
		got := ""
		if id := (&Table{Columns: columns, Primary: c.primary}).ID(); id != nil {
			got = id.Name
		}
		if got != c.want {
			t.Errorf("with the primary key %v the ID is %q, want %q", c.primary, got, c.want)
		}
	}
}
