package plugin_test

import (
	"fmt"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

func TestCreateGivesEachModelItsRowsID(t *testing.T) {
	forms := map[string]func(db *gorm.DB, users []User) error{
		"structs": func(db *gorm.DB, users []User) error {
			return oneByOne(users, func(u *User) error { return db.Create(u).Error })
		},
		"pointers to pointers": func(db *gorm.DB, users []User) error {
			return oneByOne(users, func(u *User) error { return db.Create(&u).Error })
		},
		"Save of structs": func(db *gorm.DB, users []User) error {
			return oneByOne(users, func(u *User) error { return db.Save(u).Error })
		},
		"FirstOrCreate": func(db *gorm.DB, users []User) error {
			return oneByOne(users, func(u *User) error { return db.FirstOrCreate(u, User{Name: u.Name}).Error })
		},
		"generics": func(db *gorm.DB, users []User) error {
			return oneByOne(users, func(u *User) error { return gorm.G[User](db).Create(t.Context(), u) })
		},
		"slice":            func(db *gorm.DB, users []User) error { return db.Create(users).Error },
		"pointer to slice": func(db *gorm.DB, users []User) error { return db.Create(&users).Error },
		"array":            func(db *gorm.DB, users []User) error { return db.Create((*[7]User)(users)).Error },
		"slice of pointers": func(db *gorm.DB, users []User) error {
			var pointers []*User
			for i := range users {
				pointers = append(pointers, &users[i])
			}
			return db.Create(pointers).Error
		},
		"Save of a slice": func(db *gorm.DB, users []User) error { return db.Save(&users).Error },
		"batches":         func(db *gorm.DB, users []User) error { return db.CreateInBatches(&users, 2).Error },
		"generic batches": func(db *gorm.DB, users []User) error { return gorm.G[User](db).CreateInBatches(t.Context(), &users, 3) },
		"CreateBatchSize": func(db *gorm.DB, users []User) error {
			return db.Session(&gorm.Session{CreateBatchSize: 3}).Create(&users).Error
		},
		"Select":          func(db *gorm.DB, users []User) error { return db.Select("Name", "Age").Create(&users).Error },
		"Select *":        func(db *gorm.DB, users []User) error { return db.Select("*").Create(&users).Error },
		"Select ID":       func(db *gorm.DB, users []User) error { return db.Select("ID", "Name", "Age").Create(&users[0]).Error },
		"Omit":            func(db *gorm.DB, users []User) error { return db.Omit("ID").Create(&users).Error },
		"Table":           func(db *gorm.DB, users []User) error { return db.Table("users").Create(&users).Error },
		"Table in quotes": func(db *gorm.DB, users []User) error { return db.Table("`users`").Create(&users).Error },
		"Table with its database": func(db *gorm.DB, users []User) error {
			return db.Table(db.Migrator().CurrentDatabase() + ".users").Create(&users).Error
		},
		"no hooks or transaction": func(db *gorm.DB, users []User) error {
			return db.Session(&gorm.Session{SkipHooks: true, SkipDefaultTransaction: true}).Create(&users).Error
		},
		"DoNothing": func(db *gorm.DB, users []User) error {
			return db.Clauses(clause.OnConflict{DoNothing: true}).Create(&users).Error
		},
		"IGNORE": func(db *gorm.DB, users []User) error {
			return db.Clauses(clause.Insert{Modifier: "IGNORE"}).Create(&users).Error
		},
	}
	eachShop(t, func(t *testing.T, s site) {
		for name, create := range forms {
			s.run(t, name, func(t *testing.T) {
				users := newUsers(7)
				check(t, create(s.db, users))
				if name == "Select ID" {
					users = users[:1]
				}
				s.wantUsers(t, users...)
			})
		}
	})
}

func oneByOne(users []User, do func(*User) error) error {
	for i := range users {
		if err := do(&users[i]); err != nil {
			return err
		}
	}
	return nil
}

func TestCreateWithoutTheModel(t *testing.T) {
	// userOf reads a map as the user that it stands for.
	userOf := func(t *testing.T, row map[string]any, idKey string) User {
		t.Helper()
		return User{ID: must(strconv.ParseInt(fmt.Sprint(row[idKey]), 10, 64))(t), Name: fmt.Sprint(row["Name"])}
	}
	newMaps := func() []map[string]any { return []map[string]any{{"Name": "a"}, {"Name": "b"}, {"Name": "c"}} }
	eachShop(t, func(t *testing.T, s site) {
		s.run(t, "map", func(t *testing.T) {
			rows := newMaps()
			wantAffected(t, s.db.Model(&User{}).Create(rows[0]), 1)
			wantAffected(t, s.db.Model(&User{}).Create(&rows[1]), 1)
			wantAffected(t, s.db.Table("users").Create(rows[2]), 1)
			s.wantUsers(t, userOf(t, rows[0], "id"), userOf(t, rows[1], "id"), userOf(t, rows[2], "@id"))
		})
		for name, create := range map[string]func(db *gorm.DB, rows *[]map[string]any) *gorm.DB{
			"maps":            func(db *gorm.DB, rows *[]map[string]any) *gorm.DB { return db.Create(*rows) },
			"pointer to maps": func(db *gorm.DB, rows *[]map[string]any) *gorm.DB { return db.Create(rows) },
			"batches of maps": func(db *gorm.DB, rows *[]map[string]any) *gorm.DB { return db.CreateInBatches(*rows, 2) },
		} {
			s.run(t, name, func(t *testing.T) {
				rows := newMaps()
				wantAffected(t, create(s.db.Model(&User{}), &rows), 3)
				wantEqual(t, "maps", len(rows), 3)
				s.wantUsers(t, userOf(t, rows[0], "id"), userOf(t, rows[1], "id"), userOf(t, rows[2], "id"))
			})
		}
		s.run(t, "maps with their own IDs", func(t *testing.T) {
			rows := []map[string]any{{"id": 9030, "Name": "a"}, {"id": 9033, "Name": "b"}, {"id": 9031, "Name": "c"}}
			wantAffected(t, s.db.Model(&User{}).Create(&rows), 3)
			s.wantUsers(t, userOf(t, rows[0], "id"), userOf(t, rows[1], "id"), userOf(t, rows[2], "id"))
			wantEqual(t, "the first map's ID", fmt.Sprint(rows[0]["id"]), "9030")
		})
		s.run(t, "another struct", func(t *testing.T) {
			form := struct {
				ID   uint32
				Name string
			}{Name: "a"}
			wantAffected(t, s.db.Table("users").Create(&form), 1)
			s.wantUsers(t, User{ID: int64(form.ID), Name: "a"})
		})
		s.run(t, "raw INSERT", func(t *testing.T) {
			var users []User
			for _, insert := range []string{
				"INSERT INTO users (name) VALUES (?)",
				"insert users set name = ?;",
				"INSERT INTO `users` (id, name) VALUES (NULL, ?)",
				"INSERT INTO users (name, id) VALUES (?, DEFAULT)",
				"INSERT INTO users VALUES (0, ?, 0)",
			} {
				result := must(must(s.db.DB())(t).Exec(insert, "raw"))(t)
				users = append(users, User{ID: must(result.LastInsertId())(t), Name: "raw"})
			}
			check(t, s.db.Transaction(func(tx *gorm.DB) error {
				users = append(users, User{Name: "last"})
				wantAffected(t, tx.Exec("INSERT INTO users (name) VALUES ('last')"), 1)
				return tx.Raw("SELECT LAST_INSERT_ID()").Scan(&users[len(users)-1].ID).Error
			}))
			s.wantUsers(t, users...)
		})
	})
}

func TestHooksAndAssociationsSeeTheID(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		s.run(t, "hooks", func(t *testing.T) {
			var order Order
			u := User{Name: "a", hooks: &hooks{afterCreate: func(u *User, tx *gorm.DB) error {
				order = Order{UserID: u.ID, Total: 5}
				return tx.Create(&order).Error
			}}}
			check(t, s.db.Create(&u).Error)
			chosen := User{Name: "b", hooks: &hooks{beforeCreate: func(u *User, _ *gorm.DB) error { u.ID = 5003; return nil }}}
			check(t, s.db.Create(&chosen).Error)
			s.wantUsers(t, u, User{ID: 5003, Name: "b"})
			s.wantOrders(t, order)
		})
		s.run(t, "has many", func(t *testing.T) {
			users := newUsers(5)
			for i := range users {
				users[i].Orders = []Order{{Total: i}, {Total: 10 + i}}
			}
			check(t, s.db.Create(&users).Error)
			var orders []Order
			for _, u := range users {
				orders = append(orders, u.Orders...)
				wantEqual(t, "the order's user", u.Orders[1].UserID, u.ID)
			}
			s.wantUsers(t, users...)
			s.wantOrders(t, orders...)
		})
		s.run(t, "belongs to", func(t *testing.T) {
			orders := []Order{{Total: 1, User: &User{Name: "a"}}, {Total: 2, User: &User{Name: "b"}}}
			check(t, s.db.Create(&orders).Error)
			s.wantUsers(t, *orders[0].User, *orders[1].User)
			s.wantOrders(t, orders...)
		})
	})
}

func TestGoroutinesShareOneHandle(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		users := newUsers(48)
		shared := s.db.Where("age >= ?", 0).Session(&gorm.Session{})
		var group errgroup.Group
		for i := 0; i < len(users); i += 6 {
			group.Go(func() error {
				if err := s.db.CreateInBatches(users[i:i+6], 2).Error; err != nil {
					return err
				}
				return oneByOne(users[i:i+6], func(u *User) error { return shared.First(&User{}, u.ID).Error })
			})
		}
		check(t, group.Wait())
		s.wantUsers(t, users...)
	})
}
