package unique_test

import (
	"fmt"
	"sync"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/shard"
)

func TestReadsOneShard(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &User{}})
		for id := range 8 {
			check(t, db.Create(&User{ID: int64(id + 1), Email: new(fmt.Sprint(id+1, "@x")), Team: new(7), Seat: new(id + 1)}).Error)
		}
		_, err := s.main.Direct.Exec("RENAME TABLE users_2 TO gone") // any statement that needs it now fails
		check(t, err)
		for want, query := range map[string]*gorm.DB{
			"[5]":   db.Where("email = ?", "5@X"),
			"[1 3]": db.Where("users.email IN ?", []string{"1@x", "3@x", "none@x"}),
			"[7]":   db.Where(&User{Team: new(7), Seat: new(7)}),
			"[4]":   db.Clauses(clause.Locking{Strength: "UPDATE"}).Where("'4@x' = email"),
			"[]":    db.Where("email = ?", "none@x"),
		} {
			var ids []int64
			check(t, query.Model(&User{}).Pluck("id", &ids).Error)
			equal(t, "IDs", fmt.Sprint(ids), want)
		}
		equal(t, "updated", db.Model(&User{}).Where("email = ?", "3@x").Update("name", "x").RowsAffected, 1)
		equal(t, "deleted", db.Unscoped().Where("email = ?", "1@x").Delete(&User{}).RowsAffected, 1)
		if db.Find(&[]User{}, "team = 7").Error == nil {
			t.Error("a query on half an index did not need every shard")
		}
	})
}

// One server is promised a single snapshot, so a value that is always held is always found.
func TestValueOnTheMove(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		if s.on != nil {
			s.odd, s.on = s.main, nil
		}
		db := s.open(t, shard.Table{Model: &User{}})
		check(t, db.Create([]User{{ID: 1, Email: new("a@x")}, {ID: 2}, {ID: 3}}).Error)
		var mover sync.WaitGroup
		done := make(chan struct{})
		mover.Go(func() {
			defer close(done)
			for i := range 60 {
				if err := db.Transaction(func(tx *gorm.DB) error {
					tx.Model(&User{ID: int64(1 + i%3)}).Update("email", nil)
					return tx.Model(&User{ID: int64(1 + (i+1)%3)}).Update("email", "a@x").Error
				}); err != nil {
					t.Error(err)
				}
			}
		})
		defer mover.Wait()
		for {
			select {
			case <-done:
				return
			default:
				check(t, db.First(&User{}, "email = ?", "a@x").Error)
			}
		}
	})
}

func TestOwnUpdateOfANewerRow(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		db := s.open(t, shard.Table{Model: &User{}})
		check(t, db.Transaction(func(tx *gorm.DB) error {
			check(t, tx.Find(&[]User{}).Error) // takes the snapshot
			check(t, db.Create(&User{ID: 1, Email: new("a@x")}).Error)
			equal(t, "before the update", tx.First(&User{}, "email = 'a@x'").Error, gorm.ErrRecordNotFound)
			check(t, tx.Model(&User{ID: 1}).Update("name", "mine").Error)
			return tx.First(&User{}, "email = 'a@x'").Error
		}))
	})
}
