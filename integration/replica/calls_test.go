package replica_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/migrator"
	"gorm.io/plugin/dbresolver"

	"github.com/gormshard/gormshard/shard"
)

// reads has each way to read in GORM. Each returns the names that it has seen.
var reads = map[string]func(t *testing.T, db *gorm.DB) []string{
	"by key": func(t *testing.T, db *gorm.DB) []string {
		var u User
		check(t, db.First(&u, 3).Error)
		return []string{u.Name}
	},
	"by a unique value": func(t *testing.T, db *gorm.DB) []string {
		var u User
		check(t, db.Take(&u, "email = ?", "3@example.com").Error)
		return []string{u.Name}
	},
	"by a unique value, with an unsplit table": func(t *testing.T, db *gorm.DB) []string {
		return []string{names(t, db, "SELECT notes.name FROM users JOIN notes ON notes.id = 1 WHERE email = ?", "3@example.com")}
	},
	"Pluck": func(t *testing.T, db *gorm.DB) (all []string) {
		check(t, db.Model(&User{}).Order("id DESC").Limit(users).Pluck("name", &all).Error)
		wantEqual(t, "users", len(all), users)
		return all
	},
	"Preload": func(t *testing.T, db *gorm.DB) []string {
		var all []User
		check(t, db.Preload("Orders").Find(&all, "id <= ?", users).Error)
		return []string{all[0].Name, all[users-1].Orders[0].Name}
	},
	"Association": func(t *testing.T, db *gorm.DB) []string {
		var orders []Order
		check(t, db.Model(&User{ID: 2}).Association("Orders").Find(&orders))
		return []string{orders[0].Name}
	},
	"Count": func(t *testing.T, db *gorm.DB) []string {
		var old int64
		check(t, db.Model(&User{}).Where("name = 'old'").Count(&old).Error)
		return []string{map[int64]string{0: "new", users: "old"}[old]}
	},
	"FindInBatches": func(t *testing.T, db *gorm.DB) (all []string) {
		var batch []User
		check(t, db.FindInBatches(&batch, 3, func(*gorm.DB, int) error { all = append(all, batch[0].Name); return nil }).Error)
		return all
	},
	"Row": func(t *testing.T, db *gorm.DB) []string {
		var name string
		check(t, db.Table("users").Select("name").Where("id = ?", 2).Row().Scan(&name))
		return []string{name}
	},
	"Rows": func(t *testing.T, db *gorm.DB) (all []string) {
		rows := must(db.Model(&Order{}).Rows())(t)
		defer rows.Close()
		for rows.Next() {
			var o Order
			check(t, db.ScanRows(rows, &o))
			all = append(all, o.Name)
		}
		check(t, rows.Err())
		return all
	},
	"Raw": func(t *testing.T, db *gorm.DB) []string {
		return []string{names(t, db, "SELECT o.name FROM users u JOIN orders o ON o.user_id = u.id WHERE u.id > ? AND 'for update' <> ''", 0)}
	},
	"gorm.G": func(t *testing.T, db *gorm.DB) []string {
		var mode []clause.Expression // gorm.G starts a new statement
		if _, write := db.Get("gorm:db_resolver:write"); write {
			mode = append(mode, dbresolver.Write)
		}
		return []string{must(gorm.G[User](db, mode...).Where("id = ?", 5).First(t.Context()))(t).Name}
	},
	"an unsplit table": func(t *testing.T, db *gorm.DB) []string {
		var n Note
		check(t, db.First(&n, 1).Error)
		return []string{n.Name}
	},
	"a table that is not configured": func(t *testing.T, db *gorm.DB) []string {
		var c Country
		check(t, db.First(&c, 1).Error)
		return []string{c.Name}
	},
}

func wantReads(t *testing.T, what string, db *gorm.DB, want string) {
	t.Helper()
	for name, read := range reads {
		wantEqual(t, what+", "+name, distinct(read(t, db.Session(&gorm.Session{}))), want)
	}
}

