package exact

import (
	"cmp"
	"database/sql/driver"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gormshard/gormshard/internal/lists"
)

// Rows can also go into a statement as a table, which a server then joins with its own. They travel as one JSON
// document. JSON_TABLE gives them columns of their own types and collations, which no literal has, and
// unlike a temporary table it works in an XA branch and in a read-only transaction.

// A Field is one column of such a table.
type Field struct {
	// Name is the column's, as SQL.
	Name string
	// Type carries what Read selects.
	Type Type

	declared string // its type in JSON_TABLE
	// These are the parts of that. The length is 0 if it has none.
	base          string
	length, scale int
	unsigned      bool
	// before and after make the column's value of that.
	before, after string
}

var plainType = regexp.MustCompile(`^(\w*)(?:\((\d+)(?:,(\d+))?\))?( unsigned)?( zerofill)?`)

// longestShort bounds the strings that are declared with a length. The server can index only those.
const longestShort = 2000

// Field describes a column by its type and collation, as SHOW FULL COLUMNS gives them. An ENUM or a SET becomes a string.
func (s Session) Field(name, columnType, collation string) Field {
	parts := plainType.FindStringSubmatch(columnType)
	f := Field{Name: name, Type: s.Column(columnType, collation), declared: parts[0], base: parts[1], unsigned: parts[4] != ""}
	f.length, _ = strconv.Atoi(parts[2]) // zero if there is none
	f.scale, _ = strconv.Atoi(parts[3])
	if f.Type.members {
		f.length = len(columnType)
	}
	switch t := &f.Type; {
	case t.Kind == Timestamp: // its local time, as that is all that the server can store here
		t.Kind = DateTime
	case t.Kind == JSON:
		f.asText(0, "utf8mb4", "utf8mb4_bin")
		f.before, f.after = "CAST(", " AS JSON)"
	case t.Kind == Binary:
		f.asText(base64.StdEncoding.EncodedLen(f.length), "ascii", "ascii_bin")
		f.before, f.after = "CONVERT(FROM_BASE64(", ") USING binary)"
	case t.Kind == Text && t.charset == "":
		f.asText(longestShort, "ascii", "ascii_bin")
		f.before, f.after = "CAST(", " AS "+f.base+")"
	case t.members:
		f.asText(f.length, t.charset, t.collation)
	case t.Kind == Text:
		f.declared += " CHARACTER SET " + t.charset + " COLLATE " + t.collation
	}
	return f
}

func (f *Field) asText(length int, charset, collation string) {
	f.declared, f.length = "longtext", 0
	if 0 < length && length <= longestShort && f.base != "vector" { // whose length counts numbers
		f.declared, f.length = "varchar("+strconv.Itoa(length)+")", length
	}
	f.declared += " CHARACTER SET " + charset + " COLLATE " + collation
}

// Read returns the expression that selects the column.
func (f *Field) Read(column string) string {
	t := f.Type
	if t.Kind != Text || t.charset == "" || strings.HasPrefix(t.charset, "utf8") {
		return t.Read(column)
	}
	// Some character sets have bytes that Unicode does not give back. X'FF' is not UTF-8, so Table refuses such a value.
	unicode := "CONVERT(" + column + " USING utf8mb4)"
	same := "CAST(CONVERT(" + unicode + " USING " + t.charset + ") AS BINARY)<=>CAST(" + column + " AS BINARY)"
	return "IF(" + same + ",CAST(" + unicode + " AS BINARY),X'FF')"
}

// maxPatched bounds the JSON documents that are written out one by one, as the server tests each row against them all.
const maxPatched = 1000

