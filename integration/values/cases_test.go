package values_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// eachPlacement runs a test on each kind of server, with the shards on one server and on two.
func eachPlacement(t *testing.T, options string, test func(w twins)) {
	for _, kind := range testdb.Kinds() {
		for _, twoServers := range []bool{false, true} {
			t.Run(fmt.Sprint(kind, " two servers ", twoServers), func(t *testing.T) { test(newTwins(t, kind, options, twoServers)) })
		}
	}
}

// These set-ups are the ones in which each type is most easily changed, so they are not left to the draw.
func TestEdgeValuesInTheirWorstSetups(t *testing.T) {
	worst := map[string][]string{
		"&interpolateParams=true&charset=utf8&tinyInt1IsBool=true": {
			"CHAR(4) CHARACTER SET latin1 COLLATE latin1_bin", "VARCHAR(8) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", "JSON", "TINYINT(1)",
		},
		"&timeTruncate=1s&loc=America%2FNew_York" + testdb.NewYork: {"DATETIME", "DATETIME(3)", "TIMESTAMP NULL", "BIT(10)"},
	}
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			for options, types := range worst {
				edges := slices.DeleteFunc(testdb.Edges(kind), func(e testdb.Edge) bool { return !slices.Contains(types, e.Type) })
				tryEdges(t, kind, options, false, edges)
				tryEdges(t, kind, options, true, edges)
			}
		})
	}
}

func TestInstantsOfTheHourThatRepeats(t *testing.T) {
	eachPlacement(t, testdb.NewYork, func(w twins) {
		w.alter("sources", "ADD v TIMESTAMP(1) NULL")
		w.migrate()
		// In New York these are 01:45, 01:15 and 01:30. The first is the earliest.
		for id, at := range []string{"05:45:00.5", "06:15:00", "06:30:00"} {
			w.store("sources", 1+id, 1+(id+1)%3, "'2024-11-03 "+at+"'")
		}
		for _, query := range []string{
			"SELECT id, ROW_NUMBER() OVER (ORDER BY v) FROM sources ORDER BY id",
			"SELECT id, SUM(n) OVER w FROM sources WINDOW w AS (ORDER BY v DESC ROWS 1 PRECEDING) ORDER BY id",
			"SELECT id, UNIX_TIMESTAMP(v) - ROW_NUMBER() OVER (ORDER BY v) FROM sources ORDER BY id",
			"SELECT GROUP_CONCAT(UNIX_TIMESTAMP(v) ORDER BY id) FROM sources",
			"SELECT COUNT(DISTINCT n), MAX(UNIX_TIMESTAMP(v)) FROM sources",
			"SELECT SUM(UNIX_TIMESTAMP(v)) FROM sources",
		} {
			w.query(query)
		}
		if w.sharded.direct[0] != w.sharded.direct[1] {
			return // a join that does not follow the key needs one server
		}
		for _, query := range []string{
			"SELECT a.id, UNIX_TIMESTAMP(b.v) FROM sources a JOIN sources b ON a.n = b.id ORDER BY a.id",
			"SELECT a.id FROM sources a JOIN sources b ON a.n = b.id WHERE UNIX_TIMESTAMP(b.v) > UNIX_TIMESTAMP(a.v) ORDER BY a.id",
			"SELECT * FROM sources a STRAIGHT_JOIN sources b ON a.n = b.id ORDER BY a.v",
			"SELECT SUM(UNIX_TIMESTAMP(b.v)) FROM sources a LEFT JOIN sources b ON a.n = b.id AND b.id > 1",
		} {
			w.query(query)
		}
		if w.kind == devserver.MySQL { // MariaDB has no frames of time
			w.query("SELECT COUNT(*) OVER (ORDER BY v RANGE INTERVAL 1 DAY PRECEDING) FROM sources WHERE id > 1 ORDER BY id")
			w.query("SELECT COUNT(*) OVER (w RANGE INTERVAL 1 DAY PRECEDING) FROM sources WHERE id > 1 WINDOW w AS (ORDER BY v) ORDER BY id")
		}
	})
}

