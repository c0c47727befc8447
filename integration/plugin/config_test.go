package plugin_test

import (
	"database/sql"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestBadConfigurationFailsAtUse(t *testing.T) {
	type Log struct{ Line string }
	type Token struct {
		Value  string `gorm:"primaryKey;size:20"`
		UserID int64
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := connect(t, d.DSN, gorm.Config{})
		for words, tables := range map[string][]shard.Table{
			"Tables empty":                     nil,
			"Tables[1] Model":                  {postTable, {Shards: 2}},
			"Tables[0] Model struct":           {{Model: "posts", Shards: 2}},
			"posts twice":                      {postTable, postTable},
			"posts Shards 0":                   {{Model: &Post{}}},
			"posts Shards -1":                  {{Model: &Post{}, Shards: -1}},
			"posts Shards 1025":                {{Model: &Post{}, Shards: 1025}},
			"posts Rule 9":                     {{Model: &Post{}, Shards: 2, Rule: 9}},
			"posts On eu":                      {{Model: &Post{}, Shards: 2, On: []string{"eu"}}},
			"posts IDs nil":                    {{Model: &Post{}, Shards: 2, IDs: (*idsource.Buffer)(nil)}},
			"orders Key uid user_id":           {{Model: &Order{}, Shards: 2, Key: "uid"}},
			"orders Key User":                  {{Model: &Order{}, Shards: 2, Key: "User"}},
			"orders Key CreatedAt":             {{Model: &Order{}, Shards: 2, Key: "created_at"}},
			"logs Key primary":                 {{Model: &Log{}, Shards: 2}},
			"logins Rule Hash":                 {{Model: &Login{}, Shards: 2}},
			"tokens Key UserID UniquePerShard": {{Model: &Token{}, Shards: 2, Key: "user_id"}},
		} {
			wantMessage(t, db.Use(shard.New(config(tables...))), strings.Fields(words)...)
		}
		c := config(postTable)
		c.Servers = map[string]*sql.DB{"eu": nil}
		wantMessage(t, db.Use(shard.New(c)), "Servers", "eu")

		noDatabase := must(driver.ParseDSN(d.DSN))(t)
		noDatabase.DBName = ""
		wantMessage(t, connect(t, noDatabase.FormatDSN(), gorm.Config{}).Use(shard.New(config(postTable))), "database", "DSN")
		site{Database: d}.wantTables(t, "%")
	})
}

func TestStatementsFailAfterAFailedUse(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := site{d, connect(t, d.DSN, gorm.Config{})}
		check(t, s.db.AutoMigrate(&Post{}, &Country{}))
		wantMessage(t, s.db.Use(shard.New(config(shard.Table{Model: &Post{}}))), "Shards")
		var count int64
		for _, err := range []error{
			s.db.Create(&Post{}).Error,
			s.db.Find(&[]Post{}).Error,
			s.db.Table("posts p").Count(&count).Error,
			s.db.Model(&Post{ID: 1}).Update("title", "a").Error,
			s.db.Delete(&Post{}, 1).Error,
			s.db.Exec("INSERT INTO posts (title) VALUES ('a')").Error,
			s.db.Raw("SELECT COUNT(*) FROM posts").Scan(&count).Error,
			s.db.Raw("SELECT COUNT(*) FROM posts").Row().Scan(&count),
			s.db.Model(&Country{}).Joins("JOIN posts ON posts.id = countries.id").Count(&count).Error,
			s.db.Model(&Country{}).Where("id IN (SELECT id FROM posts)").Count(&count).Error,
			s.db.Delete(&Country{}, "id IN (SELECT id FROM posts)").Error,
			s.db.AutoMigrate(&Post{}),
		} {
			wantMessage(t, err, "db.Use failed", "Shards")
		}
		check(t, s.db.Create(&Country{Name: "posts"}).Error)
		s.wantColumn(t, "SELECT id FROM posts")

		check(t, use(t, s.db, config(postTable)).Create(&Post{}).Error)
		s.wantColumn(t, "SELECT id FROM posts", "1")
	})
}

