package testdb

import (
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

// An Edge is a column type with its edge cases: the values most easily changed by reading and writing them.
type Edge struct {
	Type string
	// Values are distinct SQL expressions, for a connection with EdgeOptions.
	Values []string
	// Indexed is true if the column can be a whole part of a key.
	Indexed bool

	only devserver.Kind
}

// EdgeOptions are the DSN options under which every Edge's values can be stored.
const EdgeOptions = "&time_zone=%27%2B00%3A00%27&sql_mode=%27ALLOW_INVALID_DATES%27"

// Edges lists every column type that a kind of server has.
func Edges(kind devserver.Kind) []Edge {
	return slices.DeleteFunc(slices.Clone(edges), func(e Edge) bool { return e.only != "" && e.only != kind })
}

// Fingerprint returns an expression that is equal for two values of the column
// only if they are stored alike. It gives ASCII text, and depends on no setting.
func (e Edge) Fingerprint(kind devserver.Kind, column string) string {
	is := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(e.Type, p) })
	}
	switch {
	case is("TIMESTAMP"):
		column = "UNIX_TIMESTAMP(" + column + ")"
	case is("FLOAT", "DOUBLE"):
		column = "CONCAT(" + column + "*1e0,' ',ATAN2(" + column + ",-1)<0)" // the angle shows the sign of zero
	case is("ENUM", "SET"):
		column = "CONCAT(" + column + "+0,' ',HEX(" + column + "))"
	case is("JSON") && kind == devserver.MySQL:
		types := func(path string) string {
			return "(SELECT IFNULL(GROUP_CONCAT(JSON_TYPE(v) ORDER BY n),'') FROM JSON_TABLE(" + column + ",'" + path + "' COLUMNS(n FOR ORDINALITY,v JSON PATH '$')) j)"
		}
		column = "CONCAT(" + column + ",JSON_TYPE(" + column + ")," + types("$**.*") + "," + types("$**[*]") + ")"
	}
	return "IFNULL(HEX(CONCAT(" + column + ")),'NULL')"
}

func indexed(columnType string, values ...string) Edge {
	return Edge{Type: columnType, Values: values, Indexed: true}
}

func unindexed(columnType string, values ...string) Edge {
	return Edge{Type: columnType, Values: values}
}

func (e Edge) on(kind devserver.Kind) Edge { e.only = kind; return e }

const emoji = "_utf8mb4 X'F09F9880'"

var (
	someBytes = []string{"X''", "X'00'", "X'FF'", "X'BF27'", "X'5C'", "X'C3A9'", "'abc'"}
	someText  = []string{"''", "'?'", emoji, "_utf8mb4 X'C3A9'", "_utf8mb4 X'5C2700'", "'o''x'", "REPEAT(_utf8mb4 X'E697A5',8)"}
)

