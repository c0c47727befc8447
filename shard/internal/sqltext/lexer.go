package sqltext

import (
	"errors"
	"math"
	"strings"
)

// Kind is the class of a token.
type Kind uint8

// The kinds of token.
const (
	None     Kind = iota // outside the text
	Word                 // a keyword or a bare identifier
	Quoted               // a quoted identifier
	String               // a string literal
	Number               // a decimal literal
	Param                // ?
	Variable             // @name or @@name
	Symbol               // punctuation or an operator
)

type token struct {
	start, end int32
	// link is the partner of a parenthesis, or the ordinal of a Param.
	link int32
	kind Kind
	// conditional numbers the /*! comment that the token is in, or is 0 outside them.
	conditional uint16
}

// A lexer gives the tokens of a text one at a time, and keeps only the last.
// It reads the inside of a /*! comment as SQL, as a server may.
type lexer struct {
	sql          string
	mode         Mode
	at           int
	last         token
	conditional  uint16
	conditionals int   // how many /*! comments there have been
	err          error // a quote or a comment runs to the end of the text
}

func newLexer(sql string, mode Mode) lexer {
	return lexer{sql: sql[:min(len(sql), math.MaxInt32)], mode: mode}
}

// next returns a token of kind None at the end of the text.
func (l *lexer) next() token {
	for l.at < len(l.sql) {
		start := l.at
		var kind Kind
		kind, l.at, l.err = l.measure(start)
		if kind != None && l.err == nil {
			l.last = token{start: int32(start), end: int32(l.at), kind: kind, conditional: l.conditional}
			return l.last
		}
	}
	return token{}
}

var operators = []string{"<=>", "->>", "<=", ">=", "<>", "!=", "&&", "||", ":=", "<<", ">>", "->"}

// measure finds the end of the token at offset at. Spaces and comments have kind None.
func (l *lexer) measure(at int) (Kind, int, error) {
	rest := l.sql[at:]
	switch c := rest[0]; {
	case c <= ' ':
		return None, at + 1, nil
	case c == ',' || c == '(' || c == ')':
		return Symbol, at + 1, nil
	case c == '#' || strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
		line, _, _ := strings.Cut(rest, "\n")
		return None, at + len(line), nil
	case strings.HasPrefix(rest, "/*!") || strings.HasPrefix(rest, "/*M!"):
		l.conditional, l.conditionals = uint16(l.conditionals%math.MaxUint16+1), l.conditionals+1
		return None, l.skip(at+strings.IndexByte(rest, '!')+1, isDigit), nil
	case l.conditional != 0 && strings.HasPrefix(rest, "*/"):
		l.conditional = 0
		return None, at + 2, nil
	case strings.HasPrefix(rest, "/*"):
		body, _, closed := strings.Cut(rest[2:], "*/")
		if !closed {
			return None, len(l.sql), errors.New("a comment is not closed")
		}
		return None, at + len(body) + 4, nil
	case c == '`' || c == '"' && l.mode.ANSIQuotes:
		end, err := l.quoteEnd(at, false)
		return Quoted, end, err
	case c == '\'' || c == '"':
		end, err := l.quoteEnd(at, !l.mode.NoBackslashEscapes)
		return String, end, err
	case c == '?':
		return Param, at + 1, nil
	case c == '@':
		return l.variableEnd(at)
	case isDigit(c) || c == '.' && len(rest) > 1 && isDigit(rest[1]) && !l.adjoinsName(at):
		kind, end := l.numberEnd(at)
		return kind, end, nil
	case IsWordByte(c):
		return Word, l.skip(at, IsWordByte), nil
	}
	for _, operator := range operators {
		if strings.HasPrefix(rest, operator) {
			return Symbol, at + len(operator), nil
		}
	}
	return Symbol, at + 1, nil
}

func (l *lexer) quoteEnd(at int, backslashEscapes bool) (int, error) {
	quote := l.sql[at]
	for i := at + 1; i < len(l.sql); i++ {
		switch c := l.sql[i]; {
		case c == '\\' && backslashEscapes, c == quote && i+1 < len(l.sql) && l.sql[i+1] == quote:
			i++
		case c == quote:
			return i + 1, nil
		}
	}
	return len(l.sql), errors.New("a quote is not closed")
}

func (l *lexer) variableEnd(at int) (Kind, int, error) {
	end := l.skip(at, func(c byte) bool { return c == '@' })
	if end < len(l.sql) && strings.IndexByte("`'\"", l.sql[end]) >= 0 {
		end, err := l.quoteEnd(end, l.sql[end] != '`' && !l.mode.NoBackslashEscapes)
		return Variable, end, err
	}
	return Variable, l.skip(end, func(c byte) bool { return IsWordByte(c) || c == '.' }), nil
}

// numberEnd also reads identifiers, which may start with a digit.
func (l *lexer) numberEnd(at int) (Kind, int) {
	if l.last.kind == Symbol && l.sql[l.last.start] == '.' {
		return Word, max(l.skip(at, IsWordByte), at+1)
	}
	end := l.skip(at, isDigit)
	whole := end == len(l.sql) || l.sql[end] != '.'
	if !whole {
		end = l.skip(end+1, isDigit)
	}
	if end < len(l.sql) && l.sql[end]|0x20 == 'e' {
		digits := end + 1
		if digits < len(l.sql) && (l.sql[digits] == '+' || l.sql[digits] == '-') {
			digits++
		}
		if after := l.skip(digits, isDigit); after > digits {
			return Number, after
		}
	}
	if after := l.skip(end, IsWordByte); whole && after > end {
		return Word, after
	}
	return Number, end
}

func (l *lexer) adjoinsName(at int) bool {
	return (l.last.kind == Word || l.last.kind == Quoted) && int(l.last.end) == at
}

func (l *lexer) skip(at int, while func(byte) bool) int {
	for at < len(l.sql) && while(l.sql[at]) {
		at++
	}
	return at
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// IsWordByte reports whether c can be part of a bare identifier.
func IsWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}
