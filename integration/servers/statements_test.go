package servers_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// eachPair is eachKind for tests that change nothing global: "main" and "b" are two databases of a shared server.
func eachPair(t *testing.T, test func(t *testing.T, s site)) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		test(t, pairOf(d.Kind, d, testdb.New(t, d.Kind)))
	})
}

// with returns the site with more options in the DSNs of "main" and "b".
func (s site) with(onMain, onOther string) site {
	main, other := *s.databases["main"], *s.databases["b"]
	main.DSN, other.DSN = main.DSN+onMain, other.DSN+onOther
	s.databases = map[string]*testdb.Database{"main": &main, "b": &other}
	return s
}

func execAll(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

// drain runs a statement as a query, and reads all its results.
func drain(db *gorm.DB, statement string) error {
	rows, err := db.Statement.ConnPool.QueryContext(db.Statement.Context, statement)
	if err != nil {
		return err
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		for rows.Next() {
			continue
		}
	}
	return rows.Err()
}

func TestAnAtSignInAStringIsNoVariable(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		seedUsers(t, db, 12)
		for i, condition := range []string{"name <> '@'", "age > 0 /* @ */", "age < @@max_allowed_packet"} {
			tx := db.Begin()
			defer tx.Rollback()
			var id int
			check(t, tx.Raw("SELECT id FROM users WHERE "+condition+" ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED").Scan(&id).Error)
			equal(t, "the row that is claimed by "+condition, id, i+1)
		}
		equal(t, "free rows of a shard that gave none", len(table(t, s.databases["main"].Direct, "SELECT id FROM users_4 FOR UPDATE SKIP LOCKED")), 2)
	})
}

func TestAStoredFunctionOnEveryServer(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		for _, d := range s.databases {
			execAll(t, d.Direct, "CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN 2 * n")
		}
		db := s.open(t, s.config(t))
		seedUsers(t, db, 3)
		for _, readOnly := range []bool{false, true} {
			var doubles []int
			check(t, db.Transaction(func(tx *gorm.DB) error {
				return tx.Raw("SELECT twice(id) FROM users ORDER BY id").Scan(&doubles).Error
			}, &sql.TxOptions{ReadOnly: readOnly}))
			equal(t, "doubles", fmt.Sprint(doubles), "[2 4 6]")
		}
	})
}

