package schema

import (
	"database/sql/driver"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

var castable = regexp.MustCompile(`^(date|datetime|timestamp|time|decimal)\b(\([\d,]+\))?`)

// Stored returns a value as the column would store it, so that = finds exactly
// that. A number, for one, equals many strings. If only the server can tell, cast
// is the type to ask it for; known is false if not even that will do.
func (c *Column) Stored(session exact.Session, value driver.Value) (stored driver.Value, cast string, known bool) {
	if raw, isBytes := value.([]byte); value == nil || isBytes && raw == nil {
		return nil, "", true
	}
	if carried, ok := value.(exact.Value); ok {
		if text, plain := carried.Plain(); plain && !exact.NeedsVerbatim(value) {
			return c.Stored(session, text)
		}
		return value, "", carried.Type == c.Carried(session)
	}
	if parts := castable.FindStringSubmatch(c.Type); parts != nil {
		return value, strings.Replace(parts[1], "timestamp", "datetime", 1) + parts[2], true
	}
	text := textOf(value)
	switch v := value.(type) {
	case bool:
		return c.Stored(session, map[bool]int64{true: 1}[v])
	case float64, time.Time:
		return nil, "", false
	case int64:
		text = strconv.FormatInt(v, 10)
	case uint64:
		text = strconv.FormatUint(v, 10)
	}
	number, isNumber := layout.ParseInt(value)
	switch {
	case c.Bits > 0:
		return number.Value(), "", isNumber && c.Holds(value)
	case strings.HasPrefix(c.Type, "year"): // any other number is short for a year, and so is the string "0"
		const first, last = 1901, 2155
		return number.Value(), "", value == int64(0) || isNumber && !number.Negative && number.Abs >= first && number.Abs <= last
	case c.Enumerated():
		return text, "", !isNumber && strings.Contains(c.Type, "'"+text+"'")
	case strings.HasPrefix(c.Type, "binary("):
		text += strings.Repeat("\x00", max(c.Length-len(text), 0))
	case strings.HasPrefix(c.Type, "char("):
		text = strings.TrimRight(text, " ")
	}
	return text, "", c.Length == 0 || c.Holds(text)
}

// Holds reports whether the column stores value unchanged. Outside strict mode
// the server would cut it to fit, leaving the row in the wrong shard.
func (c *Column) Holds(value driver.Value) bool {
	if c.Bits == 0 {
		text := textOf(value)
		switch {
		case c.Is("uuid"):
			return isStorableUUID(text)
		case textBytes[c.Kind] > 0:
			return utf8.ValidString(text) && int64(len(text)) <= textBytes[c.Kind]
		case c.Collation == "":
			return len(text) <= c.Length
		}
		return utf8.ValidString(text) && utf8.RuneCountInString(strings.TrimRight(text, " ")) <= c.Length
	}
	number, _ := layout.ParseInt(value)
	if number.Negative {
		return !c.Unsigned && number.Abs <= uint64(c.MaxInt())+1
	}
	return number.Abs <= uint64(c.MaxInt()) || c.Unsigned && c.Bits == 64
}

// TakesUnchanged reports whether a text column gets the characters that a value has in UTF-8, from
// which a key's slot is computed. The server reads the value in the connection's character set.
func (c *Column) TakesUnchanged(clientCharset string, value driver.Value) bool {
	own, _, _ := strings.Cut(c.Collation, "_")
	if own == "" || own == "utf8mb4" && clientCharset == "binary" {
		return true
	}
	return !strings.ContainsFunc(textOf(value), func(character rune) bool {
		const highestIn3Bytes = 0xFFFF
		switch {
		case character < utf8.RuneSelf:
			return false
		case !strings.HasPrefix(clientCharset, "utf8"):
			return true
		case character > highestIn3Bytes:
			return clientCharset != "utf8mb4" || own != "utf8mb4" && own != "utf16" && own != "utf32"
		}
		_, inLatin1 := charmap.Windows1252.EncodeRune(character)
		return own == "ascii" || own == "latin1" && !inLatin1
	})
}

// textOf returns a string or bytes as a string, and nothing for any other value.
func textOf(value driver.Value) string {
	if raw, isBytes := value.([]byte); isBytes {
		return string(raw)
	}
	text, _ := value.(string)
	return text
}
