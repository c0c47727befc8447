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
		f := tableFinder{window: t.window(), dml: t.IsDML() && !t.hasSeveralStatements(), listing: []bool{false}}
		for f.advance() {
			if ref, found := f.step(); found && !yield(ref) {
				return
			}
		}
	}
}

type tableFinder struct {
	*window
	dml      bool
	verb     string // the first word, in upper case
	listing  []bool // per parenthesis: does a comma announce a table?
	expected bool
}

// step reads the token at hand.
func (f *tableFinder) step() (ref TableRef, found bool) {
	i, level := f.i, len(f.listing)-1
	if f.verb == "" && f.Kind(i) == Word {
		f.verb = strings.ToUpper(f.Token(i))
	}
	switch symbol := f.symbol(i); {
	case symbol == '(' || symbol == '{':
		f.listing = append(f.listing, f.expected)
	case symbol == ')' || symbol == '}':
		f.listing, f.expected = f.listing[:max(level, 1)], false
	case symbol == ',':
		f.expected = f.listing[level]
	case symbol == ';':
		f.listing[level], f.expected, f.dml = false, false, f.dml && f.Kind(i+1) == None
	case !f.IsName(i):
		f.expected = false
	case f.expected && f.Is(i, "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "IF", "NOT", "EXISTS"),
		f.Is(i, "QUICK") && f.Is(i-1, "DELETE", "LOW_PRIORITY", "IGNORE"), f.Is(i, "OJ") && f.Is(i-1, "{"):
	case f.startsTableList(i):
		f.listing[level], f.expected = true, true
	case f.Is(i, "INSERT", "REPLACE") && !f.Is(i+1, "("), f.Is(i, "INTO"), !f.dml && f.precedesTableInDDL(i):
		f.expected = true
	case f.endsTableList(i):
		f.listing[level], f.expected = false, false
	case f.expected:
		if f.Is(i+1, ".") && f.IsName(i+2) {
			ref.Database = f.Value(i)
			f.advance()
			f.advance()
		}
		ref.Name, ref.At, f.expected = f.Value(f.i), f.position(), false
		return ref, true
	}
	return ref, false
}

func (f *tableFinder) startsTableList(i int) bool {
	return f.Is(i, "FROM", "JOIN", "STRAIGHT_JOIN", "TABLE", "TABLES", "DELETE") && !f.Is(i-1, "FOR") ||
		f.Is(i, "UPDATE") && !f.Is(i-1, "KEY", "FOR") ||
		f.Is(i, "USING") && (f.verb == "DELETE" || f.verb == "WITH")
}

// endsTableList looks around the words that some server lets be a name.
func (f *tableFinder) endsTableList(i int) bool {
	return f.Is(i, "SELECT", "WITH", "WHERE", "SET", "VALUES", "HAVING", "LIMIT") ||
		f.Is(i, "GROUP", "ORDER") && !f.Is(i-1, "FOR") ||
		f.Is(i, "WINDOW") && f.Is(i+2, "AS") ||
		f.Is(i, "DUPLICATE") && f.Is(i+1, "KEY") ||
		f.Is(i, "RETURNING") && !f.Is(i+1, ",") && (f.verb == "INSERT" || f.verb == "REPLACE" || f.verb == "DELETE")
}

func (f *tableFinder) precedesTableInDDL(i int) bool {
	return f.Is(i, "ON", "LIKE", "REFERENCES", "VIEW") ||
		f.Is(i, "TO", "RENAME") && !f.Is(i-2, "COLUMN", "INDEX", "KEY") ||
		f.Is(i, "AS") && f.Is(i-1, "RENAME") ||
		f.Is(i, "IN") && f.verb == "SHOW" ||
		f.Is(i, "TRUNCATE", "DESC", "DESCRIBE", "EXPLAIN", "HANDLER") && (f.position() == 0 || f.Is(i-1, ";"))
}

func (t *Text) hasSeveralStatements() bool {
	for i := range t.tokens {
		if t.symbol(i) == ';' {
			return true
		}
	}
	return false
}
