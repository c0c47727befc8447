package plugin_test

import (
	"bytes"
	"context"
	"log"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

func failAfter(*User, *gorm.DB) error { return errStop }

func wantNoIDs(t *testing.T, users ...User) {
	t.Helper()
	for _, u := range users {
		wantEqual(t, u.Name+"'s ID", u.ID, 0)
		for _, order := range u.Orders {
			wantEqual(t, "the ID of an order of "+u.Name, order.ID, 0)
		}
	}
}

func TestFailedCreateLeavesNoRowAndNoID(t *testing.T) {
	forms := map[string]func(db *gorm.DB, users *[]User) error{
		"slice":   func(db *gorm.DB, users *[]User) error { return db.Create(users).Error },
		"Save":    func(db *gorm.DB, users *[]User) error { return db.Save(users).Error },
		"batches": func(db *gorm.DB, users *[]User) error { return db.CreateInBatches(users, 2).Error },
		"batches of one, by value": func(db *gorm.DB, users *[]User) error {
			return db.Model(&User{}).CreateInBatches(*users, 1).Error
		},
		"CreateBatchSize": func(db *gorm.DB, users *[]User) error {
			return db.Session(&gorm.Session{CreateBatchSize: 2}).Create(users).Error
		},
		"generic batches": func(db *gorm.DB, users *[]User) error { return gorm.G[User](db).CreateInBatches(t.Context(), users, 2) },
		"batches without nested transactions": func(db *gorm.DB, users *[]User) error {
			return db.Session(&gorm.Session{DisableNestedTransaction: true}).CreateInBatches(users, 2).Error
		},
		"batches in a transaction": func(db *gorm.DB, users *[]User) error {
			tx := db.Begin()
			defer tx.Commit()
			return tx.CreateInBatches(users, 2).Error
		},
	}
	faults := map[string]func(*User){
		"bad row":      func(u *User) { u.Age = -1 },
		"bad order":    func(u *User) { u.Orders[0].Total = -1 },
		"failing hook": func(u *User) { u.hooks = &hooks{afterCreate: failAfter} },
	}
	eachShop(t, func(t *testing.T, s site) {
		for form, create := range forms {
			for fault, spoil := range faults {
				s.run(t, form+", "+fault, func(t *testing.T) {
					users := newUsers(5)
					for i := range users {
						users[i].Orders = []Order{{Total: i}}
					}
					spoil(&users[4])
					wantMessage(t, create(s.db, &users))
					wantNoIDs(t, users...)
					s.wantUsers(t)
					s.wantOrders(t)

					users[4].Age, users[4].Orders[0].Total, users[4].hooks = 1, 1, nil
					check(t, create(s.db, &users))
					s.wantUsers(t, users...)
					s.wantOrders(t, slices.Concat(users[0].Orders, users[1].Orders, users[2].Orders, users[3].Orders, users[4].Orders)...)
				})
			}
		}
	})
}

func TestModelsMatchTheRowsAfterAFailure(t *testing.T) {
	eachShop(t, func(t *testing.T, s site) {
		bare := s.db.Session(&gorm.Session{SkipDefaultTransaction: true})
		s.run(t, "an own ID stays", func(t *testing.T) {
			users := []User{{ID: 77}, {Name: "new"}, {Age: -1}}
			wantCheckFailure(t, s.db.Create(&users).Error)
			wantEqual(t, "the own ID", users[0].ID, 77)
			wantNoIDs(t, users[1:]...)
			s.wantUsers(t)
		})
		s.run(t, "a parent saved on the way", func(t *testing.T) {
			order := Order{Total: -1, User: &User{Name: "parent"}}
			wantCheckFailure(t, s.db.Create(&order).Error)
			wantNoIDs(t, *order.User)
			s.wantUsers(t)

			order.Total = 1
			check(t, s.db.Create(&order).Error)
			s.wantUsers(t, *order.User)
			s.wantOrders(t, order)
		})
		s.run(t, "a child saved by an update", func(t *testing.T) {
			u := User{Name: "a"}
			check(t, s.db.Create(&u).Error)
			u.Orders, u.hooks = []Order{{Total: 1}}, &hooks{afterUpdate: failAfter}
			wantError(t, s.db.Save(&u).Error, errStop)
			wantEqual(t, "the order's ID", u.Orders[0].ID, 0)
			s.wantUsers(t, u)
			s.wantOrders(t)
		})
		s.run(t, "maps", func(t *testing.T) {
			rows := []map[string]any{{"age": 1}, {"age": 2}, {"age": -1}}
			wantCheckFailure(t, s.db.Model(&User{}).CreateInBatches(rows, 2).Error)
			wantEqual(t, "entries of the first map", len(rows[0]), 1)
			s.wantUsers(t)
		})
		s.run(t, "a slice is atomic without GORM's transaction", func(t *testing.T) {
			for bad := range shards {
				users := newUsers(shards)
				users[bad].Age = -1
				wantCheckFailure(t, bare.Create(&users).Error)
				wantNoIDs(t, users...)
			}
			s.wantUsers(t)
		})
		s.run(t, "a slice is atomic inside a transaction that goes on", func(t *testing.T) {
			kept := User{Name: "kept"}
			check(t, s.db.Transaction(func(tx *gorm.DB) error {
				check(t, tx.Create(&kept).Error)
				wantCheckFailure(t, tx.Create([]User{{ID: 8000}, {ID: 8001}, {ID: 8003, Age: -1}}).Error)
				return nil
			}))
			s.wantUsers(t, kept)
		})
		s.run(t, "batches that stay stored keep their IDs", func(t *testing.T) {
			users := newUsers(3)
			users[2].Age = -1
			wantCheckFailure(t, bare.CreateInBatches(&users, 2).Error)
			wantNoIDs(t, users[2])
			s.wantUsers(t, users[:2]...)
		})
		s.run(t, "a row that nothing rolls back keeps its ID", func(t *testing.T) {
			u := User{Name: "a", hooks: &hooks{afterCreate: failAfter}}
			wantError(t, bare.Create(&u).Error, errStop)
			s.wantUsers(t, u)
		})
		s.run(t, "an earlier create keeps its ID", func(t *testing.T) {
			first, chain := User{Name: "first"}, s.db.Omit("Orders")
			check(t, chain.Create(&first).Error)
			wantCheckFailure(t, chain.Create(&User{Age: -1}).Error)
			s.wantUsers(t, first)
		})
		s.run(t, "cancelled context", func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			u := User{Name: "a", hooks: &hooks{afterCreate: func(*User, *gorm.DB) error { cancel(); return nil }}}
			wantMessage(t, s.db.WithContext(ctx).Create(&u).Error)
			wantNoIDs(t, u)
			s.wantUsers(t)
		})
		s.run(t, "nothing to create", func(t *testing.T) {
			wantError(t, s.db.Create(&[]User{}).Error, gorm.ErrEmptySlice)
			wantError(t, s.db.Create((*User)(nil)).Error, gorm.ErrInvalidValue)
			wantMessage(t, s.db.Create([]*User{{}, nil}).Error)
			s.wantUsers(t)
		})
		s.run(t, "duplicate key", func(t *testing.T) {
			var logged bytes.Buffer
			db := s.db.Session(&gorm.Session{Logger: logger.New(log.New(&logged, "", 0), logger.Config{LogLevel: logger.Info})})
			check(t, db.Create(&User{ID: 5, Name: "first"}).Error)
			wantServerError(t, db.Create(&User{ID: 5}).Error, 1062)
			wantEqual(t, "the log names the shard", strings.Contains(logged.String(), "users_1"), true)

			translating := use(t, connect(t, s.DSN, gorm.Config{TranslateError: true}), config(userTable, orderTable))
			wantError(t, translating.Create(&User{ID: 5}).Error, gorm.ErrDuplicatedKey)
			wantError(t, translating.Create(&Order{UserID: 6}).Error, gorm.ErrForeignKeyViolated)
			s.wantUsers(t, User{ID: 5, Name: "first"})
		})
	})
}
