package limits_test

import (
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

const tableRows = 48_000

// One table answers each of these from an index.
var indexed = []string{
	"SELECT * FROM users WHERE id IN (5, 6, 700)",
	"SELECT * FROM users WHERE email = 'u77'",
	"SELECT * FROM users WHERE email = 'u77' OR score = 9",
	"SELECT * FROM users WHERE email = 'u77' FOR UPDATE",
	"SELECT * FROM users FORCE INDEX (idx_users_score) WHERE score BETWEEN 10 AND 30",
	"SELECT * FROM users LIMIT 10",
	"SELECT * FROM users ORDER BY id DESC LIMIT 1",
	"SELECT * FROM users ORDER BY score DESC LIMIT 5 OFFSET 5",
	"SELECT * FROM users WHERE score > 9000 ORDER BY score, id LIMIT 10",
	"SELECT DISTINCT score FROM users ORDER BY score LIMIT 10",
	"SELECT age, COUNT(*), AVG(score) FROM users WHERE country_id = 3 GROUP BY age",
	"SELECT COUNT(DISTINCT age) FROM users WHERE country_id = 3",
	"SELECT id, RANK() OVER (ORDER BY score) FROM users WHERE country_id = 3",
	"SELECT * FROM users u JOIN orders o ON o.user_id = u.id WHERE u.email = 'u77'",
	"SELECT * FROM orders o LEFT JOIN users u ON u.id = o.user_id ORDER BY o.total LIMIT 10",
	"SELECT * FROM users u JOIN countries c ON c.id = u.country_id WHERE c.name = 'c3'",
	"SELECT * FROM countries c LEFT JOIN users u ON u.country_id = c.id WHERE c.name = 'c3'",
	"SELECT * FROM users u JOIN orders o ON o.buyer_id = u.id WHERE u.email = 'u77'",
	"SELECT * FROM users u LEFT JOIN users m ON m.id = u.manager_id WHERE u.id = 77",
	"SELECT * FROM users u LEFT JOIN users m ON m.id = u.manager_id ORDER BY u.id LIMIT 3",
	"SELECT * FROM users u LEFT JOIN users m ON m.id = u.manager_id LEFT JOIN users t ON t.id = m.manager_id WHERE u.id = 77",
	"SELECT * FROM users u LEFT JOIN users m ON m.id = u.manager_id LEFT JOIN orders o ON o.user_id = m.id WHERE u.id = 77",
	"SELECT * FROM users WHERE id IN (SELECT user_id FROM orders WHERE total = 5)",
	"SELECT * FROM users WHERE id IN (SELECT buyer_id FROM orders WHERE total = 5)",
	"SELECT * FROM users WHERE country_id IN (SELECT id FROM countries WHERE name = 'c3')",
	"SELECT * FROM users u WHERE email = 'u77' AND EXISTS (SELECT 1 FROM orders o WHERE o.user_id = u.id)",
	"SELECT * FROM users u WHERE email = 'u77' AND EXISTS (SELECT 1 FROM orders o WHERE o.buyer_id = u.id)",
	"SELECT id, (SELECT COUNT(*) FROM orders o WHERE o.user_id = u.id) FROM users u ORDER BY score LIMIT 5",
	"SELECT name, (SELECT COUNT(*) FROM users u WHERE u.country_id = c.id) FROM countries c WHERE c.id = 3",
	"SELECT EXISTS (SELECT 1 FROM users WHERE score > 5)",
	"SELECT * FROM (SELECT * FROM users ORDER BY score LIMIT 5) t ORDER BY email",
	"WITH t AS (SELECT * FROM users WHERE country_id = 3) SELECT age, COUNT(*) FROM t GROUP BY age",
	"SELECT id FROM users WHERE email = 'u77' UNION SELECT user_id FROM orders WHERE total = 5",
	"UPDATE users SET age = 1 WHERE email = 'u77'",
	"UPDATE users SET age = 2 ORDER BY score LIMIT 5",
	"UPDATE users u JOIN orders o ON o.user_id = u.id SET u.age = 3 WHERE o.total = 5",
	"UPDATE users u JOIN orders o ON o.buyer_id = u.id SET u.age = 3 WHERE o.total = 5",
	"DELETE FROM orders WHERE total > 100 ORDER BY total LIMIT 2",
	"INSERT INTO orders (user_id, total) SELECT id, 1 FROM users WHERE email = 'u77'",
}

// These stay indexed too, though Explain, which knows nothing of indexes, cannot tell.
var indexedByTheServer = []string{
	"SELECT MIN(score), MAX(score) FROM users",
	"SELECT * FROM (SELECT * FROM users) t WHERE email = 'u77'",
	"WITH t AS (SELECT * FROM users WHERE country_id = 3) SELECT * FROM t JOIN orders o ON o.user_id = t.id",
}

// These read a whole table, with the one that Explain must name.
var scanning = []struct{ sql, table string }{
	{"SELECT * FROM users", "users"},
	{"SELECT COUNT(*), SUM(total) FROM orders", "orders"},
	{"UPDATE users SET age = age", "users"},
	{"SELECT * FROM users WHERE email = 'u77' AND id IN (SELECT buyer_id FROM orders)", "orders"},
	{"SELECT country_id, COUNT(*) FROM users GROUP BY country_id ORDER BY country_id LIMIT 3", "users"},
	{"SELECT * FROM users WHERE score = (SELECT MAX(score) FROM users)", "users"},
	{"WITH RECURSIVE up (id, n) AS (SELECT manager_id, 0 FROM users WHERE id = 77 UNION ALL SELECT manager_id, n + 1 FROM up JOIN users USING (id) WHERE n < 3) SELECT * FROM up", "users"},
	{"UPDATE users u JOIN orders o ON o.buyer_id = u.id SET u.age = 4 WHERE u.email = 'u77'", "orders"},
}

// The branches reduce these to a few rows before the union.
var aggregating = []string{
	"SELECT COUNT(*), SUM(score), AVG(age), MAX(email) FROM users",
	"SELECT age, COUNT(*), AVG(score) FROM users GROUP BY age HAVING SUM(score) > 5 ORDER BY 2",
	"SELECT DISTINCT age FROM users",
	"SELECT COUNT(DISTINCT age) FROM users",
	"SELECT u.age, SUM(o.total) FROM users u JOIN orders o ON o.user_id = u.id GROUP BY u.age",
	"SELECT * FROM users ORDER BY age, email LIMIT 10",
}

func TestRowsRead(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		db := open(t, d, shard.Config{})
		fill(t, d, tableRows)
		scans := func(sql string) []string {
			e, err := shard.Explain(db, func(tx *gorm.DB) *gorm.DB { return tx.Exec(sql) })
			must(t, err)
			return e.Scans
		}
		for i, sql := range slices.Concat(indexed, indexedByTheServer) {
			if n := reads(t, db, sql); n > tableRows/4 {
				t.Errorf("%s\nread %d rows of %d", sql, n, tableRows)
			}
			if named := scans(sql); i < len(indexed) && len(named) > 0 {
				t.Errorf("%s\nExplain says that it scans %v", sql, named)
			}
		}
		for _, c := range scanning {
			if n, named := reads(t, db, c.sql), scans(c.sql); n < tableRows || !slices.Contains(named, c.table) {
				t.Errorf("%s\nread %d rows, and Explain says that it scans %v", c.sql, n, named)
			}
		}
		// MySQL 8.0 hides the reads of a lone COUNT(*) from its counters, so only Explain is asked.
		if named := scans("SELECT COUNT(*) FROM orders"); !slices.Contains(named, "orders") {
			t.Errorf("Explain says that a COUNT(*) of orders scans %v", named)
		}
		// Each row is read once from each table, and not again from a union.
		for _, sql := range aggregating {
			if n, once := reads(t, db, sql), tableRows*(1+strings.Count(sql, "JOIN")); n > once+tableRows/4 {
				t.Errorf("%s\nread %d rows, where its tables have %d", sql, n, once)
			}
		}
	})
}

// reads counts the rows and index entries that the server reads for a statement,
// apart from the lookups of a group's row in a temporary table.
func reads(t *testing.T, db *gorm.DB, sql string) int {
	t.Helper()
	count := func() int { return counters(t, db, "Handler_read%") - counters(t, db, "Handler%update") }
	before := count()
	must(t, db.Exec(sql).Error)
	return count() - before
}
