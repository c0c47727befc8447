package table

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/members"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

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
	literals, err := members.Misprinted(ctx, p.Server.DB, members.Column{Table: p.Name, Name: c.Name, Type: c.FullType, Charset: c.charset()})
	if errors.Is(err, members.ErrDenied) {
		return "", fmt.Errorf("%w; %s", err, p.Server.Grant(ctx, "CREATE TEMPORARY TABLES"))
	} else if err != nil {
		return "", p.failed(err)
	} else if literals == nil {
		return line, nil
	}
	const opening = 2 // `name` enum(
	text, _ := sqltext.Scan(line, sqltext.Mode{})
	return line[:text.End(opening)] + strings.Join(literals, ",") + line[text.Start(text.After(opening)-1):], nil
}
