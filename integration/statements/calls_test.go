package statements_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/shard"
)

func TestSeededRand(t *testing.T) {
	eachTwin(t, []shard.Table{userTable, plainTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 12)
		for _, statement := range []string{
			"SELECT id, RAND(3) FROM users",
			"SELECT id FROM users WHERE id IN (1, 2) ORDER BY RAND(1 + 2)",
			"SELECT COUNT(*) FROM users WHERE RAND(3) < 0.5",
			"SELECT * FROM (SELECT RAND(3) FROM users) AS d",
			"UPDATE users SET n = RAND(3) * 100",
			"DELETE FROM users ORDER BY RAND(3) LIMIT 2",
			"INSERT INTO users (n) SELECT RAND(3) * 100 FROM users",
		} {
			w.refused(t, "RAND(seed)", statement)
		}
		w.refused(t, "RAND(seed)", "SELECT id FROM users ORDER BY RAND(?)", 3)
		w.refused(t, "one row per statement", "INSERT INTO users (id) VALUES (1), (2) ON DUPLICATE KEY UPDATE n = RAND(3) * 100")

		w.same(t, "SELECT id, RAND(3) FROM users WHERE id IN (1, 5, 9) ORDER BY id")
		w.same(t, "SELECT id FROM users ORDER BY RAND(CRC32(CONCAT(id, ?)))", 3)
		w.exec(t, "UPDATE users SET n = RAND(id) * 100")
		w.exec(t, "INSERT INTO users (id, n) VALUES (21, RAND(3) * 100), (22, RAND(3) * 100)")
		w.sameStored(t, "users", "id, n")
	})
}

func TestChangingValueOfACTEIsComputedOnce(t *testing.T) {
	eachTwin(t, []shard.Table{userTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 12)
		const with = "WITH c AS (SELECT UUID() AS u) "
		for _, query := range []string{
			with + "SELECT COUNT(DISTINCT u) FROM users, c",
			with + "SELECT COUNT(DISTINCT (SELECT u FROM c)) FROM users",
			with + ", d AS (SELECT u FROM c) SELECT COUNT(DISTINCT u) FROM users JOIN d",
			"WITH c AS (SELECT RAND() AS u LIMIT 1) SELECT COUNT(DISTINCT u) FROM users, c",
			"SELECT COUNT(DISTINCT u) FROM users, (SELECT UUID() AS u) AS c",
		} {
			w.same(t, query)
		}
		w.same(t, "WITH c AS (SELECT UUID() AS u FROM users) SELECT COUNT(DISTINCT u) FROM c")

		w.refused(t, "computed once", "UPDATE users SET name = (SELECT u FROM (SELECT UUID() AS u) AS d)")
		w.refused(t, "computed once", "UPDATE users SET name = (SELECT UUID())")
		w.refused(t, "computed once", with+"UPDATE users SET name = (SELECT u FROM c)")
		w.sameStored(t, "users", "*")
		w.exec(t, "UPDATE users SET name = UUID()")
		w.same(t, "SELECT COUNT(DISTINCT name) FROM users")
	})
}

// defineEverywhere runs DDL past the plugin, in every database of both sides.
func (w twin) defineEverywhere(t *testing.T, statements ...string) {
	t.Helper()
	for _, db := range append([]*sql.DB{w.plainDirect}, w.direct...) {
		for _, statement := range statements {
			_, err := db.Exec(statement)
			check(t, err)
		}
	}
}

func TestStoredFunctionsAndSequencesKeepTheirOrder(t *testing.T) {
	eachTwin(t, []shard.Table{userTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 9)
		w.defineEverywhere(t, "CREATE TABLE counter (n INT)", "INSERT INTO counter VALUES (0)",
			"CREATE FUNCTION draw() RETURNS INT DETERMINISTIC BEGIN UPDATE counter SET n = n + 1; RETURN (SELECT n FROM counter); END",
			"CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n")
		w.exec(t, "UPDATE users SET n = twice(n)")
		w.exec(t, "UPDATE users SET n = twice(n) ORDER BY name DESC LIMIT 5")
		w.exec(t, "UPDATE users SET n = twice(n) WHERE n < 0 ORDER BY id")
		w.exec(t, "INSERT INTO users (id, n) VALUES (11, twice(1)), (12, twice(2))")
		w.same(t, "SELECT id, twice(n) FROM users WHERE twice(id) > 4 ORDER BY id")
		w.same(t, "SELECT SUM(d) FROM (SELECT twice(n) AS d FROM users) AS doubled")
		w.same(t, "SELECT * FROM (SELECT id, twice(n + ?) FROM users) AS doubled ORDER BY id", 1)
		w.same(t, "SELECT COUNT(*) FROM users u WHERE EXISTS (SELECT 1 FROM users v WHERE v.id = u.id AND twice(v.n) > 90)")
		w.refused(t, "computed once", "UPDATE users SET n = (SELECT u FROM (SELECT draw() AS u LIMIT 1) AS d)")
		const once = "SELECT COUNT(DISTINCT u) FROM users, (SELECT draw() AS u LIMIT 1) AS d"
		if !w.oneServer() { // each server has a counter of its own
			w.same(t, once)
			w.sameStored(t, "users", "id, n")
			return
		}
		w.exec(t, "UPDATE users SET n = draw() ORDER BY id")
		w.sameStored(t, "users", "id, n")
		w.exec(t, "UPDATE users SET n = draw() ORDER BY id % 2, id DESC LIMIT 8")
		w.sameStored(t, "users", "id, n")
		w.same(t, once)
		w.same(t, "SELECT n FROM counter")
		if w.kind != devserver.MariaDB {
			return
		}
		w.defineEverywhere(t, "CREATE SEQUENCE numbers")
		for _, next := range []string{"NEXTVAL(numbers)", "NEXT VALUE FOR numbers"} {
			w.exec(t, "UPDATE users SET n = "+next+" ORDER BY id DESC")
			w.exec(t, "REPLACE INTO users (id, n) VALUES (13, "+next+")")
			w.refused(t, "sequence", "SELECT id, "+next+" FROM users ORDER BY id")
			w.refused(t, "sequence", "INSERT INTO users (n) SELECT "+next+" FROM users ORDER BY id")
			w.refused(t, "one row per statement", "INSERT INTO users (id, n) VALUES (23, "+next+"), (22, "+next+")")
			w.sameStored(t, "users", "id, n")
		}
	})
}

