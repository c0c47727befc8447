package unique_test

import (
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

type Thing struct{ ID int64 }

// adjusted has values that the server must convert, round or cut, by the start of the column's type.
var adjusted = map[string][]any{
	"TINYINT":   {1.4, "1.5", true, 300, "x"},
	"DECIMAL(6": {"1.005", 1.01, "99999", "x"},
	"YEAR":      {0, "0", "00", 69, "2069", 5, 1900},
	"DATE":      {"2020-1-1", 20200101, "2020-01-01 00:00:00.6", "junk"},
	"TIME":      {"01:00:00", "1:00", 10000, "900:00:00", "1900-01-01", 0},
	"CHAR":      {"😀", "?", "abcdefghijk", 12},
	"VARCHAR":   {"😀", "?", "abcdefghijk", 12},
	"ENUM":      {1, 2, "3", "A", "no"},
	"SET":       {3, "a,b", "b,a", "no"},
}

var (
	noLookup = regexp.MustCompile(`^(FLOAT|DOUBLE|BIT|JSON|GEOM|POINT|LINE|POLY|MULTI)`)
	long     = regexp.MustCompile(`^\w*(TEXT|BLOB)`)
)

// things splits an empty table with a unique column v, beside a plain one like it, and returns the routed pool.
func (s site) things(t *testing.T, columns string) *sql.DB {
	t.Helper()
	for _, table := range []string{"things", "plain_things"} {
		_, err := s.main.Direct.Exec("CREATE TABLE " + table + " (id BIGINT AUTO_INCREMENT PRIMARY KEY, n INT DEFAULT 0, " + columns + ")")
		check(t, err)
	}
	servers := map[string]string{}
	if s.on != nil {
		servers["b"] = s.odd.DSN
	}
	admin, err := split.Open(t.Context(), s.main.DSN, servers)
	check(t, err)
	defer admin.Close()
	_, err = admin.Split(t.Context(), "things", split.Options{Shards: shards, On: s.on, Offline: true})
	check(t, err)
	pool, err := s.open(t, shard.Table{Model: &Thing{}}).DB()
	check(t, err)
	return pool
}

func outcome(result sql.Result, err error) string {
	if server, ok := errors.AsType[*driver.MySQLError](err); ok && !errors.Is(err, shard.ErrUnsupported) {
		return fmt.Sprint("error ", server.Number)
	} else if err != nil {
		return err.Error()
	}
	affected, _ := result.RowsAffected()
	return fmt.Sprint(affected, " rows")
}

func TestUpsertsOnEveryType(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		for i, edge := range testdb.Edges(kind) {
			if noLookup.MatchString(edge.Type) {
				continue
			}
			t.Run(fmt.Sprint(kind, "/", edge.Type), func(t *testing.T) {
				t.Parallel()
				s := site{main: testdb.New(t, kind)}
				if s.odd = s.main; i%3 == 0 {
					s.odd, s.on = testdb.New(t, kind), []string{"main", "b"}
				}
				if edge.Type == "DATE NULL" && kind == devserver.MariaDB { // where only one table copies 31 February in any mode
					const mode = "&sql_mode=%27STRICT_ALL_TABLES,ALLOW_INVALID_DATES%27"
					if s.main.DSN += mode; s.on != nil {
						s.odd.DSN += mode
					}
				}
				key := "v"
				if long.MatchString(edge.Type) {
					key = "v(20)"
				}
				lenient := (&testdb.Database{DSN: s.main.DSN + testdb.EdgeOptions + "&parseTime=false"}).Open(t)
				_, err := lenient.Exec("CREATE TABLE edges (id INT AUTO_INCREMENT PRIMARY KEY, v " + edge.Type + ")")
				check(t, err)
				_, err = lenient.Exec("INSERT INTO edges (v) VALUES (" + strings.Join(edge.Values, "),(") + ")")
				check(t, err)
				var values []any
				for _, text := range list(t, lenient, "SELECT v FROM edges WHERE LENGTH(v) < 80") {
					values = append(values, text)
				}
				for prefix, more := range adjusted {
					if strings.HasPrefix(edge.Type, prefix) {
						values = append(values, more...)
					}
				}
				s.compareUpserts(t, s.things(t, "v "+edge.Type+", UNIQUE ("+key+")"), edge, values)
			})
		}
	}
}

// compareUpserts offers each value twice, under IDs of different shards, first bound and then selected from edges.
func (s site) compareUpserts(t *testing.T, routed *sql.DB, edge testdb.Edge, values []any) {
	plain := s.main.Open(t)
	both := func(statement string, args ...any) {
		t.Helper()
		want := outcome(plain.Exec(strings.ReplaceAll(statement, "things", "plain_things"), args...))
		if got := outcome(routed.Exec(statement, args...)); got != want {
			t.Fatalf("%s with %#v gives %s; one table gives %s", statement, args, got, want)
		}
	}
	for _, form := range []string{"INSERT INTO things (id, v) %s ON DUPLICATE KEY UPDATE n = n + 1", "INSERT IGNORE INTO things (id, v) %s", "REPLACE INTO things (id, v) %s"} {
		both("DELETE FROM things")
		id := 0
		for _, value := range values {
			for range 2 {
				id++
				both(fmt.Sprintf(form, "VALUES (?, ?)"), id, value)
			}
		}
		for row := range edge.Values {
			for range 2 {
				id++
				both(fmt.Sprintf(form, "SELECT ?, v FROM edges WHERE id = ? AND LENGTH(v) < 80"), id, row+1)
			}
		}
		rows := "SELECT CONCAT_WS(' ', id, n, " + edge.Fingerprint(s.main.Kind, "v") + ") FROM "
		if got, want := s.stored(t, rows+"things_#"), list(t, s.main.Direct, rows+"plain_things"); !slices.Equal(got, want) {
			t.Fatalf("after %s the shards have %q; one table has %q", form, got, want)
		}
		equal(t, "entries", len(list(t, s.main.Direct, "SELECT 1 FROM "+s.lookups(t)[0])), len(s.stored(t, "SELECT 1 FROM things_# WHERE CONCAT(v) IS NOT NULL")))
	}
}

