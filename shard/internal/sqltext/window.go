package sqltext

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