const lastID = "SELECT LAST_INSERT_ID()"

func TestLastInsertIDOfAnUpdate(t *testing.T) {
	eachTwin(t, []shard.Table{userTable, plainTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 10)
		const bump = "UPDATE users SET n = LAST_INSERT_ID(n + 1)"
		for _, statement := range []string{
			bump + " WHERE id = 1",
			bump + " WHERE id = 2",
			bump + " WHERE name = 'user5'",
			bump + " WHERE name = 'nobody'",
			bump,
			bump + " ORDER BY n DESC",
			bump + " ORDER BY n DESC LIMIT 3",
			"UPDATE users SET n = LAST_INSERT_ID(0) WHERE id = 3",
			"UPDATE users SET n = LAST_INSERT_ID(n) ORDER BY n DESC",
			"INSERT INTO users (name) VALUES ('new')",
			"UPDATE users SET n = LAST_INSERT_ID(LAST_INSERT_ID() + 1) WHERE id = 7",
			"INSERT INTO plains (n) VALUES (5)",
			"UPDATE users SET n = LAST_INSERT_ID() WHERE id IN (8, 9)",
			"INSERT INTO users (name) VALUES ('newer')",
			"UPDATE plains SET n = LAST_INSERT_ID(n + 1)",
			"SELECT LAST_INSERT_ID(n) FROM users WHERE id = 5",
		} {
			w.exec(t, statement)
			if w.same(t, lastID); t.Failed() {
				t.Fatalf("after %s", statement)
			}
		}
		check(t, w.plain.Raw(bump+" WHERE id = 1").Scan(&[]int{}).Error)
		check(t, w.sharded.Raw(bump+" WHERE id = 1").Scan(&[]int{}).Error)
		w.same(t, lastID)

		w.refused(t, "LAST_INSERT_ID", "UPDATE users SET n = LAST_INSERT_ID(LAST_INSERT_ID() + 1) ORDER BY name")
		w.refused(t, "LAST_INSERT_ID", "UPDATE users SET n = 0 WHERE LAST_INSERT_ID(id) LIMIT 1")
		w.refused(t, "LAST_INSERT_ID", "SELECT LAST_INSERT_ID(n) FROM users ORDER BY id LIMIT 1")
		w.sameStored(t, "users", "id, name, n")
	})
}

func TestLastInsertIDOfAnUpsert(t *testing.T) {
	type Counter struct {
		ID   int64
		Name string `gorm:"size:20;uniqueIndex"`
		N    int64
	}
	eachTwin(t, []shard.Table{userTable, {Model: &Counter{}}}, func(t *testing.T, w twin) {
		for _, table := range []string{"users", "counters"} {
			w.exec(t, "INSERT INTO "+table+" (id, name, n) VALUES (1, 'a', 10), (2, 'b', 20), (3, 'c', 1)")
			const bump = " ON DUPLICATE KEY UPDATE n = LAST_INSERT_ID(n + 1)"
			statements := []string{
				"INSERT INTO %s (id, name) VALUES (1, 'a')" + bump,
				"INSERT INTO %s (id, name) VALUES (3, 'c') ON DUPLICATE KEY UPDATE n = LAST_INSERT_ID(n - 1)",
				"INSERT INTO %s (id, name) VALUES (2, 'b'), (1, 'a')" + bump,
				"INSERT INTO %s (id, name) VALUES (1, 'a'), (2, 'b')" + bump,
				"INSERT INTO %s (id, name, n) VALUES (5, 'e', 0)" + bump,
				"INSERT INTO %s (id, name, n) VALUES (7, 'g', LAST_INSERT_ID(77)), (6, 'f', LAST_INSERT_ID(66))",
				"INSERT INTO %s (name, n) VALUES ('h', LAST_INSERT_ID(88))",
			}
			if table == "counters" {
				statements = append(statements, "INSERT INTO %s (name) VALUES ('a')"+bump, "INSERT INTO %s (name) VALUES ('b')"+bump,
					"UPDATE %s SET n = LAST_INSERT_ID(n + 1) WHERE name = 'a'", "UPDATE %s SET name = 'z', n = LAST_INSERT_ID(n + 1) WHERE id = 1")
			}
			for _, statement := range statements {
				w.exec(t, fmt.Sprintf(statement, table))
				if w.same(t, lastID); t.Failed() {
					t.Fatalf("after %s", fmt.Sprintf(statement, table))
				}
			}
			w.sameStored(t, table, "id, name, n")
		}
	})
}
