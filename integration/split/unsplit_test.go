package split_test

import (
	"errors"
	"io"
	"reflect"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/idsource/snowflake"

	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

func unsplit(t testing.TB, admin *split.Admin, options split.Options, tables ...string) {
	t.Helper()
	_, err := admin.Unsplit(t.Context(), tables, options)
	must(t, err)
}

var counterOption = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

// definitionOf returns the lines of SHOW CREATE TABLE, sorted, and without the counter.
func definitionOf(t testing.TB, d *testdb.Database, table string) string {
	t.Helper()
	text := counterOption.ReplaceAllString(rowsOf(t, d.Direct, "SHOW CREATE TABLE "+table)[0][1], "")
	return strings.Join(slices.Sorted(strings.SplitSeq(strings.ReplaceAll(text, ",\n", "\n"), "\n")), "\n")
}

func TestUnsplitGivesTheTablesBackAsTheyWere(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		s, admin := newStore(t, d, true), open(t, d, nil)
		wantAsBefore := func() {
			t.Helper()
			for _, table := range storeFamily {
				if got, want := definitionOf(t, d, table), definitionOf(t, s.twin, table); got != want {
					t.Fatalf("%s is\n%s\nand was\n%s", table, got, want)
				}
			}
			s.check(t)
		}
		splitFamily(t, admin, storeFamily, split.Options{Shards: 2, Keys: storeKeys})
		_, err := admin.Unsplit(t.Context(), storeFamily[:1], split.Options{})
		wantError(t, err, "add purchases to the command")
		_, err = admin.Unsplit(t.Context(), storeFamily[2:], split.Options{})
		wantError(t, err, "part_of from positions to purchases cannot hold", "add purchases to the command")
		unsplit(t, admin, split.Options{}, storeFamily...)
		wantAsBefore()
		s.cascades(t, 1, "buyers", "makers", "coupons")()
		s.check(t)

		// Once more, with every retired table still there.
		splitFamily(t, admin, storeFamily, split.Options{Shards: 2, Keys: storeKeys})
		wantKeys(t, d.Direct, `positions\_g_\_1`, "positions_g2_1 part_of_g2_1 purchases_g2_1 CASCADE", "positions_g2_1 sold_g2_1 goods CASCADE")
		unsplit(t, admin, split.Options{Offline: true}, storeFamily...)
		for _, table := range []string{"purchases", "buyers", "positions"} {
			_, err := admin.Cleanup(t.Context(), table, nil)
			must(t, err)
		}
		wantAsBefore()
		wantTables(t, d.Direct, "buyers carriers coupons goods makers positions purchases")
		if plan, err := admin.Unsplit(t.Context(), storeFamily, split.Options{}); err != nil || !plan.Unneeded {
			t.Errorf("the same unsplit again: %+v, %v", plan, err)
		}
	})
}

