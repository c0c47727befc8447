package repo

import (
	"database/sql/driver"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/internal/exact"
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
	enumMember   = regexp.MustCompile(`(?s)'(?:[^'\\]|''|\\.)*'`)
	decimalText  = regexp.MustCompile(`^-?\d+(\.\d{1,38})?$`)
	dateTimeText = regexp.MustCompile(`^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?)?$`)
	timeText     = regexp.MustCompile(`^-?\d+:\d\d:\d\d(\.\d{1,6})?$`)

	errMalformedValue = errors.New("malformed value")
)

// A columnType is what paging must know of a column.
type columnType struct {
	kind     kind
	nullable bool
	members  int // of an ENUM
	carried  exact.Type
	sortedAs []string // on Vitess
}

// parseColumnType reads a type as SHOW FULL COLUMNS gives it.
func parseColumnType(text, collation string, nullable bool) columnType {
	t := columnType{kind: stringKind, nullable: nullable, carried: exact.Session{}.Column(text, collation).Ordered(), sortedAs: sortedAs(text, collation)}
	if kind, ok := kinds[typeName.FindString(text)]; ok {
		t.kind = kind
	}
	if t.kind == enumKind {
		t.members = len(enumMember.FindAllStringIndex(text, -1))
	}
	return t
}

// parse returns the value that a cursor holds as text. In the first version
// of the format, a string or a TIMESTAMP is as the connection showed it.
func (t columnType) parse(text string, version byte) (driver.Value, error) {
	carried, valid := t.carried, true
	if version == plainVersion && t.kind == stringKind {
		return text, nil
	} else if version == plainVersion && carried.Kind == exact.Timestamp {
		carried = exact.Session{}.Column("datetime", "")
	}
	switch carried.Kind { //nolint:exhaustive // Carry checks the others, or any text will do
	case exact.Float:
		f, err := strconv.ParseFloat(text, 64)
		valid = err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
	case exact.Decimal:
		valid = decimalText.MatchString(text)
	case exact.Date, exact.DateTime:
		valid = dateTimeText.MatchString(text)
	case exact.Time:
		valid = timeText.MatchString(text)
	}
	if !valid {
		return nil, errMalformedValue
	}
	return carried.Carry(text)
}

// columnMark stands for a column's name in SQL from package exact.
const columnMark = "\x00"

// withColumn turns e into GORM's form, with the named column in place of each columnMark.
func withColumn(e exact.Expr, name string) clause.Expr {
	written := clause.Expr{SQL: strings.ReplaceAll(e.SQL, columnMark, "?")}
	for _, c := range e.SQL {
		switch string(c) {
		case columnMark:
			written.Vars = append(written.Vars, column(name))
		case "?":
			written.Vars, e.Args = append(written.Vars, e.Args[0]), e.Args[1:]
		}
	}
	return written
}

// membersBeyond lists the numbers of the ENUM's members that follow the given one. They go
// in an IN list, because an index on an ENUM serves = but not < or >. Number 0 is what a
// server that is not strict stores for an invalid value.
func (t columnType) membersBeyond(number driver.Value, desc bool) []string {
	from, _ := number.(int64)
	var members []string
	for n := range int64(t.members) + 1 {
		if n != from && (n < from) == desc {
			members = append(members, strconv.FormatInt(n, 10))
		}
	}
	return members
}
