package differential_test

import (
	"database/sql"
	"fmt"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// call makes a step of GORM calls. A failure shows their SQL beside the name.
func call(name string, run func(db *gorm.DB, o *outcome) error) func() step {
	return func() step { return step{text: name, run: run} }
}

// filter returns a scope with a generated condition on a table.
func (g *gen) filter(table string) (func(*gorm.DB) *gorm.DB, string) {
	sql, args := g.bound(g.condition(scope{sourceOf(tableNamed(table), table+".")}, 1))
	return func(db *gorm.DB) *gorm.DB { return db.Where("("+sql+")", args...) }, fmt.Sprintf(" where %s ;; %#v", sql, args)
}

func (g *gen) ids(table string) []int64 { return several(g, 1, 8, func() int64 { return g.id(table) }) }

func (g *gen) readCall() step {
	if g.chance(50) {
		return readCall[User](g, tableNamed("users"))
	}
	return readCall[Order](g, tableNamed("orders"))
}

func readCall[T any](g *gen, t *table) step {
	where, text := g.filter(t.name)
	id, ids, limit, offset := g.id(t.name), g.ids(t.name), 1+g.n(12), g.n(8)
	by, number := g.column(scope{sourceOf(t, "")}, integer, member, exact, decimal, moment).sql, g.number(scope{sourceOf(t, "")}).sql
	sorted := pick(g, t.columns...).name + pick(g, "", " DESC") + ", id"
	one := func(name string, read func(db *gorm.DB, model *T) *gorm.DB) func() step {
		return call(name, func(db *gorm.DB, o *outcome) error {
			models := make([]T, 1)
			return found(o, read(db, &models[0]), models, ordered)
		})
	}
	many := func(name string, order order, query func(db *gorm.DB) *gorm.DB) func() step {
		return call(name, func(db *gorm.DB, o *outcome) error {
			var models []T
			result := query(db).Find(&models)
			return found(o, result, models, order)
		})
	}
	s := pick(g,
		one("First by ID", func(db *gorm.DB, model *T) *gorm.DB { return db.First(model, id) }),
		one("Take by ID as text", func(db *gorm.DB, model *T) *gorm.DB { return db.Take(model, "id = ?", fmt.Sprint(id)) }),
		one("First", func(db *gorm.DB, model *T) *gorm.DB { return db.Scopes(where).First(model) }),
		one("Last", func(db *gorm.DB, model *T) *gorm.DB { return db.Scopes(where).Last(model) }),
		one("FirstOrInit", func(db *gorm.DB, model *T) *gorm.DB { return db.FirstOrInit(model, map[string]any{"id": id}) }),
		many("Find by IDs", unordered, func(db *gorm.DB) *gorm.DB { return db.Where(ids) }),
		many("Find", unordered, where),
		many("Not and Or", unordered, func(db *gorm.DB) *gorm.DB { return where(db.Unscoped()).Not(ids).Or("id = ?", id) }),
		many("a page", ordered, func(db *gorm.DB) *gorm.DB { return db.Scopes(where).Order(sorted).Limit(limit).Offset(offset) }),
		many("Select and Locking", ordered, func(db *gorm.DB) *gorm.DB {
			return db.Select("id", by).Clauses(clause.Locking{Strength: "UPDATE"}).Order(sorted).Limit(limit)
		}),
		many("a subquery as the table", ordered, func(db *gorm.DB) *gorm.DB {
			return db.Unscoped().Table("(?) AS page", where(db.Model(new(T))).Order(sorted).Limit(limit)).Order("id DESC")
		}),
		call("Count", func(db *gorm.DB, o *outcome) error {
			var all, distinct, groups int64
			rows := where(db.Model(new(T))).Session(&gorm.Session{})
			defer func() { o.note("%d, %d distinct, %d groups", all, distinct, groups) }()
			return firstError(rows.Count(&all), rows.Distinct(by).Count(&distinct), rows.Group(by).Count(&groups))
		}),
		call("Pluck", func(db *gorm.DB, o *outcome) error {
			var values []sql.NullString
			result := where(db.Model(new(T))).Distinct().Order(by).Limit(limit).Pluck(by, &values)
			return found(o, result, values, ordered)
		}),
		call("Group and Scan into maps", func(db *gorm.DB, o *outcome) error {
			var groups []map[string]any
			result := where(db.Model(new(T))).Select(by+" AS k, COUNT(*) AS n, SUM("+number+") AS sum").Group(by).Having("COUNT(*) > ?", offset/4).Order("k").Scan(&groups)
			return found(o, result, groups, ordered)
		}),
		call("FindInBatches", func(db *gorm.DB, o *outcome) error {
			var batch []T
			return o.done(where(db).FindInBatches(&batch, limit+5, func(*gorm.DB, int) error { return noteModels(o, batch, ordered) }))
		}),
		call("Rows", func(db *gorm.DB, o *outcome) error {
			rows, err := where(db.Model(new(T))).Order(sorted).Rows()
			if err != nil {
				return err
			}
			return o.read(rows, ordered, false)
		}),
	)()
	s.text += fmt.Sprintf(" on %s (id %d, ids %v, limit %d, offset %d, by %s, sorted %s)%s", t.name, id, ids, limit, offset, by, sorted, text)
	return s
}

func firstError(results ...*gorm.DB) error {
	for _, result := range results {
		if result.Error != nil {
			return result.Error
		}
	}
	return nil
}

// A maker builds a model. Each side needs its own, as GORM writes into it.
type maker[T any] func() T

func makeAll[T any](makers []maker[T]) []T {
	models := make([]T, len(makers))
	for i, make := range makers {
		models[i] = make()
	}
	return models
}

func (g *gen) user(id int64) maker[User] {
	name, age, tier, balance := pick(g, names...), int32(g.n(9)), pick(g, tiers...), pick(g, balances...)
	return func() User {
		return User{ID: id, Name: name, Age: new(age), Tier: new(tier), Balance: new(balance), Active: age > 3}
	}
}

func (g *gen) order(id, userID int64) maker[Order] {
	status, total := pick(g, statuses...), pick(g, amounts...)
	return func() Order { return Order{ID: id, UserID: userID, Status: status, Total: new(total)} }
}

func (g *gen) writeCall() step {
	where, text := g.filter("users")
	whereOrders, ordersText := g.filter("orders")
	userID, ids, name := g.id("users"), g.ids("users"), pick(g, names...)
	address := email(g).(string)
	user, newUsers := g.user(userID), several(g, 1, 7, func() maker[User] { return g.user(0) })
	storedUsers := several(g, 1, 5, func() maker[User] { return g.user(g.id("users")) })
	newOrders := several(g, 1, 7, func() maker[Order] { return g.order(0, g.id("users")) })
	order := g.order(g.childID(userID), userID)
	if g.chance(10) { // as if its user had been changed
		order = g.order(g.id("orders"), userID)
	}
	s := pick(g,
		call("Create", func(db *gorm.DB, o *outcome) error {
			u := newUsers[0]()
			defer func() { o.holds("users", u.ID) }()
			return o.done(db.Create(&u))
		}),
		call("Create with an ID", func(db *gorm.DB, o *outcome) error { return o.done(db.Create(new(user()))) }),
		call("CreateInBatches", func(db *gorm.DB, o *outcome) error {
			users := makeAll(newUsers)
			err := o.done(db.CreateInBatches(&users, 3))
			o.holdsUsers(users...)
			return err
		}),
		call("Create orders", func(db *gorm.DB, o *outcome) error {
			orders := makeAll(newOrders)
			err := o.done(db.Create(&orders))
			o.holdsOrders(orders...)
			return err
		}),
		call("Create from a map", func(db *gorm.DB, o *outcome) error {
			return o.done(db.Model(&User{}).Create(map[string]any{"Name": name, "Active": true}))
		}),
		call("FirstOrCreate", func(db *gorm.DB, o *outcome) error {
			var u User
			defer func() { o.holds("users", u.ID) }()
			return o.done(db.Where(map[string]any{"name": name, "active": true}).Assign(map[string]any{"age": 5}).FirstOrCreate(&u))
		}),
		call("Save", func(db *gorm.DB, o *outcome) error { return o.done(db.Save(new(user()))) }),
		call("Save an order", func(db *gorm.DB, o *outcome) error { return o.done(db.Save(new(order()))) }),
		call("Save a slice", func(db *gorm.DB, _ *outcome) error { return db.Save(new(makeAll(storedUsers))).Error }),
		call("an upsert", func(db *gorm.DB, o *outcome) error {
			profile, stored := Profile{UserID: userID, Bio: name, Visits: 3}, Profile{}
			if err := o.done(db.Clauses(clause.OnConflict{DoUpdates: clause.AssignmentColumns([]string{"bio"})}).Create(&profile)); err != nil {
				return err
			}
			err := db.Take(&stored, "user_id = ?", userID).Error
			o.promise(profile.ID, stored.ID)
			return err
		}),
		call("an upsert by a unique column", func(db *gorm.DB, o *outcome) error {
			account, stored := Account{Email: new(address), Credit: int32(len(ids))}, Account{}
			if err := o.done(db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&account)); err != nil {
				return err
			}
			err := db.Take(&stored, "email = ?", address).Error
			o.promise(account.ID, stored.ID)
			return err
		}),
		call("FirstOrCreate by a unique column", func(db *gorm.DB, o *outcome) error {
			var account Account
			defer func() { o.holds("accounts", account.ID) }()
			return o.done(db.FirstOrCreate(&account, Account{Email: new(address)}))
		}),
		call("Save a unique column", func(db *gorm.DB, o *outcome) error { return o.done(db.Save(&Account{ID: userID, Email: new(address)})) }),
		call("OnConflict DoNothing", func(db *gorm.DB, _ *outcome) error {
			return db.Clauses(clause.OnConflict{DoNothing: true}).Create(new(makeAll(storedUsers))).Error
		}),
		call("Updates by ID", func(db *gorm.DB, o *outcome) error { return o.done(db.Model(&User{ID: userID}).Updates(user())) }),
		call("Update", func(db *gorm.DB, o *outcome) error {
			return o.done(where(db.Model(&User{})).Update("score", gorm.Expr("score + ?", 0.5)))
		}),
		call("Update the first orders", func(db *gorm.DB, o *outcome) error {
			return o.done(whereOrders(db.Model(&Order{})).Order("total DESC, id").Limit(len(ids)).Updates(map[string]any{"status": "paid"}))
		}),
		call("Delete by IDs", func(db *gorm.DB, o *outcome) error { return o.done(db.Delete(&User{}, ids)) }),
		call("a soft Delete", func(db *gorm.DB, o *outcome) error { return o.done(whereOrders(db).Delete(&Order{})) }),
		call("Unscoped Delete", func(db *gorm.DB, o *outcome) error {
			return o.done(whereOrders(db.Unscoped()).Order("id").Limit(len(ids)).Delete(&Order{}))
		}),
	)()
	s.writes, s.text = true, s.text+fmt.Sprintf(" (user %d, ids %v)%s, or%s", userID, ids, text, ordersText)
	return s
}