func TestPluginServesOneHandle(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s, plugin := site{d, connect(t, d.DSN, gorm.Config{})}, shard.New(config(postTable))
		older := s.db.WithContext(t.Context())
		check(t, s.db.Use(plugin))
		defer plugin.Close()
		wantError(t, s.db.Use(shard.New(config(userTable))), gorm.ErrRegistered)
		wantMessage(t, connect(t, d.DSN, gorm.Config{}).Use(plugin), "shard.New")
		check(t, s.db.AutoMigrate(&Post{}))

		post := Post{}
		check(t, older.Create(&post).Error)
		check(t, older.First(&Post{}, post.ID).Error)
		wantError(t, older.Transaction(func(tx *gorm.DB) error { return tx.Create(&Post{}).Error }), shard.ErrUnsupported, "older")
		wantSet(t, "posts", s.stored(t, "posts", "id"), []string{"1 1"})
	})
}

func TestUseOnASessionServesItsParent(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, postTable)
		root := connect(t, d.DSN, gorm.Config{})
		session := use(t, root.WithContext(t.Context()), config(postTable))
		check(t, session.Create(&Post{ID: 1}).Error)
		check(t, root.Create(&Post{ID: 2}).Error)
		wantSet(t, "posts", s.stored(t, "posts", "id"), []string{"1 1", "2 2"})
	})
}

func TestCloseEndsGoroutinesAndConnections(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, postTable)
		check(t, must(s.db.DB())(t).Close()) // or its work in the background may open a connection meanwhile
		for name, end := range map[string]func(*shard.Plugin, *gorm.DB) error{
			"Close":      func(plugin *shard.Plugin, _ *gorm.DB) error { return plugin.Close() },
			"pool.Close": func(_ *shard.Plugin, db *gorm.DB) error { return must(db.DB())(t).Close() },
		} {
			t.Run(name, func(t *testing.T) {
				running := goleak.IgnoreCurrent() // each connection has a goroutine too
				db, plugin := must(gorm.Open(mysql.Open(d.DSN), &gorm.Config{Logger: logger.Discard}))(t), shard.New(config(postTable))
				check(t, db.Use(plugin))
				check(t, db.AutoMigrate(&Post{}))
				check(t, db.Create(make([]Post, 50)).Error)
				check(t, db.Find(&[]Post{}).Error)
				check(t, end(plugin, db))
				wantMessage(t, db.Create(&Post{}).Error, "closed")
				wantMessage(t, db.AutoMigrate(&Post{}), "closed")
				goleak.VerifyNone(t, running)
				check(t, plugin.Close())
			})
		}
		t.Run("the caller's pool stays open", func(t *testing.T) {
			pool, plugin := d.Open(t), shard.New(config(postTable))
			check(t, must(gorm.Open(mysql.New(mysql.Config{Conn: pool})))(t).Use(plugin))
			check(t, plugin.Close())
			check(t, pool.Ping())
		})
		wantEqual(t, "posts", len(s.stored(t, "posts", "id")), 100)
	})
}

func TestErrorsHoldNoPassword(t *testing.T) {
	const password = "open-sesame-1234"
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		wrong := must(driver.ParseDSN(d.DSN))(t)
		wrong.Passwd = password // of a real user: for an unknown one MySQL picks a login method, and so the error, at random
		dialector := mysql.New(mysql.Config{DSN: wrong.FormatDSN(), SkipInitializeWithVersion: true})
		db := must(gorm.Open(dialector, &gorm.Config{DisableAutomaticPing: true, Logger: logger.Discard}))(t)
		defer must(db.DB())(t).Close()
		other := must(sql.Open("mysql", wrong.FormatDSN()))(t)
		defer other.Close()
		c := config(shard.Table{Model: &Post{}, Shards: 2, On: []string{"eu"}})
		c.Servers = map[string]*sql.DB{"eu": other}
		for _, err := range []error{
			db.Use(shard.New(config(postTable))),
			db.Create(&Post{}).Error,
			db.AutoMigrate(&Post{}),
			connect(t, d.DSN, gorm.Config{}).Use(shard.New(c)),
		} {
			if wantMessage(t, err, "denied"); err != nil && strings.Contains(err.Error(), password) {
				t.Errorf("the password is in: %v", err)
			}
		}
	})
}
