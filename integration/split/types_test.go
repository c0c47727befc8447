package split_test

import (
	"fmt"
	"strings"
)

// everyType has a column of each type, and SQL for three awkward values of it. Variant 0 is all NULL.
var everyType = []struct {
	definition string
	values     [3]string
}{
	{"TINYINT", [3]string{"-128", "127", "0"}},
	{"SMALLINT UNSIGNED", [3]string{"65535", "0", "1"}},
	{"MEDIUMINT", [3]string{"-8388608", "8388607", "-1"}},
	{"INT(8) UNSIGNED ZEROFILL", [3]string{"4294967295", "7", "0"}},
	{"BIGINT UNSIGNED", [3]string{"18446744073709551615", "9223372036854775808", "9007199254740993"}},
	{"DECIMAL(65,30)", [3]string{"-12345678901234567890123456789012345.123456789012345678901234567891", "0.000000000000000000000000000001", "0"}},
	{"FLOAT", [3]string{"16777215", "3.402823466e38", "1.2345678e-30"}},
	{"FLOAT(9,3)", [3]string{"12345.678", "-0.001", "0.1"}},
	{"DOUBLE", [3]string{"0.30000000000000004e0", "-1.7976931348623157e308", "-2.2250738585072014e-308"}},
	{"BIT(64)", [3]string{"0xFFFFFFFFFFFFFFFF", "0", "0x3132"}},
	{"BIT(1)", [3]string{"1", "0", "1"}},
	{"DATE", [3]string{"'1000-01-01'", "'9999-12-31'", "'2024-02-29'"}},
	{"TIME(6)", [3]string{"'-838:59:58.999999'", "'00:00:00'", "'25:00:00.000001'"}},
	{"DATETIME(6)", [3]string{"'9999-12-31 23:59:59.999999'", "'2024-03-31 02:30:00'", "'1000-01-01'"}},
	{"TIMESTAMP(3) NULL", [3]string{"'2024-10-27 02:30:00.001'", "'1970-01-02'", "'2038-01-18'"}},
	{"YEAR", [3]string{"0", "2155", "1901"}},
	{"CHAR(8)", [3]string{"''", "' a'", "'😀'"}},
	{"VARCHAR(20)", [3]string{"'a  '", `'it''s \\ \0 %'`, "'分片😀'"}},
	{"VARCHAR(20) CHARACTER SET latin1", [3]string{"'é'", "0x81FF", "''"}},
	{"VARCHAR(20) CHARACTER SET gbk", [3]string{"'分片'", "0xBF5C", "'a'"}},
	{"VARCHAR(20) CHARACTER SET utf16", [3]string{"'分'", "'a'", "'😀'"}},
	{"BINARY(4)", [3]string{"0x00", "0xFF5C2700", "''"}},
	{"VARBINARY(8)", [3]string{"0x0000", "0xC328", "''"}},
	{"MEDIUMBLOB", [3]string{"REPEAT(0xFF00275C, 300)", "''", "0x1A"}},
	{"TEXT", [3]string{"REPEAT('é', 500)", "''", `'\r\n'`}},
	{"ENUM('2', '1', '', 'é')", [3]string{"'1'", "''", "'é'"}},
	{"SET('b', 'a', '1')", [3]string{"'a,b'", "''", "'1'"}},
	{"JSON", [3]string{`'{"é": [0.1, 1e300, 18446744073709551615, "😀\\\\"]}'`, "'null'", `'"x"'`}},
	{"GEOMETRY", [3]string{"POINT(0.1, 2)", "ST_GeomFromText('LINESTRING(0 0, 1 1.5)')", "ST_GeomFromText('POINT(1 2)', 4326)"}},
	{"INT INVISIBLE", [3]string{"1", "2", "3"}},
}

// wideColumns returns the definitions of the columns, and their names.
func wideColumns() (definitions []string, names string) {
	var list []string
	for i, column := range everyType {
		definitions, list = append(definitions, fmt.Sprintf("c%d %s", i, column.definition)), append(list, fmt.Sprint("c", i))
	}
	return append(definitions, "twice INT AS (c0 * 2) STORED", "half DOUBLE AS (c6 / 2) VIRTUAL"), strings.Join(list, ", ") + ", twice, half"
}

func assignVariant(variant int) string {
	assignments := fmt.Sprint("variant = ", variant)
	for i, column := range everyType {
		assignments += fmt.Sprintf(", c%d = %s", i, column.values[variant-1])
	}
	return assignments
}
