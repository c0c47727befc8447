package plugin_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"gorm.io/datatypes"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

// statementLog keeps the SQL that GORM has built.
type statementLog struct {
	logger.Interface
	statements []string
}

func (l *statementLog) Trace(_ context.Context, _ time.Time, built func() (string, int64), err error) {
	sql, rows := built()
	l.statements = append(l.statements, fmt.Sprint(sql, " ", rows, " ", err))
}

func TestPlainTablesGetTheSameStatements(t *testing.T) {
	type Cfg struct {
		ID   int64
		Body datatypes.JSON
	}
	work := func(t *testing.T, db *gorm.DB) []string {
		check(t, db.Migrator().DropTable(&Cfg{}))
		check(t, db.AutoMigrate(&Cfg{}))
		log := &statementLog{Interface: logger.Discard}
		db = db.Session(&gorm.Session{Logger: log})
		body, n, kind := datatypes.JSON(`{"a":1}`), 0, ""
		check(t, db.Create(&Cfg{Body: body}).Error)
		wantAffected(t, db.Exec("DELETE FROM cfgs WHERE body <> ?", body), 0)
		check(t, db.Raw("SELECT COUNT(*) FROM cfgs WHERE body = ?", body).Scan(&n).Error)
		wantAffected(t, db.Where(db.Where("id < 0").Or("body = ?", body)).Find(&[]Cfg{}), 1)
		wantAffected(t, db.Where("id IN (?)", db.Model(&Cfg{}).Select("id").Where(datatypes.JSONQuery("body").HasKey("a"))).Find(&[]Cfg{}), 1)
		wantAffected(t, db.Exec("UPDATE cfgs SET body = JSON_SET(body, '$.b', ?)", body), 1)
		wantAffected(t, db.Exec("UPDATE cfgs SET body = ?", datatypes.JSONSet("body").Set("c", []int{1})), 1)
		check(t, db.Raw("SELECT JSON_TYPE(JSON_EXTRACT(body, '$.b')) FROM cfgs").Scan(&kind).Error)
		return append(log.statements, fmt.Sprint(n, kind))
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		want := work(t, connect(t, d.DSN, gorm.Config{}))
		if got := work(t, migrated(t, d, postTable).db); !slices.Equal(got, want) {
			t.Errorf("with the plugin:\n%q\nwithout:\n%q", got, want)
		}
	})
}

func TestDialectorStaysTheCallers(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db, seen := connect(t, d.DSN, gorm.Config{}), 0
		opened, settings := db.Dialector.(*mysql.Dialector), db.Config
		look := func(db *gorm.DB) {
			if seen++; db.Dialector != gorm.Dialector(opened) {
				t.Errorf("the dialector is a %T", db.Dialector)
			}
		}
		scope := func(db *gorm.DB) *gorm.DB { look(db); return db }
		s := site{d, use(t, db, config(userTable))}
		check(t, db.Callback().Raw().Before("*").Register("test:look", look))
		check(t, db.Callback().Create().Before("*").Register("test:look", look))
		look(db)
		check(t, db.Scopes(scope).AutoMigrate(&User{}))
		hook := func(_ *User, tx *gorm.DB) error { look(tx); return nil }
		check(t, db.Scopes(scope).CreateInBatches([]User{{hooks: &hooks{beforeCreate: hook, afterCreate: hook}}, {}}, 1).Error)
		check(t, db.Connection(func(tx *gorm.DB) error {
			for range 2 { // one statement serves all of these calls
				check(t, tx.Exec("DO 1").Error)
				if !tx.Migrator().HasTable("users") {
					t.Error("the Migrator of a pinned connection does not see the sharded table")
				}
				look(tx)
			}
			return nil
		}))
		if db.Config != settings || seen < 10 {
			t.Errorf("the Config was replaced, or only %d looks were taken", seen)
		}
		s.wantTables(t, "users%", shardsOf("users")...)
	})
}

// A span is the context that a tracing plugin sets for one call. Such a plugin
// takes it off again only if it is still the statement's own.
type span struct{ context.Context }

