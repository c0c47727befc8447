package repo_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/repo"
	"github.com/gormshard/gormshard/shard"
)

// An Item has an indexed column of each awkward type. Most of its fields cannot
// hold what the column does: NULL, or every digit.
type Item struct {
	ID     int64
	Shelf  int     `gorm:"index;index:mixed,priority:1;index:by_shelf_day,priority:1"`
	Name   string  `gorm:"type:varchar(20) COLLATE utf8mb4_general_ci;index;index:mixed,priority:2,sort:desc"`
	Code   []byte  `gorm:"type:varbinary(8);index"`
	Size   string  `gorm:"type:enum('small','it''s, big','10','2','Huge');index;index:by_size_day,priority:1"`
	Price  float64 `gorm:"type:decimal(30,10);index"`
	Weight float32 `gorm:"type:float;index"`
	Ratio  float64 `gorm:"type:double;index:,sort:desc"`
	Serial uint64  `gorm:"index"`
	Flags  []byte  `gorm:"type:bit(9);index"`
	Day    string  `gorm:"type:date;index:by_shelf_day,priority:2;index:by_size_day,priority:2"`
	Seen   string  `gorm:"type:datetime(6);index"`
	Stamp  string  `gorm:"type:timestamp(3) NULL;index"`
	Span   string  `gorm:"type:time(2);index"`
	Colors string  `gorm:"type:set('red','blue');index"`
	Blurb  string  `gorm:"size:200;index:,length:10"`
	Loose  int
	Login  int
	Alias  int
}

// AfterFind spoils a field that rows are ordered by.
func (item *Item) AfterFind(*gorm.DB) error {
	item.Name = "found"
	return nil
}

// itemValues are the literals that each column draws from, besides NULL.
var itemValues = []struct {
	column string
	values []string
}{
	{"shelf", []string{"-1", "0", "1", "2"}},
	{"name", []string{"''", "'a'", "'A'", "'a '", "'a\\t'", "'á'", "'B'", "'ß'", "'😀'", "'?'", "'10'", "'9'"}},
	{"code", []string{"''", "x'00'", "x'0000'", "x'20'", "x'41'", "x'61'", "x'80'", "x'ff'", "x'fffe'"}},
	{"size", []string{"1", "2", "3", "4", "5"}},
	{"price", []string{"-0.5", "0", "10000000000000000000.0000000001", "10000000000000000000.0000000002", "9.99"}},
	{"weight", []string{"0.1", "1.0000001", "1.0000002", "-3.3", "16777216", "1e-30"}},
	{"ratio", []string{"0.1", "0.30000000000000004", "0.3", "-1e300", "0"}},
	{"serial", []string{"0", "9007199254740992", "9007199254740993", "18446744073709551614", "18446744073709551615"}},
	{"flags", []string{"0", "1", "49", "256", "511"}},
	{"day", []string{"'1000-01-01'", "'2024-02-29'", "'2024-03-01'", "'9999-12-31'"}},
	{"seen", []string{"'2024-03-31 02:30:00'", "'2024-03-31 02:30:00.000001'", "'2024-10-27 02:30:00'", "'1969-12-31 23:59:59'"}},
	{"stamp", []string{"'2024-01-01 00:00:00.001'", "'2024-01-01 00:00:00.002'", "'1980-06-01 12:00:00'"}},
	{"span", []string{"'-838:59:59'", "'-00:00:00.01'", "'00:00:00'", "'09:00:00'", "'100:00:00.5'"}},
	{"loose", []string{"1", "2", "3"}},
}

const uniqueIndexes = " ADD UNIQUE (login), ADD UNIQUE (alias, loose)"

// A store has the same items twice: in the repository's table, and in the plain
// table "reference".
type store struct {
	*testdb.Database
	db    *gorm.DB
	items *repo.Repo[Item, int64]
	// tablets reaches the MySQL behind Vitess, or is nil.
	tablets *gorm.DB
}

// reads counts the rows and index entries that have been read. The pool must be limited to one connection.
func (s store) reads(t *testing.T) int {
	t.Helper()
	if s.tablets != nil {
		return sumStatus(t, s.tablets, "SHOW GLOBAL STATUS WHERE variable_name IN ('Handler_read_key', 'Handler_read_next', 'Handler_read_prev', 'Innodb_rows_read')")
	}
	return sessionCount(t, s.db, "Handler_read%") + sessionCount(t, s.db, "Handler_icp_attempts")
}

