package plugin_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// Thing has an ID of any type, under a name of its own.
type Thing[T any] struct {
	Serial T      `gorm:"column:thing_no;primaryKey"`
	Name   string `gorm:"size:10"`
}

func (Thing[T]) TableName() string { return "things" }

type serial int32

func TestIDOfAnyIntegerType(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		idOfType[int8](t, d, math.MaxInt8)
		idOfType[uint8](t, d, math.MaxUint8)
		idOfType[int16](t, d, math.MaxInt16)
		idOfType[uint32](t, d, math.MaxUint32)
		idOfType[serial](t, d, math.MaxInt32)
		idOfType[uint](t, d, 0)
		idOfType[*int64](t, d, 0)
		idOfType[*uint16](t, d, math.MaxUint16)
		idOfType[sql.NullInt64](t, d, 0)
		idOfType[sql.Null[int32]](t, d, math.MaxInt32)
	})
}

// idOfType also checks the end of the type's range, unless highest is 0.
func idOfType[T any](t *testing.T, d *testdb.Database, highest int64) {
	t.Run(fmt.Sprintf("%T", *new(T)), func(t *testing.T) {
		s := migrated(t, d, shard.Table{Model: &Thing[T]{}, Shards: 2, IDs: new(idsource.Memory)})
		defer func() { check(t, s.db.Migrator().DropTable(&Thing[T]{})) }()
		things := []Thing[T]{{Name: "a"}, {Name: "b"}, {Name: "c"}}
		check(t, s.db.Create(&things[0]).Error)
		check(t, s.db.Create(things[1:]).Error)
		s.wantColumn(t, "SELECT CONCAT(thing_no, name) FROM things_1", "1a", "3c")
		s.wantColumn(t, "SELECT CONCAT(thing_no, name) FROM things_0", "2b")
		for _, thing := range things {
			found := Thing[T]{Serial: thing.Serial}
			check(t, s.db.Take(&found).Error)
			wantEqual(t, "the row with the model's ID", found.Name, thing.Name)
		}
		failing := Thing[T]{Name: "far too long a name"}
		wantServerError(t, s.db.Create(&failing).Error, 1406)
		wantEqual[any](t, "the ID after a failure", failing.Serial, *new(T))
		if highest == 0 {
			return
		}
		check(t, s.db.Exec("INSERT INTO things VALUES (?, 'own')", highest-1).Error)
		check(t, s.db.Create(&Thing[T]{Name: "last"}).Error)
		over := Thing[T]{Name: "over"}
		wantError(t, s.db.Create(&over).Error, idsource.ErrExhausted, "things", "thing_no", fmt.Sprint(highest+1))
		wantMessage(t, s.db.Exec("INSERT INTO things (name) VALUES ('over')").Error, "things", "thing_no")
		wantEqual[any](t, "the ID that did not fit", over.Serial, *new(T))
		s.wantColumn(t, "SELECT name FROM things_0 UNION ALL SELECT name FROM things_1", "a", "b", "c", "own", "last")
	})
}

func TestIDWithoutAutoIncrementInTheModel(t *testing.T) {
	type Note struct {
		UID  uint64 `gorm:"primaryKey;autoIncrement:false"`
		Text string
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Note{}, Shards: shards})
		notes := []Note{{Text: "a"}, {Text: "b"}, {UID: math.MaxUint64, Text: "top"}}
		check(t, s.db.Create(&notes).Error)
		var want []string
		for _, note := range notes {
			want = append(want, fmt.Sprintf("%d %d %s", note.UID%shards, note.UID, note.Text))
			check(t, s.db.First(&Note{}, note.UID).Error)
		}
		wantSet(t, "notes", s.stored(t, "notes", "uid, text"), want)
	})
}

func TestIDsStayAheadOfStoredRows(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		create := func(t *testing.T, db *gorm.DB, above int64) User {
			t.Helper()
			u := User{Name: "new"}
			check(t, db.Create(&u).Error)
			if u.ID <= above {
				t.Errorf("got the ID %d, want one above %d", u.ID, above)
			}
			return u
		}
		s.run(t, "own ID", func(t *testing.T) {
			users := []User{{Name: "before"}, {ID: 5000, Name: "own"}, {Name: "after"}}
			check(t, s.db.Create(&users).Error)
			wantEqual(t, "the own ID", users[1].ID, 5000)
			s.wantUsers(t, append(users, create(t, s.db, 5000))...)
		})
		s.run(t, "negative own ID", func(t *testing.T) {
			check(t, s.db.Create(&User{ID: -1}).Error)
			check(t, s.db.First(&User{}, "id = ?", -1).Error)
			s.wantColumn(t, "SELECT id FROM users_3", "-1")
		})
		s.run(t, "restart", func(t *testing.T) {
			last := create(t, s.db, 0)
			check(t, s.db.Delete(&last).Error)
			s.wantUsers(t, create(t, start(t, s.Database, userTable).db, last.ID))
		})
		s.run(t, "lost counter", func(t *testing.T) {
			s.exec(t, "INSERT INTO users_2 (id, name) VALUES (900002, 'old')")
			s.exec(t, "DELETE FROM auto_id")
			s.wantUsers(t, User{ID: 900002, Name: "old"}, create(t, start(t, s.Database, userTable).db, 900002))
		})
		s.run(t, "through JavaScript's numbers", func(t *testing.T) {
			order := Order{User: &User{}}
			check(t, s.db.Create(&order).Error)
			var decoded struct{ ID float64 }
			check(t, json.Unmarshal(must(json.Marshal(order))(t), &decoded))
			var found Order
			check(t, s.db.First(&found, "id = ?", decoded.ID).Error)
			s.wantOrders(t, found)
		})
	})
}

