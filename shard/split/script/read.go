package script

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

var (
	// delimiterLine is the mysql client's command. A server never sees it.
	delimiterLine = regexp.MustCompile(`(?im)^[ \t]*DELIMITER[ \t]+(\S+)[ \t\r]*$`)
	// downPart starts the half of a tool's file that undoes the other.
	downPart = regexp.MustCompile(`(?im)^[ \t]*--[ \t]*(\+goose[ \t]+Down|\+migrate[ \t]+Down|migrate:down)\b`)
)

// read cuts a script into its statements.
func read(script string, mode sqltext.Mode, version int) (statements []Statement, err error) {
	if !strings.Contains(script, "\n") { // a server would take the first comment to run to the end
		script = strings.ReplaceAll(script, "\r", "\n")
	}
	lineAt := func(offset int) int { return 1 + strings.Count(script[:offset], "\n") }
	if at := downPart.FindStringIndex(script); at != nil {
		return nil, fmt.Errorf("line %d starts the part of a migration that undoes it, which would be run too; keep only one part, or use the file's own tool", lineAt(at[0]))
	}
	for at, line, delimiter := 0, 1, ";"; at < len(script); {
		start := at + sqltext.SkipBlank(script[at:], mode)
		line += strings.Count(script[at:start], "\n")
		rest, statement := script[start:], ""
		firstLine, _, _ := strings.Cut(rest, "\n")
		if command := delimiterLine.FindStringSubmatch(firstLine); command != nil {
			delimiter, rest = command[1], rest[len(firstLine):]
		} else if delimiter == ";" {
			statement, rest = sqltext.Cut(rest, mode, version)
		} else {
			end := sqltext.Index(rest, delimiter, mode)
			var more string
			if statement, more = sqltext.Cut(rest[:end], mode, version); sqltext.SkipBlank(more, mode) < len(more) {
				end -= len(more) // a server would run these in turn
				rest = rest[end:]
			} else {
				rest = strings.TrimPrefix(rest[end:], delimiter)
			}
		}
		if statement != "" {
			statements = append(statements, Statement{Line: line, SQL: statement})
		}
		at = len(script) - len(rest)
		line += strings.Count(script[start:at], "\n")
	}
	if len(statements) == 0 {
		return nil, errors.New("there is no statement to run")
	}
	return statements, nil
}
