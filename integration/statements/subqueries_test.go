package statements_test

import (
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard"
)

// MySQL can drop the conditions of an IN subquery that reads one derived table, which is what several shards become.
func TestAnInSubqueryKeepsItsConditions(t *testing.T) {
	eachTwin(t, []shard.Table{userTable, plainTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 8)
		w.exec(t, "UPDATE users SET n = 10 WHERE id = 6")
		w.exec(t, "INSERT INTO plains (id, n) VALUES (1, 10), (2, 20), (3, 40), (4, 99)")
		for _, test := range []string{
			"a.n IN (SELECT b.n FROM users b WHERE b.id <> a.id)",
			"a.n = ANY (SELECT n FROM users WHERE users.id <> a.id)",
			"a.n IN ((SELECT b.n FROM users b WHERE b.id > a.id))",
			"a.n IN (SELECT b.n FROM plains b WHERE b.id <> a.id)",
			"a.n IN (SELECT b.n FROM (SELECT id, n FROM users) b WHERE b.id <> a.id)",
			"a.n IN (WITH b AS (SELECT id, n FROM users) SELECT n FROM b WHERE b.id <> a.id)",
			"a.n IN (SELECT * FROM (SELECT n FROM users) b WHERE b.n <> a.id * 10)",
			"(a.id, a.n) IN (SELECT * FROM plains WHERE plains.n <> a.id * 20)",
			"(a.n, a.id) IN (SELECT n, id % 4 FROM users)",
			"(a.n, a.id) IN (SELECT n, COUNT(*) FROM users GROUP BY n)",
			"a.n + 1 IN (SELECT n + 1 FROM users WHERE id IN (1, 3))",
			"a.id IN (SELECT j.n > 20 FROM plains i LEFT JOIN users j ON j.id = i.id + 0)",
			"a.id IN (SELECT id + 3 FROM plains)",
			"(a.id > 2) IN (SELECT id > 9 FROM plains)",
		} {
			for _, query := range []string{
				"SELECT a.id FROM users a WHERE # ORDER BY a.id",
				"SELECT a.id FROM users a WHERE NOT (#) ORDER BY a.id",
				"SELECT a.id FROM users a WHERE a.id = 7 OR # ORDER BY a.id",
				"SELECT a.id, (#) + 0 AS found FROM users a ORDER BY a.id",
			} {
				w.same(t, strings.Replace(query, "#", test, 1))
			}
		}
		w.exec(t, "UPDATE plains p SET p.id = p.id + 10 WHERE p.n NOT IN (SELECT u.n FROM users u WHERE u.id <> p.id) AND p.id > 3")
		w.exec(t, "DELETE FROM users WHERE id = 0 OR n IN (SELECT p.n FROM plains p WHERE p.id <> users.id)")
		w.exec(t, "DELETE FROM plains WHERE id = 0 OR n IN (SELECT u.n FROM users u WHERE u.id <> plains.id)")
		w.exec(t, "UPDATE plains p SET p.n = p.n + 1 WHERE p.n NOT IN (SELECT u.n FROM users u WHERE u.id <> p.id)")
		w.sameStored(t, "users", "id, n")
		w.same(t, "SELECT id, n FROM plains ORDER BY id")
	})
}

func TestEachBranchOfAnInSubqueryKeepsItsCollation(t *testing.T) {
	eachTwin(t, []shard.Table{userTable, plainTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 8)
		w.exec(t, "INSERT INTO plains (id, n) VALUES (1, 10), (2, 20)")
		w.same(t, "SELECT id FROM plains WHERE (n, CONCAT('USER', id)) IN (SELECT n, name FROM users UNION ALL SELECT id, name COLLATE utf8mb4_bin FROM users) ORDER BY id")
	})
}

func TestAQuotientFromASubqueryKeepsItsHiddenDigits(t *testing.T) {
	eachTwin(t, []shard.Table{userTable, plainTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 8)
		w.exec(t, "INSERT INTO plains (id, n) VALUES (1, 10), (7, 70)")
		for _, where := range []string{"id = 7", "id = 4", "name = 'user7'"} {
			w.same(t, "SELECT 3000 * (SELECT n / 3 FROM users WHERE "+where+") AS product FROM plains")
			w.same(t, "SELECT id FROM plains WHERE n / 3 = (SELECT n / 3 FROM users WHERE "+where+")")
		}
	})
}
