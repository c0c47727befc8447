package sqltext_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

func TestClassifyAccess(t *testing.T) {
	for want, texts := range map[sqltext.Access][]string{
		sqltext.Read: {
			"", "select 1", " ((SELECT 1) UNION (SELECT 2));;", "/* UPDATE */ -- DELETE\n SELECT 'x; DROP TABLE a'", "SELECT 1; SELECT 2",
			"SELECT * FROM a FOR UPDATE", "SELECT a.update, `delete`, REPLACE(x, 1, 2), INSERT(x, 1, 2, 3) FROM a", "TABLE a", "VALUES ROW(1)",
			"WITH RECURSIVE c(n) AS (SELECT 1), d (m) AS (SELECT 2) SELECT COUNT(*), max(n) OVER (ORDER BY (n)) FROM c JOIN (SELECT 1) e(n) USING (n)",
			"SELECT CAST(x AS DECIMAL(9, 2)), CONVERT(x, CHAR(2)) FROM a USE INDEX (i) WHERE x IN (1) AND NOT (y) OR MATCH (z) AGAINST ('a')",
			"SELECT /*!40001 SQL_NO_CACHE */ 1", "/*!50000 SELECT 1 */", "SHOW CREATE TABLE a", "EXPLAIN UPDATE a SET x = 1", "DO SLEEP(1)",
			"SET @a = 1", "SET STATEMENT max_statement_time = 1 FOR SELECT 1 FOR UPDATE", "SAVEPOINT a", "ROLLBACK WORK TO a", "RELEASE SAVEPOINT a",
		},
		sqltext.Write: {
			"INSERT INTO a (x) VALUES (1)", "replace a SET x = 1", "UPDATE a SET x = 1", "DELETE FROM a RETURNING x", "SELECT 1; DELETE FROM a",
			"WITH c AS (SELECT 1) UPDATE a SET x = 1", "WITH c AS (SELECT 1) DELETE FROM a", "WITH c AS (SELECT 1) /*!99999 SELECT */ DELETE FROM a",
			"SET STATEMENT max_statement_time = 1 FOR UPDATE a SET x = 1", "SET STATEMENT a = 1, b = 2 FOR INSERT a VALUES (1)",
			"/*M!100102 SET STATEMENT a = 1 FOR */ UPDATE a SET x = 1", "/*!50000UPDATE a SET x = 1*/", "EXPLAIN ANALYZE DELETE a FROM a, b",
			"SELECT bump(1)", "SELECT 1, `bump` (1)", "SELECT d.concat(1)", "WITH c AS (SELECT 1) SELECT 1, bump(1)", "SET @a = bump(1)", "DO bump()",
			"SELECT NEXTVAL(s)", "SELECT NEXT VALUE FOR s", "SELECT 1 INTO OUTFILE 'a'",
		},
		sqltext.Control: {
			"COMMIT", "ROLLBACK", "BEGIN", "START TRANSACTION", "CALL p()", "EXECUTE s", "LOCK TABLES a READ", "ANALYZE UPDATE a SET x = 1",
			"SELECT 1; COMMIT", "INSERT a VALUES (1); DROP TABLE a", "SET autocommit = 1", "SET @a = 1, @@session.autocommit = 1", "SET PASSWORD = 'a'",
			"SET STATEMENT a = 1 FOR ALTER TABLE a FORCE", "/*!99999 SELECT */ COMMIT", "/*!99999 SELECT */ /*!50000 COMMIT */", "SELECT 'a", "FROBNICATE", "{CALL p()}",
		},
	} {
		for _, sql := range texts {
			if got := sqltext.Classify(sql, sqltext.Mode{}).Access; got != want {
				t.Errorf("%s: access %d, want %d", sql, got, want)
			}
		}
	}
	const twoReadings = `SELECT '\'; DELETE FROM a -- '`
	if sqltext.Classify(twoReadings, sqltext.Mode{}).Access != sqltext.Read || sqltext.Classify(twoReadings, sqltext.Mode{NoBackslashEscapes: true}).Access != sqltext.Write {
		t.Error("the mode does not decide where a string ends")
	}
}

