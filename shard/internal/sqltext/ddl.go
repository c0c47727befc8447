package sqltext

import (
	"strconv"
	"strings"
)

// Action is what a DDL statement does to its tables.
type Action uint8

// The actions.
const (
	Create Action = iota + 1
	Alter         // also CREATE INDEX and DROP INDEX
	Drop
	Rename
	Maintain // ANALYZE, OPTIMIZE and their kin, which give rows and change no definition
)

// A DDL is a statement on the definitions of tables that are not temporary. The server judges its syntax.
type DDL struct {
	Text   *Text
	Action Action
	// Tables are those that it acts on, Parents those after REFERENCES, and Like the one that CREATE TABLE copies.
	Tables, Parents, Like []TableRef
	// Optional is true for IF EXISTS or IF NOT EXISTS on a table, Replace for OR REPLACE, and Ignore for ALTER IGNORE.
	Optional, Replace, Ignore bool
	// Body is what follows the name of a table that is created or altered.
	Body Span
}

// DDL reads a statement, and returns nil if it is not one.
func (t *Text) DDL() *DDL {
	d, verb := &DDL{Text: t}, 0
	if t.Is(0, "SET") && t.Is(1, "STATEMENT") {
		verb = t.FindWord(t.All(), "FOR") + 1
	}
	at := verb + 1
	for ; t.Is(at, "OR", "REPLACE", "ONLINE", "OFFLINE", "IGNORE", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR", "NO_WRITE_TO_BINLOG", "LOCAL"); at++ {
		d.Replace, d.Ignore = d.Replace || t.Is(at, "REPLACE"), d.Ignore || t.Is(at, "IGNORE")
	}
	switch {
	case t.Is(verb, "CREATE", "DROP") && t.Is(at, "INDEX"):
		d.Action, at = Alter, t.FindWord(Span{at, t.Len()}, "ON")
	case !t.Is(at, "TABLE", "TABLES"):
		return nil
	case t.Is(verb, "CREATE"):
		d.Action = Create
	case t.Is(verb, "ALTER"):
		d.Action = Alter
	case t.Is(verb, "DROP"):
		d.Action = Drop
	case t.Is(verb, "RENAME"):
		d.Action = Rename
	case t.Is(verb, "ANALYZE", "OPTIMIZE", "CHECK", "REPAIR"):
		d.Action = Maintain
	default:
		return nil
	}
	first := t.pastIfExists(at + 1)
	d.Optional = first > at+1
	d.Tables = t.appendTable(nil, first)
	if len(d.Tables) == 0 {
		return nil
	}
	d.Body = Span{d.Tables[0].At + 1, t.Len()}
	if d.Action == Create || d.Action == Alter {
		d.readBody()
		return d
	}
	for next := d.Body.From; t.Is(next, ",", "TO") && t.IsName(next+1); next = d.Tables[len(d.Tables)-1].At + 1 {
		d.Tables = t.appendTable(d.Tables, next+1)
	}
	return d
}

func (d *DDL) readBody() {
	t, first := d.Text, d.Body.From
	for i := first; i < t.Len(); i++ {
		switch {
		case t.Is(i, "REFERENCES"):
			d.Parents = t.appendTable(d.Parents, i+1)
		case t.Is(i, "LIKE") && (i == first || i == first+1 && t.Is(first, "(")):
			d.Like = t.appendTable(nil, i+1)
		case t.Is(i, "ANALYZE", "OPTIMIZE", "CHECK", "REPAIR") && t.Is(i+1, "PARTITION"):
			d.Action = Maintain
		}
	}
}

// pastIfExists returns the token after an IF EXISTS or IF NOT EXISTS at i, and otherwise i.
func (t *Text) pastIfExists(i int) int {
	switch {
	case t.Is(i, "IF") && t.Is(i+1, "NOT"):
		return i + 3
	case t.Is(i, "IF"):
		return i + 2
	}
	return i
}

// appendTable adds the table whose name, or database, is at i.
func (t *Text) appendTable(refs []TableRef, i int) []TableRef {
	switch {
	case !t.IsName(i):
		return refs
	case t.Is(i+1, ".") && t.IsName(i+2):
		return append(refs, TableRef{Database: t.Value(i), Name: t.Value(i + 2), At: i + 2})
	}
	return append(refs, TableRef{Name: t.Value(i), At: i})
}

// Named returns every table of the statement, in the order of the text.
func (d *DDL) Named() []TableRef {
	return append(append(append([]TableRef{}, d.Tables...), d.Like...), d.Parents...)
}

// Has reports whether the body has these keywords in a row, outside any parentheses.
func (d *DDL) Has(words ...string) bool {
	return d.Text.Find(d.Body, func(i int) bool {
		for n, word := range words {
			if !d.Text.Is(i+n, word) {
				return false
			}
		}
		return true
	}) < d.Body.To
}

// Counter returns the n of the table option AUTO_INCREMENT=n, or "".
func (d *DDL) Counter() string {
	t := d.Text
	for i := d.Body.From; i < d.Body.To; i = t.After(i) {
		number := i + 1
		if t.Is(number, "=") {
			number++
		}
		if _, err := strconv.ParseUint(t.Token(number), 10, 64); t.Is(i, "AUTO_INCREMENT") && err == nil {
			return t.Token(number)
		}
	}
	return ""
}

// Moves returns the columns that an ALTER TABLE drops or renames, in lower case, each with its new name or "".
// No comparison of definitions shows these, as another column may take the name in the same statement.
func (d *DDL) Moves() map[string]string {
	t, moves := d.Text, map[string]string{}
	for _, clause := range d.clauses() {
		verb, at := clause.From, clause.From+1
		named := t.Is(at, "COLUMN")
		if named {
			at++
		}
		at = t.pastIfExists(at)
		column := strings.ToLower(t.Value(at))
		switch {
		case t.Is(verb, "CHANGE"):
			moves[column] = strings.ToLower(t.Value(at + 1))
		case t.Is(verb, "RENAME") && named:
			moves[column] = strings.ToLower(t.Value(at + 2))
		case t.Is(verb, "DROP") && !t.Is(at, "INDEX", "KEY", "PRIMARY", "FOREIGN", "CHECK", "CONSTRAINT", "PARTITION") && !t.Is(at+1, "FOR", "VERSIONING"):
			moves[column] = ""
		}
		if moves[column] == column {
			delete(moves, column)
		}
	}
	return moves
}

// RenamesTable reports whether an ALTER TABLE gives the table another name.
func (d *DDL) RenamesTable() bool {
	for _, clause := range d.clauses() {
		if d.Text.Is(clause.From, "RENAME") && !d.Text.Is(clause.From+1, "COLUMN", "INDEX", "KEY") {
			return true
		}
	}
	return false
}

func (d *DDL) clauses() []Span {
	body := d.Body
	if d.Text.Is(body.From, "NOWAIT") {
		body.From++
	} else if d.Text.Is(body.From, "WAIT") {
		body.From += 2
	}
	return d.Text.List(body)
}
