package schema_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// This test needs servers, and is not in integration/ because it asks the rule itself, about hundreds of collations.
func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// candidateKeys has every string of up to two printable characters, the doubled digraphs
// of Hungarian, and seeded words with other spellings that some collation finds equal.
func candidateKeys() []string {
	keys := []string{""}
	for x := ' '; x <= '~'; x++ {
		keys = append(keys, string(x))
		for y := ' '; y <= '~'; y++ {
			keys = append(keys, string([]rune{x, y}))
			if 'a' <= min(x, y) && max(x, y) <= 'z' {
				keys = append(keys, string([]rune{x, x, y}), string([]rune{x, y, x, y}))
			}
		}
	}
	spellings := [][]string{
		{"a", "A", "á", "ä", "ａ"}, {"aa", "Aa", "aA", "å"}, {"ae", "æ", "ä"}, {"c", "ch", "Ch", "cH", "č"}, {"ddzs", "dzsdzs"}, {"i", "I", "ı", "İ", "j", "y"},
		{"k", "K", "\u212a"}, {"l", "ll", "lj"}, {"ss", "SS", "ß", "s"}, {"th", "þ"}, {"u", "v", "w", "ü", "ue", "y"}, {"1", "01", "１", "¹"},
		{"", " ", "  ", "-", "_", "\x00", "\x01", "\t", "\x7f", "\u00a0", "\u00ad", "\u0301", "\u200b"},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		word := random.Perm(len(spellings))[:1+random.IntN(3)]
		for range 8 {
			var key strings.Builder
			for _, letter := range word {
				key.WriteString(spellings[letter][random.IntN(len(spellings[letter]))])
			}
			keys = append(keys, key.String())
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// storeCandidates fills a table with the candidates that have a slot. The others can break no rule.
func storeCandidates(t *testing.T, db *sql.DB) {
	l := layout.First(layout.Spec{Key: "k", TextKey: true, TextRule: layout.Fold, Shards: 1})
	var args []any
	for _, key := range candidateKeys() {
		var slot sql.NullInt64
		if own, ok := l.KeySlot(key); ok {
			slot = sql.NullInt64{Int64: int64(own), Valid: true}
		}
		args = append(args, key, slot)
	}
	_, errCreate := db.Exec("CREATE TABLE candidates (k VARCHAR(16) CHARACTER SET utf8mb4, slot INT)")
	_, errFill := db.Exec("INSERT INTO candidates VALUES (?, ?)"+strings.Repeat(", (?, ?)", len(args)/2-1), args...)
	differing, errRead := sqlrows.Strings(t.Context(), db, "SELECT HEX(k) FROM candidates WHERE (slot IS NULL) <> ("+l.WithoutSlot("k")+")")
	_, errDelete := db.Exec("DELETE FROM candidates WHERE slot IS NULL")
	if err := cmp.Or(errCreate, errFill, errRead, errDelete); err != nil || differing != nil {
		t.Fatalf("SQL and the rule differ on whether %q have a slot; error %v", differing, err)
	}
}

// parted returns some keys that a collation finds equal and that have different slots, or nothing.
func parted(t *testing.T, db *sql.DB, c *schema.Column) string {
	keys, err := sqlrows.Strings(t.Context(), db, fmt.Sprintf("SELECT CONCAT(MIN(BINARY k), ' = ', MAX(BINARY k)) FROM candidates "+
		"GROUP BY CONVERT(k USING %s) COLLATE %s HAVING MIN(slot) <> MAX(slot) LIMIT 1", c.Charset(), c.Collation))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(keys, "")
}

func TestKeysThatACollationFindsEqualHaveOneSlot(t *testing.T) {
	served := map[devserver.Kind]string{
		devserver.MySQL:   "utf8mb4_0900_ai_ci utf8mb4_0900_as_cs utf8mb4_tr_0900_ai_ci ",
		devserver.MariaDB: "utf8mb4_uca1400_ai_ci utf8mb4_general_nopad_ci utf8mb4_uca1400_nopad_ai_ci ",
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		storeCandidates(t, d.Direct)
		name := map[devserver.Kind]string{devserver.MySQL: "collation_name", devserver.MariaDB: "full_collation_name"}[d.Kind]
		collations, err := sqlrows.Strings(t.Context(), d.Direct, "SELECT "+name+" FROM information_schema.collation_character_set_applicability")
		if err != nil {
			t.Fatal(err)
		}
		rules := map[string]layout.Rule{}
		for _, collation := range collations {
			c := schema.NewColumn("k", "varchar(16)", collation, "")
			rules[collation], _ = c.TextRule()
			if rules[collation] == layout.Fold {
				if keys := parted(t, d.Direct, &c); keys != "" {
					t.Errorf("%s: %s, yet they have different slots", collation, keys)
				}
			}
		}
		for collation := range strings.FieldsSeq(served[d.Kind] + "utf8mb4_general_ci utf8mb4_unicode_ci utf8mb4_unicode_520_ci utf8mb3_general_ci " +
			"latin1_swedish_ci ascii_general_ci utf8mb4_turkish_ci utf8mb4_czech_ci utf8mb4_danish_ci") {
			if rules[collation] != layout.Fold {
				t.Errorf("%s has the rule %q", collation, rules[collation])
			}
		}
		for _, collation := range []string{"utf8mb4_roman_ci", "utf8mb4_lithuanian_ci"} {
			c := schema.NewColumn("k", "varchar(16)", collation, "")
			if rules[collation] != "" || parted(t, d.Direct, &c) == "" {
				t.Errorf("%s has the rule %q, or the candidates do not show why it cannot", collation, rules[collation])
			}
		}
	})
}
