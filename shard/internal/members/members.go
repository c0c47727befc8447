// Package members reads the members of an ENUM or a SET, which are the values that its type lists.
//
// The server prints a ? for each character of a member that three bytes of UTF-8 cannot hold. A column
// made from that text would differ from the original, so such members are stored in a temporary table
// and read back as bytes. That takes one connection for several statements, which is why this is
// not part of package schema. The table that has the column is never written.
package members

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

const databaseAccessDenied = 1044

// ErrDenied reports an account that lacks CREATE TEMPORARY TABLES.
var ErrDenied = errors.New("can be read only through a temporary table")

// A Column is described as in information_schema.
type Column struct{ Table, Name, Type, Charset string }

// Misprinted returns a column's members as exact literals, or nil if it has none or the server prints them right.
func Misprinted(ctx context.Context, db catalog.DB, c Column) (literals []string, err error) {
	isSet := strings.HasPrefix(c.Type, "set(")
	if !isSet && !strings.HasPrefix(c.Type, "enum(") || !strings.Contains(c.Type, "?") && c.Charset != "binary" {
		return nil, nil
	}
	text, _ := sqltext.Scan(c.Type, sqltext.Mode{}) // it has the tokens even so
	printed := text.List(text.Inside(1))
	values := make([]string, len(printed))
	for i := range printed {
		number := uint64(i + 1)
		if isSet {
			number = 1 << i
		}
		values[i] = fmt.Sprintf("(%d, %d)", i, number)
	}
	stored, err := store(ctx, db, c, strings.Join(values, ","))
	if fault.Is(err, databaseAccessDenied) {
		return nil, fmt.Errorf("the members of %s %w", c.Name, ErrDenied)
	} else if err != nil {
		return nil, fmt.Errorf("read the members of %s: %w", c.Name, err)
	}
	right := true
	for i, member := range stored {
		right = right && member[1] != nil && exact.Printed(member[1]) == text.Value(printed[i].From)
		literals = append(literals, "x'"+exact.Printed(member[0])+"'")
	}
	if right {
		return nil, nil
	}
	return literals, nil
}

// store stores each member by its number, in a column like c, and reads them back. A row
// has a member's bytes in hexadecimal, and then its text, which is NULL if UTF-8 cannot spell it.
func store(ctx context.Context, db catalog.DB, c Column, values string) ([][]driver.Value, error) {
	if pool, ok := db.(*sql.DB); ok {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		db = conn
	}
	const drop = "DROP TEMPORARY TABLE IF EXISTS gormshard_members"
	defer db.ExecContext(ctx, drop) //nolint:errcheck // the next call on this connection drops it first
	for _, statement := range []string{
		drop,
		"CREATE TEMPORARY TABLE gormshard_members (n INT PRIMARY KEY) SELECT 0 AS n, " + sqltext.Quote(c.Name) + " AS m FROM " + sqltext.Quote(c.Table) + " LIMIT 0",
		"INSERT INTO gormshard_members (n, m) VALUES " + values,
	} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return nil, err
		}
	}
	const text = "CONVERT(m USING utf8mb4)"
	// The LIMIT overrides a session's sql_select_limit. No ENUM has more members.
	return sqlrows.Query(ctx, db)("SELECT HEX(m), IF(HEX(CONVERT(" + text + " USING " + c.Charset + ")) = HEX(m), " + text + ", NULL) FROM gormshard_members ORDER BY n LIMIT 65535")
}
