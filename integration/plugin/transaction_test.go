package plugin_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

func TestTransactionsAcrossShards(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		for name, db := range map[string]*gorm.DB{
			"default":             s.db,
			"Session.PrepareStmt": s.db.Session(&gorm.Session{PrepareStmt: true}),
			"Config.PrepareStmt":  use(t, connect(t, s.DSN, gorm.Config{PrepareStmt: true}), config(userTable, orderTable)),
		} {
			s.run(t, name+", one text for every shard", func(t *testing.T) {
				users := newUsers(6)
				check(t, oneByOne(users, func(u *User) error { return db.Create(u).Error }))
				for _, u := range users {
					var found User
					check(t, db.First(&found, u.ID).Error)
					wantEqual(t, "name", found.Name, u.Name)
				}
				s.wantUsers(t, users...)
			})
			s.run(t, name+", commit", func(t *testing.T) {
				users := newUsers(6)
				check(t, shard.Transaction(db, func(tx *gorm.DB) error {
					check(t, tx.Create(&users).Error)
					wantAffected(t, tx.Find(&[]User{}), 6)
					s.wantUsers(t)
					return nil
				}))
				s.wantUsers(t, users...)
			})
			s.run(t, name+", rollback", func(t *testing.T) {
				tx, users := db.Begin(), newUsers(6)
				check(t, tx.Create(&users).Error)
				check(t, tx.Session(&gorm.Session{PrepareStmt: true}).Create(&Order{UserID: users[0].ID}).Error)
				check(t, tx.Exec("INSERT INTO users (name) VALUES (?)", "raw").Error)
				check(t, tx.Rollback().Error)
				after := User{}
				check(t, db.Create(&after).Error)
				wantEqual(t, "rolled-back IDs stay spent", after.ID > users[5].ID, true)
				s.wantUsers(t, after)
				s.wantOrders(t)
			})
			s.run(t, name+", nested", func(t *testing.T) {
				kept := newUsers(6)
				check(t, db.Transaction(func(tx *gorm.DB) error {
					check(t, tx.Create(kept[:3]).Error)
					wantError(t, tx.Transaction(func(tx *gorm.DB) error {
						check(t, tx.Transaction(func(tx *gorm.DB) error { return tx.Create(newUsers(4)).Error }))
						wantAffected(t, tx.Exec("UPDATE users SET age = 99"), 7)
						return errStop
					}), errStop)
					check(t, tx.SavePoint("mine").Error)
					check(t, tx.Exec("DELETE FROM users").Error)
					check(t, tx.RollbackTo("mine").Error)
					return tx.Transaction(func(tx *gorm.DB) error { return tx.Create(kept[3:]).Error })
				}))
				s.wantUsers(t, kept...)
			})
		}
		s.run(t, "read-only", func(t *testing.T) {
			wantServerError(t, s.db.Transaction(func(tx *gorm.DB) error { return tx.Create(newUsers(2)).Error }, &sql.TxOptions{ReadOnly: true}), 1792)
			s.wantUsers(t)
		})
		s.run(t, "one snapshot of all shards", func(t *testing.T) {
			check(t, s.db.Transaction(func(tx *gorm.DB) error {
				wantAffected(t, tx.Find(&[]User{}, 1), 0)
				check(t, s.db.Create(newUsers(4)).Error)
				wantAffected(t, tx.Find(&[]User{}), 0)
				return nil
			}))
		})
		s.run(t, "db.DB", func(t *testing.T) {
			pool := must(s.db.DB())(t)
			check(t, pool.Ping())
			insert := must(pool.Prepare("INSERT INTO users (id, name) VALUES (?, 'prepared')"))(t)
			defer insert.Close()
			must(insert.Exec(1))(t)
			tx := must(pool.Begin())(t)
			must(tx.Stmt(insert).Exec(2))(t)
			check(t, tx.Rollback())
			must(insert.Exec(3))(t)
			var sum int
			check(t, pool.QueryRow("SELECT SUM(id) FROM users").Scan(&sum))
			wantEqual(t, "sum", sum, 4)
			s.wantUsers(t, User{ID: 1, Name: "prepared"}, User{ID: 3, Name: "prepared"})
		})
		s.run(t, "db.Connection", func(t *testing.T) {
			users := newUsers(5)
			check(t, s.db.Connection(func(conn *gorm.DB) error {
				conn = conn.Session(&gorm.Session{})
				check(t, conn.Exec("SET @age = 22").Error)
				check(t, conn.Create(&users).Error)
				wantAffected(t, conn.Find(&[]User{}, "age >= @age"), 3)
				check(t, conn.Exec("BEGIN").Error)
				check(t, conn.Exec("INSERT INTO users (name) VALUES ('a'), ('b')").Error)
				return conn.Exec("ROLLBACK").Error
			}))
			s.wantUsers(t, users...)
		})
	})
}

func TestPoolOfOneConnection(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		for _, when := range []string{"before Use", "after Use", "after Use, on the old pool"} {
			s.run(t, when, func(t *testing.T) {
				db := connect(t, s.DSN, gorm.Config{})
				old := must(db.DB())(t)
				if when == "before Use" {
					old.SetMaxOpenConns(1)
				}
				pool := must(use(t, db, config(userTable, orderTable)).DB())(t)
				if when == "after Use" {
					pool.SetMaxOpenConns(1)
				} else {
					old.SetMaxOpenConns(1)
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				db = db.WithContext(ctx)
				check(t, db.AutoMigrate(&User{}, &Order{}))
				users := newUsers(24)
				var group errgroup.Group
				for i := 0; i < len(users); i += 3 {
					group.Go(func() error {
						return db.Transaction(func(tx *gorm.DB) error { return tx.CreateInBatches(users[i:i+3], 2).Error })
					})
				}
				check(t, group.Wait())
				wantEqual(t, "the pool's limit", pool.Stats().MaxOpenConnections, 1)
				wantAffected(t, db.Order("name").Limit(30).Find(&[]User{}), 24)
				s.wantUsers(t, users...)
			})
		}
	})
}
