package plugin_test

import (
	"testing"

	"github.com/gormshard/gormshard/internal/testdb"
)

// MySQL remembers the types that a prepared statement was run with.
func TestEarlierCallsTypesDoNotCarryOver(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, postTable)
		must(s.db.DB())(t).SetMaxOpenConns(1)
		check(t, s.db.Create([]Post{{ID: 1, Title: "ann"}, {ID: 2, Title: "bob"}}).Error)
		for _, other := range []any{123, uint64(123), 1.5, true} {
			wantAffected(t, s.db.Find(&[]Post{}, "title = ?", other), 0)
			wantAffected(t, s.db.Find(&[]Post{}, "title = ?", "ann"), 1)
			check(t, s.db.Exec("UPDATE posts SET title = ? WHERE id = 2", other).Error)
			check(t, s.db.Exec("UPDATE posts SET title = ? WHERE id = 2", "007").Error)
			s.wantColumn(t, "SELECT title FROM posts_2", "007")
		}
	})
}
