package limits_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestReadingStopsAtALimit(t *testing.T) { testdb.Each(t, readingStopsAtALimit) }

func readingStopsAtALimit(t *testing.T, d *testdb.Database) {
	const size = 30 << 20
	db := open(t, d, shard.Config{})
	pool, err := db.DB()
	must(t, err)
	for _, c := range []struct {
		name string
		sql  func() string
		most uint64 // MiB: the tokens up to the limit, and no more
	}{
		{"nested parentheses", func() string { return countWhere + nested(size/2, "(", "1") }, 4},
		{"a list", func() string { return countWhere + "id IN (1" + strings.Repeat(",1", size/2) + ")" }, 100},
		{"parentheses before the table", func() string { return "SELECT " + nested(size/8, "(", "1") + " FROM users" }, 32},
	} {
		sql := c.sql()
		spent := measure(func() { _, err = pool.Exec(sql) })
		if t.Logf("%s: %v", c.name, spent); !errors.Is(err, shard.ErrUnsupported) || spent.bytes > c.most<<20 {
			t.Errorf("%s: %.200v, after allocating %d MiB", c.name, err, spent.bytes>>20)
		}
	}

	// The limits are the planner's, so they leave a plain table alone.
	var n int
	must(t, pool.QueryRow("SELECT COUNT(*) + 1 AS users FROM countries WHERE "+nested(300, "(", "id > 0")+" ORDER BY users").Scan(&n))
	if n != 1 {
		t.Errorf("got %d, want 1", n)
	}
}
