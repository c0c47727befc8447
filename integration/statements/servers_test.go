package statements_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestTimeLimitHintReachesEveryServer(t *testing.T) {
	eachTwin(t, []shard.Table{userTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 8)
		const hint, slow = "SELECT /*+ MAX_EXECUTION_TIME(100) */ ", " FROM users WHERE SLEEP(id * 0 + 20) = 0"
		w.same(t, "SELECT /*+ MAX_EXECUTION_TIME(60000) */ id, name FROM users ORDER BY n + 1")
		if w.kind != devserver.MySQL {
			return // MariaDB 10 has no such hint
		}
		for _, query := range []string{
			hint + "*" + slow,
			hint + "*" + slow + " ORDER BY n + 1",
			hint + "COUNT(*)" + slow,
			hint + "id FROM users WHERE id = 4 UNION ALL SELECT id" + slow,
			hint + "* FROM (SELECT DISTINCT n" + slow + ") AS d",
			"WITH c AS (SELECT DISTINCT n" + slow + ") " + hint + "* FROM c",
		} {
			w.fails(t, 3024, query)
		}
	})
}

func TestMisspeltNameGivesTheServersError(t *testing.T) {
	eachTwin(t, []shard.Table{userTable, plainTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 8)
		for _, statement := range []string{
			"SELECT nope FROM users",
			"SELECT * FROM users WHERE nope = 1",
			"SELECT * FROM users WHERE users.nope = 1 AND id IN (1, 2)",
			"SELECT * FROM users WHERE nope.id = 1",
			"SELECT id FROM users ORDER BY nope LIMIT 1",
			"SELECT id FROM users ORDER BY 9",
			"SELECT COUNT(*) FROM users GROUP BY nope",
			"SELECT * FROM (SELECT nope FROM users) AS d",
			"SELECT * FROM users a JOIN users b ON a.id = b.id WHERE b.nope = 1",
			"SELECT id FROM users UNION SELECT nope FROM users",
			"UPDATE users SET n = 1 WHERE nope = 1",
			"UPDATE users SET n = 1 WHERE nope = 1 LIMIT 1",
			"UPDATE users JOIN plains ON plains.n = users.n SET nope = 1",
			"UPDATE users SET n = 1 ORDER BY nope LIMIT 1",
			"UPDATE users SET n = nope LIMIT 1",
			"UPDATE users SET nope = 1 LIMIT 1",
			"DELETE FROM users WHERE users.nope = 1 LIMIT 1",
			"DELETE FROM users ORDER BY nope LIMIT 1",
			"INSERT INTO users (name) SELECT nope FROM users",
			"INSERT INTO plains (n) SELECT nope FROM users",
		} {
			w.fails(t, 1054, statement)
		}
		w.fails(t, 1051, "SELECT nope.* FROM users")
		w.sameStored(t, "users", "*")

		// A column that another program has just added is not misspelt.
		_, err := w.plainDirect.Exec("ALTER TABLE users ADD fresh INT DEFAULT 7")
		check(t, err)
		for i := range shards {
			_, err := w.direct[i%len(w.direct)].Exec(fmt.Sprintf("ALTER TABLE users_%d ADD fresh INT DEFAULT 7", i))
			check(t, err)
		}
		w.same(t, "SELECT SUM(fresh) FROM users")
	})
}

func TestJoinWiderThanATableMayBe(t *testing.T) {
	type Wide struct{ ID int64 }
	// The first is past the server's 65,535 bytes in a row, the second past InnoDB's half page, the third past its 1,017 columns.
	for columnType, columns := range map[string]int{"VARCHAR(255)": 35, "BINARY(200)": 35, "VARCHAR(2)": 520} {
		t.Run(columnType, func(t *testing.T) {
			for _, kind := range testdb.Kinds() {
				w := newTwin(t, kind, []string{"main", "second"}, []shard.Table{{Model: &Wide{}}})
				var added, values []string
				for i := range columns {
					added, values = append(added, fmt.Sprintf("ADD c%d %s", i, columnType)), append(values, fmt.Sprintf("c%d = CONCAT(id %% 7, %d)", i, i%10))
				}
				alter := " " + strings.Join(added, ",") + ", ADD at DATETIME DEFAULT '2024-01-01'"
				_, err := w.plainDirect.Exec("ALTER TABLE wides" + alter)
				check(t, err)
				for i := range shards {
					_, err := w.direct[i%2].Exec(fmt.Sprint("ALTER TABLE wides_", i, alter))
					check(t, err)
				}
				w.exec(t, "INSERT INTO wides (id) VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9)")
				w.exec(t, "UPDATE wides SET "+strings.Join(values, ","))
				w.same(t, "SELECT DISTINCT a.*, b.* FROM wides a JOIN wides b ON a.id = b.id ORDER BY b.c1 DESC, a.id")
			}
		})
	}
}

func TestMemoryGrowsWithTheArmsOfAUnion(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			memoryOfUnions(t, newTwin(t, kind, []string{"main", "second"}, []shard.Table{userTable}))
		})
	}
}