// eachStore runs test on a plain table and on a sharded one.
func eachStore(t *testing.T, rows int, test func(t *testing.T, s store)) {
	t.Helper()
	t.Run("plain", func(t *testing.T) {
		testdb.Each(t, func(t *testing.T, d *testdb.Database) {
			db := open(t, d.DSN)
			check(t, db.AutoMigrate(&Item{}))
			test(t, fillStore(t, d, db, rows, []string{"items"}))
		})
		onVitess(t, func(t *testing.T, k *testdb.Keyspace) {
			db := open(t, k.Database.DSN, shard.Table{Model: &User{}, Shards: shards})
			check(t, db.AutoMigrate(&Item{}))
			test(t, fillKeyspace(t, k, db, rows, 1))
		})
	})
	t.Run("sharded", func(t *testing.T) {
		testdb.Each(t, func(t *testing.T, d *testdb.Database) {
			db := open(t, d.DSN, shard.Table{Model: &Item{}, Shards: 3, UniquePerShard: true})
			test(t, fillStore(t, d, db, rows, []string{"items_0", "items_1", "items_2"}))
		})
		onVitess(t, func(t *testing.T, k *testdb.Keyspace) {
			db := open(t, k.Database.DSN, shard.Table{Model: &Item{}, Shards: 3, UniquePerShard: true})
			test(t, fillKeyspace(t, k, db, rows, 2))
		})
	})
}

// fillKeyspace is fillStore for the first shards of Vitess's. The reference is in another database of their MySQL.
func fillKeyspace(t *testing.T, k *testdb.Keyspace, db *gorm.DB, rows int, shards int) store {
	t.Helper()
	t.Cleanup(func() { check(t, db.Migrator().DropTable(&Item{})) })
	tables := lists.Map(k.Vitess.Shards, func(shard string) string { return "`" + k.Vitess.Database(shard) + "`.items" })
	d := testdb.NewOn(t, k.Vitess.MySQL)
	for _, empty := range tables[shards:] { // vtgate describes a table by any shard
		must(d.Direct.Exec("ALTER TABLE " + empty + uniqueIndexes))(t)
	}
	s := fillStore(t, d, db, rows, tables[:shards])
	s.tablets = open(t, d.DSN)
	return s
}

func fillStore(t *testing.T, d *testdb.Database, db *gorm.DB, rows int, tables []string) store {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	columns := "id"
	for _, c := range itemValues {
		columns += "," + c.column
	}
	tuples := make([]string, rows)
	for i := range tuples {
		tuples[i] = fmt.Sprint(i + 1)
		for _, c := range itemValues {
			value := "NULL"
			if n := random.IntN(len(c.values) + 1); n < len(c.values) {
				value = c.values[n]
			}
			tuples[i] += "," + value
		}
	}
	for _, table := range tables {
		must(d.Direct.Exec("ALTER TABLE " + table + uniqueIndexes))(t)
	}
	must(d.Direct.Exec("CREATE TABLE reference LIKE " + tables[0]))(t)
	must(d.Direct.Exec("INSERT INTO reference (" + columns + ") VALUES (" + strings.Join(tuples, "),(") + ")"))(t)
	must(d.Direct.Exec("UPDATE reference SET login = id * 37 % 10007, alias = IF(id % 4 = 0, NULL, IF(loose IS NULL, 50, id))"))(t)
	for i, table := range tables {
		must(d.Direct.Exec("INSERT INTO "+table+" SELECT * FROM reference WHERE id % ? = ?", len(tables), i))(t)
	}
	return store{Database: d, db: db, items: must(repo.New[Item, int64](db))(t)}
}

// referenceIDs returns what the plain table gives for a WHERE and ORDER BY.
func (s store) referenceIDs(t *testing.T, clauses string) (ids []int64) {
	t.Helper()
	rows := must(s.Direct.Query("SELECT id FROM reference " + clauses))(t)
	defer rows.Close()
	for rows.Next() {
		var id int64
		check(t, rows.Scan(&id))
		ids = append(ids, id)
	}
	check(t, rows.Err())
	return ids
}

// page appends the IDs of one page to ids.
func (s store) page(t *testing.T, q repo.Query, cursor string, ids []int64) ([]int64, string) {
	t.Helper()
	items, next, err := s.items.Page(t.Context(), q, cursor)
	if err != nil {
		t.Fatalf("%+v: %v", q, err)
	}
	for _, item := range items {
		if item.Name != "found" {
			t.Fatal("AfterFind did not run")
		}
		ids = append(ids, item.ID)
	}
	return ids, next
}
