package sqltext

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
func (t *Text) Tables() []TableRef {
	var refs []TableRef
	dml := t.IsDML() && !t.hasSeveralStatements()
	listing := []bool{false} // per parenthesis: does a comma announce a table?
	expected := false
	for i := 0; i < t.Len(); i++ {
		level := len(listing) - 1
		switch {
		case t.Is(i, "(", "{"):
			listing = append(listing, expected)
		case t.Is(i, ")", "}"):
			listing, expected = listing[:max(level, 1)], false
		case t.Is(i, ","):
			expected = listing[level]
		case expected && t.Is(i, "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "IF", "NOT", "EXISTS"),
			t.Is(i, "QUICK") && t.Is(i-1, "DELETE", "LOW_PRIORITY", "IGNORE"), t.Is(i, "OJ") && t.Is(i-1, "{"):
		case t.startsTableList(i):
			listing[level], expected = true, true
		case t.Is(i, "INSERT", "REPLACE") && !t.Is(i+1, "("), t.Is(i, "INTO"), !dml && t.precedesTableInDDL(i):
			expected = true
		case t.endsTableList(i):
			listing[level], expected = false, false
		case expected && t.IsName(i):
			ref := TableRef{Name: t.Value(i), At: i}
			if t.Is(i+1, ".") && t.IsName(i+2) {
				ref = TableRef{Database: ref.Name, Name: t.Value(i + 2), At: i + 2}
			}
			refs, expected, i = append(refs, ref), false, ref.At
		default:
			expected = false
		}
	}
	return refs
}

func (t *Text) startsTableList(i int) bool {
	return t.Is(i, "FROM", "JOIN", "STRAIGHT_JOIN", "TABLE", "TABLES", "DELETE") && !t.Is(i-1, "FOR") ||
		t.Is(i, "UPDATE") && !t.Is(i-1, "KEY", "FOR") ||
		t.Is(i, "USING") && t.Is(t.Verb(), "DELETE", "WITH")
}

// endsTableList looks around the words that some server lets be a name.
func (t *Text) endsTableList(i int) bool {
	return t.Is(i, "SELECT", "WITH", "WHERE", "SET", "VALUES", "HAVING", "LIMIT", ";") ||
		t.Is(i, "GROUP", "ORDER") && !t.Is(i-1, "FOR") ||
		t.Is(i, "WINDOW") && t.Is(i+2, "AS") ||
		t.Is(i, "DUPLICATE") && t.Is(i+1, "KEY") ||
		t.Is(i, "RETURNING") && !t.Is(i+1, ",") && t.Is(0, "INSERT", "REPLACE", "DELETE")
}

func (t *Text) precedesTableInDDL(i int) bool {
	return t.Is(i, "ON", "LIKE", "REFERENCES", "VIEW") ||
		t.Is(i, "TO", "RENAME") && !t.Is(i-2, "COLUMN", "INDEX", "KEY") ||
		t.Is(i, "AS") && t.Is(i-1, "RENAME") ||
		t.Is(i, "IN") && t.Is(0, "SHOW") ||
		t.Is(i, "TRUNCATE", "DESC", "DESCRIBE", "EXPLAIN", "HANDLER") && (i == 0 || t.Is(i-1, ";"))
}

func (t *Text) hasSeveralStatements() bool {
	for i := range t.tokens {
		if t.tokens[i].kind == Symbol && t.Is(i, ";") {
			return true
		}
	}
	return false
}
