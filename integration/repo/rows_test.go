package repo_test

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/repo"
	"github.com/gormshard/gormshard/shard"
)

func TestRowLivesInItsShardFromCreateToDelete(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		ctx := t.Context()
		for range shards {
			user := User{Name: "ada", Age: 36}
			check(t, s.users.Create(ctx, &user))
			s.wantStored(t, 1, "users", user.ID, "id = ? AND name = 'ada'", user.ID)
			if got := must(s.users.Get(ctx, user.ID))(t); got != user {
				t.Errorf("got %+v, want %+v", got, user)
			}

			user.Name, user.Age = "", 0
			check(t, s.users.Update(ctx, &user))
			s.wantStored(t, 1, "users", user.ID, "id = ? AND name = '' AND age = 0", user.ID)
			check(t, s.users.Update(ctx, &user)) // changes nothing

			check(t, s.users.Delete(ctx, user.ID))
			s.wantStored(t, 0, "users", user.ID, "TRUE")
		}
	})
}

func TestMissingRowIsNotFoundAndNothingChanges(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		ctx := t.Context()
		users := s.addUsers(t, shards)
		for _, id := range []int64{0, -1, 999999, math.MaxInt64, math.MinInt64} {
			wantError(t, "Get", errOf(s.users.Get(ctx, id)), gorm.ErrRecordNotFound)
			wantError(t, "Update", s.users.Update(ctx, &User{ID: id, Name: "ghost"}), gorm.ErrRecordNotFound)
			wantError(t, "Delete", s.users.Delete(ctx, id), gorm.ErrRecordNotFound)
			wantError(t, "Update of an order", s.orders.Update(ctx, &Order{ID: id, UserID: id}), gorm.ErrRecordNotFound)
		}
		for _, user := range users {
			s.wantStored(t, 1, "users", user.ID, "name = ?", user.Name)
			s.wantStored(t, 0, "users", user.ID, "name = 'ghost'")
		}
		if s.users.Create(ctx, nil) == nil || s.users.Update(ctx, nil) == nil {
			t.Error("a nil row was accepted")
		}
	})
}

func TestSoftDeletedRowIsMissing(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		ctx := t.Context()
		order := Order{UserID: 7}
		check(t, s.orders.Create(ctx, &order))
		check(t, s.orders.Delete(ctx, order.ID))

		wantError(t, "Get", errOf(s.orders.Get(ctx, order.ID)), gorm.ErrRecordNotFound)
		wantError(t, "Update", s.orders.Update(ctx, &order), gorm.ErrRecordNotFound)
		wantError(t, "Delete", s.orders.Delete(ctx, order.ID), gorm.ErrRecordNotFound)
		page, next, err := s.orders.Page(ctx, repo.Query{}, "")
		check(t, err)
		if len(page)+len(next)+len(must(s.orders.ListByKey(ctx, 7))(t))+len(must(s.orders.GetMany(ctx, []int64{order.ID}))(t)) > 0 {
			t.Error("a deleted order is listed")
		}
		s.wantStored(t, 1, "orders", 7, "deleted_at IS NOT NULL")
	})
}

func TestUpdateKeepsTheCreationTimeAndTheShard(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		ctx := t.Context()
		order := Order{UserID: 7, Total: 1}
		check(t, s.orders.Create(ctx, &order))
		check(t, s.orders.Update(ctx, &Order{ID: order.ID, UserID: 7, Total: 2}))
		wantError(t, "a new key", s.orders.Update(ctx, &Order{ID: order.ID, UserID: 8, Total: 3}), shard.ErrKeyChange)
		s.wantStored(t, 1, "orders", 7, "user_id = 7 AND total = 2 AND YEAR(created_at) > 2000")
		s.wantStored(t, 0, "orders", 8, "TRUE")
	})
}

// selects counts the queries on users that have reached MySQL.
func (s shop) selects(t *testing.T) (n int) {
	t.Helper()
	if s.vitess == nil {
		return sessionCount(t, s.db, "Com_select")
	}
	// A tablet has many sessions and queries of its own.
	must(s.vitess.Shards[0].Exec("SET GLOBAL log_output = 'TABLE', general_log = ON"))(t)
	t.Cleanup(func() { must(s.vitess.Shards[0].Exec("SET GLOBAL general_log = OFF"))(t) })
	check(t, s.vitess.Shards[0].QueryRow("SELECT COUNT(*) FROM mysql.general_log WHERE argument LIKE 'select % from users where %id in %'").Scan(&n))
	return n
}