func TestAProgramCanLeave(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"id", "age"} {
		t.Run(key, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				db, admin := application(t, d, nil, shard.Table{Model: &Account{}, Shards: 2, Key: key}), open(t, d, nil)
				must(t, db.AutoMigrate(&Account{}))
				first, last := Account{Email: "first", Age: 1}, Account{Email: "last", Age: 1023}
				must(t, db.Create(&first).Error)
				must(t, db.Create(&last).Error)
				must(t, db.Delete(&last).Error)
				taken, err := admin.NextIDs(t.Context(), "counter", "accounts", "1023", 5) // as by a process that has not used them yet
				must(t, err)
				unsplit(t, admin, split.Options{}, "accounts")
				during := Account{Email: "during"}
				if must(t, db.Create(&during).Error); during.ID <= max(last.ID, taken[4]) {
					t.Errorf("the ID %d is not above %d and %v", during.ID, last.ID, taken)
				}
				_, err = admin.Cleanup(t.Context(), "accounts", nil)
				must(t, err)
				if left := rowsOf(t, d.Direct, "SHOW TABLES LIKE '%accounts%'"); len(left) != 1 {
					t.Errorf("the tables are %v", left)
				}

				plain, err := gorm.Open(mysql.New(mysql.Config{Conn: d.Open(t)}), &gorm.Config{Logger: logger.Discard})
				must(t, err)
				before := definitionOf(t, d, "accounts")
				if must(t, plain.AutoMigrate(&Account{})); definitionOf(t, d, "accounts") != before {
					t.Errorf("AutoMigrate has changed\n%s\nto\n%s", before, definitionOf(t, d, "accounts"))
				}
				must(t, plain.Create(&Account{Email: "after"}).Error)
				wantError(t, plain.Create(&Account{Email: "FIRST", Age: 2}).Error, "1062")
				wantError(t, plain.Create(&Account{Email: "young", Age: -1}).Error, "chk_accounts_age")

				_, err = admin.Split(t.Context(), "accounts", split.Options{Shards: 2})
				must(t, err)
				must(t, db.Create(&Account{Email: "again"}).Error)
				wantValue(t, d.Direct, "SELECT COUNT(*) FROM (SELECT id FROM accounts_g2_0 UNION SELECT id FROM accounts_g2_1) AS ids", "4")
				wantSound(t, admin, "accounts")
			})
		})
	}
}

func TestATableThatHasRunOutOfIDsCanLeave(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE items (id SMALLINT AUTO_INCREMENT PRIMARY KEY, owner INT NOT NULL)", "INSERT INTO items VALUES (1, 1)")
		admin := open(t, d, nil)
		splitItems(t, admin, split.Options{Shards: 2, Key: "owner"})
		run(t, d.Direct, "INSERT INTO items_1 VALUES (31 * 1024 + 1, 1)") // the last ID that its slot has
		unsplit(t, admin, split.Options{}, "items")
		run(t, d.Direct, "INSERT INTO items (owner) VALUES (1)")
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items WHERE id >= 31 * 1024 + 1", "2")
	})
}

// Author and Book are a family that GORM makes.
type (
	Author struct {
		ID    int64
		Age   int64
		Books []Book `gorm:"constraint:OnDelete:CASCADE"`
	}
	Book struct{ ID, AuthorID int64 }
)

func TestAFamilyThatWasMadeAsShardsCanLeave(t *testing.T) {
	t.Parallel()
	for name, migrate := range map[string]func(*gorm.DB) error{
		"AutoMigrate": func(db *gorm.DB) error { return db.AutoMigrate(&Author{}, &Book{}) },
		"SQL": func(db *gorm.DB) error {
			return errors.Join(db.Exec("CREATE TABLE authors (id BIGINT AUTO_INCREMENT PRIMARY KEY, age BIGINT)").Error,
				db.Exec("CREATE TABLE books (id BIGINT AUTO_INCREMENT PRIMARY KEY, author_id BIGINT, CHECK (author_id > 0), "+
					"CONSTRAINT written FOREIGN KEY (author_id) REFERENCES authors (id) ON DELETE CASCADE)").Error)
		},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				twin, admin, tables := testdb.New(t, d.Kind), open(t, d, nil), []string{"authors", "books"}
				plain, err := gorm.Open(mysql.New(mysql.Config{Conn: twin.Open(t)}), &gorm.Config{Logger: logger.Discard})
				must(t, err)
				db := application(t, d, nil, shard.Table{Model: &Author{}, Shards: 2}, shard.Table{Model: &Book{}, Shards: 2, Key: "author_id"})
				must(t, errors.Join(migrate(plain), migrate(db)))
				authors := []Author{{Books: make([]Book, 2)}, {Books: make([]Book, 1)}}
				must(t, db.Create(&authors).Error)
				splitFamily(t, admin, tables, split.Options{Shards: 3})
				unsplit(t, admin, split.Options{}, tables...)
				for _, table := range tables {
					if got, want := definitionOf(t, d, table), definitionOf(t, twin, table); got != want {
						t.Errorf("%s is\n%s\nand without the plugin\n%s", table, got, want)
					}
				}
				must(t, db.Delete(&authors[0]).Error)
				wantValue(t, d.Direct, "SELECT GROUP_CONCAT(id) FROM books", fmt.Sprint(authors[1].Books[0].ID))
			})
		})
	}
}

