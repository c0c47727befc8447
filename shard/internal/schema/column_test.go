package schema

import "testing"

func TestCanBeKey(t *testing.T) {
	const neither, integer, text = 0, 1, 2
	for declared, want := range map[string]int{
		"bigint unsigned AUTO_INCREMENT": integer,
		" INT(11)":                       integer,
		"varbinary(64)":                  text,
		"binary":                         text,
		"varchar(64) COLLATE utf8mb4_bin NOT NULL":          text,
		"char(9) CHARACTER SET latin1 COLLATE 'latin1_BIN'": text,
		"varchar(9) COLLATE utf8mb4_0900_bin":               text,
		"varchar(9) BINARY":                                 text,
		"varchar(9) CHARACTER SET binary":                   text,
		"varchar(9)":                                        neither,
		"varchar(9) COLLATE":                                neither,
		"varchar(9) COLLATE utf8mb4_0900_as_cs":             neither,
		"varchar(9) COMMENT 'is binary, or utf8_bin '":      neither,
		"text COLLATE utf8mb4_bin":                          neither,
		"enum('a') COLLATE utf8mb4_bin":                     neither,
		"decimal(9)":                                        neither,
		"point":                                             neither,
		"":                                                  neither,
	} {
		if CanBeKey(declared, false) != (want == integer) || CanBeKey(declared, true) != (want == text) {
			t.Errorf("%q as an integer key: %t, as a text key: %t", declared, CanBeKey(declared, false), CanBeKey(declared, true))
		}
	}
}
