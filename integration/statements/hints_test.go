package statements_test

import (
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/shard"
)

type Event struct {
	ID int64
	N  int64
	At *string `gorm:"type:timestamp NULL"`
}

type Booking struct {
	ID int64
	N  int64
	At *string `gorm:"type:timestamp NULL;uniqueIndex"`
}

func TestHintSetsAVariableForEveryStep(t *testing.T) {
	eachTwin(t, []shard.Table{{Model: &Event{}}, {Model: &Booking{}}, plainTable}, func(t *testing.T, w twin) {
		const east, tuned = "/*+ SET_VAR(time_zone = '+03:00') */ ", "/*+ SET_VAR(sort_buffer_size = 1M) set_var(lock_wait_timeout=9) */ "
		w.exec(t, "SET time_zone = '+00:00'")
		for _, table := range []string{"events", "bookings"} {
			w.exec(t, "INSERT INTO "+table+" (id, n, at) VALUES (1, 1, '2020-01-01 00:01'), (2, 2, '2020-01-01 00:02'), (3, 2, '2020-01-01 00:03'), (4, 7, '2020-01-01 00:04')")
		}
		w.same(t, "SELECT "+east+"id FROM bookings WHERE at = '2020-01-01 03:02'")
		w.same(t, "SELECT /*+ SET_VAR(div_precision_increment = 1) */ q FROM (SELECT DISTINCT n / 3 AS q FROM events) AS d ORDER BY q")
		w.same(t, "SELECT "+east+"MAX(HOUR(at)), MAX(at) FROM events")
		for _, statement := range []string{
			"UPDATE " + east + "events SET n = HOUR(at) + 50 WHERE at > '2020-01-01 03:00' ORDER BY id LIMIT 3",
			"UPDATE " + east + "events SET n = n + HOUR(at)",
			"UPDATE " + east + "events SET id = 9 WHERE at > '2020-01-01 00:00' AND HOUR(at) = 0 AND @@time_zone = '+03:00'",
			"UPDATE " + east + "bookings SET n = 60 WHERE at = '2020-01-01 03:02'",
			"INSERT " + east + "INTO events (id, at) VALUES (5, '2020-01-01 05:00'), (6, '2020-01-01 06:00')",
			"REPLACE " + east + "INTO events (id, at) VALUES (5, '2020-01-01 07:00')",
			"INSERT " + tuned + "INTO events (id, n) SELECT id + 10, HOUR(at) FROM events ORDER BY id",
			"DELETE " + east + "FROM events WHERE at < '2020-01-01 02:00' ORDER BY id LIMIT 3",
			"DELETE " + east + "FROM bookings WHERE at > '2020-01-01 03:03'",
			"UPDATE " + tuned + "bookings SET at = '2021-01-01' WHERE id = 1",
		} {
			w.exec(t, statement)
		}
		if w.oneServer() {
			w.exec(t, "UPDATE "+east+"events a JOIN events b ON a.id = b.id + 1 SET a.n = HOUR(a.at)")
		}
		if w.kind == devserver.MySQL {
			for _, statement := range []string{
				"INSERT " + east + "INTO events (id, n) SELECT id + 20, HOUR(at) FROM events",
				"INSERT INTO events (id, n) SELECT " + east + "id + 20, HOUR(at) FROM events",
				"INSERT " + east + "INTO bookings (at) VALUES ('2022-01-01')",
				"UPDATE " + east + "bookings SET at = '2022-01-01' WHERE id = 1",
				"DELETE FROM events WHERE HOUR(at) = (SELECT " + east + "3) LIMIT 2",
				"DELETE /*+ SET_VAR(sql_safe_updates = 1) */ FROM events ORDER BY n LIMIT 2",
			} {
				w.refused(t, "SET_VAR", statement)
			}
			if limited := "SELECT /*+ SET_VAR(sql_select_limit = 2) */ id FROM events ORDER BY id"; w.oneServer() {
				w.same(t, limited)
			} else {
				w.refused(t, "SET_VAR", limited)
			}
		} else {
			w.refused(t, "", "SET STATEMENT time_zone = '+03:00' FOR DELETE FROM events WHERE at < '2020-01-01 02:00' LIMIT 3")
		}
		w.sameStored(t, "events", "id, n, UNIX_TIMESTAMP(at)")
		w.sameStored(t, "bookings", "id, n, UNIX_TIMESTAMP(at)")
	})
}