func TestLongNamesOfConstraintsSurvive(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		key, check := strings.Repeat("k", 64), strings.Repeat("c", 64)
		run(t, d.Direct, "CREATE TABLE authors (id BIGINT PRIMARY KEY)", "CREATE TABLE books (id BIGINT PRIMARY KEY, author_id BIGINT NOT NULL, "+
			"CONSTRAINT "+key+" FOREIGN KEY (author_id) REFERENCES authors (id), CONSTRAINT "+check+" CHECK (author_id > 0))")
		admin, db := open(t, d, nil), application(t, d, nil, shard.Table{Model: &Book{}, Shards: 2, Key: "author_id"})
		for _, shards := range []int{2, 3} {
			_, err := admin.Split(t.Context(), "books", split.Options{Shards: shards})
			must(t, err)
		}
		must(t, db.Exec("ALTER TABLE books DROP CONSTRAINT "+check).Error)
		unsplit(t, admin, split.Options{}, "books")
		wantKeys(t, d.Direct, "books", "books "+key+" authors RESTRICT")
	})
}

func TestUnsplitPassesTheIDsOfOtherSources(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		admin := open(t, d, nil)
		ticket, err := mysqlid.NewTicket(d.Direct, nil)
		must(t, err)
		oneRow, err := mysqlid.NewLastInsertID(d.Direct, nil)
		must(t, err)
		flakes, err := snowflake.New(d.Direct, nil)
		must(t, err)
		for _, source := range []interface {
			idsource.Source
			io.Closer
		}{ticket, oneRow, flakes} {
			name := strings.ToLower(reflect.TypeOf(source).Elem().Name())
			run(t, d.Direct, "CREATE TABLE "+name+" (id BIGINT AUTO_INCREMENT PRIMARY KEY)")
			_, err := admin.Split(t.Context(), name, split.Options{Shards: 1})
			must(t, err)
			ids, err := source.Reserve(t.Context(), name, 20)
			must(t, errors.Join(err, source.Close()))
			unsplit(t, admin, split.Options{}, name)
			run(t, d.Direct, "INSERT INTO "+name+" VALUES (NULL)")
			wantValue(t, d.Direct, fmt.Sprintf("SELECT id > %d AND id < 2 * %[1]d FROM %s", ids[19], name), "1")
		}
	})
}

func TestUnsplitNumbersOnlyWhatItCan(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE people (id BIGINT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 500",
			"CREATE TABLE profiles (id BIGINT PRIMARY KEY, FOREIGN KEY (id) REFERENCES people (id))",
			"CREATE TABLE codes (id INT PRIMARY KEY, CHECK (id < 100))", "CREATE TABLE visits (site INT, id INT AUTO_INCREMENT, PRIMARY KEY (site, id), KEY (id))",
			"INSERT INTO people VALUES (0), (1)", "UPDATE people SET id = 0 WHERE id = 500", "INSERT INTO visits (site) VALUES (1), (2)")
		admin, tables, before := open(t, d, nil), []string{"people", "profiles", "codes", "visits"}, map[string]string{}
		for _, table := range tables {
			before[table] = definitionOf(t, d, table)
		}
		splitFamily(t, admin, tables, split.Options{Shards: 2, Keys: map[string]string{"visits": "site"}})
		plan, err := admin.Unsplit(t.Context(), tables, split.Options{})
		must(t, err)
		for table, want := range before {
			if got := definitionOf(t, d, table); got != want {
				t.Errorf("%s is\n%s\nand was\n%s", table, got, want)
			}
		}
		run(t, d.Direct, "INSERT INTO people VALUES (NULL)")
		if id, _ := strconv.Atoi(valueOf(t, d.Direct, "SELECT MAX(id) FROM people")); id <= 500 || !strings.Contains(fmt.Sprint(plan.Checks), "no source of IDs") {
			t.Errorf("the next ID is %d, and the checks are %v", id, plan.Checks)
		}
		wantValue(t, d.Direct, "SELECT MIN(id) FROM people", "0")
	})
}

