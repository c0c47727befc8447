package schema

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// CanBeKey reports whether rows can be placed by a column, which holds if its
// equal values always have one slot. The column is given as it is declared,
// as in "varchar(64) COLLATE utf8mb4_bin NOT NULL".
//
// An integer key, and an ID, need an integer type. A text key needs a string
// that compares byte by byte. Its character set does not matter, because a slot
// is computed from the key's UTF-8 text.
func CanBeKey(declared string, textKey bool) bool {
	text, _ := sqltext.Scan(declared, sqltext.Mode{}) // it has the tokens even so
	switch {
	case !textKey:
		return text.Is(0, "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "INTEGER", "BIGINT")
	case text.Is(0, "BINARY", "VARBINARY"):
		return true
	case !text.Is(0, "CHAR", "VARCHAR"):
		return false
	}
	all := sqltext.Span{To: text.Len()}
	if name := text.FindWord(all, "COLLATE") + 1; name < text.Len() {
		collation := strings.ToLower(text.Value(name))
		return collation == "binary" || strings.HasSuffix(collation, "_bin")
	}
	return text.Is(text.FindWord(all, "BINARY"), "BINARY") // the attribute, or the character set
}

// checkKey refuses a column in which equal values could have different shards.
func (c *Column) checkKey(textKey bool) error {
	switch {
	case c.CanBeKey(textKey):
		return nil
	case !textKey:
		return fmt.Errorf("column %s is %s; it must be an integer", c.Name, c.Type)
	}
	return fmt.Errorf("column %s is %s; a string key must compare byte by byte, so make it VARBINARY(n) or VARCHAR(n) COLLATE utf8mb4_bin",
		c.Name, strings.TrimSpace(c.Type+" "+c.Collation))
}

// CanBeKey is the function of that name for a column of a stored table.
func (c *Column) CanBeKey(textKey bool) bool {
	return CanBeKey(c.Type+" COLLATE "+cmp.Or(c.Collation, "binary"), textKey)
}
