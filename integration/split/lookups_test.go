package split_test

import (
	"database/sql"
	"fmt"
	"regexp"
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