func TestUnsplitNamesADuplicate(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 4, "UNIQUE KEY (email)")
		admin := open(t, d, nil)
		splitItems(t, admin, split.Options{Shards: 2, UniquePerShard: true})
		run(t, d.Direct, "UPDATE items_0 SET email = 'seed-1' WHERE id = 2")
		_, err := admin.Unsplit(t.Context(), []string{"items"}, split.Options{})
		wantError(t, err, "breaks a unique key", "mend the row in items")
		wantValue(t, d.Direct, "SELECT format FROM gormshard_splits", "2")
		run(t, d.Direct, "UPDATE items_0 SET email = 'mended' WHERE id = 2")
		unsplit(t, admin, split.Options{}, "items")
		wantValue(t, d.Direct, "SELECT GROUP_CONCAT(email ORDER BY id) FROM items", "seed-1,mended,seed-3,seed-4")
	})
}

func TestOneTablesCheckpointKeepsItsFormat(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 9)
		admin := open(t, d, nil)
		stopAt(t, admin, "compare", split.Options{Shards: 2})
		var fields map[string]json.RawMessage
		must(t, json.Unmarshal([]byte(valueOf(t, d.Direct, "SELECT job FROM gormshard_splits WHERE format = 1")), &fields))
		if got := strings.Join(slices.Sorted(maps.Keys(fields)), " "); got != "copied from offline phase positions rows saved schema through to total" {
			t.Errorf("the checkpoint has the fields %s", got)
		}
		splitItems(t, admin, split.Options{})
		wantSameRows(t, d, "id")
	})
}

func TestFamilyCommands(t *testing.T) {
	t.Parallel()
	program := testdb.Build(t, "cmd/shardctl")
	each(t, func(t *testing.T, d *testdb.Database) {
		s, sh := newStore(t, d, true), shell{t, program, d.DSN}
		const family, keys = " buyers purchases positions", " --key buyer_id --key buyers=id"
		sh.want("split"+family+" --shards 2 --dry-run", 3, "--key purchases=buyer_id")
		sh.want("split"+family+" --shards 2 --key a --key b", 2, "TABLE=COLUMN")
		sh.want("split"+family+" --shards 2 --dry-run --key purchases=buyer_id,positions=buyer_id", 0, "Nothing was changed")
		sh.stopWhilePostponed(strings.Fields("split" + family + keys + " --shards 2 --yes --postpone")...)
		sh.want("status purchases", 0, "together with buyers, positions")
		sh.want("cutover"+family, 1, "`shardctl split buyers` finishes it")
		sh.want("cleanup purchases -y", 1, "unfinished")
		sh.want("y | split"+family+keys+" --shards 2", 0, "`shardctl cleanup"+family+"`")
		sh.want("unsplit", 2, "unsplit TABLE...")
		sh.stopWhilePostponed(strings.Fields("unsplit" + family + " --yes --postpone")...)
		sh.want("split buyers", 1, "`shardctl unsplit buyers`")
		sh.want("abort"+family, 0, "is undone")
		var plan split.Plan
		must(t, json.Unmarshal([]byte(sh.want("unsplit"+family+" --json -y", 0, `"table":"positions"`)), &plan))
		if plan.To != nil || plan.From.Shards != 2 || len(plan.Family) != 2 {
			t.Errorf("the plan is %+v", plan)
		}
		sh.want("unsplit buyers", 0, "buyers is one plain table already")
		sh.want("cleanup"+family+" -y", 0, "Dropped 11 old tables")
		s.check(t)
	})
}