func TestReadsGoToTheReplicaAndTheRestToThePrimary(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		first := s.start(t, program{})
		s.fill(t, first)
		s.diverge(t, first, "new")
		for variant := range 8 {
			before, prepare, sources := variant&1 != 0, variant&2 != 0, variant&4 != 0
			t.Run(fmt.Sprintf("before=%t,PrepareStmt=%t,Sources=%t", before, prepare, sources), func(t *testing.T) {
				config := dbresolver.Config{Replicas: dialectors(s.replica.DSN, s.replica.DSN), Policy: dbresolver.StrictRoundRobinPolicy()}
				if sources {
					config.Sources = dialectors(s.primary.DSN, s.primary.DSN)
				}
				db := s.start(t, program{resolverFirst: before, settings: gorm.Config{PrepareStmt: prepare}, resolver: dbresolver.Register(config)})
				for what, from := range map[string]*gorm.DB{"Write": db.Clauses(dbresolver.Write), "Read": db.Clauses(dbresolver.Read), "no clause": db} {
					tx := from.Begin()
					check(t, tx.Error)
					wantReads(t, "Begin after "+what, tx, "new")
					check(t, tx.Create(&User{Email: "undone"}).Error)
					check(t, tx.Rollback().Error)
				}
				wantReads(t, "no clause", db, "old")
				wantReads(t, "Read", db.Clauses(dbresolver.Read), "old")
				wantReads(t, "Write", db.Clauses(dbresolver.Write), "new")
				check(t, db.Clauses(dbresolver.Write).Transaction(func(tx *gorm.DB) error { wantReads(t, "Transaction", tx, "new"); return nil }))

				var name string
				check(t, must(db.Clauses(dbresolver.Write).DB())(t).QueryRowContext(t.Context(), "SELECT name FROM users WHERE email = ?", "1@example.com").Scan(&name))
				wantEqual(t, "through db.DB()", name, "new")
				explained := must(shard.Explain(db, func(tx *gorm.DB) *gorm.DB { return tx.First(&User{}, 1) }))(t)
				wantEqual(t, "explained", distinct(explained.Tables), "users_1")
				s.wantWrites(t, db)
				s.wantWrites(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}).Clauses(dbresolver.Read).Session(&gorm.Session{}))
			})
		}
	})
}

// wantWrites writes in each way, and leaves the rows as they were. The replica would refuse any of it.
func (s *site) wantWrites(t *testing.T, db *gorm.DB) {
	t.Helper()
	u := User{ID: 100, Email: "a", Orders: []Order{{Name: "first"}}, after: func(tx *gorm.DB) error { return tx.Create(&Order{UserID: 100, Name: "hook"}).Error }}
	check(t, db.Create(&u).Error)
	check(t, db.Model(&u).Association("Orders").Append(&Order{Name: "appended"}))
	check(t, db.Model(&u).Update("email", "b").Error)
	check(t, db.Exec("UPDATE users SET name = 'raw' WHERE id = 100").Error)
	check(t, db.Exec("UPDATE countries SET id = 1").Error)
	wantEqual(t, "orders", count(t, s.primary, "SELECT COUNT(*) FROM orders_0 WHERE user_id = 100"), 3)
	wantEqual(t, "users", count(t, s.primary, "SELECT COUNT(*) FROM users_0 WHERE email = 'b' AND name = 'raw'"), 1)
	check(t, db.Select("Orders").Delete(&u).Error)
	wantEqual(t, "orders left", count(t, s.primary, "SELECT COUNT(*) FROM orders_0 WHERE user_id = 100"), 0)
}

