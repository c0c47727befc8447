package split_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

const kindOfItems = "SELECT COALESCE(MAX(table_type), 'none') FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'items'"

// RatedItem is Item after a migration.
type RatedItem struct {
	Item
	Stars *int
}

func (RatedItem) TableName() string { return "items" }

// wantReadOnly plays a binary without the plugin, which must neither write the table nor make one of its own.
func wantReadOnly(t *testing.T, d *testdb.Database) {
	t.Helper()
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: d.Open(t)}), &gorm.Config{Logger: logger.Discard})
	must(t, err)
	wantError(t, db.AutoMigrate(&Item{}), "1050")
	wantError(t, db.Create(&Item{}).Error, "items")
	wantError(t, db.Model(&Item{ID: 1}).Update("version", 9).Error, "1288")
	wantError(t, db.Delete(&Item{ID: 1}).Error, "1288")
	wantValue(t, d.Direct, kindOfItems, "VIEW")
}

func TestANewTableHasAViewThatMigrationsKeepUp(t *testing.T) {
	t.Parallel()
	for _, shards := range []int{1, 70} { // a join takes 61 tables at most
		t.Run(fmt.Sprint(shards), func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) {
				db := application(t, d, nil, shard.Table{Model: &Item{}, Shards: shards})
				must(t, db.AutoMigrate(&Item{}))
				must(t, db.Create([]Item{{Owner: 1}, {Owner: 2}, {Owner: 4}}).Error)
				wantValue(t, d.Direct, "SELECT SUM(owner) FROM items", "7")
				wantReadOnly(t, d)

				must(t, db.Migrator().AddColumn(&RatedItem{}, "Stars"))
				wantValue(t, d.Direct, "SELECT COUNT(*) FROM items WHERE stars IS NULL", "3")
				must(t, db.Migrator().DropColumn(&Item{}, "Variant"))
				if got := fmt.Sprint(rowsOf(t, d.Direct, "SELECT * FROM items WHERE owner = 2")); got != "[[2 2  0 <NULL>]]" {
					t.Errorf("the view gives %s", got)
				}
				must(t, db.Migrator().DropTable(&Item{}))
				wantTables(t, d.Direct, "")
			})
		})
	}
}

func TestTheViewNeverGivesPartOfTheRows(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		servers := map[string]*sql.DB{"eu": testdb.New(t, d.Kind).Open(t)}
		db := application(t, d, servers, shard.Table{Model: &Item{}, Shards: 2, On: []string{"main", "eu"}})
		must(t, db.AutoMigrate(&Item{}))
		must(t, db.Create([]Item{{}, {}}).Error)
		run(t, d.Direct, "CREATE TABLE owners (id BIGINT PRIMARY KEY)", "INSERT INTO owners VALUES (0), (1), (2)")
		for _, query := range []string{
			"SELECT * FROM items", "SELECT COUNT(*) FROM items", "SELECT email FROM items WHERE id = 2", "SELECT MAX(id) FROM items WHERE id IS NOT NULL",
			"SELECT 1 FROM owners LEFT JOIN items ON items.owner = owners.id", "SELECT 1 FROM owners WHERE id NOT IN (SELECT owner FROM items)",
			"SELECT EXISTS (SELECT 1 FROM items WHERE email = '')",
		} {
			_, err := d.Direct.Exec(query)
			wantError(t, err, "shards on other servers")
		}
		wantReadOnly(t, d)
		// A dump locks the view and reads its columns.
		conn, err := d.Direct.Conn(t.Context())
		must(t, err)
		defer conn.Close()
		for _, statement := range []string{"LOCK TABLES items READ", "SHOW FIELDS FROM items", "UNLOCK TABLES"} {
			_, err := conn.ExecContext(t.Context(), statement)
			must(t, err)
		}
	})
}

func TestAReportGoesOnReadingAfterASplitAndAReshard(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		report := account(t, d, "")[0].Open(t)
		accounts := fmt.Sprintf("%s@'%%', %[1]s@localhost", d.Name)
		run(t, d.Direct, "REVOKE ALL ON "+d.Name+".* FROM "+accounts, "GRANT SELECT ON "+d.Name+".items TO "+accounts)
		db, other := application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2}), testdb.New(t, d.Kind)
		admin := open(t, d, map[string]string{"eu": other.DSN})
		for i, shards := range []int{2, 4} {
			splitItems(t, admin, split.Options{Shards: shards})
			must(t, db.Create(&Item{}).Error)
			wantValue(t, report, "SELECT COUNT(*) FROM items", fmt.Sprint(51+i))
			wantReadOnly(t, d)
			wantSound(t, admin, "items")
		}
		splitItems(t, admin, split.Options{Shards: 4, On: []string{"main", "eu"}})
		_, err := report.Exec("SELECT * FROM items")
		wantError(t, err, "shards on other servers")
		wantSound(t, admin, "items")
	})
}

func TestATableThatNoProgramHasRecordedGetsItsViewOnRequest(t *testing.T) {
	t.Parallel()
	program := testdb.Build(t, "cmd/shardctl")
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		sh := shell{t, program, d.DSN}
		sh.want("view items --yes", 1, "items")
		splitItems(t, open(t, d, nil), split.Options{Shards: 2})
		sh.want("view items --yes", 1, "first release")
		wantValue(t, d.Direct, kindOfItems, "none")

		db := application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2})
		must(t, db.Migrator().AddColumn(&RatedItem{}, "Stars"))
		splitItems(t, open(t, d, nil), split.Options{Shards: 4})
		wantValue(t, d.Direct, kindOfItems, "none")

		sh.want("y | view items", 0, "has its view")
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items WHERE stars IS NULL", "50")
		sh.want("view items --drop --yes --json", 0, `"dropped":true`)
		wantValue(t, d.Direct, kindOfItems, "none")
	})
}

