package plugin_test

import (
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/plugin/dbresolver"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

func TestDBResolverNeverBypassesTheShards(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s, replica := migrated(t, d, postTable), site{Database: testdb.New(t, d.Kind)}
		check(t, s.db.AutoMigrate(&Country{}))
		// A statement that slips through finds these.
		replica.exec(t, "CREATE TABLE posts AS SELECT 1 AS id, 'stale' AS title")
		replica.exec(t, "CREATE TABLE countries AS SELECT 1 AS id, 'replica' AS name")
		for _, order := range []string{"before", "after"} {
			open := func(t *testing.T, source bool, tables ...any) *gorm.DB {
				elsewhere := []gorm.Dialector{mysql.New(mysql.Config{Conn: replica.Open(t)})}
				settings := dbresolver.Config{Replicas: elsewhere}
				if source {
					settings = dbresolver.Config{Sources: elsewhere}
				}
				db := connect(t, d.DSN, gorm.Config{})
				if order == "after" {
					use(t, db, config(postTable))
				}
				check(t, db.Use(dbresolver.Register(settings, tables...)))
				if order == "before" {
					use(t, db, config(postTable))
				}
				s.exec(t, "DELETE FROM posts_1")
				return db
			}
			wantRouted := func(t *testing.T, db *gorm.DB) {
				t.Helper()
				var post Post
				check(t, db.First(&post, 1).Error)
				wantEqual(t, "title", post.Title, "fresh")
				s.wantColumn(t, "SELECT title FROM posts_1", "fresh")
			}
			t.Run(order+", for other tables", func(t *testing.T) {
				db := open(t, false, &Country{})
				check(t, db.AutoMigrate(&Post{}))
				check(t, db.Create(&Post{ID: 1, Title: "fresh"}).Error)
				wantRouted(t, db)
				check(t, db.First(&Country{}, "name = 'replica'").Error)
				// The replica's catalog lacks the layout, so the primary answers, and that has no countries.
				wantError(t, db.Joins("JOIN posts USING (id)").Take(&Country{}).Error, gorm.ErrRecordNotFound)
				wantError(t, db.Take(&Country{}, "id IN (?)", db.Model(&Post{}).Select("id")).Error, gorm.ErrRecordNotFound)
			})
			t.Run(order+", replicas for all tables", func(t *testing.T) {
				db := open(t, false)
				check(t, db.AutoMigrate(&Post{}))
				check(t, db.Create(&Post{ID: 1, Title: "fresh"}).Error)
				wantRouted(t, db.Clauses(dbresolver.Write))
				check(t, db.Transaction(func(tx *gorm.DB) error { wantRouted(t, tx); return nil }))
				wantRouted(t, db)
				var scanned, fromRow string
				check(t, db.Raw("SELECT title FROM posts").Scan(&scanned).Error)
				check(t, db.Raw("SELECT title FROM posts").Row().Scan(&fromRow))
				wantEqual(t, "titles", scanned+" "+fromRow, "fresh fresh")
			})
			t.Run(order+", another source", func(t *testing.T) {
				db := open(t, true)
				wantError(t, db.Create(&Post{ID: 1}).Error, shard.ErrUnsupported, "dbresolver")
				wantError(t, db.Exec("DELETE FROM posts").Error, shard.ErrUnsupported, "dbresolver")
				wantError(t, db.Delete(&Post{}, 1).Error, shard.ErrUnsupported, "dbresolver")
				wantError(t, db.Model(&Post{ID: 1}).Update("title", "a").Error, shard.ErrUnsupported, "dbresolver")
				replica.wantColumn(t, "SELECT title FROM posts", "stale")
			})
		}
	})
}