func TestQueriesThatLockOrUseTheSessionGoToThePrimary(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		db := s.start(t, program{})
		s.fill(t, db)
		check(t, db.Exec("SET GLOBAL log_bin_trust_function_creators = 1").Error)
		check(t, db.Exec("CREATE FUNCTION visit() RETURNS INT DETERMINISTIC RETURN 1").Error)
		s.diverge(t, db, "new")
		for _, table := range []string{"users", "notes"} {
			for query, want := range map[string]string{
				"SELECT name FROM %s ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED":           "new",
				"SELECT name FROM %s WHERE id = 1 FOR UPDATE NOWAIT":                       "new",
				"select name from %s where id = 1 for\nupdate; ":                           "new",
				"SELECT name FROM %s LOCK IN SHARE MODE":                                   "new",
				"SELECT name FROM (SELECT name FROM %s WHERE id = 1 FOR UPDATE) AS locked": "new",
				"SELECT name FROM %s WHERE id = 1 AND visit()":                             "new",
				"SELECT name FROM %s WHERE id = 1 AND LAST_INSERT_ID() >= 0":               "new",
				"SELECT name FROM %s WHERE id = 1 AND IS_FREE_LOCK('a')":                   "new",
				"SELECT name FROM %s WHERE id = 1 AND (@seen := 1)":                        "new",
				"SELECT name AS share FROM %s WHERE name <> 'FOR UPDATE' /* FOR SHARE */":  "old",
			} {
				query = fmt.Sprintf(query, table)
				wantEqual(t, query, names(t, db, query), want)
			}
		}
		var u User
		check(t, db.Clauses(clause.Locking{Strength: "UPDATE"}).First(&u, 1).Error)
		wantEqual(t, "clause.Locking", u.Name, "new")
	})
}

func TestResolversOfSomeTables(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		replicas := dbresolver.Config{Replicas: dialectors(s.replica.DSN)}
		db := s.start(t, program{resolverFirst: true, resolver: dbresolver.Register(replicas, &Order{}, "reports")})
		s.fill(t, db)
		s.diverge(t, db, "new")
		var u User
		check(t, db.Preload("Orders").First(&u, 1).Error)
		wantEqual(t, "a user and an order", u.Name+" "+u.Orders[0].Name, "new old")
		wantReads(t, "Use", db.Clauses(dbresolver.Use("reports"), dbresolver.Write), "new")
		wantEqual(t, "Use", names(t, db.Clauses(dbresolver.Use("reports")), "SELECT name FROM users"), "old")
		s.wantWrites(t, db)
	})
}

func TestSourceThatIsAnotherDatabaseIsRefused(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		first := s.start(t, program{})
		s.fill(t, first)
		s.diverge(t, first, "new")
		// The replica has the primary's database name and its catalog, and is still not the primary.
		for _, config := range []dbresolver.Config{
			{Sources: dialectors(s.replica.DSN)},
			{Sources: dialectors(s.Primary.DSN("mysql")), Replicas: dialectors(s.replica.DSN)},
		} {
			db := s.start(t, program{resolver: dbresolver.Register(config)})
			for what, err := range map[string]error{
				"read":        db.First(&User{}).Error,
				"unsplit":     db.First(&Note{}).Error,
				"Row":         db.Raw("SELECT name FROM users").Row().Scan(new(sql.NullString)),
				"write":       db.Create(&User{}).Error,
				"transaction": db.Clauses(dbresolver.Write).Transaction(func(tx *gorm.DB) error { return tx.Exec("DELETE FROM users").Error }),
			} {
				if !errors.Is(err, shard.ErrUnsupported) {
					t.Errorf("%s: got %v, want ErrUnsupported", what, err)
				}
			}
			wantEqual(t, "its own table", names(t, db, "SELECT name FROM countries"), "old")
		}
	})
}

func TestMigratorJudgesByThePrimary(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		check(t, s.Pause(t.Context()))
		s.fill(t, s.start(t, program{}))
		for _, before := range []bool{false, true} {
			db := s.start(t, program{resolverFirst: before})
			check(t, db.AutoMigrate(&User{}, &Order{}, &Note{}, &Country{}))
			for _, model := range []any{&User{}, &Note{}, &Country{}} {
				m := db.Migrator()
				wantEqual(t, fmt.Sprintf("%T and its column", model), m.HasTable(model) && m.HasColumn(model, "name"), true)
			}
			wantReads(t, "with no tables on the replica", db, "old")
		}
		wantEqual(t, "tables on the replica", count(t, s.replica, "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()"), 0)

		check(t, s.Resume(t.Context()))
		check(t, s.Pause(t.Context()))
		db := s.start(t, program{})
		check(t, db.Exec("ALTER TABLE countries ADD COLUMN code INT").Error)
		columns := must(db.Migrator().ColumnTypes(&Country{}))(t)
		wantEqual(t, "the new column has its type", columns[len(columns)-1].(migrator.ColumnType).SQLColumnType != nil, true)
	})
}
