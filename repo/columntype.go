package repo

import (
	"errors"
	"math"
	"regexp"
	"strconv"

	"gorm.io/gorm/clause"
)

// A kind is a family of column types that share a form in a cursor. The
// letters are part of the cursor's format.
type kind byte

const (
	integerKind  kind = 'i'
	bitKind      kind = 'b'
	enumKind     kind = 'e'
	floatKind    kind = 'f'
	decimalKind  kind = 'd'
	dateTimeKind kind = 'm'
	timeKind     kind = 't'
	stringKind   kind = 's'
	setKind      kind = 'x' // an index cannot find the SETs after a given one
)

var kinds = map[string]kind{
	"tinyint": integerKind, "smallint": integerKind, "mediumint": integerKind, "int": integerKind,
	"bigint": integerKind, "year": integerKind, "bit": bitKind, "enum": enumKind, "set": setKind,
	"float": floatKind, "double": floatKind, "decimal": decimalKind,
	"date": dateTimeKind, "datetime": dateTimeKind, "timestamp": dateTimeKind, "time": timeKind,
}

var (
	typeName     = regexp.MustCompile(`^[a-z]*`)
	decimalSize  = regexp.MustCompile(`\(\d+,\d+\)`)
	enumMember   = regexp.MustCompile(`(?s)'(?:[^'\\]|''|\\.)*'`)
	decimalText  = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	dateTimeText = regexp.MustCompile(`^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?$`)
	timeText     = regexp.MustCompile(`^-?\d+:\d\d:\d\d(\.\d+)?$`)

	errMalformedValue = errors.New("malformed value")
)

// A columnType is what paging must know of a column.
type columnType struct {
	kind     kind
	nullable bool
	size     string // of a DECIMAL, as in "(10,2)"
	members  int    // of an ENUM
}

// parseColumnType reads a type as SHOW COLUMNS gives it.
func parseColumnType(text string, nullable bool) columnType {
	t := columnType{kind: stringKind, nullable: nullable}
	if kind, ok := kinds[typeName.FindString(text)]; ok {
		t.kind = kind
	}
	switch t.kind {
	case decimalKind:
		t.size = decimalSize.FindString(text)
	case enumKind:
		t.members = len(enumMember.FindAllStringIndex(text, -1))
	}
	return t
}

// exactForm returns the expression, of column "?", that reads a value without
// loss whatever the driver's settings are.
func (t columnType) exactForm() string {
	switch t.kind {
	case enumKind, bitKind:
		return "? + 0" // they sort by this number
	case floatKind:
		return "? + 0e0" // a FLOAT is rounded when sent as text
	case dateTimeKind, timeKind:
		return "CAST(? AS CHAR)"
	}
	return "?"
}

// operand turns the text of exactForm into a value that the column compares
// with exactly. Against a string, numbers would be compared as doubles.
func (t columnType) operand(text string) (any, error) {
	cast := func(form *regexp.Regexp, sqlType string) (any, error) {
		if !form.MatchString(text) {
			return nil, errMalformedValue
		}
		return clause.Expr{SQL: "CAST(? AS " + sqlType + ")", Vars: []any{text}}, nil
	}
	switch t.kind {
	case enumKind:
		return strconv.ParseUint(text, 10, 16)
	case integerKind, bitKind:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n, nil
		}
		return strconv.ParseUint(text, 10, 64)
	case floatKind:
		f, err := strconv.ParseFloat(text, 64)
		if math.IsNaN(f) || math.IsInf(f, 0) {
			err = errMalformedValue
		}
		return f, err
	case decimalKind:
		return cast(decimalText, "DECIMAL"+t.size)
	case dateTimeKind:
		return cast(dateTimeText, "DATETIME(6)")
	case timeKind:
		if !timeText.MatchString(text) {
			return nil, errMalformedValue
		}
		// MySQL compares a bound TIME wrongly, even under a CAST.
		return clause.Expr{SQL: "TIME '" + text + "'"}, nil
	}
	return text, nil
}

// membersBeyond lists the numbers of the ENUM's members that follow the given
// one, because an index serves only equality on an ENUM. Number 0 is what a
// server that is not strict stores for an invalid value.
func (t columnType) membersBeyond(number string, desc bool) []string {
	from, _ := strconv.Atoi(number) // operand has checked it
	var members []string
	for n := range t.members + 1 {
		if n != from && (n < from) == desc {
			members = append(members, strconv.Itoa(n))
		}
	}
	return members
}
