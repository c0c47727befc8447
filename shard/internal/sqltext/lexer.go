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
		kind, l.at = l.measure(start)
		if kind != None && l.err == nil {
			l.last = token{start: int32(start), end: int32(l.at), kind: kind, conditional: l.conditional}
			return l.last
		}
	}
	return token{}
}

var operators = []string{"<=>", "->>", "<=", ">=", "<>", "!=", "&&", "||", ":=", "<<", ">>", "->"}

// measure finds the end of the token at offset at. Spaces and comments have kind None.
func (l *lexer) measure(at int) (Kind, int) {
	rest := l.sql[at:]
	switch c := rest[0]; {
	case c <= ' ':
		return None, at + 1
	case c == ',' || c == '(' || c == ')':
		return Symbol, at + 1
	case c == '#' || strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
		line, _, _ := strings.Cut(rest, "\n")
		return None, at + len(line)
	case strings.HasPrefix(rest, "/*!") || strings.HasPrefix(rest, "/*M!"):
		l.conditional, l.conditionals = uint16(l.conditionals%math.MaxUint16+1), l.conditionals+1
		return None, l.skip(at+strings.IndexByte(rest, '!')+1, isDigit)
	case l.conditional != 0 && strings.HasPrefix(rest, "*/"):
		l.conditional = 0
		return None, at + 2
	case strings.HasPrefix(rest, "/*"):
		body, _, closed := strings.Cut(rest[2:], "*/")
		if !closed {
			l.err = errors.New("a comment is not closed")
			return None, len(l.sql)
		}
		return None, at + len(body) + 4
	case c == '`' || c == '"' && l.mode.ANSIQuotes:
		return Quoted, l.quoteEnd(at, false)
	case c == '\'' || c == '"':
		return String, l.quoteEnd(at, !l.mode.NoBackslashEscapes)
	case c == '?':
		return Param, at + 1
	case c == '@':
		return Variable, l.variableEnd(at)
	case isDigit(c) || c == '.' && len(rest) > 1 && isDigit(rest[1]) && !l.adjoinsName(at):
		return l.numberEnd(at)
	case IsWordByte(c):
		return Word, l.skip(at, IsWordByte)
	}
	for _, operator := range operators {
		if strings.HasPrefix(rest, operator) {
			return Symbol, at + len(operator)
		}
	}
	return Symbol, at + 1
}

func (l *lexer) quoteEnd(at int, backslashEscapes bool) int {
	quote := l.sql[at]
	for i := at + 1; i < len(l.sql); i++ {
		switch c := l.sql[i]; {
		case c == '\\' && backslashEscapes, c == quote && i+1 < len(l.sql) && l.sql[i+1] == quote:
			i++
		case c == quote:
			return i + 1
		}
	}
	l.err = errors.New("a quote is not closed")
	return len(l.sql)
}

func (l *lexer) variableEnd(at int) int {
	end := l.skip(at, func(c byte) bool { return c == '@' })
	if end < len(l.sql) && strings.IndexByte("`'\"", l.sql[end]) >= 0 {
		return l.quoteEnd(end, l.sql[end] != '`' && !l.mode.NoBackslashEscapes)
	}
	return l.skip(end, func(c byte) bool { return IsWordByte(c) || c == '.' })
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

const (
	// reach is how many tokens before and after the one at hand a window shows.
	reach      = 4
	windowSize = 64
)

// A window moves over the tokens of a text of any length, in constant memory.
// The methods of its text work within reach of token i, apart from those that
// follow a parenthesis to its partner.
type window struct {
	text    Text
	i       int
	dropped int // tokens before the first that text has
	lex     lexer
}

func newWindow(sql string, mode Mode) *window {
	lex := newLexer(sql, mode)
	return &window{text: Text{SQL: lex.sql, Mode: mode, tokens: make([]token, 0, min(len(sql)/4+2*reach+2, windowSize))}, i: -1, lex: lex}
}

// window returns one over the whole statement, which is scanned again only if Scan has cut it short.
func (t *Text) window() *window {
	if t.cut {
		return newWindow(t.SQL, t.Mode)
	}
	return &window{text: *t, i: -1}
}

// advance moves to the next token, and reports whether there is one.
func (w *window) advance() bool {
	w.i++
	if w.i+reach >= w.text.Len() && w.lex.at < len(w.lex.sql) {
		w.refill()
	}
	return w.i < w.text.Len()
}

func (w *window) refill() {
	if behind := w.i - reach; behind > 0 {
		w.text.tokens = w.text.tokens[:copy(w.text.tokens, w.text.tokens[behind:])]
		w.i, w.dropped = reach, w.dropped+behind
	}
	for len(w.text.tokens) < cap(w.text.tokens) {
		next := w.lex.next()
		if next.kind == None {
			return
		}
		w.text.tokens = append(w.text.tokens, next)
	}
}

// position returns the index of token i in the whole text.
func (w *window) position() int { return w.dropped + w.i }
