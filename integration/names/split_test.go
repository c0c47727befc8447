package names_test

import (
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

func TestASplitsCopiesAndOldTablesAreNotListed(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, 2)
		admin, err := split.Open(t.Context(), d.DSN, nil)
		check(t, err)
		defer admin.Close()
		list := func(split.Progress) { wantRows(t, s.pool, "SHOW TABLES", "orders users users_archives") }
		family := []string{"users", "orders"}
		_, err = admin.SplitFamily(t.Context(), family, split.Options{Shards: 4, Progress: list})
		check(t, err)
		list(split.Progress{})
		wantRows(t, d.Direct, `SHOW TABLES LIKE 'users\_%\_retired'`, "users_0_retired users_1_retired")
		ours, twin := connection(t, s.pool), connection(t, s.twin.Direct)
		s.wantSame(t, ours, twin, "SELECT * FROM information_schema.key_column_usage WHERE table_schema = DATABASE() ORDER BY table_name, constraint_name")
		s.wantSame(t, ours, twin, "SELECT table_name, index_name FROM information_schema.statistics WHERE table_schema = DATABASE() ORDER BY 1, 2")

		_, err = admin.Unsplit(t.Context(), family, split.Options{Progress: list})
		check(t, err)
		list(split.Progress{})
	})
}
