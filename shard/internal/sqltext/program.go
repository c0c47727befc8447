package sqltext

import "strings"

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
