package table

import (
	"bytes"
	"slices"
	"strings"
)

// A digest is a hash that a server computes of the columns that it stores. It
// proves a copy without trusting the copier: if a value changed on its way through
// this process, reading both sides in the same way could hide that. So nothing
// here uses the expressions by which rows are read and written.

// columnDigestBytes is the size of one column's part in a digest by column.
const columnDigestBytes = 16

// Digest returns a column that has one hash of all that a row stores.
func (s *Shape) Digest() *Column {
	return digest("UNHEX(SHA2(CONCAT_WS(',', " + list(s.stored(), (*Column).digestInput) + "), 256))")
}

// DigestByColumn is like Digest, but Changed can tell the column from two of its values.
func (s *Shape) DigestByColumn() *Column {
	return digest("CONCAT(" + list(s.stored(), func(c *Column) string { return "UNHEX(LEFT(SHA2(" + c.digestInput() + ", 256), 32))" }) + ")")
}

// digest gives a unique value where the server has failed to compute one, since two NULLs would agree.
func digest(expression string) *Column {
	return Expression("COALESCE(" + expression + ", CAST(UUID() AS BINARY))")
}

// Changed returns the first column in which two values of DigestByColumn differ.
func (s *Shape) Changed(ours, theirs []byte) *Column {
	stored, at := s.stored(), 0
	for part := range slices.Chunk(ours, columnDigestBytes) {
		if at == len(stored)-1 || !bytes.HasPrefix(theirs, part) {
			break
		}
		at, theirs = at+1, theirs[len(part):]
	}
	return stored[at]
}

func (s *Shape) stored() []*Column {
	return slices.DeleteFunc(slices.Clone(s.Columns), func(c *Column) bool { return c.Schema.Virtual })
}

// jsonTypes hashes the types of a document's inner values, as a date and a string have the same text.
const jsonTypes = "(SELECT BIT_XOR(CRC32(CONCAT(n, JSON_TYPE(v)))) FROM JSON_TABLE(" +
	"JSON_MERGE_PRESERVE(JSON_ARRAY(~), COALESCE(JSON_EXTRACT(~, _utf8mb4'$**.*', _utf8mb4'$**[*]'), JSON_ARRAY())), " +
	"_utf8mb4'$[*]' COLUMNS (n FOR ORDINALITY, v JSON PATH _utf8mb4'$')) AS inner_values)"

// digestInput returns an expression for a short text that differs whenever the stored value does.
// The text is never NULL and has no comma, so those of several columns can be joined.
func (c *Column) digestInput() string {
	text := "~"
	switch {
	case c.Schema.Is("float", "double"): // ATAN2 shows the sign of a zero
		text = "CONCAT(~ * 1e0, IF(~ = 0, ATAN2(~, -1), ''))"
	case c.Schema.Is("timestamp"):
		text = "UNIX_TIMESTAMP(~)"
	case c.Schema.Is("enum", "set"):
		text = "CONCAT(CAST(~ + 0 AS BINARY), ':', CAST(~ AS BINARY))"
	case c.Schema.Is("json"):
		text = "CONCAT(SHA2(~, 256), " + jsonTypes + ")"
	case c.Schema.IsLong(): // CONCAT could not hold it
		text = "SHA2(~, 256)"
	}
	return "IFNULL(HEX(CAST(" + strings.ReplaceAll(text, "~", c.quoted()) + " AS BINARY)), '-')"
}
