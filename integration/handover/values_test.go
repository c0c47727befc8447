package handover_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

// A Sample has the further columns of samples, which no model of the program's knows.
type Sample struct {
	Code string `gorm:"primaryKey;size:20"`
}

// samples has a column's definition, and then the values that it gets in turn.
var samples = [][]string{
	{"latin VARCHAR(20) CHARACTER SET latin1 COLLATE latin1_bin UNIQUE", "_latin1 X'E9FF'", "_latin1 X'8020'", "'a'", "NULL"},
	{"raw VARBINARY(20) UNIQUE", "X'00FF5C255C5F27'", "''", "X'5C5C25C0'", "X'5C'"},
	{"day DATE UNIQUE", "'0000-00-00'", "'2024-02-30'", "'9999-12-31'", "NULL"},
	{"big BIGINT UNSIGNED UNIQUE", "18446744073709551615", "0", "9223372036854775808", "1"},
	{"wide TEXT CHARACTER SET utf16", "'😀'", "''", "'a\\\\%'", "NULL"},
	{"emoji VARCHAR(9) DEFAULT '😀'", "'😀 '", "'/*'", "'?'", "':v1'"},
	{"single FLOAT DEFAULT 1.2345678", "1.2345678", "-0e0", "3.4e38", "1e-44"},
	{"dbl DOUBLE", "0.1e0 + 0.2e0", "-0e0", "1.7976931348623157e308", "5e-324"},
	{"money DECIMAL(65,30)", "-0.000000000000000000000000000001", "12345678901234567890123456789012345.5", "0", "NULL"},
	{"bits BIT(64)", "~0", "0", "49", "NULL"},
	{"flag TINYINT(1) NOT NULL DEFAULT 1", "2", "0", "-128", "1"},
	{"filled INT(5) ZEROFILL", "12", "0", "4294967295", "NULL"},
	{"yr YEAR", "0", "1901", "2155", "NULL"},
	{"span TIME(6)", "'-838:59:59'", "'00:00:00.000001'", "'100:00:00'", "NULL"},
	{"moment TIMESTAMP(6) NULL DEFAULT '2001-02-03 04:05:06' ON UPDATE CURRENT_TIMESTAMP(6)", "'2024-11-03 05:30:00.5'", "'0000-00-00'", "'2038-01-18'", "NULL"},
	{"kind ENUM('', '2', '1', 'é')", "1", "'1'", "'none'", "'é'"},
	{"tags SET('a', 'b')", "'a,b'", "''", "2", "NULL"},
	{"doc JSON", "JSON_OBJECT('d', CAST('2020-01-02' AS DATE), 'n', 1.50)", "'null'", "'[1e300, 18446744073709551615, \"😀\\\\\"\"]'", "NULL"},
	{"place POINT", "POINT(1.5, -0e0)", "NULL", "POINT(0, 0)", "NULL"},
	{"huge LONGBLOB", "REPEAT(X'00FF27', 700000)", "''", "NULL", "X'80'"},
	{"twice BIGINT AS (flag * 2) STORED", "DEFAULT", "DEFAULT", "DEFAULT", "DEFAULT"},
}

// sampleValues reads each value in a form that no connection changes.
func sampleValues() string {
	return "HEX(code), single * 1e0, UNIX_TIMESTAMP(moment), kind + 0, " + strings.Join(lists.Map(samples, func(s []string) string {
		name := strings.Fields(s[0])[0]
		if name == "moment" || name == "single" {
			return name + " IS NULL"
		}
		return "MD5(" + name + ")"
	}), ", ")
}

func seedSamples(t *testing.T, d *testdb.Database) {
	t.Helper()
	loose := (&testdb.Database{DSN: d.DSN + "&sql_mode=%27ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO%27"}).Open(t)
	run(t, loose, "CREATE TABLE samples (code VARCHAR(20) CHARACTER SET latin1 COLLATE latin1_bin PRIMARY KEY, "+
		strings.Join(lists.Map(samples, func(s []string) string { return s[0] }), ", ")+", CHECK (flag < 9))")
	for i, code := range []string{"'é'", "''", "'a\\\\_'", "'Zürich'"} {
		run(t, loose, "INSERT INTO samples VALUES ("+code+", "+strings.Join(lists.Map(samples, func(s []string) string { return s[1+i] }), ", ")+")")
	}
	// The zero must not be taken for a wish to be numbered, and a range has more rows than a tablet returns at once.
	run(t, loose, "CREATE TABLE `odd ``name` (`select` INT AUTO_INCREMENT PRIMARY KEY, n INT, CHECK (n >= 0))", "INSERT INTO `odd ``name` VALUES (0, 0)")
	for range 15 {
		run(t, loose, "INSERT INTO `odd ``name` (n) SELECT n + 1 FROM `odd ``name`")
	}
}

// The shards' MySQL is in another time zone than any session of the old database.
func TestEveryKindOfValueArrives(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		to := testdb.OwnVitess(t, devserver.KeyspaceOptions{Shards: map[devserver.Kind]int{devserver.MySQL: 4, devserver.MariaDB: 2}[d.Kind]})
		run(t, to.Shards[0], "SET GLOBAL time_zone = '+05:45'")
		seedSamples(t, d)
		config := shard.Config{Tables: []shard.Table{{Model: &Sample{}, Shards: 2, Key: "code", Rule: shard.Hash}}}
		var first page
		if d.Kind == devserver.MariaDB { // which no other test has as a source
			config.Tables = append(config.Tables, shop(t, nil).Tables...)
			old := seed(t, d, config, 60)
			first = firstPage(t, old)
			startLoad(t, old).goesOn(t)
			defer func() {
				if !t.Failed() {
					wantFenced(t, old, d, config)
					wantArrived(t, to, config, first, d.Direct)
				}
			}()
		} else {
			program(t, d.DSN, config)
		}
		_, err := open(t, d, nil).Handover(t.Context(), to.Database.DSN, split.Options{Progress: func(p split.Progress) {
			if p.Step == "differ" {
				t.Error(p.Note)
			}
		}})
		check(t, err)
		same(t, "samples", rows(t, "SELECT "+sampleValues()+" FROM samples", to.Shards...), retired(t, "samples", sampleValues(), d.Direct))
		const sums = "SELECT COUNT(*), MIN(`select`), SUM(`select` * n) FROM "
		same(t, "the large table", rows(t, sums+"`odd ``name`", to.Shards[0]), rows(t, sums+"`odd ``name_retired`", d.Direct))
		wantFound(t, to, "code = 'Zürich'", "code = 'é'", "latin = 'éÿ'", "latin = 'a'", "raw = X'5C5C25C0'", "big = 18446744073709551615", "big = 0")
	})
}

func wantFound(t *testing.T, to *testdb.Keyspace, conditions ...string) {
	t.Helper()
	for _, condition := range conditions {
		for _, through := range [][]*sql.DB{to.Shards, {to.Database.Direct}} {
			same(t, condition, rows(t, "SELECT 1 FROM samples WHERE "+condition, through...), []string{"1"})
		}
	}
}
