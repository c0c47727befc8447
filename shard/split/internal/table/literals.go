package table

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

const databaseAccessDenied = 1044

// ExactDefinition is like Definition, with the literals that SHOW CREATE TABLE
// misprints read from the table itself. It prints six digits of a FLOAT's default,
// and a ? for each character of a default or an ENUM that three bytes cannot hold.
func (p Part) ExactDefinition(ctx context.Context) (Definition, error) {
	d, err := p.Definition(ctx)
	if err != nil {
		return "", err
	}
	shape, err := Describe(ctx, p)
	if err != nil {
		return "", err
	}
	lines := strings.Split(string(d), "\n")
	for _, c := range shape.Columns {
		start := "  " + c.Quoted() + " "
		at := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, start) })
		if at < 0 {
			return "", fmt.Errorf("SHOW CREATE TABLE has no line for the column %s of %s; rename the column", c.Quoted(), p)
		}
		if lines[at], err = p.withMembers(ctx, c, lines[at]); err != nil {
			return "", err
		}
		if lines[at], err = p.withDefault(ctx, c, lines[at]); err != nil {
			return "", err
		}
	}
	return Definition(strings.Join(lines, "\n")), nil
}

// literal matches a constant at the start of a text, as either server prints one.
var literal = regexp.MustCompile(`^(?s:'(?:[^'\\]|\\.|'')*'|0x[0-9A-Fa-f]+|x'[0-9A-Fa-f]*'|-?[0-9.]+(?:e[-+]?[0-9]+)?)`)

func (p Part) withDefault(ctx context.Context, c *Column, line string) (string, error) {
	text, _ := sqltext.Scan(line, sqltext.Mode{}) // it has the tokens even so
	at := text.FindWord(sqltext.Span{To: text.Len()}, "DEFAULT") + 1
	if at >= text.Len() || !c.Is("float", "double", "char", "varchar", "binary", "varbinary", "enum", "set") {
		return line, nil
	}
	printed := literal.FindString(line[text.Start(at):])
	if printed == "" {
		return line, nil
	}
	read, spelled := "HEX(DEFAULT(%s))", "_"+c.charset()+" x'%s'"
	if c.Is("float", "double") {
		read, spelled = "CONCAT(DEFAULT(%s) * 1e0)", "'%s'"
	}
	// DEFAULT needs a row, and the table may have none. This derived table has one, and the column's default.
	var value string
	query := "SELECT " + fmt.Sprintf(read, c.Quoted()) + " FROM (SELECT " + c.Quoted() + " FROM (SELECT 1) AS gormshard_row LEFT JOIN " +
		p.Quoted() + " ON FALSE LIMIT 1) AS gormshard_default"
	if err := p.Server.DB.QueryRowContext(ctx, query).Scan(&value); err != nil {
		return "", p.failed(fmt.Errorf("read the default of %s: %w", c.Name, err))
	}
	return line[:text.Start(at)] + fmt.Sprintf(spelled, value) + line[text.Start(at)+len(printed):], nil
}

func (p Part) withMembers(ctx context.Context, c *Column, line string) (string, error) {
	members, err := p.Misprinted(ctx, c)
	if members == nil {
		return line, err
	}
	const opening = 2 // `name` enum(
	text, _ := sqltext.Scan(line, sqltext.Mode{})
	return line[:text.End(opening)] + strings.Join(members, ",") + line[text.Start(text.After(opening)-1):], nil
}

// Misprinted returns the members of an ENUM or SET as exact literals, or nil if the server prints them right.
func (p Part) Misprinted(ctx context.Context, c *Column) (members []string, err error) {
	if !c.Is("enum", "set") || !strings.Contains(c.FullType, "?") && c.charset() != "binary" {
		return nil, nil
	}
	text, _ := sqltext.Scan(c.FullType, sqltext.Mode{})
	printed := text.List(text.Inside(1))
	values := make([]string, len(printed))
	for i := range printed {
		number := uint64(i + 1)
		if c.Is("set") {
			number = 1 << i
		}
		values[i] = fmt.Sprintf("(%d, %d)", i, number)
	}
	stored, err := p.storeMembers(ctx, c, strings.Join(values, ","))
	if fault.Is(err, databaseAccessDenied) {
		return nil, fmt.Errorf("the members of %s can be read only through a temporary table; %s", c.Name, p.Server.Grant(ctx, "CREATE TEMPORARY TABLES"))
	} else if err != nil {
		return nil, p.failed(fmt.Errorf("read the members of %s: %w", c.Name, err))
	}
	right := true
	for i, member := range stored {
		right = right && member.text.Valid && member.text.String == text.Value(printed[i].From)
		members = append(members, "x'"+member.hex+"'")
	}
	if right {
		return nil, nil
	}
	return members, nil
}

type member struct {
	hex  string
	text sql.NullString // NULL if UTF-8 cannot spell it
}

// storeMembers stores each member by its number, in a column like c, and reads them back.
func (p Part) storeMembers(ctx context.Context, c *Column, values string) (members []member, err error) {
	conn, err := p.Server.DB.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer server.Discard(conn) // the table goes with it
	for _, statement := range []string{
		"CREATE TEMPORARY TABLE gormshard_members (n INT PRIMARY KEY) SELECT 0 AS n, " + c.Quoted() + " AS m FROM " + p.Quoted() + " LIMIT 0",
		"INSERT INTO gormshard_members (n, m) VALUES " + values,
	} {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return nil, err
		}
	}
	const text = "CONVERT(m USING utf8mb4)"
	rows, err := conn.QueryContext(ctx, "SELECT HEX(m), IF(HEX(CONVERT("+text+" USING "+c.charset()+")) = HEX(m), "+text+", NULL) FROM gormshard_members ORDER BY n")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var m member
		if err := rows.Scan(&m.hex, &m.text); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, rows.Err()
}
