// Package keytype has the one rule for the type of a shard key, for models, migrations, stored tables and shardctl.
package keytype

import (
	"strings"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Fits reports whether rows can be placed by a column, which holds if its
// equal values always have one slot. The column is given as it is declared,
// as in "varchar(64) COLLATE utf8mb4_bin NOT NULL".
//
// An integer key, and an ID, need an integer type. A text key needs a string
// that compares byte by byte. Its character set does not matter, because a slot
// is computed from the key's UTF-8 text.
func Fits(declared string, textKey bool) bool {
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