func TestExpressionsAndBoundValuesInSelections(t *testing.T) {
	eachPlacement(t, "", func(w twins) {
		w.alter("sources", "ADD v BIT(10)")
		w.alter("copies", "ADD v LONGBLOB, ADD total DECIMAL(10,2)")
		w.migrate()
		for id, value := range []string{"65", "NULL", "513"} {
			w.store("sources", 1+id, 1+id, value)
		}
		w.query("SELECT COALESCE(v), COALESCE(v, 0), IFNULL(v, v), IF(n > 1, v, NULL), v + 0, v FROM sources ORDER BY n")
		w.exec("INSERT INTO copies (n, total) SELECT n, COALESCE(v, 7) FROM sources")
		w.exec("INSERT INTO copies (n, v) SELECT n, ? FROM sources", []byte{0xff, 0, 0xc3})
		w.exec("INSERT INTO copies (n, v) SELECT n, ? FROM sources WHERE id = 1", []byte{0xff, 0, 0xc3})
		for _, long := range []any{strings.Repeat("é", 100_000), bytes.Repeat([]byte{0xff}, 100_000)} {
			w.exec("INSERT INTO copies (n, v) SELECT n, ? FROM sources", long)
			w.exec("INSERT INTO copies (n, v) SELECT n, CONCAT(n, ?) FROM sources", long)
			w.query("SELECT IF(n > 1, ?, NULL) FROM sources ORDER BY n", long)
		}
		w.exec("INSERT INTO copies (n, v, total) SELECT ?, ?, ?", 9, []byte{0xfe}, 1.5)
		w.exec("INSERT INTO copies (n, v, total) SELECT n, NULL, ? FROM sources", "2.5")
		w.exec("INSERT INTO copies (n, total) WITH s AS (SELECT n FROM sources) SELECT COUNT(*), SUM(n) / 3 FROM s")
		w.exec("INSERT INTO copies (n, v) (SELECT n, 'a' FROM sources ORDER BY n DESC LIMIT 2)")
		w.exec("INSERT INTO copies (n, v) SELECT n FROM sources")
		w.wantSameRows("INSERT .. SELECT", "copies", "n, LENGTH(v), MD5(v), total")
	})
}

func TestSelectedRowsGetIDsInTheirOrder(t *testing.T) {
	eachPlacement(t, "", func(w twins) {
		w.exec("INSERT INTO sources (id, n) VALUES (1, 20), (2, 40), (3, 10), (4, 30), (5, 50)")
		for _, query := range []string{
			"SELECT n FROM sources ORDER BY n DESC", "SELECT n FROM sources WHERE id IN (1, 3, 5) ORDER BY n DESC",
			"SELECT n FROM sources WHERE id = 1 UNION SELECT n FROM sources WHERE id IN (2, 4) ORDER BY n DESC",
			"SELECT -n AS m FROM sources WHERE id IN (1, 3, 5) HAVING m < -10 ORDER BY m",
		} {
			w.exec("DELETE FROM copies")
			w.exec("INSERT INTO copies (n) " + query)
			w.query("SELECT n FROM copies ORDER BY id")
		}
	})
}

func TestAliasedColumnsOfTheDriver(t *testing.T) {
	eachPlacement(t, "&columnsWithAlias=true", func(w twins) {
		w.alter("sources", "ADD v DATETIME")
		w.store("sources", 1, 1, "'2024-01-01'")
		w.store("sources", 2, 2, "'2024-01-02'")
		w.migrate()
		w.query("SELECT MAX(v) FROM sources")
	})
}

func TestLimitOnATablePartitionedByTime(t *testing.T) {
	eachPlacement(t, "", func(w twins) {
		w.alter("sources", "ADD v DATETIME NOT NULL, DROP PRIMARY KEY, ADD PRIMARY KEY (id, v) "+
			"PARTITION BY RANGE COLUMNS (v) (PARTITION old VALUES LESS THAN ('2024-01-04'), PARTITION new VALUES LESS THAN (MAXVALUE))")
		for id := 1; id <= 6; id++ {
			w.store("sources", id, id, fmt.Sprintf("'2024-01-0%d'", id))
		}
		w.migrate()
		w.exec("DELETE FROM sources ORDER BY n LIMIT 4")
		w.wantSameRows("DELETE .. LIMIT", "sources", "id, v")
	})
}

func TestOrderByMembersThatLookAlikeIsRefused(t *testing.T) {
	eachPlacement(t, "", func(w twins) {
		w.alter("sources", "ADD v ENUM('👍', '👎') CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")
		w.store("sources", 1, 1, "2")
		w.store("sources", 2, 2, "1")
		w.migrate()
		if err := w.sharded.db.Order("v").Find(&[]Source{}).Error; !errors.Is(err, shard.ErrUnsupported) {
			w.Errorf("got %v", err)
		}
		w.query("SELECT n FROM sources ORDER BY v+0")
	})
}
