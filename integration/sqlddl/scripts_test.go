package sqlddl_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
)

const guarded = `SET @s = IF((SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'users' AND column_name = 'nick') = 0,
	'ALTER TABLE users ADD nick VARCHAR(9) DEFAULT ''a;b''', 'DO 0'); PREPARE x FROM @s; EXECUTE x; DEALLOCATE PREPARE x;`

func TestAWholeFileInOneCall(t *testing.T) {
	each(t, multi, func(t *testing.T, s *site) {
		s.both(t, strings.ReplaceAll(`-- the first; of many
/*!40101 SET NAMES utf8mb4 */;
CREATE TABLE log (line VARCHAR(40), end INT);
`+createUsers+`; # users; all
CREATE TRIGGER upper BEFORE INSERT ON log FOR EACH ROW BEGIN
	IF NEW.line <> 'users' THEN SET NEW.line = UPPER(NEW.line); END IF;
END;
CREATE PROCEDURE note(IN text CHAR(9)) BEGIN INSERT INTO log (line) VALUES (text); SELECT end FROM log; END;
BEGIN;
`+seedUsers+`;
UPDATE users SET score = 3;
COMMIT;
START TRANSACTION; DELETE FROM users; ROLLBACK;
CALL note('a;b');
/*!80000 ALTER TABLE users ADD of_mysql INT */ /*M! ALTER TABLE users ADD of_mariadb INT */;
ALTER TABLE users ADD a INT /*!99999 , DROP id */ /*!50000 , ADD b CHAR(9) DEFAULT 'x;y' */;
SET sql_mode = 'NO_BACKSLASH_ESCAPES';
UPDATE users SET b = '\' WHERE id = 4;
SET sql_mode = DEFAULT;
`+guarded+guarded+`
-- the end
`, "\n", "\r\n"))
		s.same(t, "users")
		equal(t, "the plain table", fmt.Sprint(list(t, s.main.Direct, "SELECT line FROM log")), "[A;B]")

		s.fails(t, "ALTER TABLE users ADD c INT; ALTER TABLE users ADD c INT; ALTER TABLE users ADD d INT", "UPDATE users SET a = 1; FROBNICATE; UPDATE users SET a = 2")
		s.same(t, "users")

		rows, err := s.db.QueryContext(t.Context(), "SELECT COUNT(*) FROM users; DO 0; SELECT MAX(id) AS top FROM users")
		check(t, err)
		defer rows.Close()
		var got []string
		for more := true; more; more = rows.NextResultSet() {
			for rows.Next() {
				var n int
				columns, _ := rows.Columns()
				check(t, rows.Scan(&n))
				got = append(got, fmt.Sprint(columns, n))
			}
		}
		check(t, rows.Err())
		equal(t, "the results", fmt.Sprint(got), "[[COUNT(*)] 3 [top] 5]")
	})
}

func TestSeveralStatementsNeedTheOption(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		s.both(t, createUsers, "ALTER TABLE users ADD a INT; -- one\n")
		const two = "ALTER TABLE users ADD b INT; ALTER TABLE users ADD c INT"
		_, want := s.plain.ExecContext(t.Context(), two)
		_, got := s.db.ExecContext(t.Context(), two)
		equal(t, "the error", fmt.Sprint(got), fmt.Sprint(want))
		s.same(t, "users")
	})
}

func TestDDLThatTheServerWouldRunItself(t *testing.T) {
	each(t, "", func(t *testing.T, s *site) {
		s.both(t, createUsers, seedUsers, "SET @t = 'users'", "SET @s = CONCAT('ALTER TABLE ', @t, ' ADD a INT COMMENT ''é''')", "PREPARE x FROM @s", "SET @s = 'DO 0'", "EXECUTE X")
		s.fails(t, "EXECUTE x")
		s.both(t, "PREPARE x FROM 'DO 0'", "EXECUTE x", "PREPARE y FROM 'CREATE INDEX i ON users (a)'", "EXECUTE y", "DROP PREPARE y")
		s.fails(t, "EXECUTE y")
		if s.mariaDB() {
			s.both(t, "EXECUTE IMMEDIATE CONCAT('ALTER TABLE ', @t, ' ADD b INT')", "SET STATEMENT lock_wait_timeout = 5 FOR ALTER TABLE users ADD COLUMN IF NOT EXISTS b INT")
			s.refuses(t, "BEGIN NOT ATOMIC EXECUTE IMMEDIATE 'ALTER TABLE users DROP b'; END", "would not reach its shards")
		}
		s.same(t, "users")

		// A text with placeholders on an unsplit table stays the server's.
		s.both(t, "CREATE TABLE orders (id INT)", "INSERT INTO orders VALUES (1), (2)", "PREPARE z FROM 'DELETE FROM orders ORDER BY id LIMIT ?'", "SET @n = 1", "EXECUTE z USING @n")
		equal(t, "its rows", fmt.Sprint(list(t, s.main.Direct, "SELECT id FROM orders")), "[2]")

		const hidden = "CREATE PROCEDURE hidden() BEGIN IF 0 THEN ALTER TABLE users DROP a; END IF; END"
		s.refuses(t, hidden, "would not reach its shards")
		exec(t, s.main.Direct, hidden, "CREATE PROCEDURE outer_one() CALL hidden()")
		exec(t, s.db, "CREATE TABLE plain (a INT, b INT)", "CREATE PROCEDURE drop_a(t CHAR(9)) BEGIN SET @d = CONCAT('ALTER TABLE ', t, ' DROP a'); PREPARE d FROM @d; EXECUTE d; END",
			"CALL drop_a('plain')")
		for _, call := range []string{"CALL hidden", "CALL outer_one()", "CALL drop_a('users')", "CALL drop_a(@t)"} {
			s.refuses(t, call, "would not reach its shards")
		}
	})
}

func TestDDLCommitsTheTransactionOnEveryServer(t *testing.T) {
	onOneAndTwo(t, "", func(t *testing.T, s *site) {
		s.both(t, createUsers, seedUsers)
		for i, c := range []struct {
			ddl []string
			end func(*sql.Tx) error
		}{
			{[]string{"ALTER TABLE users ADD a INT"}, (*sql.Tx).Commit},
			{[]string{"ALTER TABLE users ADD a INT"}, (*sql.Tx).Rollback}, // it fails, and commits all the same
			{[]string{"ALTER TABLE users FROBNICATE"}, (*sql.Tx).Rollback},
			{[]string{"CREATE TABLE plain (id INT)"}, (*sql.Tx).Rollback},
			{strings.Split(strings.TrimSuffix(guarded, ";"), "; "), (*sql.Tx).Rollback},
			{strings.Split(strings.TrimSuffix(guarded, ";"), "; "), (*sql.Tx).Rollback}, // it does nothing, and so commits nothing
		} {
			var outcomes [2][]int
			for side, db := range []*sql.DB{s.db, s.plain} {
				tx, err := db.BeginTx(t.Context(), nil)
				check(t, err)
				for _, statement := range append(append([]string{"UPDATE users SET score = score + 1"}, c.ddl...), "UPDATE users SET score = score + 10") {
					_, err := tx.ExecContext(t.Context(), statement)
					outcomes[side] = append(outcomes[side], number(err))
				}
				check(t, c.end(tx))
			}
			equal(t, fmt.Sprint("the errors of case ", i), fmt.Sprint(outcomes[0]), fmt.Sprint(outcomes[1]))
			s.same(t, "users")
		}
	})
}
