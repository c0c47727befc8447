package names

import (
	"testing"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

func TestOtherStatementsAreToldApartWithoutAllocating(t *testing.T) {
	var r Resolver
	for sql, want := range map[string]bool{
		"SELECT * FROM `users` WHERE `users`.`id` = ? ORDER BY created_at DESC": false,
		"insert into users (call_id, note) values (1, 'show')":                  false,
		"UPDATE users SET information_source = 1, a_":                           false,
		"_":                     false,
		"/* why */ show tables": true,
		"SELECT 1 FROM `INFORMATION_SCHEMA`.columns": true,
		"SELECT has_column('users', 'nick')":         true,
	} {
		var got bool
		if allocations := testing.AllocsPerRun(1, func() { got = r.Concerns(sql, true) }); got != want || allocations > 0 {
			t.Errorf("%s: got %v with %v allocations, want %v with none", sql, got, allocations, want)
		}
	}
}

func TestOnlyTableIsOneThatEveryRowMustHave(t *testing.T) {
	for rest, want := range map[string]string{
		"WHERE table_name = 'a'": "a",
		"c WHERE (x OR y) AND c.`TABLE_NAME` = 'a' AND z ORDER BY x OR y": "a",
		"WHERE table_name = 'a') OR x":                                    "a",
		"WHERE table_name = 'a' OR x":                                     "",
		"WHERE x || y AND table_name = 'a'":                               "",
		"WHERE NOT table_name = 'a'":                                      "",
		"WHERE table_name = 'a' IS FALSE":                                 "",
		"WHERE table_name = 'a' 'b'":                                      "",
		"WHERE x BETWEEN 0 AND table_name = 'a'":                          "",
		"c WHERE outside.table_name = 'a'":                                "",
		"JOIN other WHERE table_name = 'a'":                               "",
		"WHERE x IN (SELECT 1 FROM other WHERE table_name = 'a')":         "",
		"WHERE x UNION SELECT 1 FROM other WHERE table_name = 'a'":        "",
	} {
		text, _ := sqltext.Scan("SELECT 1 FROM information_schema.columns "+rest, sqltext.Mode{})
		if got := (&question{text: text}).onlyTable(referencesIn(text, "")[0]); got != want {
			t.Errorf("%s: got %q, want %q", rest, got, want)
		}
	}
}
