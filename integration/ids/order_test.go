package ids_test

import (
	"slices"
	"testing"
	"time"

	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// A Visit is placed by another column, so its ID carries a slot.
type Visit struct{ ID, UserID int64 }

func openWithDefaultIDs(t *testing.T, d *testdb.Database) *gorm.DB {
	db := must(gorm.Open(gormmysql.New(gormmysql.Config{Conn: d.Open(t)}), &gorm.Config{Logger: logger.Discard}))
	tables := []shard.Table{{Model: &User{}, Shards: fewShards}, {Model: &Visit{}, Shards: fewShards, Key: "user_id"}}
	check(t, db.Use(closing(t, shard.New(shard.Config{Tables: tables}))))
	check(t, db.AutoMigrate(&User{}, &Visit{}))
	return db
}

func TestDefaultIDsFollowCreationOrderAcrossPrograms(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		programs := []*gorm.DB{openWithDefaultIDs(t, d), openWithDefaultIDs(t, d)}
		var users, visits []int64
		add := func(db *gorm.DB) {
			visit := Visit{UserID: int64(1000 - len(visits))} // a later row has a lower slot
			check(t, db.Create(&visit).Error)
			users, visits = append(users, create(t, db, 1)...), append(visits, visit.ID)
		}
		for _, db := range slices.Repeat(programs, 4) {
			add(db)
		}
		if !slices.IsSorted(users) || !slices.IsSorted(visits) || users[7] != 8+2*16 {
			t.Errorf("creates in turn got the IDs %v and %v", users, visits)
		}

		// Both are left with IDs that they had fetched ahead.
		for _, db := range slices.Repeat(programs, 40) {
			add(db)
		}
		time.Sleep(1500 * time.Millisecond)
		for _, db := range slices.Repeat(programs, 2) {
			add(db)
			var user User
			var visit Visit
			check(t, programs[0].Last(&user).Error)
			check(t, programs[1].Order("id DESC").Take(&visit).Error)
			if user.ID != users[len(users)-1] || visit.ID != visits[len(visits)-1] {
				t.Errorf("the last rows are %d and %d, after the creates %v and %v", user.ID, visit.ID, users, visits)
			}
		}
		expectStored(t, d, fewShards, users)
	})
}

func TestCreatesGoOnWithOldIDsWhileTheCounterHangs(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		ours, theirs := openWithDefaultIDs(t, d), openWithDefaultIDs(t, d)
		ids := slices.Concat(create(t, ours, 1), create(t, theirs, 1), create(t, ours, 1))
		blocker := must(d.Direct.BeginTx(t.Context(), nil))
		defer blocker.Rollback() //nolint:errcheck // it has only locked
		must(blocker.ExecContext(t.Context(), "UPDATE auto_id SET id = id"))
		for range 16 {
			ids = append(ids, create(t, ours, 1)...)
		}
		expectStored(t, d, fewShards, ids)
	})
}