func TestGetManyIsOneStatementPerShardAtMost(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		users := s.addUsers(t, 300)
		must(s.db.DB())(t).SetMaxOpenConns(1)
		for _, n := range []int{0, 1, 10, 300, 70000} {
			var ids []int64
			for i := range int64(n) {
				ids = append(ids, users[0].ID+i, users[0].ID, -i)
			}
			before := s.selects(t)
			got := must(s.users.GetMany(t.Context(), ids))(t)
			if selects := s.selects(t) - before; selects > shards || (selects == 0) != (n == 0) {
				t.Errorf("%d IDs took %d statements", n, selects)
			}
			want := slices.DeleteFunc(slices.Clone(users), func(u User) bool { return u.ID >= users[0].ID+int64(n) })
			if len(got) != len(want) || slices.ContainsFunc(want, func(u User) bool { return got[u.ID] != u }) {
				t.Errorf("%d IDs gave %d rows, want %d, each under its ID", n, len(got), len(want))
			}
		}
	})
}

func TestListByKeyReadsOneShardInIDOrder(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		ctx := t.Context()
		var want []int64
		for _, userID := range []int64{5, 5 + shards, 5, 6, 5} {
			order := Order{UserID: userID}
			check(t, s.orders.Create(ctx, &order))
			if userID == 5 {
				want = append(want, order.ID)
			}
		}
		slices.Sort(want)
		s.spoilOtherShards(t, 5)

		for _, key := range []any{5, uint8(5), "5"} {
			var got []int64
			for _, order := range must(s.orders.ListByKey(ctx, key))(t) {
				got = append(got, order.ID)
			}
			if !slices.Equal(got, want) {
				t.Errorf("key %#v: got %v, want %v", key, got, want)
			}
		}
		for _, key := range []any{nil, (*int)(nil), []int{5, 6}, User{}} {
			if _, err := s.orders.ListByKey(ctx, key); err == nil || !strings.Contains(err.Error(), "user_id") {
				t.Errorf("key %#v: got %v", key, err)
			}
		}
	})
}

func TestWithTxCommitsAndRollsBackAcrossShards(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		ctx := t.Context()
		for stored, outcome := range []error{errors.New("roll back"), nil} {
			users := s.addUsers(t, 2)
			order := Order{UserID: users[0].ID}
			err := s.db.Transaction(func(tx *gorm.DB) error {
				users[0].Name = "renamed"
				check(t, s.orders.WithTx(tx).Create(ctx, &order))
				check(t, s.users.WithTx(tx).Update(ctx, &users[0]))
				wantError(t, "Delete", s.users.WithTx(tx).Delete(ctx, 0), gorm.ErrRecordNotFound) // spoils nothing
				check(t, s.users.WithTx(tx).Delete(ctx, users[1].ID))
				if page, _, err := s.orders.WithTx(tx).Page(ctx, repo.Query{}, ""); err != nil || len(page) != 1 {
					t.Errorf("inside the transaction: got %v, %v", page, err)
				}
				wantError(t, "outside the transaction", errOf(s.orders.Get(ctx, order.ID)), gorm.ErrRecordNotFound)
				return outcome
			})
			wantError(t, "Transaction", err, outcome)
			s.wantStored(t, stored, "orders", order.UserID, "id = ?", order.ID)
			s.wantStored(t, stored, "users", users[0].ID, "name = 'renamed'")
			s.wantStored(t, 1-stored, "users", users[1].ID, "id = ?", users[1].ID)
		}
		wantError(t, "a nil transaction", s.users.WithTx(nil).Create(ctx, &User{}), gorm.ErrInvalidTransaction)
		wantError(t, "a nil transaction", s.users.WithTx(nil).Delete(ctx, 1), gorm.ErrInvalidTransaction)
		check(t, s.users.Create(ctx, &User{}))
	})
}

