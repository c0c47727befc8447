package sqltext

import (
	"iter"
	"slices"
	"strings"
)

// TableRef is a table's name in a statement.
type TableRef struct {
	Database string // empty if the name is not qualified
	Name     string
	At       int // the token of Name
}

// Verb returns the first token that is not a parenthesis.
func (t *Text) Verb() int {
	i := 0
	for t.Is(i, "(") {
		i++
	}
	return i
}

// IsDML reports whether the statement is a query or changes rows.
func (t *Text) IsDML() bool {
	return t.Is(t.Verb(), "SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE", "SET", "DO")
}

// Tables returns the names that stand where the grammar expects a table. It
// needs no parser, so it also serves for statements that the parser rejects.
// It can take a column for a table, as in TRIM(x FROM y), but not the reverse.
func (t *Text) Tables() []TableRef { return slices.Collect(t.EachTable()) }

// EachTable is like Tables. Of a statement past a limit it reads only as much as the caller asks for.
func (t *Text) EachTable() iter.Seq[TableRef] {
	return func(yield func(TableRef) bool) {
		w := t.window()
		f := tableFinder{window: w, text: &w.text, dml: t.IsDML() && !t.Mentions(t.All(), ";"), listing: []bool{false}}
		for w.advance() {
			if ref, found := f.step(); found && !yield(ref) {
				return
			}
		}
	}
}

// A tableFinder reads one token at a time, and knows whether a table's name is due.
type tableFinder struct {
	window   *window
	text     *Text // the window's
	dml      bool
	verb     string // the first word, in upper case
	listing  []bool // per parenthesis: does a comma announce a table?
	expected bool
}

// step reads the token at hand.
func (f *tableFinder) step() (ref TableRef, found bool) {
	i, level := f.window.i, len(f.listing)-1
	if f.verb == "" && f.text.Kind(i) == Word {
		f.verb = strings.ToUpper(f.text.Token(i))
	}
	switch symbol := f.text.symbol(i); {
	case symbol == '(' || symbol == '{':
		f.listing = append(f.listing, f.expected)
	case symbol == ')' || symbol == '}':
		f.listing, f.expected = f.listing[:max(level, 1)], false
	case symbol == ',':
		f.expected = f.listing[level]
	case symbol == ';':
		f.listing[level], f.expected, f.dml = false, false, f.dml && f.text.Kind(i+1) == None
	case !f.text.IsName(i):
		f.expected = false
	case f.expected && f.text.Is(i, "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "IF", "NOT", "EXISTS"),
		f.text.Is(i, "QUICK") && f.text.Is(i-1, "DELETE", "LOW_PRIORITY", "IGNORE"), f.text.Is(i, "OJ") && f.text.Is(i-1, "{"):
	case f.startsTableList(i):
		f.listing[level], f.expected = true, true
	case f.text.Is(i, "INSERT", "REPLACE") && !f.text.Is(i+1, "("), f.text.Is(i, "INTO"), !f.dml && f.precedesTableInDDL(i):
		f.expected = true
	case f.endsTableList(i):
		f.listing[level], f.expected = false, false
	case f.expected:
		if f.text.Is(i+1, ".") && f.text.IsName(i+2) {
			ref.Database = f.text.Value(i)
			f.window.advance()
			f.window.advance()
		}
		ref.Name, ref.At, f.expected = f.text.Value(f.window.i), f.window.position(), false
		return ref, true
	}
	return ref, false
}

func (f *tableFinder) startsTableList(i int) bool {
	return f.text.Is(i, "FROM", "JOIN", "STRAIGHT_JOIN", "TABLE", "TABLES", "DELETE") && !f.text.Is(i-1, "FOR") ||
		f.text.Is(i, "UPDATE") && !f.text.Is(i-1, "KEY", "FOR") ||
		f.text.Is(i, "USING") && (f.verb == "DELETE" || f.verb == "WITH")
}

// endsTableList looks around the words that some server lets be a name.
func (f *tableFinder) endsTableList(i int) bool {
	return f.text.Is(i, "SELECT", "WITH", "WHERE", "SET", "VALUES", "HAVING", "LIMIT") ||
		f.text.Is(i, "GROUP", "ORDER") && !f.text.Is(i-1, "FOR") ||
		f.text.Is(i, "WINDOW") && f.text.Is(i+2, "AS") ||
		f.text.Is(i, "DUPLICATE") && f.text.Is(i+1, "KEY") ||
		f.text.Is(i, "RETURNING") && !f.text.Is(i+1, ",") && (f.verb == "INSERT" || f.verb == "REPLACE" || f.verb == "DELETE")
}

func (f *tableFinder) precedesTableInDDL(i int) bool {
	return f.text.Is(i, "ON", "LIKE", "REFERENCES", "VIEW") ||
		f.text.Is(i, "TO", "RENAME") && !f.text.Is(i-2, "COLUMN", "INDEX", "KEY") ||
		f.text.Is(i, "AS") && f.text.Is(i-1, "RENAME") ||
		f.text.Is(i, "IN") && f.verb == "SHOW" ||
		f.text.Is(i, "TRUNCATE", "DESC", "DESCRIBE", "EXPLAIN", "HANDLER") && (f.window.position() == 0 || f.text.Is(i-1, ";"))
}

// Watchlist tells, without scanning, that a text cannot name any of some tables.
type Watchlist struct {
	byLength map[int][]string // the longest word of each name
	lengths  uint64           // which lengths, mod 64, byLength has
	always   bool
}

// NewWatchlist returns a Watchlist for names, in any letter case.
func NewWatchlist(names ...string) *Watchlist {
	w := &Watchlist{byLength: map[int][]string{}}
	for _, name := range names {
		var longest string
		for _, word := range strings.FieldsFunc(name, func(r rune) bool { return r < 0x80 && !IsWordByte(byte(r)) }) {
			if len(word) > len(longest) {
				longest = word
			}
		}
		w.always = w.always || longest == ""
		w.byLength[len(longest)] = append(w.byLength[len(longest)], longest)
		w.lengths |= 1 << (len(longest) % 64)
	}
	return w
}

// Mentioned reports whether sql has one of the names anywhere, even in a string.
func (w *Watchlist) Mentioned(sql string) bool {
	start := 0
	for at := 0; at <= len(sql); at++ {
		if at < len(sql) && IsWordByte(sql[at]) {
			continue
		}
		if word := sql[start:at]; w.lengths&(1<<(len(word)%64)) != 0 {
			for _, watched := range w.byLength[len(word)] {
				if strings.EqualFold(word, watched) {
					return true
				}
			}
		}
		start = at + 1
		// The version of a /*!50000 comment needs no space after it.
		for at < len(sql) && sql[at] == '!' && start < len(sql) && isDigit(sql[start]) {
			start++
		}
	}
	return w.always
}
