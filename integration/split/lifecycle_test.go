package split_test

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

// Account is a table that GORM has made.
type Account struct {
	ID    int64
	Email string `gorm:"size:64;uniqueIndex"`
	Age   int    `gorm:"index;check:age >= 0"`
}

func TestThereAndBackAgain(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		run(t, d.Direct, "CREATE TABLE accounts (id BIGINT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 9000")
		admin, db := open(t, d, nil), application(t, d, nil, shard.Table{Model: &Account{}, Shards: 2, IDs: idsource.NewMemory()})
		must(t, db.AutoMigrate(&Account{}))
		must(t, db.Create(&Account{ID: 5000, Email: "old"}).Error)
		for generation, shards := range []int{2, 1, 3} {
			_, err := admin.Split(t.Context(), "accounts", split.Options{Shards: shards})
			must(t, err)
			fresh := Account{Email: fmt.Sprint("new", generation)}
			if must(t, db.Create(&fresh).Error); fresh.ID <= 9000 {
				t.Errorf("the ID %d is not above the old AUTO_INCREMENT", fresh.ID)
			}
			wantError(t, db.Create(&Account{Email: "OLD"}).Error, "1062")
			wantError(t, db.Create(&Account{Email: "young", Age: -1}).Error, "chk_accounts_age")
		}
		before := rowsOf(t, d.Direct, "SHOW CREATE TABLE accounts_g3_1")
		must(t, db.AutoMigrate(&Account{}))
		if after := rowsOf(t, d.Direct, "SHOW CREATE TABLE accounts_g3_1"); !slices.Equal(before[0], after[0]) || strings.Contains(after[0][1], "AUTO_INC") {
			t.Errorf("the shard was %s\nand after AutoMigrate is %s", before, after)
		}
		if plan, err := admin.Split(t.Context(), "accounts", split.Options{Shards: 3}); err != nil || !plan.Unneeded {
			t.Errorf("the same split again: %+v, %v", plan, err)
		}
		_, err := admin.Split(t.Context(), "accounts", split.Options{Shards: 4, Key: "age"})
		wantError(t, err, "its key is id")

		wantTables(t, d.Direct, "accounts accounts_0_retired accounts_1_retired accounts_g2_0_retired accounts_g3_0 accounts_g3_1 accounts_g3_2 accounts_retired")
		_, err = admin.Cleanup(t.Context(), "accounts", nil)
		must(t, err)
		wantTables(t, d.Direct, "accounts accounts_g3_0 accounts_g3_1 accounts_g3_2")
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM (SELECT id FROM accounts_g3_0 UNION SELECT id FROM accounts_g3_1 UNION SELECT id FROM accounts_g3_2) AS ids", "4")
		wantSound(t, admin, "accounts")
	})
}

func TestVerifyAndStatusFindDamage(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 20, "UNIQUE KEY (email)")
		admin := open(t, d, nil)
		splitItems(t, admin, split.Options{Shards: 3, Key: "owner"})
		ids, err := admin.NextIDs(t.Context(), "counter", "items", "5", 2)
		if must(t, err); ids[0] <= 21 || ids[0]%768 != 5 || ids[1] != ids[0]+768 {
			t.Errorf("the IDs are %v", ids)
		}
		wantSound(t, admin, "items")

		run(t, d.Direct, "INSERT INTO items_0 SELECT * FROM items_1 WHERE id = 1", "INSERT INTO items_0 VALUES (768001, 3, 'by hand', 0, 0)",
			"ALTER TABLE items_2 ADD INDEX extra (version)")
		verdict, err := admin.Verify(t.Context(), "items", split.Options{})
		must(t, err)
		var found []string
		for _, problem := range verdict.Problems {
			found = append(found, fmt.Sprint(problem.Count, " ", problem.Kind))
		}
		if slices.Sort(found); strings.Join(found, ", ") != "1 ID with the wrong slot, 1 counter, 1 duplicate ID, 1 lookup, 1 misplaced row" {
			t.Errorf("verify found %+v", verdict.Problems)
		}
		status, err := admin.Status(t.Context(), "items")
		must(t, err)
		s := status.Tables[0]
		if s.HighestID != 768001 || *s.IDsLeft != (1<<63-1)/768-1000 || s.Shards[0].Problem != "" || !strings.Contains(s.Shards[2].Problem, "has KEY `extra`") ||
			fmt.Sprint(s.Shards[0].Rows) != valueOf(t, d.Direct, "SELECT COUNT(*) FROM items_0") {
			t.Errorf("the status is %+v", s)
		}
		_, err = admin.Split(t.Context(), "items", split.Options{Shards: 2})
		wantError(t, err, "schema drift")
		run(t, d.Direct, "ALTER TABLE items_2 DROP INDEX extra")
		_, err = admin.Split(t.Context(), "items", split.Options{Shards: 2})
		wantError(t, err, "row 1 of items_0 belongs in items_1")
	})
}

func TestStatusListsTransactionsInDoubt(t *testing.T) {
	each(t, func(t *testing.T, d *testdb.Database) {
		other := testdb.New(t, d.Kind)
		seed(t, d, 4)
		admin := open(t, d, map[string]string{"eu": other.DSN})
		splitItems(t, admin, split.Options{Shards: 2, On: []string{"main", "EU"}})
		sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", valueOf(t, d.Direct, "SELECT cluster FROM gormshard_server"), "eu", other.Name))
		xid := fmt.Sprintf("'%s','%.12x%.12[2]x%.16s',%d", rand.Text()[:26], sum[:], rand.Text(), 0x677301)
		session := other.Open(t)
		session.SetMaxOpenConns(1)
		run(t, session, "XA START "+xid, "DELETE FROM items_1", "XA END "+xid, "XA PREPARE "+xid)
		defer run(t, session, "XA ROLLBACK "+xid)
		status, err := admin.Status(t.Context())
		if must(t, err); !slices.Equal(status.InDoubt["eu"], []string{xid}) {
			t.Errorf("the status is %+v; want %s in doubt", status, xid)
		}
		_, err = split.Open(t.Context(), other.DSN, map[string]string{"eu": d.DSN})
		wantError(t, err, "swapped")
	})
}
