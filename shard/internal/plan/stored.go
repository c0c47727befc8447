package plan

import (
	"database/sql/driver"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

var castable = regexp.MustCompile(`^(date|datetime|timestamp|time|decimal)\b(\([\d,]+\))?`)

// Stored returns a value as the column would store it, so that = finds exactly
// that. A number, for one, equals many strings. If only the server can tell, cast
// is the type to ask it for; known is false if not even that will do.
func (c *Column) Stored(env Env, value driver.Value) (stored driver.Value, cast string, known bool) {
	if raw, isBytes := value.([]byte); value == nil || isBytes && raw == nil {
		return nil, "", true
	}
	if carried, ok := value.(exact.Value); ok {
		if text, plain := carried.Plain(); plain && !exact.Delicate(value) {
			return c.Stored(env, text)
		}
		return value, "", carried.Type == c.carried(env)
	}
	if parts := castable.FindStringSubmatch(c.Type); parts != nil {
		return value, strings.Replace(parts[1], "timestamp", "datetime", 1) + parts[2], true
	}
	var text string
	switch v := value.(type) {
	case bool:
		return c.Stored(env, map[bool]int64{true: 1}[v])
	case float64, time.Time:
		return nil, "", false
	case int64:
		text = strconv.FormatInt(v, 10)
	case uint64:
		text = strconv.FormatUint(v, 10)
	case []byte:
		text = string(v)
	case string:
		text = v
	}
	number, isNumber := layout.ParseInt(value)
	switch {
	case c.Bits > 0:
		return number.Value(), "", isNumber && c.holds(value)
	case strings.HasPrefix(c.Type, "year"): // any other number is short for a year, and so is the string "0"
		const first, last = 1901, 2155
		return number.Value(), "", value == int64(0) || isNumber && !number.Negative && number.Abs >= first && number.Abs <= last
	case c.enumerated():
		return text, "", !isNumber && strings.Contains(c.Type, "'"+text+"'")
	case strings.HasPrefix(c.Type, "binary("):
		text += strings.Repeat("\x00", max(c.Length-len(text), 0))
	case strings.HasPrefix(c.Type, "char("):
		text = strings.TrimRight(text, " ")
	}
	return text, "", c.Length == 0 || c.holds(text)
}
