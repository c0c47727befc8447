package limits_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

type call = func(db *gorm.DB) *gorm.DB

func TestStrictMode(t *testing.T) {
	keyed := []call{
		func(db *gorm.DB) *gorm.DB { return db.Preload("Orders").First(&User{}, 7) },
		func(db *gorm.DB) *gorm.DB { return db.Find(&[]User{}, "id BETWEEN 3 AND 6 OR id IN (20, 21)") },
		func(db *gorm.DB) *gorm.DB { return db.Joins("User").Find(&[]Order{}, "orders.user_id = ?", 7) },
		func(db *gorm.DB) *gorm.DB { return db.First(&Order{}, 7*1024+7) },
		func(db *gorm.DB) *gorm.DB { return db.Model(&User{ID: 7}).Update("age", 9) },
		func(db *gorm.DB) *gorm.DB { return db.Create(&[]User{{Email: "a"}, {Email: "b"}}) },
		func(db *gorm.DB) *gorm.DB { return db.Find(&[]Country{}) },
	}
	keyless := []call{
		func(db *gorm.DB) *gorm.DB { return db.Preload("Orders").Find(&[]User{}, "age = 1") },
		func(db *gorm.DB) *gorm.DB { return db.Model(&User{}).Count(new(int64)) },
		func(db *gorm.DB) *gorm.DB { return db.Find(&[]User{}, "id = 7 OR email = 'u8'") },
		func(db *gorm.DB) *gorm.DB { return db.Joins("Manager").First(&User{}, 7) },
		func(db *gorm.DB) *gorm.DB { return db.Raw("SELECT MAX(id) FROM users").Scan(new(int64)) },
		func(db *gorm.DB) *gorm.DB { return db.Model(&User{}).Where("age = 2").Update("age", 77) },
		func(db *gorm.DB) *gorm.DB { return db.Exec("INSERT INTO users (age) SELECT 77 FROM orders") },
		func(db *gorm.DB) *gorm.DB { return db.Delete(&User{}, "age = 3") },
		func(db *gorm.DB) *gorm.DB { return db.Exec("TRUNCATE users") },
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := open(t, d, shard.Config{Strict: true})
		fill(t, d, 100)
		for i, call := range keyless {
			if err := call(db).Error; !errors.Is(err, shard.ErrNoKey) {
				t.Errorf("keyless call %d: %v, want ErrNoKey", i, err)
			}
		}
		if n := stored(t, d, "age < 5"); n != 100 || stored(t, d, "TRUE") != 100 {
			t.Fatalf("the refused calls left %d of 100 users as they were", n)
		}
		for i, call := range keyed {
			if err := call(db).Error; err != nil {
				t.Errorf("keyed call %d: %v", i, err)
			}
		}
		for i, call := range keyless {
			if err := call(db.Clauses(shard.AllShards{})).Error; err != nil {
				t.Errorf("keyless call %d with AllShards: %v", i, err)
			}
		}
		if n := stored(t, d, "TRUE"); n != 0 {
			t.Errorf("%d users are left after TRUNCATE", n)
		}
	})
}

func TestExplainAndDebugShowThePhysicalSQL(t *testing.T) {
	update := func(db *gorm.DB) *gorm.DB {
		return db.Model(&User{}).Where("id IN ?", []int{3, 19, 4}).Update("age", 77)
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := open(t, d, shard.Config{})
		fill(t, d, 100)
		e, err := shard.Explain(db, update)
		must(t, err)
		if !slices.Equal(e.Tables, []string{"users_03", "users_04"}) || len(e.Statements) != 2 || stored(t, d, "age = 77") != 0 {
			t.Fatalf("Explain gave %+v and changed %d rows", e, stored(t, d, "age = 77"))
		}

		var log transcript
		db = db.Session(&gorm.Session{Logger: logger.New(&log, logger.Config{LogLevel: logger.Warn})})
		must(t, db.First(&User{}, 5).Error)
		if strings.Contains(log.String(), "users_05") {
			t.Errorf("without Debug the log has:\n%s", &log)
		}
		must(t, update(db.Debug()).Error)
		for _, statement := range e.Statements {
			if sql := db.Explain(statement.SQL, statement.Args...); !strings.Contains(log.String(), sql) {
				t.Errorf("the log lacks %s:\n%s", sql, &log)
			}
		}
		if n := stored(t, d, "age = 77"); n != 3 {
			t.Errorf("%d rows were updated, want 3", n)
		}
	})
}
