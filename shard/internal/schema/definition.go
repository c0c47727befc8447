package schema

import (
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// ReadDefinition returns the text of SHOW CREATE TABLE, or "" for a view.
func ReadDefinition(query Query, quoted string) (string, error) {
	rows, err := query("SHOW CREATE TABLE " + quoted)
	if err != nil || len(rows) == 0 || len(rows[0]) != 2 { // a view's row also has a character set and a collation
		return "", err
	}
	return exact.Printed(rows[0][1]), nil
}

// ReadDefault returns the constant default of a string or floating-point column, as a literal that loses nothing.
func ReadDefault(query Query, table string, c *Column) (string, error) {
	read, literal := "HEX(DEFAULT(%s))", "_"+c.Charset()+" x'%s'"
	if c.Is("float", "double") {
		read, literal = "CONCAT(DEFAULT(%s) * 1e0)", "'%s'"
	}
	// DEFAULT needs a row, and the table may have none. This derived table has one, and the column's default.
	rows, err := query("SELECT " + fmt.Sprintf(read, c.Quoted()) + " FROM (SELECT " + c.Quoted() + " FROM (SELECT 1) AS gormshard_row LEFT JOIN " +
		sqltext.Quote(table) + " ON FALSE LIMIT 1) AS gormshard_default")
	if err == nil && (len(rows) == 0 || rows[0][0] == nil) {
		err = errors.New("the server gave none")
	}
	if err != nil {
		return "", fmt.Errorf("read the default of %s: %w", c.Name, err)
	}
	return fmt.Sprintf(literal, exact.Printed(rows[0][0])), nil
}
