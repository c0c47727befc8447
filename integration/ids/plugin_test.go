package ids_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

type User struct {
	ID   int64
	Name string `gorm:"size:20"`
}

const fewShards = 4

// program opens GORM as an application would, with users sharded by their ID.
func (in *instance) program(shards int, source idsource.Source) (*gorm.DB, error) {
	db, err := gorm.Open(gormmysql.New(gormmysql.Config{Conn: in.db(in.DSN)}), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return nil, err
	}
	plugin := own(in, shard.New(shard.Config{Tables: []shard.Table{{Model: &User{}, Shards: shards}}, IDs: source}))
	if err := db.Use(plugin); err != nil {
		return nil, err
	}
	return db, db.AutoMigrate(&User{})
}

func openProgram(t *testing.T, s site, shards int, source idsource.Source) *gorm.DB {
	t.Helper()
	db, err := s.instance(t).program(shards, source)
	check(t, err)
	return db.WithContext(t.Context())
}

// create stores n users in one call.
func create(t *testing.T, db *gorm.DB, n int) (ids []int64) {
	t.Helper()
	rows := make([]User, n)
	check(t, db.Create(&rows).Error)
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

func shardTable(shards int, id int64) string {
	return fmt.Sprintf("users_%0*d", len(fmt.Sprint(shards)), id%int64(shards))
}

// storedUsers reads the physical tables, and fails if a row is not in the one its ID names.
func storedUsers(t *testing.T, direct *sql.DB, shards int) map[int64]string {
	t.Helper()
	names := map[int64]string{}
	for i := range int64(shards) {
		rows, err := direct.QueryContext(t.Context(), "SELECT id, name FROM "+shardTable(shards, i))
		check(t, err)
		for rows.Next() {
			var user User
			check(t, rows.Scan(&user.ID, &user.Name))
			if user.ID%int64(shards) != i {
				t.Fatalf("user %d is in shard %d", user.ID, i)
			}
			names[user.ID] = user.Name
		}
		check(t, rows.Err())
	}
	return names
}

func expectStored(t *testing.T, d *testdb.Database, shards int, ids []int64) {
	t.Helper()
	stored := storedUsers(t, d.Direct, shards)
	for _, id := range ids {
		if _, ok := stored[id]; !ok {
			t.Fatalf("user %d has no row, or shares one", id)
		}
		delete(stored, id)
	}
	if len(stored) > 0 {
		t.Fatalf("the rows %v were never acknowledged", stored)
	}
}

func TestEverySourceServesThePlugin(t *testing.T) {
	eachRecipe(t, andBuffered(allRecipes...), func(t *testing.T, r recipe, d *testdb.Database) {
		s := r.siteIn(t, d)
		programs := []*gorm.DB{openProgram(t, s, fewShards, r.open(t, s)), openProgram(t, s, fewShards, r.open(t, s))}
		var created ledger
		together(t, 4, func(i int) error {
			for range 5 {
				var user User
				if err := programs[i%2].Create(&user).Error; err != nil {
					return err
				}
				created.record(user.ID)
			}
			return nil
		})
		created.record(create(t, programs[0], 30)...)

		chosen := User{ID: slices.Max(created.ids) + 5000, Name: "chosen"}
		check(t, programs[1].Create(&chosen).Error)
		later := create(t, programs[1], 2)
		expectAbove(t, later, chosen.ID)
		created.record(append(later, chosen.ID)...)

		restarted := openProgram(t, s, fewShards, r.open(t, s))
		next := create(t, restarted, 1)
		expectAbove(t, next, slices.Max(created.ids))
		expectStored(t, d, fewShards, append(created.ids, next...))

		var found User
		if check(t, restarted.First(&found, chosen.ID).Error); found != chosen {
			t.Errorf("read %+v, want %+v", found, chosen)
		}
	})
}

// losses returns ways in which a source's whole record goes missing or back.
func losses(r recipe) []string {
	switch table := tableOf[r.name]; {
	case r.name == ticket.name:
		return []string{"TRUNCATE TABLE create_id", "DROP TABLE create_id"}
	case table != "":
		return []string{"DELETE FROM " + table, "UPDATE " + table + " SET id = 3", "DROP TABLE " + table}
	}
	return []string{"DO 0" /* only the Redis keys go */, "DELETE FROM auto_id", "UPDATE auto_id SET id = 3"}
}

func TestLostCounterResumesAboveEveryShard(t *testing.T) {
	eachRecipe(t, slices.Concat(countingRecipes, redisRecipes), func(t *testing.T, r recipe, d *testdb.Database) {
		s := r.siteIn(t, d)
		running := openProgram(t, s, fewShards, r.open(t, s))
		ids := create(t, running, 100)
		lose := func(loss string) {
			if execute(t, d.Direct, loss); r.usesRedis() {
				deleteKeys(t, s)
			}
		}
		for _, loss := range losses(r) {
			// The highest row is another program's, so that the running one has to look.
			for _, next := range []func() *gorm.DB{
				func() *gorm.DB { return openProgram(t, s, fewShards, r.open(t, s)) },
				func() *gorm.DB { return running },
				func() *gorm.DB { return openProgram(t, s, fewShards, r.buffered().open(t, s)) },
			} {
				lose(loss)
				created := create(t, next(), 1)
				expectAbove(t, created, slices.Max(ids))
				ids = append(ids, created...)
			}
		}
		expectStored(t, d, fewShards, ids)
	})
}

// A counter that is set back to a number which the running program has not seen
// passed looks sound, until an ID turns out to be taken.
func TestCounterBehindAnotherProgramsRowsOverwritesNothing(t *testing.T) {
	eachRecipe(t, []recipe{counter, lastInsertID}, func(t *testing.T, r recipe, d *testdb.Database) {
		s := r.siteIn(t, d)
		running := openProgram(t, s, fewShards, r.open(t, s))
		ids := append(create(t, running, 3), create(t, openProgram(t, s, fewShards, r.open(t, s)), 100)...)
		execute(t, d.Direct, "UPDATE "+tableOf[r.name]+" SET id = 50")
		saved := []User{{Name: "new"}}
		check(t, running.Save(&saved).Error) // an upsert
		expectIDs(t, []int64{saved[0].ID}, 104)
		expectStored(t, d, fewShards, append(ids, 104))
	})
}

// The old and the new program run side by side, as docs/ids.md describes.
func TestChangingSourceOnALiveTable(t *testing.T) {
	eachRecipe(t, []recipe{redisQueue, lastInsertID.buffered(), smallSnowflake}, func(t *testing.T, r recipe, d *testdb.Database) {
		s := r.siteIn(t, d)
		old := openProgram(t, s, fewShards, counter.buffered().open(t, s))
		ids := create(t, old, 10)
		source := r.open(t, s)
		if strings.HasPrefix(r.name, lastInsertID.name) {
			check(t, source.AdvancePast(t.Context(), users, queryInt(t, d.Direct, "SELECT id FROM auto_id")+100_000))
		}
		// A clash would be mended in silence, so look at what the sources issue.
		var issued ledger
		programs := []*gorm.DB{old, openProgram(t, s, fewShards, recorded{source, &issued})}
		var fresh []int64
		for range 20 {
			ids = append(ids, create(t, programs[0], 30)...)
			fresh = append(fresh, create(t, programs[1], 30)...)
		}
		expectIDs(t, issued.ids, fresh...)
		issued.record(ids...)
		if last := queryInt(t, d.Direct, "SELECT id FROM auto_id"); !r.usesRedis() && last >= slices.Min(fresh) {
			t.Errorf("the old counter has reached %d, among the new IDs", last)
		}
		expectStored(t, d, fewShards, issued.ids)
	})
}

// recorded notes every ID that a real source issues.
type recorded struct {
	idsource.Source
	issued *ledger
}

func (r recorded) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	ids, err := r.Source.Reserve(ctx, name, n)
	r.issued.record(ids...)
	return ids, err
}

