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
	if first.kind != Word || lex.conditionals > 0 || strings.IndexByte(sql, ';') >= 0 {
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

// blocks follows the compound statements of a stored program, from one semicolon to the next.
type blocks struct {
	stack []string // the words that have opened them
	read  int      // how much of the statement has been followed
	end   int      // of the statement's last token
}

// open reports whether a semicolon after a statement's beginning is inside a block.
func (b *blocks) open(begun string, mode Mode) bool {
	if b.read == 0 && !IsProgram(begun, mode) {
		return false
	}
	text, _ := Scan(begun[b.read:], mode) // it has the tokens even so
	b.read = len(begun)
	for i := 0; i < text.Len(); i++ {
		switch top := len(b.stack) - 1; {
		case text.Is(i, "END") && top >= 0 && b.stack[top] != "BEGIN" && text.Is(i+1, b.stack[top]):
			b.stack, i = b.stack[:top], i+1
		case text.Is(i, "END") && top >= 0 && (b.stack[top] == "CASE" || b.stack[top] == "BEGIN" && text.Is(i-1, ";", "BEGIN", "ATOMIC")):
			b.stack = b.stack[:top]
		case !text.Is(i-1, "END") && opensBlock(text, i):
			b.stack = append(b.stack, strings.ToUpper(text.Token(i)))
		}
	}
	return len(b.stack) > 0
}

// opensBlock tells the keywords from the functions, the clauses and the columns of the same names.
func opensBlock(text *Text, i int) bool {
	switch {
	case text.Is(i, "BEGIN"):
		isOperand := text.Kind(i-1) == Symbol && !text.Is(i-1, ";", ":", ")") || text.Is(i-1, "SELECT", "SET", "WHERE", "BY", "AND", "OR", "DECLARE", "COLUMN")
		return !isOperand && (text.IsName(i+1) || text.Is(i+1, "(")) && !text.Is(i+1, "FROM")
	case text.Is(i, "IF") && text.Is(i+1, "("):
		return len(text.List(text.Inside(i+1))) != 3
	case text.Is(i, "IF"):
		exists := i + 1
		if text.Is(exists, "NOT") {
			exists++
		}
		return !text.Is(exists, "EXISTS") || text.Is(exists+1, "(") && text.Is(exists+2, "SELECT", "WITH", "(")
	case text.Is(i, "REPEAT"):
		return !text.Is(i+1, "(")
	case text.Is(i, "FOR"):
		return text.Is(i+2, "IN")
	}
	return text.Is(i, "CASE", "LOOP", "WHILE")
}

// IsProgram reports whether a statement defines a stored program, or is one of MariaDB's compound statements.
func IsProgram(statement string, mode Mode) bool {
	w := newWindow(statement, mode)
	if !w.advance() {
		return false
	}
	if text := &w.text; !text.Is(w.i, "CREATE", "ALTER") {
		return text.Is(w.i, "IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR") || text.Is(w.i, "BEGIN") && text.Is(w.i+1, "NOT")
	}
	for w.advance() && !w.text.Is(w.i, "TABLE", "INDEX", "VIEW", "DATABASE", "SCHEMA", "USER", "ROLE") {
		if w.text.Is(w.i, "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT") {
			return true
		}
	}
	return false
}
