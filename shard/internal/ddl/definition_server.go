package ddl

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/members"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// ErrNoLine reports a column that cannot be found in its table's definition.
var ErrNoLine = errors.New("SHOW CREATE TABLE has no line for the column")

// Exact replaces the literals that SHOW CREATE TABLE misprints with ones read from the table t itself. The server
// prints only six digits of a FLOAT's default, and a ? for each character of a default or an ENUM that three
// bytes cannot hold. The error may be ErrNoLine or members.ErrDenied.
func (d TableDefinition) Exact(ctx context.Context, db catalog.DB, t *schema.Table) (_ TableDefinition, err error) {
	lines := strings.Split(string(d), "\n")
	for i := range t.Columns {
		c := &t.Columns[i]
		start := "  " + c.Quoted() + " "
		at := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, start) })
		if at < 0 {
			return "", fmt.Errorf("%w %s", ErrNoLine, c.Quoted())
		}
		if lines[at], err = withExactMembers(ctx, db, t.Name, c, lines[at]); err != nil {
			return "", err
		}
		if lines[at], err = withExactDefault(ctx, db, t.Name, c, lines[at]); err != nil {
			return "", err
		}
	}
	return TableDefinition(strings.Join(lines, "\n")), nil
}

// leadingLiteral matches a constant at the start of a text, as either server prints one.
var leadingLiteral = regexp.MustCompile(`^(?s:'(?:[^'\\]|\\.|'')*'|0x[0-9A-Fa-f]+|x'[0-9A-Fa-f]*'|-?[0-9.]+(?:e[-+]?[0-9]+)?)`)

func withExactDefault(ctx context.Context, db catalog.DB, table string, c *schema.Column, line string) (string, error) {
	text, _ := sqltext.Scan(line, sqltext.Mode{}) // it has the tokens even so
	at := text.FindWord(sqltext.Span{To: text.Len()}, "DEFAULT") + 1
	if at >= text.Len() || !c.Is("float", "double", "char", "varchar", "binary", "varbinary", "enum", "set") {
		return line, nil
	}
	printed := leadingLiteral.FindString(line[text.Start(at):])
	if printed == "" {
		return line, nil
	}
	exact, err := schema.ReadDefault(sqlrows.Query(ctx, db), table, c)
	if err != nil {
		return "", err
	}
	return line[:text.Start(at)] + exact + line[text.Start(at)+len(printed):], nil
}

func withExactMembers(ctx context.Context, db catalog.DB, table string, c *schema.Column, line string) (string, error) {
	literals, err := members.Misprinted(ctx, db, members.Column{Table: table, Name: c.Name, Type: c.Type, Charset: c.Charset()})
	if err != nil || literals == nil {
		return line, err
	}
	const opening = 2 // `name` enum(
	text, _ := sqltext.Scan(line, sqltext.Mode{})
	return line[:text.End(opening)] + strings.Join(literals, ",") + line[text.Start(text.After(opening)-1):], nil
}

// AdoptIndexes gives each index of a shard the name that AutoMigrate looks for, which would otherwise add a second one.
func AdoptIndexes(ctx context.Context, db catalog.DB, l *layout.Layout, shard int) error {
	quoted := sqltext.Quote(l.Name(shard))
	indexes, err := schema.ReadIndexes(sqlrows.Query(ctx, db), quoted)
	if err != nil {
		return err
	}
	for _, x := range indexes {
		logical := withLogicalTable(x.Name, l, shard)
		if logical == x.Name {
			continue
		}
		if _, err := db.ExecContext(ctx, "ALTER TABLE "+quoted+" RENAME INDEX "+sqltext.Quote(x.Name)+" TO "+sqltext.Quote(logical)); err != nil {
			return err
		}
	}
	return nil
}

// DropPhysical drops one physical table if it exists. It does not consult the catalog.
func DropPhysical(ctx context.Context, db catalog.DB, table string) error {
	_, err := db.ExecContext(ctx, DropStatement(table))
	return err
}

// DropStatement drops those of some tables that exist, whatever foreign keys are between them.
func DropStatement(tables ...string) string {
	return "DROP TABLE IF EXISTS " + strings.Join(lists.Map(tables, sqltext.Quote), ", ")
}