func TestTakenIDIsDrawnAgain(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		for name, create := range map[string]func(db *gorm.DB, users *[]User) error{
			"Create": func(db *gorm.DB, users *[]User) error { return db.Create(users).Error },
			"Save":   func(db *gorm.DB, users *[]User) error { return db.Save(users).Error },
			"DoNothing": func(db *gorm.DB, users *[]User) error {
				return db.Clauses(clause.OnConflict{DoNothing: true}).Create(users).Error
			},
			"IGNORE": func(db *gorm.DB, users *[]User) error {
				return db.Clauses(clause.Insert{Modifier: "IGNORE"}).Create(users).Error
			},
		} {
			s.run(t, name, func(t *testing.T) {
				first := User{Name: "first"}
				check(t, s.db.Create(&first).Error)
				squatter := User{ID: first.ID + 2, Name: "squatter"}
				s.exec(t, fmt.Sprintf("INSERT INTO users_%d (id, name) VALUES (?, ?)", squatter.ID%shards), squatter.ID, squatter.Name)
				users := newUsers(3)
				check(t, create(s.db, &users))
				s.wantUsers(t, append(users, first, squatter)...)
			})
		}
		s.run(t, "a bounded number of times", func(t *testing.T) {
			source := &brokenSource{id: 7}
			db := start(t, s.Database, shard.Table{Model: &User{}, Shards: shards, IDs: source}).db
			check(t, db.Create(&User{Name: "first"}).Error)
			users := []User{{Name: "second"}}
			wantMessage(t, db.Save(&users).Error, "users", "taken")
			wantNoIDs(t, users...)
			wantEqual(t, "draws", source.draws.Load(), 1+5)
			s.wantUsers(t, User{ID: 7, Name: "first"})
		})
		s.run(t, "a source that fails or gives nonsense", func(t *testing.T) {
			for _, source := range []*brokenSource{{err: errStop}, {id: 0}, {id: -3}} {
				db := start(t, s.Database, shard.Table{Model: &User{}, Shards: shards, IDs: source}).db
				if err := db.Create(&User{}).Error; source.err != nil {
					wantError(t, err, errStop, "users")
				} else {
					wantMessage(t, err, "users")
				}
			}
			s.wantUsers(t)
		})
	})
}

// A brokenSource gives the same ID every time.
type brokenSource struct {
	id    int64
	err   error
	draws atomic.Int32
}

func (b *brokenSource) Reserve(context.Context, string, int) ([]int64, error) {
	b.draws.Add(1)
	return []int64{b.id}, b.err
}

func (b *brokenSource) AdvancePast(context.Context, string, int64) error { return nil }

func TestUpsertLeavesTheStoredIDInTheModel(t *testing.T) {
	type Vote struct {
		ID     int64
		UserID int64  `gorm:"uniqueIndex:once"`
		Topic  string `gorm:"uniqueIndex:once;size:10"`
		Score  int
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Vote{}, Shards: shards, Key: "UserID"})
		first := Vote{UserID: 7, Topic: "tea", Score: 1}
		check(t, s.db.Create(&first).Error)
		votes := []Vote{{UserID: 7, Topic: "tea", Score: 2}, {UserID: 4, Topic: "tea", Score: 3}}
		check(t, s.db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&votes).Error)
		wantEqual(t, "the updated vote's ID", votes[0].ID, first.ID)

		ignored := Vote{UserID: 7, Topic: "tea", Score: 9}
		wantAffected(t, s.db.Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&ignored), 0)
		wantEqual(t, "the ignored vote's ID", ignored.ID, 0)
		wantSet(t, "votes", s.stored(t, "votes", "id, score"), []string{fmt.Sprintf("3 %d 2", first.ID), fmt.Sprintf("0 %d 3", votes[1].ID)})
	})
}

func TestDryRunSpendsNoID(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		before, dry, after := User{Name: "before"}, User{Name: "dry"}, User{Name: "after"}
		check(t, s.db.Create(&before).Error)
		built := s.db.Session(&gorm.Session{DryRun: true}).Create(&dry)
		check(t, built.Error)
		if sql := built.Statement.SQL.String(); !strings.HasPrefix(sql, "INSERT INTO `users` (`name`,`age`)") {
			t.Errorf("got %s", sql)
		}
		check(t, s.db.Session(&gorm.Session{DryRun: true}).Delete(&before).Error)
		must(shard.Explain(s.db, func(tx *gorm.DB) *gorm.DB { return tx.Create(&dry) }))(t)
		check(t, s.db.Create(&after).Error)
		wantNoIDs(t, dry)
		wantEqual(t, "the next ID", after.ID, before.ID+1)
		s.wantUsers(t, before, after)
	})
}