// Table returns a query that gives some carried rows.
func (s Session) Table(fields []Field, rows [][]driver.Value) (Expr, error) {
	cells := make([][]string, len(rows))
	var values []Expr
	columns := []string{"_gs_row FOR ORDINALITY"}
	for at, f := range fields {
		name := "_gs" + strconv.Itoa(at)
		var patched []Expr
		for i, row := range rows {
			cell, err := f.cell(row[at])
			if err != nil {
				return Expr{}, fmt.Errorf("%s holds %w", f.Name, err)
			}
			cells[i] = append(cells[i], cell)
			if v, _ := row[at].(Value); v.document != nil && len(v.document.patches) > 0 {
				patched = append(patched, Write(v).Between(" WHEN "+strconv.Itoa(i+1)+" THEN ", ""))
			}
		}
		value := Expr{SQL: f.before + name + f.after}
		if len(patched) > maxPatched {
			return Expr{}, fmt.Errorf("%s holds over %d documents with values that their text does not keep", f.Name, maxPatched)
		} else if len(patched) > 0 {
			value = Join("", patched...).Between("CASE _gs_row", " ELSE "+value.SQL+" END")
		}
		values = append(values, value.Between("", " AS "+f.Name))
		columns = append(columns, name+" "+f.declared+" PATH '$["+strconv.Itoa(at)+"]' ERROR ON ERROR")
	}
	if len(values) == 0 {
		values = []Expr{{SQL: "1"}}
	}
	document := "[" + strings.Join(lists.Map(cells, func(row []string) string { return "[" + strings.Join(row, ",") + "]" }), ",") + "]"
	// The LIMIT has the server store the rows, and give them an index for a join.
	from := s.utf8(document).Between(" FROM JSON_TABLE(", ",'$[*]' COLUMNS("+strings.Join(columns, ",")+")) AS _gs_rows LIMIT 18446744073709551615")
	return Join("", Join(",", values...).Between("SELECT ", ""), from), nil
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

// holds reports whether the declared type keeps a value as it is. The server would cut or round one of a column that has been widened since.
func (f *Field) holds(text string) bool {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	switch kind, bits := f.Type.Kind, integerBits[f.base]; {
	case bits > 0 && f.unsigned:
		_, err := strconv.ParseUint(text, 10, bits)
		return err == nil
	case bits > 0:
		_, err := strconv.ParseInt(text, 10, bits)
		return err == nil
	case kind == Decimal:
		return len(fraction) <= f.scale && len(strings.TrimLeft(whole, "0")) <= f.length-f.scale
	case kind == DateTime || kind == Time:
		return len(fraction) <= f.length
	case kind == Date:
		return len(text) == len(time.DateOnly)
	case (kind == Text || kind == Binary) && f.length > 0:
		return utf8.RuneCountInString(text) <= f.length
	}
	return true
}

// cell writes a carried value as JSON. Numbers are strings, which the server reads by the column's type and so without rounding.
func (f *Field) cell(value driver.Value) (string, error) {
	v, _ := value.(Value)
	text := v.Data
	switch kind := f.Type.Kind; {
	case value == nil:
		return "null", nil
	case kind == Bit && !f.Type.Session.MariaDB:
		return Printed(value), nil
	case kind == Bit: // MariaDB stores the bytes of the text
		bits, _ := strconv.ParseUint(Printed(value), 10, 64)
		if bits&0x8080808080808080 != 0 {
			return "", errors.New("a BIT value with a byte above 127")
		}
		text = cmp.Or(strings.TrimLeft(string(binary.BigEndian.AppendUint64(nil, bits)), "\x00"), "\x00")
	case f.base == "year": // "0" would be 2000
		text = fmt.Sprintf("%04d", value)
	case kind == Integer:
		text = Printed(value)
	case kind == Binary:
		text = base64.StdEncoding.EncodeToString([]byte(text))
	case kind == JSON:
		text = v.document.text
	case v.invalidDate() && strings.Trim(text, "0-:. ") != "":
		return "", errors.New("an invalid date")
	}
	if !f.holds(text) {
		return "", errors.New("a value that does not fit its type")
	}
	if !utf8.ValidString(text) {
		return "", errors.New("text that Unicode does not keep")
	}
	return `"` + escapes.Replace(text) + `"`, nil
}

// escapes has only those that JSON requires. Package json would also write <, > and & in six bytes each.
var escapes = func() *strings.Replacer {
	pairs := []string{`"`, `\"`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`}
	for c := range ' ' {
		pairs = append(pairs, string(c), fmt.Sprintf(`\u%04x`, c))
	}
	return strings.NewReplacer(pairs...)
}()
