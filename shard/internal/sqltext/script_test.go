package sqltext_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

func statementsOf(script string, mode sqltext.Mode, version int) (statements []string) {
	for statement, rest := sqltext.Cut(script, mode, version); statement != ""; statement, rest = sqltext.Cut(rest, mode, version) {
		statements = append(statements, strings.Join(strings.Fields(statement), " "))
	}
	return statements
}

func TestCutEndsStatementsWhereTheServerDoes(t *testing.T) {
	for _, statement := range []string{
		"SELECT ';', `;`, \"\\\";\" /* ; */ FROM a",
		"BEGIN",
		"CREATE TABLE event (begin INT, end INT)",
		"CREATE PROCEDURE p() SELECT IF(a, 1, 2), REPEAT('a', 2), CASE WHEN a THEN 1 END FROM a FOR UPDATE",
		"CREATE PROCEDURE p() BEGIN END",
		"CREATE DEFINER = a@b PROCEDURE p(begin INT) x: BEGIN SELECT begin, end FROM a; BEGIN DROP TABLE IF EXISTS b; END; END x",
		"CREATE TRIGGER t BEFORE INSERT ON a FOR EACH ROW IF (NEW.a) THEN SET NEW.end = CASE WHEN 1 THEN 2 END; ELSEIF b THEN DO 0; END IF",
		"CREATE FUNCTION f() RETURNS INT BEGIN DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END; REPEAT DO 0; UNTIL 1 END REPEAT; " +
			"l: LOOP LEAVE l; END LOOP l; WHILE 0 DO DO 0; END WHILE; CASE 1 WHEN 1 THEN DO 0; END CASE; RETURN 1; END",
		"BEGIN NOT ATOMIC IF NOT EXISTS (SELECT 1) THEN DO 0; END IF; FOR i IN 1..2 DO DO 0; END FOR; END",
	} {
		script := "-- one; two\r\n;" + statement + " # ;\r\n;;\r\nDO 1;\r\n/* the end; */"
		if got := statementsOf(script, sqltext.Mode{}, 0); !slices.Equal(got, []string{statement, "DO 1"}) {
			t.Errorf("got %q", got)
		}
	}
	if got := statementsOf("DO 0; SELECT 'a; DO 1", sqltext.Mode{}, 0); !slices.Equal(got, []string{"DO 0", "SELECT 'a; DO 1"}) {
		t.Errorf("an open quote gave %q", got)
	}
}

func TestCutSettlesConditionalComments(t *testing.T) {
	const script = "/*!80000 DO 8 */; /*M! DO 'maria' */; DO /*!40101 4,*/ /*!90000 9, /* ; */ */ /*M!110000 11, */ /*!100200 10, */ 0"
	if got := statementsOf(script, sqltext.Mode{}, 80402); !slices.Equal(got, []string{"DO 8", "DO 4, 0"}) {
		t.Errorf("MySQL: %q", got)
	}
	if got := statementsOf(script, sqltext.Mode{MariaDB: true}, 101105); !slices.Equal(got, []string{"DO 'maria'", "DO 4, 10, 0"}) {
		t.Errorf("MariaDB: %q", got)
	}
}

func TestOneDMLIsToldWithoutAllocating(t *testing.T) {
	for sql, want := range map[string]bool{
		"/* a */ (select 1)": true, "UPDATE a SET b = 1": true, "SELECT 1; DROP TABLE a": false, "/*!99999 SELECT */ DROP TABLE a": false, "CALL p()": false, "": false,
	} {
		var got bool
		if allocations := testing.AllocsPerRun(1, func() { got = sqltext.IsOneDML(sql) }); got != want || allocations > 0 {
			t.Errorf("%s: got %t, with %v allocations", sql, got, allocations)
		}
	}
}

func TestMovesAreTheColumnsThatLoseTheirNames(t *testing.T) {
	text, _ := sqltext.Scan("ALTER TABLE d.t NOWAIT DROP a, DROP COLUMN IF EXISTS `index`, DROP INDEX i, DROP PRIMARY KEY, CHANGE B c INT, "+
		"CHANGE d D INT, RENAME COLUMN e TO f, RENAME INDEX g TO h, ALTER j DROP DEFAULT", sqltext.Mode{})
	d := text.DDL()
	if got := d.Moves(); !maps.Equal(got, map[string]string{"a": "", "index": "", "b": "c", "e": "f"}) || d.RenamesTable() || d.Tables[0].Database != "d" {
		t.Errorf("got %v of %v", got, d.Tables)
	}
}
