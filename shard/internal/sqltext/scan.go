// Package sqltext cuts MySQL text into tokens, so that a statement can be
// spliced without touching its strings and comments.
package sqltext

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
)

// Limits on a statement. They keep the parser's time and stack bounded.
const (
	MaxBytes      = 32 << 20
	MaxNesting    = 256       // parentheses inside one another
	MaxListLength = 1_000_000 // values in one list, rows in one INSERT
	MaxChain      = 200_000   // tokens in one expression
)

// Mode holds the settings of sql_mode that change how text is read.
type Mode struct {
	ANSIQuotes         bool
	NoBackslashEscapes bool
	PipesAsConcat      bool
	HighNotPrecedence  bool
}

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
}

// Scan reads a statement. It gives an error for text that is unbalanced, past a
// limit, or holds a comment that the server would execute. The Text then still
// has the tokens, to show which tables it names, but cannot be spliced.
func Scan(sql string, mode Mode) (*Text, error) {
	t := &Text{SQL: sql[:min(len(sql), math.MaxInt32)], Mode: mode, tokens: make([]token, 0, min(len(sql)/4+4, 1<<16))}
	var problem error
	if len(sql) > MaxBytes {
		problem = fmt.Errorf("the statement is over the limit of %d MiB", MaxBytes>>20)
	}
	for at := 0; at < len(t.SQL); {
		kind, end, err := t.next(at)
		if problem = cmp.Or(problem, err); kind != None && err == nil {
			t.tokens = append(t.tokens, token{start: int32(at), end: int32(end), kind: kind})
		}
		at = end
	}
	for n := t.Len(); n > 0 && t.Is(n-1, ";"); n-- {
		t.tokens = t.tokens[:n-1]
	}
	if problem != nil {
		return t, problem
	}
	return t, t.link()
}

var operators = []string{"<=>", "->>", "<=", ">=", "<>", "!=", "&&", "||", ":=", "<<", ">>", "->"}

// next measures the token at offset at. Spaces and comments have kind None.
func (t *Text) next(at int) (Kind, int, error) {
	rest := t.SQL[at:]
	switch c := rest[0]; {
	case c <= ' ':
		return None, at + 1, nil
	case c == '#' || strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
		line, _, _ := strings.Cut(rest, "\n")
		return None, at + len(line), nil
	case strings.HasPrefix(rest, "/*!") || strings.HasPrefix(rest, "/*M!"):
		return None, t.skip(at+strings.IndexByte(rest, '!')+1, isDigit), errors.New("it holds a /*! comment, whose meaning depends on the server's version")
	case strings.HasPrefix(rest, "/*"):
		body, _, closed := strings.Cut(rest[2:], "*/")
		if !closed {
			return None, len(t.SQL), errors.New("a comment is not closed")
		}
		return None, at + len(body) + 4, nil
	case c == '`' || c == '"' && t.Mode.ANSIQuotes:
		end, err := t.quoteEnd(at, false)
		return Quoted, end, err
	case c == '\'' || c == '"':
		end, err := t.quoteEnd(at, !t.Mode.NoBackslashEscapes)
		return String, end, err
	case c == '?':
		return Param, at + 1, nil
	case c == '@':
		return t.variableEnd(at)
	case isDigit(c) || c == '.' && len(rest) > 1 && isDigit(rest[1]) && !t.adjoinsName(at):
		kind, end := t.numberEnd(at)
		return kind, end, nil
	case IsWordByte(c):
		return Word, t.skip(at, IsWordByte), nil
	}
	for _, operator := range operators {
		if strings.HasPrefix(rest, operator) {
			return Symbol, at + len(operator), nil
		}
	}
	return Symbol, at + 1, nil
}

func (t *Text) quoteEnd(at int, backslashEscapes bool) (int, error) {
	quote := t.SQL[at]
	for i := at + 1; i < len(t.SQL); i++ {
		switch c := t.SQL[i]; {
		case c == '\\' && backslashEscapes, c == quote && i+1 < len(t.SQL) && t.SQL[i+1] == quote:
			i++
		case c == quote:
			return i + 1, nil
		}
	}
	return len(t.SQL), errors.New("a quote is not closed")
}

func (t *Text) variableEnd(at int) (Kind, int, error) {
	end := t.skip(at, func(c byte) bool { return c == '@' })
	if end < len(t.SQL) && strings.IndexByte("`'\"", t.SQL[end]) >= 0 {
		end, err := t.quoteEnd(end, t.SQL[end] != '`' && !t.Mode.NoBackslashEscapes)
		return Variable, end, err
	}
	return Variable, t.skip(end, func(c byte) bool { return IsWordByte(c) || c == '.' }), nil
}

// numberEnd also reads identifiers, which may start with a digit.
func (t *Text) numberEnd(at int) (Kind, int) {
	if t.Is(t.Len()-1, ".") {
		return Word, max(t.skip(at, IsWordByte), at+1)
	}
	end := t.skip(at, isDigit)
	whole := end == len(t.SQL) || t.SQL[end] != '.'
	if !whole {
		end = t.skip(end+1, isDigit)
	}
	if end < len(t.SQL) && t.SQL[end]|0x20 == 'e' {
		digits := end + 1
		if digits < len(t.SQL) && (t.SQL[digits] == '+' || t.SQL[digits] == '-') {
			digits++
		}
		if after := t.skip(digits, isDigit); after > digits {
			return Number, after
		}
	}
	if after := t.skip(end, IsWordByte); whole && after > end {
		return Word, after
	}
	return Number, end
}

func (t *Text) adjoinsName(at int) bool {
	last := t.Len() - 1
	return t.IsName(last) && int(t.tokens[last].end) == at
}

func (t *Text) skip(at int, while func(byte) bool) int {
	for at < len(t.SQL) && while(t.SQL[at]) {
		at++
	}
	return at
}

// link pairs the parentheses, numbers the placeholders and applies the limits.
func (t *Text) link() error {
	// chain counts the tokens since the last comma, with the longest chain of
	// each group among them: a bound on the depth of the syntax tree.
	type group struct{ open, commas, chain, longest int }
	stack := []group{{}}
	for i := range t.tokens {
		top := &stack[len(stack)-1]
		top.chain++
		switch {
		case t.tokens[i].kind == Param:
			t.tokens[i].link = int32(t.Params)
			t.Params++
		case t.tokens[i].kind != Symbol:
		case t.Is(i, ","):
			top.commas, top.longest, top.chain = top.commas+1, max(top.longest, top.chain), 0
		case t.Is(i, "("):
			stack = append(stack, group{open: i})
		case t.Is(i, ")") && len(stack) == 1:
			return errors.New("a parenthesis is not opened")
		case t.Is(i, ")"):
			t.tokens[i].link, t.tokens[top.open].link = int32(top.open), int32(i)
			stack = stack[:len(stack)-1]
			stack[len(stack)-1].chain += max(top.longest, top.chain)
		}
		switch top = &stack[len(stack)-1]; {
		case len(stack) > MaxNesting+1:
			return fmt.Errorf("parentheses nest deeper than the limit of %d", MaxNesting)
		case top.commas >= MaxListLength:
			return fmt.Errorf("a list is over the limit of %d items", MaxListLength)
		case top.chain > MaxChain:
			return fmt.Errorf("an expression is over the limit of %d tokens", MaxChain)
		}
	}
	if len(stack) > 1 {
		return errors.New("a parenthesis is not closed")
	}
	return nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// IsWordByte reports whether c can be part of a bare identifier.
func IsWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}