func memoryOfUnions(t *testing.T, w twin) {
	w.seedUsers(t, 8)
	union := func(arms int) string {
		texts := make([]string, arms)
		for i := range texts {
			texts[i] = fmt.Sprintf("SELECT id, name FROM users WHERE id = %d", i)
		}
		return strings.Join(texts, " UNION ALL ")
	}
	w.same(t, union(40))
	allocated := func(arms int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := shard.Explain(w.sharded, func(tx *gorm.DB) *gorm.DB { return tx.Raw(union(arms)).Find(&[]User{}) })
		check(t, err)
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if few, many := allocated(800), allocated(3200); many > 6*few {
		t.Errorf("800 arms took %d bytes, and four times as many took %d", few, many)
	}
}

func TestBlockThatReadsACTEStaysWithIt(t *testing.T) {
	eachTwin(t, []shard.Table{userTable}, func(t *testing.T, w twin) {
		w.seedUsers(t, 8)
		w.same(t, "WITH c AS (SELECT id, n FROM users) SELECT SUM(n) FROM c")
		w.same(t, "SELECT SUM(n) FROM users WHERE n IN (WITH c AS (SELECT 10 AS n UNION SELECT 20) SELECT n FROM c)")
		w.same(t, "WITH c AS (SELECT 10 AS n UNION SELECT 30) SELECT SUM(n) FROM users WHERE id IN (1, 3) AND n IN (SELECT n FROM c)")
	})
}

func TestDeepSubqueriesAreAnsweredOrRefused(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			w := newTwin(t, kind, []string{"main"}, []shard.Table{{Model: &User{}, Shards: 2}})
			w.seedUsers(t, 200)
			const count = "SELECT COUNT(*) FROM users"
			for _, depth := range []int{9, 16} {
				for _, filter := range []string{"TRUE", "n > 1000"} {
					query := count + strings.Repeat(" WHERE "+filter+" AND n IN (SELECT n FROM users", depth) + " WHERE " + filter + strings.Repeat(")", depth)
					w.same(t, query)
					explained, err := shard.Explain(w.sharded, func(tx *gorm.DB) *gorm.DB { return tx.Raw(query).Scan(new(int)) })
					check(t, err)
					if reads := strings.Count(explained.Statements[0].SQL, "users_0"); reads > 3*depth {
						t.Errorf("%d levels read one shard %d times", depth, reads)
					}
				}
			}

			joins, outerJoins, exists := count+" u0", count+" u0", count+" u0 WHERE TRUE"
			for i := range 10 {
				joins += fmt.Sprintf(" JOIN users u%d ON u%[1]d.n = u%d.n", i+1, i)
				outerJoins += fmt.Sprintf(" LEFT JOIN users u%d ON u%[1]d.n = u%d.n", i+1, i)
				exists += fmt.Sprintf(" AND EXISTS (SELECT 1 FROM users u%d WHERE u%[1]d.n = u%d.n", i+1, i)
			}
			w.same(t, outerJoins)
			w.same(t, strings.ReplaceAll(joins, ".n", ".id"))
			w.refused(t, "limit of 8", joins)
			w.refused(t, "limit of 8", exists+strings.Repeat(")", 10))
			w.refused(t, "limit of 8", count+" WHERE TRUE"+strings.Repeat(" AND n IN (SELECT n FROM users)", 10))
		})
	}
}

func TestEveryCharacterSetCanBeNamed(t *testing.T) {
	eachTwin(t, []shard.Table{userTable}, func(t *testing.T, w twin) {
		w.exec(t, "INSERT INTO users (id, name, n) VALUES (1, 'a', 1), (2, 'b', 2), (3, _cp1251 X'E6', 3), (4, _utf16 X'0034', 4)")
		for _, value := range []string{
			"_cp1251'a'", "_cp1251 0xE6", "_utf16 x'0061'", "_UCS2 X'0061'", "_gbk'a'", `_sjis "a"`, "_koi8r b'01100001'", "_utf32 0x61",
			"CAST('a' AS CHAR CHARACTER SET koi8r)", "CAST('a' AS CHAR(1) CHARSET 'cp1251')", "CONVERT('a', CHAR CHAR SET `greek`)", "CONVERT('a' USING 'cp1251')",
		} {
			w.same(t, "SELECT id, HEX("+value+") FROM users WHERE name = CONVERT("+value+" USING utf8mb4) ORDER BY id")
		}
		// These bytes are the digit 2 in another character set, and must not pick a shard as if they were UTF-8.
		w.same(t, "SELECT id FROM users WHERE id = _utf16 X'0032'")
		w.same(t, "SELECT id FROM users WHERE id = _ucs2'\\02'")
		w.same(t, "SELECT _n FROM (SELECT n AS _n, name AS charset FROM users) AS d WHERE charset LIKE '_' ORDER BY 1")
		w.sameStored(t, "users", "id, HEX(name)")
	})
}

func TestMergeOfDatesThatCannotBeNullOrZero(t *testing.T) {
	type Visit struct {
		ID   int64
		Day  string `gorm:"type:date;not null"`
		Came string `gorm:"type:datetime;not null"`
		Left string `gorm:"type:timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP"`
	}
	eachTwin(t, []shard.Table{{Model: &Visit{}}}, func(t *testing.T, w twin) {
		w.exec(t, "INSERT INTO visits VALUES (1, '2024-01-02', '2024-01-02', '2024-01-03'), (2, '2024-01-01', '2024-01-01', '2024-01-04')")
		for _, mode := range []string{"TRADITIONAL", "NO_ZERO_DATE", ""} {
			w.exec(t, "SET sql_mode = ?", mode)
			w.same(t, "SELECT DISTINCT day, came, `left` FROM visits WHERE id > ? ORDER BY day + 1", 0)
		}
	})
}
