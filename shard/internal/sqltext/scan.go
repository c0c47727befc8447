// Package sqltext cuts MySQL text into tokens, without parsing it and without I/O.
//
// A [Text] keeps all the tokens of a statement, so that it can be spliced without touching its strings and comments.
// A [Span] is a range of them. [Classify] and [Text.Tables] need only a window of a few tokens, so they take any text.
// A conditional comment, /*! .. */, is one that a server may run as SQL.
//
// Where tokens leave a doubt, each answer errs on the safe side: a text may count as a write, or as naming
// a table, when it is not so, but never the reverse.
package sqltext

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Limits on a statement. They keep the parser's time and stack bounded.
const (
	MaxBytes      = 32 << 20
	MaxNesting    = 256       // parentheses inside one another
	MaxListLength = 1_000_000 // values in one list, rows in one INSERT
	MaxChain      = 200_000   // tokens in one expression
)

// Mode holds the settings of sql_mode that change how text is read, and the product that reads it.
type Mode struct {
	MariaDB            bool
	ANSIQuotes         bool
	NoBackslashEscapes bool
	PipesAsConcat      bool
	HighNotPrecedence  bool
}

// Scan reads a statement. It gives an error for text that is unbalanced, past a
// limit, or holds a comment that the server would execute. The Text then cannot
// be spliced, but still shows which tables it names. Past a limit, Scan stops,
// and the Text has only the tokens up to there.
func Scan(sql string, mode Mode) (*Text, error) {
	lex := newLexer(sql, mode)
	t := &Text{SQL: lex.sql, Mode: mode, tokens: make([]token, 0, min(len(sql)/4+4, 1<<16))}
	groups := groups{open: append(make([]group, 0, 8), group{})}
	for next := lex.next(); next.kind != None; next = lex.next() {
		if len(t.tokens) == cap(t.tokens) {
			t.tokens = slices.Grow(t.tokens, len(t.tokens)) // append grows a long slice by only a quarter
		}
		t.tokens = append(t.tokens, next)
		err := groups.add(t)
		if err == nil && len(sql) > MaxBytes {
			err = fmt.Errorf("the statement is over the limit of %d MiB", MaxBytes>>20)
		}
		if err != nil {
			t.cut = true
			return t, err
		}
	}
	for n := t.Len(); n > 0 && t.Is(n-1, ";"); n-- {
		t.tokens = t.tokens[:n-1]
	}
	if lex.conditionals > 0 {
		return t, errors.New("it holds a /*! comment, whose meaning depends on the server's version")
	}
	if len(groups.open) > 1 {
		groups.err = cmp.Or(groups.err, errors.New("a parenthesis is not closed"))
	}
	return t, cmp.Or(lex.err, groups.err)
}

// groups follows the parentheses of a text while it is scanned.
type groups struct {
	open []group // the first is the text itself
	err  error   // the parentheses do not pair up
}

// A group is the inside of a parenthesis. Its chain counts the tokens since the last
// comma, with the longest chain of each group among them: a bound on the depth of the syntax tree.
type group struct{ from, commas, chain, longest int }

// add takes the text's last token: it pairs a parenthesis, numbers a placeholder and applies the limits.
func (g *groups) add(t *Text) error {
	i := t.Len() - 1
	top := &g.open[len(g.open)-1]
	top.chain++
	switch symbol := t.symbol(i); {
	case t.tokens[i].kind == Param:
		t.tokens[i].link = int32(t.Params)
		t.Params++
	case symbol == ',':
		top.commas, top.longest, top.chain = top.commas+1, max(top.longest, top.chain), 0
	case symbol == '(':
		g.open = append(g.open, group{from: i})
	case symbol == ')' && len(g.open) == 1:
		g.err = errors.New("a parenthesis is not opened")
	case symbol == ')':
		t.tokens[i].link, t.tokens[top.from].link = int32(top.from), int32(i)
		g.open = g.open[:len(g.open)-1]
		g.open[len(g.open)-1].chain += max(top.longest, top.chain)
	}
	top = &g.open[len(g.open)-1]
	switch {
	case len(g.open) > MaxNesting+1:
		return fmt.Errorf("parentheses nest deeper than the limit of %d", MaxNesting)
	case top.commas >= MaxListLength:
		return fmt.Errorf("a list is over the limit of %d items", MaxListLength)
	case top.chain > MaxChain:
		return fmt.Errorf("an expression is over the limit of %d tokens", MaxChain)
	}
	return nil
}