func TestChainedConditionsDoNotWidenADelete(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		users := s.addUsers(t, 2*shards)
		chained := must(repo.New[User, int64](s.db.Where("age < 0").Or("age > 0")))(t)
		check(t, chained.Delete(t.Context(), users[0].ID))
		for _, user := range users[1:] {
			s.wantStored(t, 1, "users", user.ID, "id = ?", user.ID)
		}
	})
}

func TestCancelledContextStopsEveryCall(t *testing.T) {
	eachShop(t, func(t *testing.T, s shop) {
		user := s.addUsers(t, 1)[0]
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, _, pageErr := s.users.Page(ctx, repo.Query{}, "")
		for name, err := range map[string]error{
			"Create":    s.users.Create(ctx, &User{}),
			"Get":       errOf(s.users.Get(ctx, user.ID)),
			"GetMany":   errOf(s.users.GetMany(ctx, []int64{user.ID})),
			"ListByKey": errOf(s.users.ListByKey(ctx, user.ID)),
			"Update":    s.users.Update(ctx, &user),
			"Delete":    s.users.Delete(ctx, user.ID),
			"Page":      pageErr,
		} {
			wantError(t, name, err, context.Canceled)
		}
	})
}

type Tag struct {
	Code string `gorm:"primaryKey;size:20"`
	Uses int
}

// AfterDelete leaves a trace, under the ID that it was given.
func (tag *Tag) AfterDelete(tx *gorm.DB) error {
	return tx.Create(&Tag{Code: "was " + tag.Code}).Error
}

func TestPlainTableWithStringIDsAndHooks(t *testing.T) {
	test := func(t *testing.T, db *gorm.DB, direct *sql.DB) {
		ctx := t.Context()
		check(t, db.AutoMigrate(&Tag{}))
		tags := must(repo.New[Tag, string](db))(t)
		check(t, tags.Create(ctx, &Tag{Code: "a"}))
		check(t, tags.Create(ctx, &Tag{Code: "b"}))

		for _, id := range []string{"", "1 = 1", "' OR ''='"} {
			wantError(t, id, errOf(tags.Get(ctx, id)), gorm.ErrRecordNotFound)
			wantError(t, id, tags.Delete(ctx, id), gorm.ErrRecordNotFound)
		}
		check(t, tags.Delete(ctx, "a"))
		var codes string
		check(t, direct.QueryRow("SELECT GROUP_CONCAT(code ORDER BY code) FROM tags").Scan(&codes))
		if codes != "b,was a" {
			t.Errorf("the table holds %q", codes)
		}

		ids := []string{"b"}
		for i := range 70000 {
			ids = append(ids, "x"+strconv.Itoa(i))
		}
		if got := must(tags.GetMany(ctx, append(ids, "was a")))(t); len(got) != 2 {
			t.Errorf("got %v", got)
		}
		if _, err := tags.ListByKey(ctx, "b"); err == nil {
			t.Error("listed by the key of a table that has none")
		}
	}
	testdb.Each(t, func(t *testing.T, d *testdb.Database) { test(t, open(t, d.DSN), d.Direct) })
	onVitess(t, func(t *testing.T, k *testdb.Keyspace) {
		test(t, open(t, k.Database.DSN, shard.Table{Model: &User{}, Shards: shards}), k.Shards[0])
	})
}

func TestNewRefusesWhatDoesNotSuitTheModel(t *testing.T) {
	type Keyless struct{ Name string }
	type Pair struct {
		A, B int64 `gorm:"primaryKey"`
	}
	type Usual struct{ gorm.Model }
	db := open(t, testdb.New(t, testdb.Kinds()[0]).DSN)
	for want, err := range map[string]error{
		"int64, not string": errOf(repo.New[User, string](db)),
		"int64, not int32":  errOf(repo.New[User, int32](db)),
		"uint, not int64":   errOf(repo.New[Usual, int64](db)),
		"not a struct":      errOf(repo.New[*User, int64](db)),
		"0 primary key":     errOf(repo.New[Keyless, int64](db)),
		"2 primary key":     errOf(repo.New[Pair, int64](db)),
		"is nil":            errOf(repo.New[User, int64](nil)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
