package sqltext

import (
	"strconv"
	"strings"
)

// IsOneDML reports that a text is surely one query or one change of rows. It allocates nothing.
func IsOneDML(sql string) bool {
	lex := newLexer(sql, Mode{})
	first := lex.next()
	for first.kind == Symbol && sql[first.start] == '(' {
		first = lex.next()
	}
	if first.kind != Word || lex.conditionals > 0 || strings.IndexByte(strings.TrimRight(sql, "; \t\r\n"), ';') >= 0 {
		return false
	}
	for _, verb := range [...]string{"SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH"} {
		if strings.EqualFold(sql[first.start:first.end], verb) {
			return true
		}
	}
	return false
}

// HasConditional reports whether a text may have a conditional comment, which only a server's version can settle.
func HasConditional(sql string) bool {
	return strings.Contains(sql, "/*!") || strings.Contains(sql, "/*M!")
}

// Cut returns the first statement of a script, and what follows its semicolon. The statement is empty only at the end.
// It lacks the comments around it, and its conditional comments are run or skipped as on a server of that version,
// such as 80402. A semicolon in the body of a stored program ends nothing.
func Cut(script string, mode Mode, version int) (statement, rest string) {
	var cut strings.Builder
	var blocks blocks
	lex := newLexer(script, mode)
	for lex.at < len(lex.sql) {
		start, inside := lex.at, lex.conditional
		kind, end := lex.measure(start)
		written := script[start:end]
		switch {
		case lex.err != nil: // the server will say what is wrong
			return cut.String() + script[start:], ""
		case lex.conditional != inside:
			if lex.conditional != 0 && !runs(written, mode, version) {
				end, lex.conditional = skipComment(script, end), 0
			}
			written = " "
		case kind != None:
			lex.last = token{start: int32(start), end: int32(end), kind: kind}
			if written == ";" && !blocks.open(cut.String(), mode) {
				if cut.Len() > 0 {
					return trimmed(cut.String(), blocks.end), script[end:]
				}
				kind = None
			}
		}
		lex.at = end
		if kind != None || cut.Len() > 0 {
			cut.WriteString(written)
		}
		if kind != None {
			blocks.end = cut.Len()
		}
	}
	return trimmed(cut.String(), blocks.end), ""
}

// SkipBlank returns the offset of the first token or conditional comment, or else the end of the text.
func SkipBlank(sql string, mode Mode) int {
	lex := newLexer(sql, mode)
	for lex.at < len(lex.sql) {
		kind, end := lex.measure(lex.at)
		if kind != None || lex.conditional != 0 || lex.err != nil {
			break
		}
		lex.at = end
	}
	return lex.at
}

// Index returns the offset of the first delimiter outside quotes and comments, or else the end of the text.
func Index(sql, delimiter string, mode Mode) int {
	lex := newLexer(sql, mode)
	for lex.at < len(lex.sql) && !strings.HasPrefix(sql[lex.at:], delimiter) {
		kind, end := lex.measure(lex.at)
		if inside := strings.Index(sql[lex.at:end], delimiter); inside >= 0 && (kind == Word || kind == Variable) { // as in END$$
			return lex.at + inside
		}
		lex.at = end
	}
	return lex.at
}

// Controls returns BEGIN, COMMIT or ROLLBACK for a statement that does just that to a transaction, and otherwise "".
func Controls(statement string) string {
	const longest = 32
	switch words := strings.TrimSuffix(strings.ToUpper(strings.Join(strings.Fields(statement[:min(len(statement), longest)]), " ")), " WORK"); words {
	case "START TRANSACTION":
		return "BEGIN"
	case "BEGIN", "COMMIT", "ROLLBACK":
		return words
	}
	return ""
}

func trimmed(statement string, end int) string { return statement[:min(end, len(statement))] }

// runs takes the opening of a conditional comment, with its digits.
func runs(opening string, mode Mode, version int) bool {
	marker, digits, _ := strings.Cut(opening, "!")
	since, _ := strconv.Atoi(digits) // 0 if there are none
	if marker == "/*M" {
		return mode.MariaDB && since <= version
	}
	const firstUnlike, lastUnlike = 50700, 99999 // the versions of MySQL that MariaDB does not follow
	return since <= version && (!mode.MariaDB || since < firstUnlike || since > lastUnlike)
}

// skipComment returns the end of a conditional comment that is not run, which may hold ordinary ones.
func skipComment(script string, at int) int {
	for depth := 1; at < len(script); at++ {
		if strings.HasPrefix(script[at:], "/*") && depth == 1 {
			depth, at = depth+1, at+1
		} else if strings.HasPrefix(script[at:], "*/") {
			if depth, at = depth-1, at+1; depth == 0 {
				return at + 1
			}
		}
	}
	return len(script)
}
