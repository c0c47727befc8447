package exact

import (
	"database/sql/driver"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/lists"
)

var errMalformed = errors.New("a value is not in the form that its type is read in")

// A Value is a stored value other than NULL and an integer. Type.Carry makes it.
type Value struct {
	Type Type
	// Data is what was read. Type.Carry makes the same Value from it again.
	Data string

	document *document
}

// An Expr is SQL with a placeholder for each of Args.
type Expr struct {
	SQL  string
	Args []driver.Value
}

// Join makes one Expr of several, with a separator between them.
func Join(separator string, parts ...Expr) (joined Expr) {
	var sql strings.Builder
	for i, part := range parts {
		if i > 0 {
			sql.WriteString(separator)
		}
		sql.WriteString(part.SQL)
		joined.Args = append(joined.Args, part.Args...)
	}
	joined.SQL = sql.String()
	return joined
}

// Arguments returns Args as database/sql takes them.
func (e Expr) Arguments() []any {
	return lists.Map(e.Args, func(arg driver.Value) any { return arg })
}

// Between returns the Expr with SQL before and after it.
func (e Expr) Between(before, after string) Expr { return Expr{before + e.SQL + after, e.Args} }

func bound(value driver.Value) Expr { return Expr{"?", []driver.Value{value}} }

// ascii is a string that the server must not take for a parameter of another
// type. MySQL would, for one, drop the days from a TIME.
func ascii(text string) Expr { return bound(text).Between("CONVERT(", " USING ascii)") }

// Write returns an expression for a value that Type.Carry gave. It has the
// value's own type, so the server converts it for another column as it would the original.
func Write(value driver.Value) Expr {
	v, ok := value.(Value)
	if !ok {
		return bound(value)
	}
	switch v.Type.Kind {
	case Text:
		return v.text()
	case Float:
		return float(v.Data)
	case Decimal:
		return decimal(v.Data)
	case Date, DateTime, Time:
		return v.temporal()
	case Timestamp:
		return v.instant().write(v.Type.Session.MariaDB)
	case JSON:
		return v.document.write(v.Type.Session)
	case Binary, Integer, Bit:
	}
	if plain(v.Data) && !v.Type.Session.Neutral {
		return bound(v.Data).Between("CONVERT(", " USING binary)")
	}
	return v.Type.Session.bytes(v.Data)
}

// Tuple returns Write's expressions for some values, in parentheses.
func Tuple(values []driver.Value) Expr {
	return Join(",", lists.Map(values, Write)...).Between("(", ")")
}

// Plain returns a Value's text, if a caller who bound that text would store the same.
func (v Value) Plain() (text string, ok bool) {
	return v.Data, plain(v.Data) && !notASCII[v.Type.charset] && v.Type.Kind != Timestamp && v.Type.Kind != JSON
}

// String shows a Value as a message of the server's would.
func (v Value) String() string {
	if v.Type.Kind == Timestamp {
		return time.Unix(v.instant().whole, 0).UTC().Format(time.DateTime)
	}
	return v.Data
}

// Size is about how many bytes a row adds to a statement. Every value counts for at least 32,
// so a statement of a megabyte also stays under the protocol's limit of 65,535 placeholders.
func Size(row []driver.Value) (size int) {
	const perValue, perPatch = 32, 160
	for _, value := range row {
		v, _ := value.(Value)
		size += perValue + base64.StdEncoding.EncodedLen(len(v.Data))
		if v.document != nil {
			size += perPatch * len(v.document.patches)
		}
	}
	return size
}

// NeedsVerbatim reports whether the session's settings could reject or change a stored value when it is
// written again, such as an invalid date. Only a statement from Verbatim is sure to store it.
func NeedsVerbatim(value driver.Value) bool {
	v, _ := value.(Value)
	noMember := v.Type.members && v.Data == "" // what an ENUM holds after a wrong value was ignored
	return noMember || v.invalidDate() || v.Type.Kind == Timestamp && (v.instant().whole == 0 || v.Type.Session.MariaDB && v.Later())
}