func TestSnowflakeAtThreeIDsASecondFillsShardsEvenly(t *testing.T) {
	t.Parallel()
	const shards = 16
	type run struct {
		name string
		*testdb.Database
		db *gorm.DB
	}
	var runs []run
	for _, r := range andBuffered(classicSnowflake, smallSnowflake) {
		d := testdb.New(t, anyKind())
		runs = append(runs, run{r.name, d, openProgram(t, site{DSN: d.DSN}, shards, r.open(t, site{DSN: d.DSN}))})
	}
	perShard := rounds(2, 10)
	for range shards * perShard {
		for _, r := range runs {
			create(t, r.db, 1)
		}
		time.Sleep(time.Second / 3)
	}
	for _, r := range runs {
		counts := make([]int, shards)
		for id := range storedUsers(t, r.Direct, shards) {
			counts[id%shards]++
		}
		if slices.Min(counts) != perShard || slices.Max(counts) != perShard {
			t.Errorf("%s: the shards hold %v rows", r.name, counts)
		}
	}
}

func TestSnowflakeNeedsPlainIDsBesideAnotherKey(t *testing.T) {
	type Order struct{ ID, UserID int64 }
	d := testdb.New(t, anyKind())
	for _, r := range andBuffered(classicSnowflake) {
		use := func(plain bool) (*gorm.DB, error) {
			db := must(gorm.Open(gormmysql.New(gormmysql.Config{Conn: d.Open(t)}), &gorm.Config{Logger: logger.Discard}))
			table := shard.Table{Model: &Order{}, Shards: fewShards, Key: "user_id", PlainIDs: plain, IDs: r.open(t, site{DSN: d.DSN})}
			return db, db.Use(closing(t, shard.New(shard.Config{Tables: []shard.Table{table}})))
		}
		expectError(t, errorOf(use(false)), "PlainIDs")
		db, err := use(true)
		check(t, err)
		check(t, db.AutoMigrate(&Order{}))
		order := Order{UserID: 7}
		check(t, db.Create(&order).Error)
		if user := queryInt(t, d.Direct, "SELECT user_id FROM orders_3 WHERE id = ?", order.ID); user != 7 {
			t.Errorf("order %d belongs to user %d", order.ID, user)
		}
	}
}
