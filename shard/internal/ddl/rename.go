package ddl

import (
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Renames says how the names in DDL change, from a logical table's to a shard's or back.
// Each function takes and returns a name without quotes. A nil one changes nothing.
type Renames struct {
	// Table also gets the tables that foreign keys refer to, and a few words that are no table, such as CASCADE.
	Table func(name string) string
	// Index gets the quoted name after KEY, as SHOW CREATE TABLE prints it.
	Index func(name string) string
	// Constraint gets a CHECK or a FOREIGN KEY that is being defined, and DroppedConstraint one after DROP.
	Constraint, DroppedConstraint func(name string) string
	// DroppedIndex gets an index after DROP. Both of those also get a name after ALTER or RENAME.
	DroppedIndex func(name string) string
	// NoAutoIncrement removes that attribute from columns, and NoCounter the table option AUTO_INCREMENT=n.
	NoAutoIncrement, NoCounter bool
}

// Apply returns a statement, or a part of one, with the new names. Every other byte stays, so strings
// and comments are safe. The text may be one that sqltext.Scan has found fault with.
func (r Renames) Apply(text *sqltext.Text) string {
	tables := tableTokens(text)
	var renamed strings.Builder
	copied := 0
	for i := range text.Len() {
		if last, removed := r.removes(text, i); removed {
			renamed.WriteString(strings.TrimSuffix(text.SQL[copied:text.Start(i)], " "))
			copied = text.End(last)
			continue
		}
		rename := r.renamerOf(text, i, tables[i])
		if rename == nil {
			continue
		}
		if name := rename(text.Value(i)); name != text.Value(i) {
			renamed.WriteString(text.SQL[copied:text.Start(i)] + sqltext.Quote(name))
			copied = text.End(i)
		}
	}
	return renamed.String() + text.SQL[copied:]
}

// removes reports whether the tokens from i through last are left out.
func (r Renames) removes(text *sqltext.Text, i int) (last int, removed bool) {
	if !text.Is(i, "AUTO_INCREMENT") {
		return i, false
	}
	number := i + 1
	if text.Is(number, "=") {
		number++
	}
	if text.Kind(number) == sqltext.Number {
		return number, r.NoCounter
	}
	return i, r.NoAutoIncrement && number == i+1
}

// renamerOf returns the function for token i, or nil.
func (r Renames) renamerOf(text *sqltext.Text, i int, isTable bool) func(string) string {
	word := i - 1 // the keyword before the name, and before its IF EXISTS
	if text.Is(word, "EXISTS") && text.Is(word-1, "NOT") {
		word -= 3
	} else if text.Is(word, "EXISTS") {
		word -= 2
	}
	switch {
	case !text.IsName(i) || text.Is(i, "IF", "NOT", "EXISTS", "CHECK", "FOREIGN"):
		return nil
	case text.Is(word, "CONSTRAINT") && text.Is(i+1, "CHECK", "FOREIGN", "REFERENCES"):
		return r.Constraint
	case text.Is(word-1, "DROP", "ALTER") && text.Is(word, "CONSTRAINT", "CHECK"), text.Is(word-2, "DROP") && text.Is(word-1, "FOREIGN"):
		return r.DroppedConstraint
	case text.Is(word-1, "FOREIGN") && text.Mode.MariaDB && !text.Is(word-3, "CONSTRAINT"): // there the index names the constraint too
		return r.Constraint
	case text.Is(word-1, "DROP", "ALTER", "RENAME") && text.Is(word, "INDEX", "KEY"):
		return r.DroppedIndex
	case text.Is(i-1, "KEY") && text.Kind(i) == sqltext.Quoted:
		return r.Index
	case isTable:
		return r.Table
	}
	return nil
}

// tableTokens finds the names of tables. Outside whole DDL, package sqltext errs on the side of more, and takes the
// columns that follow an ON UPDATE for a list of tables. So here only a statement that can have such a list has one.
func tableTokens(text *sqltext.Text) map[int]bool {
	tokens := map[int]bool{}
	if d := text.DDL(); d != nil {
		for _, ref := range d.Named() {
			tokens[ref.At] = true
		}
		return tokens
	}
	canList := text.IsDML()
	for _, ref := range text.Tables() {
		tokens[ref.At] = canList || !text.Is(ref.At-1, ",")
	}
	return tokens
}