var edges = []Edge{
	indexed("TINYINT(1)", "-128", "-1", "0", "1", "5", "127"),
	indexed("TINYINT UNSIGNED", "0", "255"),
	indexed("SMALLINT", "-32768", "32767"),
	indexed("MEDIUMINT UNSIGNED", "0", "16777215"),
	indexed("INT(5) ZEROFILL", "0", "5", "4294967295"),
	indexed("BIGINT", "-9223372036854775808", "9007199254740992", "9007199254740993", "9223372036854775807"),
	indexed("BIGINT UNSIGNED", "0", "9223372036854775808", "18446744073709551614", "18446744073709551615"),
	indexed("DECIMAL(65,30)", "0", "1.5", "-0.000000000000000000000000000001",
		"99999999999999999999999999999999999.999999999999999999999999999998", "99999999999999999999999999999999999.999999999999999999999999999999"),
	indexed("DECIMAL(6,2) ZEROFILL", "0", "1.5", "9999.99"),
	indexed("FLOAT", "0.1", "1.2345678", "1.2345679e-38", "1e-45", "3.402823466e38", "-16777217"),
	indexed("FLOAT(7,2)", "0.1", "12345.67", "-99999.99"),
	indexed("DOUBLE", "-0e0", "0.1e0", "0.30000000000000004e0", "5e-324", "1.7976931348623157e308", "-2.2250738585072014e-308"),
	indexed("BIT(1)", "0", "1"),
	indexed("BIT(10)", "0", "49", "65", "1023"),
	indexed("BIT(64)", "0", "9223372036854775808", "18446744073709551614", "18446744073709551615"),
	indexed("YEAR", "0", "1901", "2000", "2155"),
	indexed("DATE", "'0000-00-00'", "'0001-01-01'", "'2024-03-10'", "'9999-12-31'"),
	indexed("DATE NULL", "'0000-01-01'", "'2024-02-00'", "'2023-02-31'", "'2024-03-10'"),
	indexed("DATETIME", "'0000-00-00'", "'0001-01-01'", "'2024-03-10 01:30'", "'2024-03-10 02:30'", "'2024-11-03 01:30'", "'9999-12-31 23:59:59'"),
	indexed("DATETIME(3)", "'2024-01-01'", "'2024-01-01 00:00:00.5'", "'2024-03-10 02:30:00.001'"),
	indexed("DATETIME(6)", "'1000-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'"),
	indexed("TIME", "'-838:59:59'", "'00:00:00'", "'24:00:00'", "'838:59:59'"),
	indexed("TIME(6)", "'-00:00:00.000001'", "'100:00:00.5'", "'04:00:00.5'"),
	indexed("TIMESTAMP NULL", "'0000-00-00'", "'1970-01-01 00:00:01'", "'2024-11-03 05:30'", "'2024-11-03 05:45'", "'2024-11-03 06:30'", "'2038-01-19 03:14:07'"),
	indexed("TIMESTAMP(6) NULL", "'2024-03-10 07:00:00.000001'", "'2024-11-03 05:59:59.999999'", "'2024-11-03 06:00:00'", "'2024-11-03 06:59:59.999999'"),
	indexed("CHAR(4) CHARACTER SET latin1 COLLATE latin1_bin", "''", "X'E9'", "X'C3A9'", "X'81'", "'e'"),
	indexed("VARCHAR(8) CHARACTER SET latin1", "X'E9'", "X'FF'", "'b '", "'?'"),
	indexed("VARCHAR(8) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", someText...),
	indexed("VARCHAR(8) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci", someText...),
	indexed("VARCHAR(8) CHARACTER SET utf8mb3", "'?'", "_utf8mb4 X'C3A9'", "_utf8mb4 X'EFBFBD'"),
	indexed("VARCHAR(8) CHARACTER SET utf16 COLLATE utf16_bin", "X'4142'", "'AB'", emoji),
	indexed("VARCHAR(8) CHARACTER SET sjis COLLATE sjis_bin", "X'5C'", "X'815F'", "X'955C'", "'~'"),
	indexed("VARCHAR(8) CHARACTER SET cp932 COLLATE cp932_bin", "X'8790'", "X'81E0'", "X'FA5B'"), // two of these are one character in Unicode
	indexed("BINARY(3)", "X''", "X'FF'", "X'BF27'", "'abc'", "'a  '"),
	indexed("VARBINARY(8)", someBytes...),
	indexed("ENUM('2','1','z','a')", "'2'", "'1'", "'z'", "'a'"),
	indexed("ENUM('a','é') CHARACTER SET latin1", "1", "2"),
	indexed("ENUM('z','😀','a') CHARACTER SET utf8mb4", "1", "2", "3"),
	indexed("SET('4','b','a')", "''", "'4'", "'a'", "'4,b,a'"),
	unindexed("TINYTEXT CHARACTER SET latin1", "''", "X'E9'", "'b '"),
	unindexed("TEXT CHARACTER SET utf8mb4", someText...),
	unindexed("MEDIUMTEXT CHARACTER SET utf32", emoji, "'a'"),
	unindexed("LONGTEXT CHARACTER SET utf8mb4", "REPEAT("+emoji+",20000)"),
	unindexed("TINYBLOB", someBytes...),
	unindexed("BLOB", someBytes...),
	unindexed("MEDIUMBLOB", "REPEAT(X'00FF',40000)"),
	unindexed("LONGBLOB", "X''", "X'80'"),
	unindexed("JSON", `'null'`, `'{"a":  [1, 2.50, "x"], "": {}}'`, "JSON_OBJECT("+emoji+","+emoji+")", `'[18446744073709551615, -0.0, 1e308]'`),
	unindexed("JSON", "CAST(1.50 AS JSON)", "CAST(DATE'2024-01-01' AS JSON)",
		"JSON_ARRAY(0.9999999999999999e0, 1.2345678901234567e-5, 12.345678901234567e0, 9.307657163345717e-1, 5e-324, 123456789012345.67e0, 1e23)",
		`JSON_OBJECT('day', DATE'2024-01-01', 'text', '2024-01-01', 'a"b.\\é', JSON_ARRAY(1.50, JSON_OBJECT('', 5.0, 'at', TIMESTAMP'2024-03-10 02:30:00.5'), TIME'-23:59:59.5'))`,
		"JSON_ARRAY(CAST(5 AS UNSIGNED), CAST(5000000000 AS SIGNED), CAST(5000000000 AS UNSIGNED), JSON_ARRAY(X'00FF', X''), 'base64:type15:AP8=')",
		`(SELECT JSON_ARRAY(a, b, c, d) FROM JSON_TABLE('["2020-01-01 12:00", 258, "x"]', '$' COLUMNS(
			a TIMESTAMP PATH '$[0]', b BIT(10) PATH '$[1]', c BLOB PATH '$[2]', d BINARY(2) PATH '$[2]')) j)`).on(devserver.MySQL),
	unindexed("GEOMETRY", "POINT(0.1e0,-0e0)", "ST_GeomFromText('LINESTRING(0 0,1 1)',4326)"),
	unindexed("POINT", "ST_GeomFromText('POINT(1 2)',4326)"),
	unindexed("LINESTRING", "ST_GeomFromText('LINESTRING(0 0,1 1)')"),
	unindexed("POLYGON", "ST_GeomFromText('POLYGON((0 0,1 0,1 1,0 0))')"),
	unindexed("MULTIPOINT", "ST_GeomFromText('MULTIPOINT(0 0,1 1)')"),
	unindexed("MULTILINESTRING", "ST_GeomFromText('MULTILINESTRING((0 0,1 1))')"),
	unindexed("MULTIPOLYGON", "ST_GeomFromText('MULTIPOLYGON(((0 0,1 0,1 1,0 0)))')"),
	unindexed("GEOMETRYCOLLECTION", "ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 1))')"),
	indexed("UUID", "'00000000-0000-0000-0000-000000000000'", "'123e4567-e89b-12d3-a456-426655440000'", "'ffffffff-0000-1000-8000-000000000001'").on(devserver.MariaDB),
	indexed("INET4", "'0.0.0.0'", "'10.0.0.1'", "'9.9.9.9'", "'255.255.255.255'").on(devserver.MariaDB),
	indexed("INET6", "'::'", "'::ffff:1.2.3.4'", "'2001:db8::ff00:42'").on(devserver.MariaDB),
}