func TestWhatMayWriteIsAWrite(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		s = s.with("&multiStatements=true", "")
		main := s.databases["main"].Direct
		execAll(t, main, "CREATE TABLE plains (n INT)", "INSERT INTO plains VALUES (0)",
			"CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN UPDATE plains SET n = n + 1; RETURN 1; END")
		// The first is built into the other kind of server. The rest are built in, but not when quoted or before a space.
		foreign := "nvl"
		if s.kind == devserver.MariaDB {
			foreign = "uuid_to_bin"
		}
		for _, name := range []string{foreign, "left", "sum"} {
			execAll(t, main, "CREATE FUNCTION `"+name+"`(n INT) RETURNS INT DETERMINISTIC RETURN bump()")
		}
		strict := s.config(t)
		strict.OneServerWrites = true
		db, refusing := s.open(t, s.config(t)), s.open(t, strict)
		seedUsers(t, db, 6)
		// Only a two-phase commit stores a decision, and recovery leaves one that is kept.
		execAll(t, s.databases["b"].Direct, "CREATE TRIGGER keep BEFORE INSERT ON gormshard_decisions FOR EACH ROW SET NEW.keep_until = NOW() + INTERVAL 2 DAY")
		afterAWriteOnB := func(db *gorm.DB, statement string) error {
			return db.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, 1, 1), drain(tx, statement)) })
		}

		writes := []string{
			"/*!50000 UPDATE plains SET n = n + 1 */", "SELECT 1; UPDATE plains SET n = n + 1",
			"SELECT bump()", "SET @a = bump()", "SELECT bump() FROM users WHERE id = 2",
			"SELECT " + foreign + "(1)", "SELECT `left`(1)", "SELECT sum (1)",
			"WITH c AS (SELECT 1) UPDATE plains SET n = n + 1",
		}
		if s.kind == devserver.MariaDB {
			writes[len(writes)-1] = "SET STATEMENT max_statement_time = 60 FOR UPDATE plains SET n = n + 1"
		}
		for i, write := range writes {
			equal(t, write+" is refused by OneServerWrites", errors.Is(afterAWriteOnB(refusing, write), shard.ErrUnsupported), true)
			check(t, afterAWriteOnB(db, write))
			equal(t, "decisions after "+write, s.decisions(t, "committed"), int64(i+1))
			equal(t, "the counter after "+write, number(t, main, "SELECT n FROM plains"), int64(i+1))
		}
		equal(t, "balances", s.stored(t, "users", "SUM(balance)"), int64(6000+len(writes)))

		for _, read := range []string{
			"WITH c (m) AS (SELECT 1) SELECT MAX(m), REPLACE('a', 'b', 'c') FROM c", "SELECT n, '; UPDATE' FROM plains FOR UPDATE",
			"EXPLAIN UPDATE plains SET n = 0", "DO 1", "SET @a = 1", "SELECT COUNT(*) FROM users",
		} {
			if err := afterAWriteOnB(refusing, read); err != nil {
				t.Errorf("%s: %v", read, err)
			}
		}
		before := s.stored(t, "users", "SUM(balance)")
		for _, ending := range []string{"SELECT 1; COMMIT", "UPDATE plains SET n = 0; DROP TABLE plains", "/*!50000 COMMIT */", "SET autocommit = 1", "DO 0; SAVEPOINT a"} {
			equal(t, ending+" is refused", errors.Is(afterAWriteOnB(db, ending), shard.ErrUnsupported), true)
		}
		equal(t, "balances after the refusals", s.stored(t, "users", "SUM(balance)"), before)
	})
}

func TestFoundRowsIsRightOrRefused(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.config(t))
		seedUsers(t, db, 6)
		for query, want := range map[string]int{
			"SELECT id FROM users WHERE id = 2": 1, "SELECT id FROM users WHERE id IN (2, 4)": 2,
			"SELECT SQL_CALC_FOUND_ROWS id FROM users LIMIT 1": 6, "SELECT SQL_CALC_FOUND_ROWS id FROM users WHERE id = 1": 1,
			"SELECT SQL_CALC_FOUND_ROWS u.id FROM users u LEFT JOIN orders o ON o.amount = u.id ORDER BY u.id LIMIT 2": 6,
			"SELECT SQL_CALC_FOUND_ROWS id % 3 FROM users GROUP BY 1 LIMIT 1":                                          3,
			// These are refused.
			"SELECT id FROM users WHERE id = 1": -1, "SELECT id FROM users": -1, "SELECT id FROM users WHERE id IN (2, 4) ORDER BY id LIMIT 5000, 1": -1,
		} {
			for _, atOnce := range []bool{true, false} {
				onConnection(t, db, func(conn *gorm.DB) {
					check(t, drain(conn, query))
					if !atOnce {
						check(t, conn.Exec("SET @between = 1").Error)
					}
					found := 0
					if err := conn.Raw("SELECT FOUND_ROWS()").Scan(&found).Error; want > 0 || !errors.Is(err, shard.ErrUnsupported) {
						check(t, err)
						equal(t, "FOUND_ROWS() after "+query, found, want)
					}
				})
			}
		}
	})
}

func TestEveryServerCountsRowsAsMainDoes(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		seedUsers(t, s.open(t, s.config(t)), 2)
		const matched = "&clientFoundRows=true"
		for want, odd := range []site{s.with("", matched), s.with(matched, "")} {
			done := odd.open(t, odd.config(t)).Exec("UPDATE users SET age = age")
			check(t, done.Error)
			equal(t, "the rows", done.RowsAffected, int64(2*want))
		}
	})
}
