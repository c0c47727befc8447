package values_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// A sample is a column's type, and two values that other types can take.
type sample struct{ name, columnType, first, second string }

var samples = []sample{
	{"instant", "TIMESTAMP(3) NULL", "'2021-03-04 05:06:59.891'", "'2001-03-04 05:06:07'"},
	{"moment", "DATETIME(6)", "'2021-03-04 23:59:59.7'", "'2021-03-04 00:00:00'"},
	{"day", "DATE", "'2021-03-04'", "'1999-12-31'"},
	{"span", "TIME(2)", "'12:34:59.78'", "'-01:00:00'"},
	{"yr", "YEAR", "2021", "1999"},
	{"single", "FLOAT", "0.1", "1234567.9"},
	{"dbl", "DOUBLE", "2.5", "20210304"},
	{"dec", "DECIMAL(20,2)", "2.5", "1"},
	{"padded", "INT(5) ZEROFILL", "42", "1"},
	{"paddedec", "DECIMAL(6,1) ZEROFILL", "4.5", "1"},
	{"fixed", "DOUBLE(12,2)", "1.5", "2"},
	{"big", "BIGINT", "2", "20210304"},
	{"bits", "BIT(16)", "x'4142'", "x'3132'"},
	{"member", "ENUM('7','3','12')", "'7'", "'12'"},
	{"members", "SET('3','2')", "'3'", "'2'"},
	{"doc", "JSON", `'"12"'`, "'1.5'"},
	{"bytes", "VARBINARY(40)", "'12'", "'2'"},
	{"txt", "VARCHAR(40)", "'2'", "'1'"},
	{"prose", "TEXT", "'2'", "'1'"},
	{"blb", "BLOB", "'12'", "'2'"},
	{"western", "VARCHAR(40) CHARACTER SET latin1", "'é'", "'1'"},
	{"wide", "VARCHAR(40) CHARACTER SET utf16", "'12'", "'2'"},
}

func TestSelectedValuesAreConvertedAsInOneTable(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			w := newTwins(t, kind, "&time_zone=%27%2B05%3A30%27", false)
			for _, s := range samples {
				w.alter("sources", "ADD `"+s.name+"` "+s.columnType)
				w.alter("copies", "ADD `"+s.name+"` "+s.columnType)
			}
			w.migrate()
			w.exec("INSERT INTO sources (id, n) VALUES (1, 1), (2, 2)")
			for _, s := range samples {
				w.exec("UPDATE sources SET `" + s.name + "` = " + s.first + " WHERE id = 1")
				w.exec("UPDATE sources SET `" + s.name + "` = " + s.second + " WHERE id = 2")
			}
			for _, from := range samples {
				for _, to := range samples {
					w.convert(from, to)
				}
			}
		})
	}
}

// refusable matches the copies that the server converts by the column's definition.
var refusable = regexp.MustCompile(`^members? |^(single|fixed|padded|paddedec|bits) into (prose|blb|doc)$|^(instant|moment|day|span|doc) into yr$|^day into (big|padded)$`)

// convert copies a column into one of another type, and after a refusal does as that advises.
func (w twins) convert(from, to sample) {
	w.Helper()
	column := "`" + from.name + "`"
	if !w.copies(column, to) {
		if pair := from.name + " into " + to.name; !refusable.MatchString(pair) || !w.copies(column+"+0", to) || !w.copies("CONCAT("+column+")", to) {
			w.Errorf("%s is refused", pair)
		}
	}
}

// copies reports whether a copy was answered, and compares what it stored. Which error a value that does not fit gives is left open.
func (w twins) copies(expression string, to sample) (answered bool) {
	w.Helper()
	for _, rows := range []string{"id > 0", "id = 2"} {
		statement := fmt.Sprintf("INSERT INTO copies (id, `%s`) SELECT id, %s FROM sources WHERE %s", to.name, expression, rows)
		err := w.sharded.db.Exec(statement).Error
		if errors.Is(err, shard.ErrUnsupported) {
			return false
		}
		wantErr := w.plain.db.Exec(statement).Error
		columns := "id, CONCAT(`" + to.name + "`)"
		if got, want := w.sharded.stored("copies", columns), w.plain.stored("copies", columns); !slices.Equal(got, want) {
			w.Errorf("%s\nsharded:   %v %v\none table: %v %v", statement, got, err, want, wantErr)
		}
		w.exec("DELETE FROM copies")
	}
	return true
}
