package schema

import "github.com/gormshard/gormshard/internal/exact"

// Referrer returns the name of a foreign key by which another table refers to one, or nothing if there is
// none or if the session does not check foreign keys. The database counts only if qualified is true.
func Referrer(query Query, qualified bool, database, table string) (string, error) {
	rows, err := query("SELECT constraint_name FROM information_schema.referential_constraints WHERE unique_constraint_schema = IF(?, ?, DATABASE()) "+
		"AND referenced_table_name = ? AND table_name <> referenced_table_name AND @@foreign_key_checks LIMIT 1", qualified, database, table)
	if len(rows) == 0 {
		return "", err
	}
	return exact.Printed(rows[0][0]), err
}