func TestEverySessionKnowsAShardedTable(t *testing.T) {
	type Note struct {
		ID    int64
		Stars int `gorm:"index;check:stars >= 0"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := migrated(t, d, shard.Table{Model: &Note{}, Shards: shards}).db
		check(t, db.Where(db).Find(&[]Note{}).Error) // an empty group of conditions
		check(t, db.AutoMigrate(&Note{}))

		for _, m := range []gorm.Migrator{db.Migrator(), db.Session(&gorm.Session{NewDB: true}).Migrator()} {
			got := []bool{
				m.HasTable(&Note{}), m.HasColumn(&Note{}, "Stars"), m.HasIndex(&Note{}, "Stars"), m.HasConstraint(&Note{}, "chk_notes_stars"),
				m.HasTable("other"), m.HasColumn(&Note{}, "other"), m.HasIndex(&Note{}, "other"), m.HasConstraint(&Note{}, "other"),
			}
			if want := []bool{true, true, true, true, false, false, false, false}; !slices.Equal(got, want) {
				t.Errorf("%T answers %v, want %v", m, got, want)
			}
		}
	})
}

func TestTracingPluginsKeepTheirContexts(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		for _, tracerFirst := range []bool{true, false} {
			db, ended := connect(t, d.DSN, gorm.Config{}), 0
			begin := func(db *gorm.DB) { db.Statement.Context = span{db.Statement.Context} }
			end := func(db *gorm.DB) {
				if own, ok := db.Statement.Context.(span); ok {
					db.Statement.Context, ended = own.Context, ended+1
				}
			}
			if !tracerFirst {
				use(t, db, config(postTable))
			}
			check(t, db.Callback().Query().Before("gorm:query").Register("test:begin", begin))
			check(t, db.Callback().Query().After("gorm:query").Register("test:end", end))
			check(t, db.Callback().Create().Before("gorm:create").Register("test:begin", begin))
			check(t, db.Callback().Create().After("gorm:create").Register("test:end", end))
			if tracerFirst {
				use(t, db, config(postTable))
			}
			check(t, db.AutoMigrate(&Post{}))
			ended = 0
			created := db.WithContext(t.Context()).Create(&[]Post{{}, {}})
			found := db.WithContext(t.Context()).Model(&Post{}).Count(new(int64)).Find(&[]Post{})
			for _, result := range []*gorm.DB{created, found} {
				if check(t, result.Error); result.Statement.Context != t.Context() {
					t.Errorf("tracer first: %t; the statement is left with a %T", tracerFirst, result.Statement.Context)
				}
			}
			if ended != 3 {
				t.Errorf("tracer first: %t; %d of 3 spans were found again", tracerFirst, ended)
			}
		}
	})
}

func TestWithResultHasTheFirstID(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := must(gorm.Open(mysql.New(mysql.Config{DSN: d.DSN, DisableWithReturning: true}), &gorm.Config{Logger: logger.Discard}))(t)
		check(t, use(t, db, config(postTable)).AutoMigrate(&Post{}))
		one, two, result := Post{}, []Post{{}, {}}, gorm.WithResult()
		check(t, gorm.G[Post](db, result).Create(t.Context(), &one))
		first := must(result.Result.LastInsertId())(t)
		check(t, gorm.G[Post](db, result).CreateInBatches(t.Context(), &two, 2))
		if second := must(result.Result.LastInsertId())(t); first != 1 || second != 2 || one.ID != 1 || two[1].ID != 3 {
			t.Errorf("LastInsertId gave %d and %d for %v and %v", first, second, one, two)
		}
	})
}

func TestUnreadableIDStaysZero(t *testing.T) {
	type Signal struct {
		ID   int64 `gorm:"primaryKey;->:false;<-:create"`
		Kind int
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s, signal := migrated(t, d, shard.Table{Model: &Signal{}, Shards: shards}), Signal{Kind: 7}
		if check(t, s.db.Create(&signal).Error); signal.ID != 0 {
			t.Errorf("the ID was set to %d", signal.ID)
		}
		wantSet(t, "signals", s.stored(t, "signals", "id, kind"), []string{"1 1 7"})
	})
}

func TestCallbacksMayBeWrapped(t *testing.T) {
	type Member struct {
		ID    int64
		Email string `gorm:"size:40;uniqueIndex"`
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := migrated(t, d, shard.Table{Model: &Member{}, Shards: shards})
		creates := s.db.Callback().Create()
		for _, name := range []string{"gormshard:settle_ids", "gorm:create"} {
			inner := creates.Get(name)
			check(t, creates.Replace(name, func(db *gorm.DB) { inner(db) }))
		}
		members := []Member{{Email: "a"}, {Email: "a"}}
		if wantServerError(t, s.db.CreateInBatches(&members, 1).Error, 1062); members[0].ID != 0 {
			t.Errorf("the first model keeps the ID %d of a row that was rolled back", members[0].ID)
		}
		wantSet(t, "members", s.stored(t, "members", "id"), nil)
	})
}
