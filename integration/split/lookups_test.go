package split_test

import (
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

// noLookup matches the types that a lookup refuses.
var noLookup = regexp.MustCompile(`(?i)^(float|double|real|bit)\b`)

func TestEveryUniqueValueGetsItsEntry(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		lenient, err := sql.Open("mysql", d.DSN+testdb.EdgeOptions)
		must(t, err)
		defer lenient.Close()
		admin := open(t, d, nil)
		for i, edge := range testdb.Edges(d.Kind) {
			if !edge.Indexed || noLookup.MatchString(edge.Type) {
				continue
			}
			name := fmt.Sprint("edge", i)
			run(t, lenient, "CREATE TABLE "+name+" (id BIGINT PRIMARY KEY, v "+edge.Type+" UNIQUE)")
			for id, value := range edge.Values {
				run(t, lenient, fmt.Sprintf("INSERT IGNORE INTO %s VALUES (%d, %s)", name, id+1, value))
			}
			stored := func(table string) string {
				return fmt.Sprint(rowsOf(t, lenient, "SELECT "+edge.Fingerprint(d.Kind, "v")+" FROM "+table+" WHERE v <=> NULL IS FALSE ORDER BY 1"))
			}
			want := stored(name)
			if _, err := admin.Split(t.Context(), name, split.Options{Shards: 2, Offline: true}); err != nil {
				t.Errorf("%s: %v", edge.Type, err)
				continue
			}
			lookup := valueOf(t, d.Direct, "SELECT JSON_UNQUOTE(JSON_EXTRACT(layout, '$.uniques[0].table')) FROM gormshard_catalog WHERE name = '"+name+"'")
			if got := stored(lookup); got != want {
				t.Errorf("%s: the lookup has %s, want %s", edge.Type, got, want)
			}
			wantSound(t, admin, name)
		}
	})
}

// Verify counts the entries of many rows at once. No row's entry may stand in for another's.
func TestVerifyNamesEachRowWithoutItsEntry(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE tags (id BIGINT PRIMARY KEY, v VARCHAR(9) COLLATE utf8mb4_general_ci UNIQUE)",
			"INSERT INTO tags VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e'), (6, NULL)")
		admin := open(t, d, nil)
		_, err := admin.Split(t.Context(), "tags", split.Options{Shards: 2})
		must(t, err)
		lookup := valueOf(t, d.Direct, "SELECT JSON_UNQUOTE(JSON_EXTRACT(layout, '$.uniques[0].table')) FROM gormshard_catalog WHERE name = 'tags'")
		// Row 2 gets the value of row 1, row 3 keeps its entry under another spelling, and row 5 loses its entry.
		run(t, d.Direct, "UPDATE tags_0 SET v = 'A' WHERE id = 2", "UPDATE tags_1 SET v = 'C' WHERE id = 3", "DELETE FROM "+lookup+" WHERE v = 'e'")
		verdict, err := admin.Verify(t.Context(), "tags", split.Options{})
		must(t, err)
		if len(verdict.Problems) != 1 {
			t.Fatalf("verify found %+v", verdict.Problems)
		}
		want := []string{"the lookup of v does not lead to row 2", "the lookup of v does not lead to row 5"}
		if got := slices.Sorted(slices.Values(verdict.Problems[0].Examples)); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