func TestClassifySession(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT '@', @@x, row_count FROM a":   "",
		"SELECT @'a b', ROW_COUNT ()":         "@ ROW_COUNT",
		"UPDATE a SET time_zone = 1, b = 2":   "",
		"/*!40103 SET TIME_ZONE='+09:00' */;": "time_zone",
		"SET a = 1; SELECT 1; SET b := 2":     "a b",
		"SET @u = IF(1, 2, 3), `a` = 1, SESSION b = 1, @@c = 1, @@LOCAL.d = 1, @@session.`e` = 1, @@session . f = 1": "a b c d e f @",
		"SET GLOBAL a = 1, @@global.b = 1, @@persist.c = 1, LOCAL d = 1":                                             "d",
		"SET NAMES latin1, a = 1":                      "character_set_client character_set_connection character_set_results collation_connection a",
		"SET SESSION TRANSACTION READ ONLY":            strings.Join(sqltext.TransactionSettings, " "),
		"SET GLOBAL TRANSACTION READ ONLY":             "",
		"DO 0; /*!50000 SET TRANSACTION READ ONLY */":  "next",
		"SET @@transaction_isolation = 'SERIALIZABLE'": "next",
		"SET ROLE a, b":                                "role",
		"SET STATEMENT a = 1, b = 2 FOR SELECT 1":      "",
		"CALL p()":                       "any",
		"ALTER TABLE a FORCE; SET b = 1": "b",
		"CREATE PROCEDURE p() BEGIN DO 0; SET TRANSACTION": "any",
	} {
		class := sqltext.Classify(sql, sqltext.Mode{})
		got := slices.Clone(class.Settings)
		for _, flag := range []struct {
			name string
			set  bool
		}{{"@", class.UserVariables}, {"ROW_COUNT", class.RowCount}, {"any", class.AnySetting}, {"next", class.NextTransaction}} {
			if flag.set {
				got = append(got, flag.name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: %q, want %q", sql, got, want)
		}
	}
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// A statement past a limit may be for plain tables, so what follows the limit still counts.
func TestTextPastALimitIsReadWithoutItsTokens(t *testing.T) {
	const depth = 1 << 20
	sql := "SELECT " + strings.Repeat("(", depth) + "users" + strings.Repeat(")", depth) + " FROM a, d.b WHERE c; TRUNCATE e"
	var names []string
	var class sqltext.Class
	allocated := allocatedBy(func() {
		text, err := sqltext.Scan(sql, sqltext.Mode{})
		if err == nil || text.Len() > sqltext.MaxNesting+2 {
			t.Errorf("%d tokens, %v", text.Len(), err)
		}
		for ref := range text.EachTable() {
			names = append(names, ref.Database+"."+ref.Name)
		}
		class = sqltext.Classify(sql, sqltext.Mode{})
	})
	if !slices.Equal(names, []string{".a", "d.b", ".e"}) || class.Access != sqltext.Control || allocated > 4*uint64(len(sql)) {
		t.Errorf("tables %v, access %d, %d bytes allocated", names, class.Access, allocated)
	}
}

func FuzzClassify(f *testing.F) {
	for _, c := range scanCases {
		f.Add(c.sql)
	}
	f.Add("SET @@session.`a` = 1, NAMES b; /*!1 SELECT f( */")
	f.Fuzz(func(t *testing.T, sql string) {
		if class := sqltext.Classify(sql+"\n; DELETE FROM a", sqltext.Mode{}); class.Access == sqltext.Read {
			t.Fatal("a text that ends in a DELETE is taken for a read")
		}
	})
}

func BenchmarkClassify(b *testing.B) {
	for b.Loop() {
		sqltext.Classify("SELECT * FROM `plains` WHERE `plains`.`id` = ? AND `plains`.`deleted_at` IS NULL ORDER BY `plains`.`id` LIMIT ?", sqltext.Mode{})
	}
}

func BenchmarkTablesPastALimit(b *testing.B) {
	const depth = 15 << 20
	sql := "SELECT " + strings.Repeat("(", depth) + strings.Repeat(")", depth) + " FROM users"
	for b.Loop() {
		text, _ := sqltext.Scan(sql, sqltext.Mode{})
		text.Tables()
	}
}

func TestClassifyStoredFunction(t *testing.T) {
	for sql, want := range map[string][2]bool{ // on MySQL, and on MariaDB
		"INSERT INTO d.`a` (x) VALUES (1), (NOW()) AS new (y) ON DUPLICATE KEY UPDATE x = VALUES(x)": {},
		"REPLACE a (x) VALUE (1); INSERT b (x) SELECT (1)":                                           {},
		"SELECT * FROM JSON_TABLE('[]', '$' COLUMNS (n INT PATH '$')) AS j":                          {},
		"INSERT INTO a (x) VALUES (f(1))":                                                            {true, true},
		"INSERT a SET x = f(1)":                                                                      {true, true},
		"INSERT a SELECT f(1)":                                                                       {true, true},
		"DELETE FROM a WHERE f(1)":                                                                   {true, true},
		"SELECT `left`(1)":                                                                           {true, true},
		"SELECT sum (1)":                                                                             {true, true},
		"SELECT nvl(1, 2)":                                                                           {true, false},
		"SELECT uuid_to_bin(1)":                                                                      {false, true},
	} {
		got := [2]bool{sqltext.Classify(sql, sqltext.Mode{}).StoredFunction, sqltext.Classify(sql, sqltext.Mode{MariaDB: true}).StoredFunction}
		if got != want {
			t.Errorf("%s: %v, want %v", sql, got, want)
		}
	}
}
