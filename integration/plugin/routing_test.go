package plugin_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormshard/gormshard/shard"
)

// only locks every other shard from outside until the test ends, so that a
// statement that touches one fails with a lock timeout.
func (s site) only(t *testing.T, open ...int) (unlock func()) {
	t.Helper()
	var locks []string
	for i := range shards {
		if !slices.Contains(open, i) {
			locks = append(locks, fmt.Sprintf("users_%d WRITE, orders_%[1]d WRITE", i))
		}
	}
	conn := must(s.Direct.Conn(t.Context()))(t)
	must(conn.ExecContext(t.Context(), "LOCK TABLES "+strings.Join(locks, ", ")))(t)
	return func() {
		must(conn.ExecContext(context.Background(), "UNLOCK TABLES"))(t)
		check(t, conn.Close())
	}
}

// stock creates users 1 to 8. Each has two orders, with 10 and 11 times its ID as totals.
func (s site) stock(t *testing.T) (users []User, orders []Order) {
	t.Helper()
	for id := 1; id <= 8; id++ {
		users = append(users, User{ID: int64(id), Name: fmt.Sprint("user", id), Orders: []Order{{Total: 10 * id}, {Total: 11 * id}}})
	}
	check(t, s.db.Create(&users).Error)
	for _, u := range users {
		orders = append(orders, u.Orders...)
	}
	return users, orders
}

func TestReadsTouchOnlyTheirShards(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		users, _ := s.stock(t)
		db, ctx, orderOf5 := s.db, t.Context(), users[4].Orders[0].ID
		defer s.only(t, 1, 2)()

		t.Run("the locks stop other reads", func(t *testing.T) {
			wantServerError(t, db.Connection(func(tx *gorm.DB) error {
				check(t, tx.Exec("SET lock_wait_timeout = 1").Error)
				defer tx.Exec("SET lock_wait_timeout = 5")
				return tx.Session(&gorm.Session{}).First(&User{}, 3).Error
			}), 1205)
		})
		for name, read := range map[string]func(u *User) *gorm.DB{
			"First":       func(u *User) *gorm.DB { return db.First(u, 5) },
			"Last":        func(u *User) *gorm.DB { return db.Last(u, []int{1, 2, 5}) },
			"from a URL":  func(u *User) *gorm.DB { return db.First(u, "5") },
			"as a string": func(u *User) *gorm.DB { return db.Take(u, "id = ?", "5") },
			"uint8":       func(u *User) *gorm.DB { return db.Take(u, "id = ?", uint8(5)) },
			"NullInt32":   func(u *User) *gorm.DB { return db.Take(u, "id = ?", sql.NullInt32{Int32: 5, Valid: true}) },
			"literal":     func(u *User) *gorm.DB { return db.Take(u, "5 = ID") },
			"struct":      func(u *User) *gorm.DB { return db.Where(&User{ID: 5}).Take(u) },
			"map":         func(u *User) *gorm.DB { return db.Where(map[string]any{"id": 5}).Take(u) },
			"named":       func(u *User) *gorm.DB { return db.Take(u, "id = @id", sql.Named("id", 5)) },
			"alias":       func(u *User) *gorm.DB { return db.Table("users AS u").Where("u.id = 5").Take(u) },
			"locking":     func(u *User) *gorm.DB { return db.Clauses(clause.Locking{Strength: "UPDATE"}).First(u, 5) },
			"Raw":         func(u *User) *gorm.DB { return db.Raw("select *\n\tfrom users -- all\n\twhere id=?;", 5).Scan(u) },
		} {
			t.Run(name, func(t *testing.T) {
				var u User
				check(t, read(&u).Error)
				wantEqual(t, "name", u.Name, "user5")
			})
		}
		for want, query := range map[string]*gorm.DB{
			"[50 55]":             db.Where("user_id = ?", 5),
			"[10 11 20 22]":       db.Where("user_id = ? OR user_id = ?", 1, 2),
			"[10 11 60 66]":       db.Where("user_id = 1").Or("user_id = 6"),
			"[20 22 50 55 60 66]": db.Where("user_id IN ?", []int64{2, 5, 6}),
			"[22 55]":             db.Where("orders.user_id IN ? AND orders.total % 11 = 0", []int{2, 5}).Group("orders.total"),
			"[50]":                db.Where("id = ?", orderOf5),
			"[20 22 50]":          db.Where("id = ? OR user_id = 2", orderOf5),
		} {
			var totals []int
			check(t, query.Model(&Order{}).Order("orders.total").Pluck("orders.total", &totals).Error)
			wantEqual(t, "totals", fmt.Sprint(totals), want)
		}
		wantError(t, db.First(&User{}, 9).Error, gorm.ErrRecordNotFound)

		var count int64
		check(t, db.Model(&Order{}).Where("user_id IN ?", []int{1, 2, 5}).Count(&count).Error)
		wantEqual(t, "Count", count, 6)
		check(t, db.Model(&Order{}).Select("SUM(total)").Where("user_id = 2").Row().Scan(&count))
		wantEqual(t, "Row", count, 42)

		rows := must(db.Model(&User{}).Where("id IN (1, 2)").Rows())(t)
		var names []string
		for rows.Next() {
			var u User
			check(t, db.ScanRows(rows, &u))
			names = append(names, u.Name)
		}
		check(t, rows.Err())
		wantSet(t, "Rows", names, []string{"user1", "user2"})

		var loaded []User
		check(t, db.Preload("Orders").Order("id").Find(&loaded, []int{2, 5}).Error)
		wantEqual(t, "Preload", fmt.Sprint(len(loaded), len(loaded[0].Orders), loaded[1].Orders[1].Total), "2 2 55")
		var joined []Order
		check(t, db.Joins("User").Find(&joined, "orders.user_id = ?", 6).Error)
		wantEqual(t, "Joins", fmt.Sprint(len(joined), joined[1].User.Name), "2user6")

		wantEqual(t, "generic First", must(gorm.G[User](db).Where("id = ?", 6).First(ctx))(t).Name, "user6")
		wantEqual(t, "generic Count", must(gorm.G[Order](db).Where("user_id = ?", 6).Count(ctx, "*"))(t), 2)
		wantEqual(t, "generic Preload", len(must(gorm.G[User](db).Preload("Orders", nil).Where("id = 1").Take(ctx))(t).Orders), 2)
	})
}

