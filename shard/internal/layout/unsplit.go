package layout

// Staged returns the name under which something of a kind waits to take a table's logical name.
func Staged(kind, table string) string { return fitted("gormshard_"+kind+"_"+table, "") }

// noTables is the Naming of a layout whose shard never exists.
const noTables = "_~%d"

// Vacated returns the layout that stands for l between the end of an unsplit and the moment when the plain table
// has its name. Its one shard does not exist, so a process of any release waits as it does behind a fence.
func (l *Layout) Vacated() *Layout {
	vacated := *l
	vacated.Generation, vacated.Shards, vacated.On, vacated.Uniques, vacated.Naming = l.Generation+1, 1, []string{MainServer}, nil, noTables
	return &vacated
}

// IsVacated reports whether l, which may be nil, comes from Vacated.
func (l *Layout) IsVacated() bool { return l != nil && l.Naming == noTables }
