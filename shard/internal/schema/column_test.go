package schema

import (
	"testing"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

func TestIsInteger(t *testing.T) {
	for declared, want := range map[string]bool{
		"bigint unsigned AUTO_INCREMENT": true, " INT(11)": true, "varchar(9) COMMENT 'int'": false, "decimal(9)": false, "point": false, "": false,
	} {
		if IsInteger(declared) != want {
			t.Errorf("%q: want %t", declared, want)
		}
	}
}

func TestATextKeysRuleAndTheRulesThatItCanFollow(t *testing.T) {
	for _, c := range []struct {
		columnType, collation string
		rule                  layout.Rule
		keepsFolded           bool
	}{
		{"varbinary(64)", "", layout.CRC32, true},
		{"binary(16)", "", layout.CRC32, false},
		{"varchar(64)", "utf8mb4_bin", layout.CRC32, true},
		{"char(9)", "latin1_bin", layout.CRC32, true},
		{"varchar(9)", "utf16_bin", layout.CRC32, false},
		{"text", "utf8mb4_0900_bin", layout.CRC32, true},
		{"char(36)", "utf8mb4_0900_ai_ci", layout.Fold, true},
		{"varchar(9)", "utf8mb4_0900_as_cs", layout.Fold, true},
		{"longtext", "utf8_general_ci", layout.Fold, true},
		{"uuid", "", layout.UUID, false},
		{"varchar(9)", "utf8mb4_lv_0900_ai_ci", "", false},
		{"varchar(9)", "utf16_general_ci", "", false},
		{"enum('a')", "utf8mb4_bin", "", false},
		{"blob", "", "", false},
		{"bigint", "", "", false},
	} {
		column := NewColumn("k", c.columnType, c.collation, "")
		if rule, err := column.TextRule(); rule != c.rule || (err == nil) != (rule != "") {
			t.Errorf("%+v: got the rule %q and the error %v", c, rule, err)
		}
		for _, rule := range []layout.Rule{layout.CRC32, layout.Fold, layout.UUID} {
			if err := column.checkRule(rule); (err == nil) != (rule == c.rule || rule == layout.Fold && c.keepsFolded) {
				t.Errorf("%+v under %s: got the error %v", c, rule, err)
			}
		}
	}
}