func TestWritesTouchOnlyTheirShards(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		users, orders := s.stock(t)
		db, ctx := s.db, t.Context()
		func() {
			defer s.only(t, 1, 2)()
			users[0].Age, users[0].Orders[0].Total, orders[0].Total = 30, 7, 7
			check(t, db.Session(&gorm.Session{FullSaveAssociations: true}).Save(&users[0]).Error)
			check(t, db.Save(&users[0]).Error) // changes nothing, so GORM goes on to an upsert
			orders[1].Total = 8
			wantAffected(t, db.Save(&orders[1]), 1)
			wantAffected(t, db.Model(&users[1]).Omit("Orders").Update("name", "two"), 1)
			wantAffected(t, db.Model(&User{ID: 2}).Update("name", "two"), 0)
			wantAffected(t, db.Model(&User{}).Where("id IN ?", []int{5, 6}).Updates(User{Age: 40}), 2)
			wantAffected(t, db.Exec("UPDATE users SET age = age + ? WHERE id = ? OR id = ?", 1, 5, 2), 2)
			wantEqual(t, "generic Update", must(gorm.G[Order](db).Where("user_id = 6").Update(ctx, "total", 6))(t), 2)
			orders[10].Total, orders[11].Total = 6, 6
			users[1].Age, users[4].Age, users[5].Age = 1, 41, 40

			absent := User{ID: 9, Name: "saved"}
			wantAffected(t, db.Save(&absent), 1)
			wantAffected(t, db.Create([]User{{ID: 10}, {ID: 13}, {ID: 14}}), 3)
			wantAffected(t, db.Delete(&User{}, []int{10, 13, 17}), 2)
			wantEqual(t, "generic Delete", must(gorm.G[User](db).Where("id = 14").Delete(ctx))(t), 1)
			users = append(users, absent)

			wantAffected(t, db.Delete(&orders[2]), 1)
			wantAffected(t, db.Delete(&orders[2]), 0)
			wantAffected(t, db.Find(&[]Order{}, "user_id = 2"), 1)
			wantAffected(t, db.Unscoped().Find(&[]Order{}, "user_id = 2"), 2)
			wantAffected(t, db.Unscoped().Delete(&orders[3]), 1)
			wantError(t, db.Delete(&User{}).Error, gorm.ErrMissingWhereClause)
		}()
		s.wantUsers(t, users...)
		s.wantOrders(t, slices.Delete(orders, 3, 4)...)
		s.wantColumn(t, "SELECT total FROM orders_2 WHERE deleted_at IS NOT NULL", "20")
	})
}

func TestKeyThatDoesNotNarrowReadsEveryShard(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		s.stock(t)
		c := config(userTable, orderTable)
		c.Strict = true
		strict := use(t, connect(t, s.DSN, gorm.Config{}), c)
		for condition, want := range map[string]int64{"id = 1 OR name = 'user3'": 2, "NOT id = 1": 7, "id + 1 = 4": 1, "name = 'id = 1'": 0} {
			wantAffected(t, s.db.Find(&[]User{}, condition), want)
			wantError(t, strict.Find(&[]User{}, condition).Error, shard.ErrNoKey, "users", "AllShards")
			wantAffected(t, strict.Clauses(shard.AllShards{}).Preload("Orders").Find(&[]User{}, condition), want)
		}
	})
}