func TestComputedLatin1ValueWithInterpolation(t *testing.T) {
	type Word struct {
		ID int64
		V  string `gorm:"type:varchar(8) CHARACTER SET latin1;uniqueIndex"`
	}
	eachSite(t, func(t *testing.T, s site) {
		s.main.DSN += "&interpolateParams=true"
		s.odd.DSN += "&interpolateParams=true"
		db := s.open(t, shard.Table{Model: &Word{}})
		check(t, db.Create(&Word{1, "é"}).Error)
		check(t, db.Exec("UPDATE words SET v = CONCAT(v, 'x') WHERE id = ?", 1).Error)
		check(t, db.First(&Word{}, "v = ?", "éx").Error)
		equal(t, "a duplicate", outcome(nil, db.Create(&Word{2, "éx"}).Error), "error 1062")
		check(t, db.Create(&Word{2, "é"}).Error)
		equal(t, "rows", fmt.Sprint(s.stored(t, "SELECT CONCAT(id, ' ', HEX(v)) FROM words_#")), "[1 E978 2 E9]")
		equal(t, "entries", fmt.Sprint(list(t, s.main.Direct, "SELECT HEX(v) FROM "+s.lookups(t)[0])), "[E9 E978]")
	})
}

func TestMembersThatTheServerMisprints(t *testing.T) {
	type Mood struct {
		ID int64
		E  *string `gorm:"type:enum('a','😀') COLLATE utf8mb4_bin;uniqueIndex"`
		S  *string `gorm:"type:set('😀','b','😁') COLLATE utf8mb4_bin;uniqueIndex"`
	}
	eachSite(t, func(t *testing.T, s site) {
		t.Parallel()
		db := s.open(t, shard.Table{Model: &Mood{}})
		check(t, db.Create(&Mood{1, new("a"), new("😀,😁")}).Error)
		check(t, db.Create(&Mood{2, nil, new("😁")}).Error)
		equal(t, "a duplicate", outcome(nil, db.Create(&Mood{3, nil, new("😁")}).Error), "error 1062")

		// An earlier release made the lookup with the members as they are printed.
		names := s.lookups(t)
		ofEnum := list(t, s.main.Direct, `SELECT table_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name LIKE 'gormshard\_unique%' AND column_name = 'e'`)[0]
		equal(t, "the lookup's name", ofEnum, "gormshard_unique_moods_a70f3da2")
		_, err := s.main.Direct.Exec("ALTER TABLE " + ofEnum + " MODIFY e enum('a','?') COLLATE utf8mb4_bin NOT NULL")
		check(t, err)
		check(t, db.First(&Mood{}, "e = 'a'").Error)
		check(t, db.AutoMigrate(&Mood{}))
		equal(t, "lookups", fmt.Sprint(s.lookups(t)), fmt.Sprint(names))

		check(t, db.Create(&Mood{3, new("😀"), nil}).Error)
		check(t, db.First(&Mood{}, "e = ?", "😀").Error)
		for _, member := range []string{"a", "😀"} {
			equal(t, "a duplicate", outcome(nil, db.Create(&Mood{4, &member, nil}).Error), "error 1062")
		}
		equal(t, "rows", fmt.Sprint(s.stored(t, "SELECT CONCAT_WS(' ', id, e + 0, s + 0) FROM moods_#")), "[1 1 5 2 4 3 2]")
	})
}

// Only MariaDB shows the collation of such a column, and the stored name of a lookup is made from what is shown.
func TestLookupOfABinaryEnum(t *testing.T) {
	type Flag struct {
		ID int64
		E  *string `gorm:"type:enum('a',x'FF') COLLATE binary;uniqueIndex"`
	}
	type Grade struct {
		ID int64
		E  *string `gorm:"type:enum('a','A') COLLATE binary;uniqueIndex"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := site{main: d, odd: d}
		db := s.open(t, shard.Table{Model: &Flag{}}, shard.Table{Model: &Grade{}})
		want := map[string]string{"mysql": "07b58924", "mariadb": "a2dbcee1"}[fmt.Sprint(d.Kind)]
		equal(t, "the lookup's name", s.lookups(t)[0], "gormshard_unique_flags_"+want)
		check(t, db.Create([]Grade{{1, new("a")}, {2, new("A")}}).Error)
		equal(t, "a duplicate", outcome(nil, db.Create(&Grade{3, new("a")}).Error), "error 1062")
	})
}
