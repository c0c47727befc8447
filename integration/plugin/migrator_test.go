package plugin_test

import (
	"fmt"
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

type Post struct {
	ID    int64
	Title string `gorm:"size:20;index"`
}

// PostV2 is Post in a later release.
type PostV2 struct {
	ID    int64
	Title string `gorm:"size:80;index"`
	Stars int    `gorm:"index:by_stars;default:3;check:few_stars,stars <= 5"`
}

func (PostV2) TableName() string { return "posts" }

var postTable = shard.Table{Model: &Post{}, Shards: shards}

// wantIn checks which tables have a row in a view of information_schema.
func (s site) wantIn(t *testing.T, view, condition string, tables ...string) {
	t.Helper()
	s.wantColumn(t, "SELECT DISTINCT table_name FROM information_schema."+view+" WHERE table_schema = DATABASE() AND "+
		"table_name NOT IN (SELECT table_name FROM information_schema.views WHERE table_schema = DATABASE()) AND "+condition, tables...)
}

func (s site) definitions(t *testing.T, tables ...string) (definitions []string) {
	t.Helper()
	for _, table := range tables {
		var definition string
		check(t, s.Direct.QueryRow("SHOW CREATE TABLE "+table).Scan(&table, &definition))
		definitions = append(definitions, definition)
	}
	return definitions
}

func TestAutoMigrateChangesEveryShard(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s, all := start(t, d, postTable), shardsOf("posts")
		wantEqual(t, "HasTable before", s.db.Migrator().HasTable(&Post{}), false)
		wantServerError(t, s.db.Create(&Post{}).Error, 1146)
		for range 2 {
			check(t, s.db.AutoMigrate(&Post{}))
			s.wantTables(t, "posts%", all...)
			s.wantIn(t, "statistics", "index_name = 'idx_posts_title'", all...)
		}
		s.wantIn(t, "columns", "table_name LIKE 'posts%' AND extra LIKE '%auto_increment%'")
		other := start(t, d, postTable)
		check(t, other.db.Create(&Post{Title: "old"}).Error)

		check(t, s.db.AutoMigrate(&PostV2{}))
		before := s.definitions(t, all...)
		check(t, s.db.AutoMigrate(&PostV2{}))
		wantSet(t, "a second run", s.definitions(t, all...), before)
		s.wantIn(t, "statistics", "index_name = 'by_stars'", all...)
		s.wantIn(t, "columns", "column_name = 'title' AND character_maximum_length = 80", all...)
		for id := range int64(shards) {
			wantCheckFailure(t, s.db.Create(&PostV2{ID: 100 + id, Stars: 6}).Error)
		}
		var post PostV2
		check(t, other.db.First(&post, "stars = 3").Error)
		wantEqual(t, "a running program sees the new column", post, PostV2{1, "old", 3})
	})
}

