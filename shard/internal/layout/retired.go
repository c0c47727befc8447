package layout

// Retired returns the name that a table has once a split has replaced it.
func Retired(table string) string { return fitted(table, "_retired") }
