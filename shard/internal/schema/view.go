package schema

// IsView reports whether the connection's database has a view of that name.
func IsView(query Query, name string) (bool, error) {
	where, args := named([]string{name})
	rows, err := query("SELECT 1 FROM information_schema.tables"+where+" AND table_type = 'VIEW'", args...)
	return len(rows) > 0, err
}

// VisibleColumns returns the names of the columns that SELECT * gives.
func VisibleColumns(query Query, quoted string) (names []string, err error) {
	columns, err := ReadColumns(query, quoted)
	for _, c := range columns {
		if !c.Invisible {
			names = append(names, c.Name)
		}
	}
	return names, err
}