func TestASplitSaysWhetherItMakesAViewAndARollbackCanWithholdIt(t *testing.T) {
	t.Parallel()
	program := testdb.Build(t, "cmd/shardctl")
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		sh := shell{t, program, d.DSN}
		sh.want("view items --drop --yes", 0, "no view")
		sh.want("split items --shards 2 --dry-run", 0, "It gets no view")
		for range 2 { // each start of a program undoes the operator's word
			application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2, Key: "owner"})
			sh.want("split items --shards 2 --dry-run", 0, "first run `shardctl view items --drop`")
			sh.want("view items --drop --yes", 0, "no view")
		}
		sh.want("split items --shards 2 --yes", 0, "items now has 2 shards by owner")
		wantValue(t, d.Direct, kindOfItems, "none")
		sh.want("view items --yes", 0, "has its view")
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items", "50")
	})
}

func TestRepairRenewsABrokenView(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2})
		admin := open(t, d, nil)
		splitItems(t, admin, split.Options{Shards: 2})
		for _, damage := range [][]string{
			{"ALTER TABLE items_0 DROP variant", "ALTER TABLE items_1 DROP variant"},
			{"ALTER TABLE items_0 ADD variant INT", "ALTER TABLE items_1 ADD variant INT"},
			{"CREATE OR REPLACE DEFINER = gone@nowhere VIEW items AS SELECT * FROM items_0 UNION ALL SELECT * FROM items_1"},
		} {
			run(t, d.Direct, damage...)
			if v, err := admin.Verify(t.Context(), "items", split.Options{}); err != nil || len(v.Problems) != 1 || v.Problems[0].Kind != "view" {
				t.Errorf("after %s, verify gave %+v, %v", damage[0], v, err)
			}
			if v := repairItems(t, admin); len(v.Problems) > 0 || fmt.Sprint(v.Repaired) != "[renew the view]" {
				t.Errorf("after %s, repair gave %+v", damage[0], v)
			}
			got, want := rowsOf(t, d.Direct, "SELECT * FROM items WHERE id = 7"), rowsOf(t, d.Direct, "SELECT * FROM items_1 WHERE id = 7")
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("after %s, the view gives %v for %v", damage[0], got, want)
			}
		}
		_, err := admin.DropView(t.Context(), "items")
		must(t, err)
		wantSound(t, admin, "items")
	})
}

// Each program has last read the catalog during the cut-over, and so still plans for the plain table.
func TestAProgramThatHasNotSeenTheFlipDoesNotUseTheView(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		var programs [3]*gorm.DB
		for i := range programs {
			programs[i] = application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2})
			must(t, programs[i].Take(&Item{}).Error)
		}
		run(t, d.Direct, "CREATE TABLE others (id INT)")
		old := programs[0].Begin()
		defer old.Rollback()
		must(t, old.Exec("SELECT * FROM others").Error) // its snapshot is older than the shards' rows
		splitItems(t, open(t, d, nil), split.Options{Shards: 2})

		locking := programs[1].Begin()
		defer locking.Rollback()
		errOld := old.Find(&[]Item{}).Error
		errLocking := locking.Clauses(clause.Locking{Strength: "UPDATE"}).Take(&Item{}, 8).Error
		must(t, errors.Join(errLocking, programs[2].Create(&Item{ID: 100}).Error))
		if !errors.Is(errOld, shard.ErrLayoutChanged) {
			t.Errorf("a read with an old snapshot gave %v", errOld)
		}
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items_0 WHERE id = 8 FOR UPDATE SKIP LOCKED", "0")
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items_0 WHERE id = 100", "1")
	})
}

func TestASnapshotFromBeforeTheSplitIsTheFirstToMeetTheShards(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		db := application(t, d, nil, shard.Table{Model: &Item{}, Shards: 2})
		run(t, d.Direct, "CREATE TABLE others (id INT)")
		old := db.Begin()
		defer old.Rollback()
		must(t, old.Exec("SELECT * FROM others").Error)
		splitItems(t, open(t, d, nil), split.Options{Shards: 2})
		time.Sleep(2 * time.Second) // the program reads the catalog meanwhile, and none of the shards

		if err := old.Find(&[]Item{}).Error; !errors.Is(err, shard.ErrLayoutChanged) {
			t.Errorf("a read with an old snapshot gave %v", err)
		}
		must(t, db.Take(&Item{}, 8).Error)
	})
}

func TestAProgramThatHasNotSeenTheTableCreatedDoesNotUseTheView(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		table := shard.Table{Model: &Item{}, Shards: 2}
		creator, late := application(t, d, nil, table), application(t, d, nil, table)
		must(t, errors.Join(creator.AutoMigrate(&Item{}), creator.Create(&Item{ID: 8}).Error))
		locking := late.Begin()
		defer locking.Rollback()
		must(t, locking.Clauses(clause.Locking{Strength: "UPDATE"}).Take(&Item{}, 8).Error)
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items_0 WHERE id = 8 FOR UPDATE SKIP LOCKED", "0")
	})
}
