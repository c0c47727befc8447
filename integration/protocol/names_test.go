package protocol_test

import (
	"os/exec"
	"strings"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/idsource/mysqlid"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// Member has an index and a constraint, whose names are made from its table's.
type Member struct {
	ID    int64
	Email string `gorm:"size:40;uniqueIndex"`
	Age   int    `gorm:"check:age >= 0"`
}

type (
	longest   struct{ Member }
	tooLong   struct{ Member }
	mixedCase struct{ Member }
	lowerCase struct{ Member }
)

func (longest) TableName() string   { return strings.Repeat("n", 62) }
func (tooLong) TableName() string   { return strings.Repeat("n", 63) }
func (mixedCase) TableName() string { return "TeamMembers" }
func (lowerCase) TableName() string { return "teammembers" }

// useMembers stores two rows, and checks what depends on the names of the shards.
func useMembers(t *testing.T, db *gorm.DB, table string) {
	t.Helper()
	check(t, db.Table(table).Create(&[]Member{{Email: "a", Age: 1}, {Email: "b", Age: 2}}).Error)
	wantError(t, db.Table(table).Create(&Member{Email: "a"}).Error, "Error 1062")
	wantCount(t, db.Table(table).Where("email = ?", "b"), 1)
	wantCount(t, db.Table(table).Distinct("age"), 2)
}

// A name has at most 64 characters.
func TestLongestName(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &longest{}, Shards: 2})
		check(t, db.AutoMigrate(&longest{}))
		useMembers(t, db, longest{}.TableName())
		_, err := s.connect(t, shard.Table{Model: &tooLong{}, Shards: 2})
		wantError(t, err, "over 64 characters")
	})
}

// With lower_case_table_names=1, as on Windows, any spelling names the same table or database.
func TestNamesWithoutCase(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			server := testdb.Own(t, kind, "--lower-case-table-names=1")
			s := site{testdb.NewOn(t, server), testdb.NewOn(t, server)}
			for _, d := range s {
				d.DSN = server.DSN(strings.ToUpper(d.Name))
			}
			db := s.open(t, shard.Table{Model: &mixedCase{}, Shards: 2})
			check(t, db.AutoMigrate(&mixedCase{}))
			useMembers(t, db, "TeamMembers")
			wantCount(t, db.Table("TEAMMEMBERS").Where("teammembers.age > 0"), 2)
			wantCount(t, db.Table(strings.ToUpper(s[0].Name)+".teamMembers"), 2)

			other := s.open(t, shard.Table{Model: &lowerCase{}, Shards: 2})
			wantCount(t, other.Model(&lowerCase{}).Where("email = ?", "a"), 1)
			wantError(t, db.Table("TeamMembers").Create(&Member{Email: "b"}).Error, "Error 1062")

			counter, err := mysqlid.NewCounter(s[0].Open(t), &mysqlid.CounterOptions{Table: "Auto_ID"})
			check(t, err)
			defer counter.Close()
			if ids, err := counter.Reserve(t.Context(), "TeamMembers", 1); err != nil || ids[0] <= 2 {
				t.Errorf("the plugin's counter, spelled otherwise: got %v, %v", ids, err)
			}

			testSplitWithoutCase(t, site{testdb.NewOn(t, server)})
		})
	}
}

// The server lists the table in lower case, so that is all that a split knows of its name.
func testSplitWithoutCase(t *testing.T, s site) {
	plain, err := gorm.Open(mysql.New(mysql.Config{Conn: s[0].Direct}))
	check(t, err)
	check(t, plain.Migrator().CreateTable(&mixedCase{}))
	db, err := s.connect(t, shard.Table{Model: &mixedCase{}, Shards: 2})
	check(t, err)
	check(t, db.Create(&mixedCase{Member{Email: "before"}}).Error)

	shardctl := exec.CommandContext(t.Context(), testdb.Build(t, "cmd/shardctl"), "split", "TeamMembers", "--shards", "2", "--yes", "--dsn", s[0].DSN)
	if output, err := shardctl.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	check(t, db.Create(&mixedCase{Member{Email: "after"}}).Error)
	check(t, db.AutoMigrate(&mixedCase{}))
	wantError(t, db.Create(&mixedCase{Member{Email: "before"}}).Error, "Error 1062")
	wantCount(t, db.Model(&mixedCase{}), 2)
}