func TestMigratorActsOnEveryShard(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s, all, v2 := start(t, d, postTable), shardsOf("posts"), &PostV2{}
		m := s.db.Migrator()
		check(t, s.db.Set("gorm:table_options", "COMMENT='mine'").Migrator().CreateTable(&Post{}))
		s.wantIn(t, "tables", "table_comment = 'mine'", all...)
		wantServerError(t, m.CreateTable(&Post{}), 1050)
		wantEqual(t, "HasTable", m.HasTable(&Post{}) && m.HasTable("posts"), true)
		wantSet(t, "GetTables", must(m.GetTables())(t), []string{"posts"})
		wantEqual(t, "TableType", must(m.TableType(&Post{}))(t).Name(), "posts")
		wantEqual(t, "CurrentDatabase", m.CurrentDatabase(), d.Name)

		// Each change is run after an earlier attempt has reached one shard only.
		s.exec(t, "ALTER TABLE posts_0 ADD stars BIGINT DEFAULT 3")
		wantEqual(t, "HasColumn in one shard", m.HasColumn(v2, "Stars"), false)
		check(t, m.AddColumn(v2, "Stars"))
		s.wantIn(t, "columns", "column_name = 'stars'", all...)
		wantEqual(t, "HasColumn", m.HasColumn(v2, "Stars"), true)
		wantServerError(t, m.AddColumn(v2, "Stars"), 1060)
		wantEqual(t, "ColumnTypes", len(must(m.ColumnTypes(v2))(t)), 3)

		check(t, m.AlterColumn(v2, "Title"))
		s.wantIn(t, "columns", "column_name = 'title' AND character_maximum_length = 80", all...)
		columns := must(m.ColumnTypes(&Post{}))(t)
		statement := &gorm.Statement{DB: s.db}
		check(t, statement.Parse(&Post{}))
		check(t, m.MigrateColumn(&Post{}, statement.Schema.LookUpField("Title"), columns[1]))
		s.wantIn(t, "columns", "column_name = 'title' AND character_maximum_length = 20", all...)

		s.exec(t, "CREATE INDEX by_stars ON posts_0 (stars)")
		check(t, m.CreateIndex(v2, "by_stars"))
		check(t, m.RenameIndex(v2, "by_stars", "starred"))
		s.wantIn(t, "statistics", "index_name = 'starred'", all...)
		wantEqual(t, "HasIndex", m.HasIndex(v2, "starred") && !m.HasIndex(v2, "by_stars"), true)
		var indexes []string
		for _, index := range must(m.GetIndexes(v2))(t) {
			indexes = append(indexes, index.Table()+"."+index.Name())
		}
		wantSet(t, "GetIndexes", indexes, []string{"posts.PRIMARY", "posts.idx_posts_title", "posts.starred"})
		s.exec(t, "DROP INDEX starred ON posts_0")
		check(t, m.DropIndex(v2, "starred"))
		s.wantIn(t, "statistics", "index_name = 'starred'")

		check(t, m.CreateConstraint(v2, "few_stars"))
		s.wantIn(t, "table_constraints", "constraint_type = 'CHECK'", all...)
		wantEqual(t, "HasConstraint", m.HasConstraint(v2, "few_stars"), true)
		check(t, m.DropConstraint(v2, "few_stars"))
		s.wantIn(t, "table_constraints", "constraint_type = 'CHECK'")

		check(t, m.RenameColumn(v2, "stars", "rating"))
		s.wantIn(t, "columns", "column_name = 'rating'", all...)
		check(t, m.DropColumn(v2, "rating"))
		s.wantIn(t, "columns", "column_name IN ('stars', 'rating')")

		wantError(t, m.DropColumn(v2, "ID"), shard.ErrUnsupported, "posts", "id")
		wantError(t, m.RenameColumn(v2, "id", "uid"), shard.ErrUnsupported, "posts", "id")
		wantError(t, m.RenameTable("posts", "articles"), shard.ErrUnsupported, "posts")
		wantError(t, m.CreateView("titles", gorm.ViewOption{Query: s.db.Model(&Post{})}), shard.ErrUnsupported, "posts")

		check(t, s.db.Create(&Post{}).Error)
		for range 2 {
			check(t, m.DropTable(&Post{}))
			s.wantTables(t, "posts%")
		}
		s.wantColumn(t, "SELECT name FROM gormshard_catalog")
		wantServerError(t, s.db.First(&Post{}).Error, 1146)
		check(t, s.db.AutoMigrate(&Post{}))
		check(t, s.db.Create(&Post{}).Error)
		wantSet(t, "IDs go on", s.stored(t, "posts", "id"), []string{"2 2"})
	})
}

func TestMigratorInOtherSessions(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := connect(t, d.DSN, gorm.Config{PrepareStmt: true})
		s := site{d, use(t, db, config(postTable))}
		check(t, s.db.Table("posts").AutoMigrate(&struct{ ID int64 }{}))
		check(t, s.db.Transaction(func(tx *gorm.DB) error {
			check(t, tx.Exec("INSERT INTO posts () VALUES ()").Error)
			check(t, tx.AutoMigrate(&Post{}))
			return tx.Create(&Post{Title: "b"}).Error
		}))
		check(t, s.db.Connection(func(conn *gorm.DB) error { return conn.AutoMigrate(&PostV2{}) }))
		wantSet(t, "posts", s.stored(t, "posts", "id, title, stars"), []string{"1 1 3", "2 2 b 3"})

		check(t, s.db.Table("drafts").AutoMigrate(&Post{}))
		s.wantTables(t, "drafts%", "drafts")
	})
}

func TestKeyColumnKeepsAKindThatRoutes(t *testing.T) {
	type caseBlind struct {
		Token string `gorm:"primaryKey;type:varchar(30) COLLATE utf8mb4_general_ci"`
	}
	type textID struct {
		ID string `gorm:"size:20"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, postTable, shard.Table{Model: &Login{}, Shards: shards, Rule: shard.Hash})
		tables := slices.Concat(shardsOf("posts"), shardsOf("logins"))
		before := s.definitions(t, tables...)
		wantError(t, s.db.Table("logins").Migrator().AlterColumn(&caseBlind{}, "Token"), shard.ErrUnsupported, "logins", "token")
		wantError(t, s.db.Table("posts").Migrator().AlterColumn(&textID{}, "ID"), shard.ErrUnsupported, "posts", "id")
		wantSet(t, "tables", s.definitions(t, tables...), before)
	})
}

func TestUniqueIndexIsNeverWeakenedSilently(t *testing.T) {
	type Member struct {
		ID    int64
		Email string `gorm:"size:40;uniqueIndex"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Member{}, Shards: shards})
		check(t, s.db.Create(&Member{Email: "a"}).Error)
		wantServerError(t, s.db.Create(&Member{Email: "a"}).Error, 1062)
		wantSet(t, "members", s.stored(t, "members", "email"), []string{"1 a"})
		check(t, s.db.Migrator().DropTable(&Member{}))

		s = migrated(t, d, shard.Table{Model: &Member{}, Shards: shards, UniquePerShard: true})
		check(t, s.db.Create([]Member{{1, "a"}, {2, "a"}}).Error)
		wantServerError(t, s.db.Create(&Member{1 + shards, "a"}).Error, 1062)
		wantEqual(t, "members", fmt.Sprint(s.stored(t, "members", "email")), "[1 a 2 a]")
	})
}
