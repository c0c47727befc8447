package limits_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

const countWhere = "SELECT COUNT(*) FROM users WHERE "

func nested(depth int, open, core string) string {
	return strings.Repeat(open, depth) + core + strings.Repeat(")", depth)
}

// series joins a format filled with 1 to n.
func series(n int, format, separator string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(items, separator)
}

func TestLargeStatementsAreAnswered(t *testing.T) {
	cases := []struct {
		name, sql string
		want      int
	}{
		{"256 parentheses", "SELECT COUNT(*) FROM users WHERE " + nested(256, "(", "id < 8"), 7},
		{"30 subqueries by key", countWhere + nested(30, "id IN (SELECT user_id FROM orders WHERE user_", "id < 8"), 7},
		{"12 derived tables", "SELECT COUNT(*) FROM " + strings.Repeat("(SELECT * FROM ", 12) + "users" + strings.Repeat(") t", 12), 100},
		{"5 subqueries across shards", countWhere + nested(5, "score IN (SELECT score FROM users WHERE age >= 0 AND ", "id = 1"), 1},
		{"100,000 keys", countWhere + "id IN (" + series(100_000, "%d", ",") + ")", 100},
		{"10,000 other values", countWhere + "email IN (" + series(10_000, "'u%d'", ",") + ")", 100},
		{"2,000 alternatives", countWhere + series(2_000, "id = %d", " OR "), 100},
		{"200 unions", "SELECT COUNT(*) FROM (" + series(200, "SELECT id FROM users WHERE id = %d", " UNION ") + ") t", 100},
		{"a string of 2 MiB", countWhere + "id = 3 AND email <> '" + strings.Repeat("x", 2<<20) + "'", 1},
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		db := open(t, d, shard.Config{})
		fill(t, d, 100)
		for _, c := range cases {
			var got int
			if err := db.Raw(c.sql).Scan(&got).Error; err != nil || got != c.want {
				t.Errorf("%s: %d, %.200v; want %d", c.name, got, err, c.want)
			}
		}
	})
}

// A refusal is quick in that the server is sent nothing. TestSoakRefusalTimes measures it.
var pastLimits = []struct {
	limit string
	sql   func() string
}{
	{"32 MiB", func() string { return countWhere + "email = '" + strings.Repeat("x", 32<<20) + "'" }},
	{"256", func() string { return countWhere + nested(257, "(", "id = 1") }},
	{"1000000 items", func() string { return countWhere + "id IN (1" + strings.Repeat(",1", 1_000_000) + ")" }},
	{"200000 tokens", func() string { return countWhere + strings.Repeat("NOT ", 200_001) + "id" }},
	{"64 MiB", func() string { return countWhere + "email = '" + strings.Repeat("x", 5<<20) + "'" }},
}

func TestRefusalsPastTheLimits(t *testing.T) { testdb.Each(t, refusalsPastTheLimits) }

func refusalsPastTheLimits(t *testing.T, d *testdb.Database) {
	counter := &sendCounter{Interface: logger.Discard}
	db := open(t, d, shard.Config{}).Session(&gorm.Session{Logger: counter})
	for _, c := range pastLimits {
		if err := db.Exec(c.sql()).Error; !errors.Is(err, shard.ErrUnsupported) || !strings.Contains(err.Error(), "limit of "+c.limit) || counter.sent > 0 {
			t.Errorf("past the limit of %s: %.200v, after %d statements", c.limit, err, counter.sent)
		}
	}
	if must(t, db.Exec(countWhere+"id = 1").Error); counter.sent != 1 {
		t.Errorf("%d statements were counted for one read", counter.sent)
	}
}

func TestSoakRefusalTimes(t *testing.T) {
	soak(t)
	db := open(t, testdb.New(t, testdb.Kinds()[0]), shard.Config{})
	pool, err := db.DB()
	must(t, err)
	for _, c := range pastLimits {
		sql := c.sql()
		t.Logf("past the limit of %s: %v", c.limit, measure(func() {
			if _, err := pool.Exec(sql); !errors.Is(err, shard.ErrUnsupported) {
				t.Errorf("%.200v, want ErrUnsupported", err)
			}
		}).time)
	}
}

func TestSoakHeldRows(t *testing.T) {
	soak(t)
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := open(t, d, shard.Config{})
		fill(t, d, 1001)
		err := db.Exec("INSERT INTO users (age) SELECT 77 FROM numbers a, numbers b").Error
		if !errors.Is(err, shard.ErrUnsupported) || !strings.Contains(err.Error(), "limit of 1000000") || stored(t, d, "age = 77") != 0 {
			t.Errorf("%v, and %d rows stored", err, stored(t, d, "age = 77"))
		}
	})
}