// bytes is a binary string. Anything but ASCII would be converted or checked as
// text in the connection's character set, so it goes in base 64.
func (s Session) bytes(data string) Expr {
	switch {
	case data == "": // MariaDB can be set to take an empty string for NULL
		return Expr{SQL: "_binary X''"}
	case s.Neutral:
		return bound([]byte(data))
	}
	return bound(base64.StdEncoding.EncodeToString([]byte(data))).Between("FROM_BASE64(", ")")
}

// plain reports whether text reads the same in every character set that a connection can have.
func plain(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '}' || c == '\\' })
}

// notASCII lists the character sets in which bytes below 128 may be other characters.
var notASCII = map[string]bool{"ucs2": true, "utf16": true, "utf16le": true, "utf32": true, "swe7": true}

func (v Value) text() Expr {
	t := v.Type
	switch {
	case t.charset == "":
		return ascii(v.Data)
	case plain(v.Data) && !notASCII[t.charset] && !t.Session.Neutral:
		return bound(v.Data)
	case t.collation == "":
		return t.Session.bytes(v.Data).Between("CONVERT(", " USING "+t.charset+")")
	}
	return t.Session.bytes(v.Data).Between("CONVERT(", " USING "+t.charset+") COLLATE "+t.collation)
}

func float(digits string) Expr { return ascii(digits).Between("(", "*1e0)") }

func decimal(digits string) Expr {
	_, fraction, _ := strings.Cut(digits, ".")
	return ascii(digits).Between("CAST(", " AS DECIMAL(65,"+strconv.Itoa(len(fraction))+"))")
}

// invalidDate reports whether a date is one that only some values of sql_mode accept, such as the zero date.
func (v Value) invalidDate() bool {
	if v.Type.Kind != Date && v.Type.Kind != DateTime {
		return false
	}
	day, _, _ := strings.Cut(v.Data, " ")
	parsed, err := time.Parse(time.DateOnly, day)
	return err != nil || parsed.Year() == 0
}

func (v Value) temporal() Expr {
	if v.invalidDate() || v.Type.Session.Neutral { // CAST would give NULL
		return ascii(v.Data)
	}
	if v.Type.Kind == Date {
		return ascii(v.Data).Between("CAST(", " AS DATE)")
	}
	name := "DATETIME"
	if v.Type.Kind == Time {
		name = "TIME"
	}
	_, fraction, _ := strings.Cut(v.Data, ".")
	return ascii(v.Data).Between("CAST(", " AS "+name+"("+strconv.Itoa(len(fraction))+"))")
}

// An Operator compares a column with a value.
type Operator string

// The operators.
const (
	Less    Operator = "<"
	Same    Operator = "="
	Greater Operator = ">"
)

// Compare returns a condition on a column and a value that was read from it,
// which can use an index. Less and Greater agree with ORDER BY, for a value that an Ordered type gave.
func Compare(column string, operator Operator, value driver.Value) Expr {
	v, _ := value.(Value)
	switch {
	case v.Type.Kind == Timestamp:
		return v.instant().compare(column, operator)
	case v.invalidDate() && !v.Type.Session.Neutral: // a strict session refuses to compare with an invalid date
		return bound(v.Data).Between("CONVERT("+column+" USING binary)"+string(operator), "")
	}
	return Write(value).Between(column+string(operator), "")
}

// Match returns the condition that each column holds its value, in parentheses.
func Match(columns []string, values []driver.Value) Expr {
	parts := make([]Expr, len(columns))
	for i, column := range columns {
		parts[i] = Compare(column, Same, values[i])
	}
	return Join(" AND ", parts...).Between("(", ")")
}

// Listable reports whether value may be matched with IN (..) instead of Match. Only a plain
// parameter may: MySQL cannot prepare a list of cast dates on a table partitioned by them,
// and MariaDB misses rows if a list mixes collations.
func Listable(value driver.Value) bool { return Write(value).SQL == "?" }
