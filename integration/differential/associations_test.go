package differential_test

import (
	"cmp"
	"fmt"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

func (g *gen) associationRead() step {
	where, text := g.filter("users")
	whereOrders, ordersText := g.filter("orders")
	userID, orderID, countryID, limit := g.id("users"), g.id("orders"), g.id("countries"), 1+g.n(10)
	preload := pick(g, "Orders", "Profile", "Country", "Manager", "Tags", "Notes", "Orders.Items", "Orders.Tags", "Manager.Country", clause.Associations)
	join, orderJoin := pick(g, "Profile", "Country", "Manager", "Manager.Profile"), pick(g, "User", "User.Country", "User.Profile")
	if g.joinsByKey {
		join, orderJoin = "Profile", pick(g, "User", "User.Profile")
	}
	users := func(name string, query func(db *gorm.DB) *gorm.DB) func() step {
		return call(name+text, func(db *gorm.DB, o *outcome) error {
			var users []User
			result := query(where(db)).Order("users.age, users.id").Limit(limit).Find(&users)
			return found(o, result, users, ordered)
		})
	}
	return pick(g,
		users("Preload "+preload, func(db *gorm.DB) *gorm.DB { return db.Preload(preload) }),
		users("Preload"+ordersText, func(db *gorm.DB) *gorm.DB { return db.Preload("Orders", whereOrders).Preload(preload) }),
		users("Joins "+join, func(db *gorm.DB) *gorm.DB { return db.Joins(join) }),
		users("InnerJoins "+join, func(db *gorm.DB) *gorm.DB { return db.InnerJoins(join).Preload(preload) }),
		call("Joins "+orderJoin+ordersText, func(db *gorm.DB, o *outcome) error {
			var orders []Order
			result := whereOrders(db).Joins(orderJoin).Preload("Notes").Find(&orders)
			return found(o, result, orders, unordered)
		}),
		call("Preload from a plain model", func(db *gorm.DB, o *outcome) error {
			var countries []Country
			result := db.Preload("Users.Profile").Find(&countries, "id >= ?", countryID)
			return found(o, result, countries, unordered)
		}),
		func() step {
			return pick(g,
				associated[Order](User{ID: userID}, "Orders"), associated[Profile](User{ID: userID}, "Profile"),
				associated[Tag](User{ID: userID}, "Tags"), associated[Note](User{ID: userID}, "Notes"),
				associated[User](User{ID: 1, ManagerID: &userID}, "Manager"), associated[Country](User{ID: 1, CountryID: &countryID}, "Country"),
				associated[User](Country{ID: countryID}, "Users"), associated[User](Order{ID: orderID, UserID: userID}, "User"),
				associated[Item](Order{ID: orderID}, "Items"), associated[Tag](Order{ID: orderID}, "Tags"))
		},
	)()
}

func associated[T, Owner any](owner Owner, name string) step {
	return step{text: fmt.Sprintf("Find and Count %s of %+v", name, owner), run: func(db *gorm.DB, o *outcome) error {
		var models []T
		counter := db.Model(new(owner)).Association(name)
		o.note("%d", counter.Count())
		err := cmp.Or(counter.Error, db.Model(new(owner)).Association(name).Find(&models))
		return cmp.Or(err, noteModels(o, models, unordered))
	}}
}

func (o *outcome) holdsUsers(users ...User) {
	for _, u := range users {
		if o.holds("users", u.ID); u.Profile != nil {
			o.holds("profiles", u.Profile.ID)
		}
		if u.Manager != nil {
			o.holdsUsers(*u.Manager)
		}
		for _, note := range u.Notes {
			o.holds("notes", note.ID)
		}
		o.holdsOrders(u.Orders...)
	}
}

func (o *outcome) holdsOrders(orders ...Order) {
	for _, order := range orders {
		o.holds("orders", order.ID)
		for _, item := range order.Items {
			o.holds("items", item.ID)
		}
	}
}

// family makes a new user with every kind of association.
func (g *gen) family() maker[User] {
	user, manager, orders := g.user(0), g.user(0), several(g, 0, 3, func() maker[Order] { return g.order(0, 0) })
	text, tagID, countryID := pick(g, names...), g.id("tags"), g.id("countries")
	return func() User {
		u := user()
		u.Manager, u.Country, u.Profile = new(manager()), &Country{ID: countryID, Name: text}, &Profile{Bio: text, Visits: 3}
		u.Tags, u.Notes, u.Orders = []Tag{{ID: tagID, Label: "a"}}, []Note{{Body: text}, {Body: "second"}}, makeAll(orders)
		for i := range u.Orders {
			u.Orders[i].Items, u.Orders[i].Tags = []Item{{Sku: "a"}, {Sku: "b"}}[i%2:], []Tag{{ID: tagID, Label: "a"}}
		}
		return u
	}
}

// A link is an association and the values to add to it or take from it.
type link struct {
	name   string
	owner  func() any
	values func(tx *gorm.DB) any
	// placed is true if a value's shard depends on its owner, so that it can be deleted but not unlinked.
	placed bool
}

func (g *gen) link() link {
	userID, orderID, countryID, otherID, tags, text := g.id("users"), g.id("orders"), g.id("countries"), g.id("users"), g.ids("tags"), pick(g, names...)
	user := func() any { return &User{ID: userID, ManagerID: new(otherID), CountryID: new(countryID)} }
	order := func() any { return &Order{ID: orderID} }
	other, ownOrder, newOrder, itemID := g.user(otherID), g.order(g.childID(userID), userID), g.order(0, 0), g.childID(orderID)
	someTags := func(*gorm.DB) any { return []Tag{{ID: tags[0], Label: "a"}, {ID: tags[0]%6 + 1, Label: "b"}} }
	return pick(g,
		link{"Tags", user, someTags, false},
		link{"Tags", order, someTags, false},
		link{"Notes", user, func(*gorm.DB) any { return &Note{ID: otherID, Body: text} }, false},
		link{"Notes", order, func(*gorm.DB) any { return &Note{Body: text} }, false},
		link{"Manager", user, func(*gorm.DB) any { return new(other()) }, false},
		link{"Country", user, func(*gorm.DB) any { return &Country{ID: tags[0], Name: text} }, false},
		link{"Users", func() any { return &Country{ID: countryID} }, func(*gorm.DB) any { return new(other()) }, false},
		link{"Orders", user, func(*gorm.DB) any { return new(ownOrder()) }, true},
		link{"Orders", user, func(*gorm.DB) any { return new(newOrder()) }, true},
		link{"Items", order, func(*gorm.DB) any { return &Item{ID: itemID, Sku: "a"} }, true},
		link{"Profile", user, func(tx *gorm.DB) any {
			// Given a clash on user_id, plain GORM on MySQL would go on with the wrong ID.
			var profile Profile
			tx.Attrs(Profile{Bio: text, Visits: 3}).FirstOrInit(&profile, "user_id = ?", userID)
			return &profile
		}, true},
	)
}

func (g *gen) associationWrite() step {
	families, l, userID := several(g, 1, 2, g.family), g.link(), g.id("users")
	// Some association calls are several statements, which only a transaction makes one.
	change := func(verb string, do func(tx *gorm.DB, a *gorm.Association) error) func() step {
		return call(fmt.Sprintf("%s %s of a %T", verb, l.name, l.owner()), func(db *gorm.DB, _ *outcome) error {
			return db.Transaction(func(tx *gorm.DB) error {
				a := tx.Model(l.owner()).Association(l.name)
				if l.placed {
					a = a.Unscoped()
				}
				return do(tx, a)
			})
		})
	}
	s := pick(g,
		change("Append", func(tx *gorm.DB, a *gorm.Association) error { return a.Append(l.values(tx)) }),
		change("Append", func(tx *gorm.DB, a *gorm.Association) error { return a.Append(l.values(tx)) }),
		change("Replace", func(tx *gorm.DB, a *gorm.Association) error { return a.Replace(l.values(tx)) }),
		change("Delete", func(tx *gorm.DB, a *gorm.Association) error { return a.Delete(l.values(tx)) }),
		change("Clear", func(_ *gorm.DB, a *gorm.Association) error { return a.Clear() }),
		call("Create with associations", func(db *gorm.DB, o *outcome) error {
			users := makeAll(families)
			err := o.done(db.Create(&users))
			o.holdsUsers(users...)
			return err
		}),
		call(fmt.Sprint("Save with associations, user ", userID), func(db *gorm.DB, o *outcome) error {
			var u User
			if err := db.Preload("Orders.Items").Preload("Profile").Preload("Tags").Preload("Notes").First(&u, userID).Error; err != nil {
				return err
			}
			for i := range u.Orders {
				u.Orders[i].Status = "done"
			}
			u.Active = !u.Active
			return o.done(db.Session(&gorm.Session{FullSaveAssociations: true}).Save(&u))
		}),
		call(fmt.Sprint("Delete with associations, user ", userID), func(db *gorm.DB, o *outcome) error {
			return o.done(db.Unscoped().Select(clause.Associations).Delete(&User{ID: userID}))
		}),
	)()
	s.writes = true
	return s
}
