package schema

import (
	"database/sql/driver"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
)

// A ForeignKeyName names a foreign key and the table that has it.
type ForeignKeyName struct {
	Table, Name string
	Elsewhere   bool // the table is in another database
}

// ReadReferrers returns the foreign keys that refer to a table of the connection's database, whether or not that exists.
func ReadReferrers(query Query, table string) ([]ForeignKeyName, error) {
	rows, err := query("SELECT table_name, constraint_name, constraint_schema <> DATABASE() FROM information_schema.referential_constraints "+
		"WHERE unique_constraint_schema = DATABASE() AND referenced_table_name = ? ORDER BY 1, 2", table)
	return lists.Map(rows, func(row []driver.Value) ForeignKeyName {
		return ForeignKeyName{exact.Printed(row[0]), exact.Printed(row[1]), exact.Printed(row[2]) == "1"}
	}), err
}
