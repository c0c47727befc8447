package sqlddl_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
)

// await polls until a query on the main server gives a row.
func (s *site) await(t *testing.T, query string) {
	t.Helper()
	for len(list(t, s.main.Direct, query)) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
}

// interrupt runs a text until it waits for one shard of users, which a reader holds, and then ends its context.
func (s *site) interrupt(t *testing.T, text string, shard int) {
	t.Helper()
	reader, err := s.holder(shard).BeginTx(t.Context(), nil)
	check(t, err)
	list(t, reader, fmt.Sprint("SELECT * FROM users_", shard))
	s.until(t, text, fmt.Sprintf("SELECT 1 FROM information_schema.processlist WHERE db IN ('%s', '%s') AND state LIKE 'Waiting for table%%'", s.main.Name, s.second.Name))
	check(t, reader.Rollback()) // the server may now go on with the statement of the client that has gone
}

func (s *site) until(t *testing.T, text, query string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := s.db.ExecContext(ctx, text)
		ended <- err
	}()
	s.await(t, query)
	cancel()
	if <-ended == nil {
		t.Fatal("it was not interrupted")
	}
}

func TestAnInterruptedAlterReachesEachShardOnce(t *testing.T) {
	for shard := range shards {
		t.Run(fmt.Sprint("at shard ", shard), func(t *testing.T) {
			each(t, multi, func(t *testing.T, s *site) {
				const alter = "ALTER TABLE users RENAME COLUMN email TO old_email, ADD email VARCHAR(60)"
				s.both(t, "CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(60) UNIQUE, score DECIMAL(6,2))", seedUsers)
				s.interrupt(t, alter, shard)
				s.start(t, multi)
				s.both(t, "-- again\r\n"+alter+";")
				s.both(t, "INSERT INTO users (id, email) VALUES (6, 'c@x'), (7, 'c@x')")
				s.fails(t, alter, "INSERT INTO users (id, old_email) VALUES (8, 'c@x')")
				s.same(t, "users")
				equal(t, "the journal", len(list(t, s.main.Direct, "SELECT * FROM gormshard_ddl")), 0)
			})
		})
	}
}

func TestAFileIsRunAgainAfterItsLaterStatementWasInterrupted(t *testing.T) {
	each(t, multi, func(t *testing.T, s *site) {
		const exchange = "ALTER TABLE users CHANGE a b INT, CHANGE b a INT"
		s.both(t, createUsers, "ALTER TABLE users ADD a INT DEFAULT 1, ADD b INT DEFAULT 2", seedUsers, "ALTER TABLE users MODIFY a INT, MODIFY b INT")
		s.interrupt(t, exchange, 1)
		s.both(t, "ALTER TABLE users MODIFY email VARCHAR(60); "+exchange)
		s.same(t, "users")

		// Its first statement now fails, as on one table, and leaves the second whole.
		s.both(t, "ALTER TABLE users ADD c INT")
		exec(t, s.plain, "ALTER TABLE users ADD d INT")
		s.interrupt(t, "ALTER TABLE users ADD d INT", 2)
		s.fails(t, "ALTER TABLE users ADD c INT; ALTER TABLE users ADD d INT")
		s.same(t, "users")
		s.both(t, "ALTER TABLE users DROP d", "ALTER TABLE users ADD d INT")
		s.same(t, "users")

		exec(t, s.plain, exchange)
		s.interrupt(t, exchange, 1)
		check(t, s.gorm.Migrator().DropColumn("users", "d"))
		exec(t, s.plain, "ALTER TABLE users DROP d")
		s.same(t, "users")
	})
}

func TestAGuardedMigrationFinishesItsLookup(t *testing.T) {
	each(t, multi, func(t *testing.T, s *site) {
		const file = `SET @s = IF(EXISTS (SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = 'users' AND index_name = 'one'),
			'DO 0', 'CREATE UNIQUE INDEX one ON users (email)'); PREPARE x FROM @s; EXECUTE x`
		s.both(t, createUsers, seedUsers)
		s.until(t, file, `SELECT 1 FROM gormshard_catalog WHERE layout LIKE '%"ready":false%'`)
		s.start(t, multi)
		s.both(t, file, "INSERT INTO users (id, email) VALUES (7, 'new')")
		s.fails(t, "INSERT INTO users (id, email) VALUES (8, 'c@x')")
		s.same(t, "users")
	})
}

func TestAnInterruptedDropIsRunAgain(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		exec(t, s.db, createUsers, createOrders, "CREATE TABLE plain (id INT)")
		s.interrupt(t, "DROP TABLE plain, orders, users", 2)
		exec(t, s.db, "DROP TABLE plain, orders, users")
		equal(t, "tables", s.tables(t, "users%")+s.tables(t, "orders%")+s.tables(t, "plain"), "")
	})
}

func TestARowThatArrivesAfterTheTrialStopsTheAlterUntilItIsMended(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		const narrow = "ALTER TABLE users MODIFY email VARCHAR(20)"
		s.both(t, createUsers, seedUsers)
		s.interrupt(t, narrow, 1)
		exec(t, s.db, "INSERT INTO users (id, email) VALUES (8, REPEAT('x', 30))")
		for statement, words := range map[string]string{narrow: "the shards before users_2 are migrated", "ALTER TABLE users ADD a INT": "must be finished first"} {
			if _, err := s.db.ExecContext(t.Context(), statement); number(err) <= 0 || !strings.Contains(err.Error(), words) {
				t.Errorf("%s: got %v", statement, err)
			}
		}
		exec(t, s.db, "DELETE FROM users WHERE id = 8")
		s.both(t, narrow)
		s.same(t, "users")
	})
}

func TestAnInterruptedCreateIsRunAgain(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		const create = "CREATE TABLE users (id BIGINT PRIMARY KEY, email VARCHAR(60) UNIQUE, CONSTRAINT known CHECK (id > 0))"
		exec(t, s.db, create)
		exec(t, s.main.Direct, "DROP VIEW users", "DROP TABLE users_2, "+s.tables(t, "gormshard\\_unique%"),
			"UPDATE gormshard_catalog SET state = 'creating', layout = JSON_REMOVE(layout, '$.uniques')")
		s.start(t, "")
		s.both(t, create, "INSERT INTO users VALUES (1, 'a')")
		s.fails(t, create, "INSERT INTO users VALUES (2, 'a')")
		s.same(t, "users")
		equal(t, "the tables", s.tables(t, "users%"), "users users_0 users_2 users_1")
	})
}
