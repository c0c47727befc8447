package sqlddl_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/gormshard/gormshard/shard"
)

// These statements read a shard over a connection beside their own, which no server knows to belong to their transaction.
var readsBeside = map[string]string{
	"the first insert": "INSERT INTO users (email) VALUES ('new')",
	"a merged query":   "SELECT email, COUNT(DISTINCT score) FROM users GROUP BY email",
	"a claim":          "SELECT id FROM users ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED",
}

// behindAnAlter has a transaction read users_0, and then an ALTER wait for it. It returns the ALTER's outcome.
func (s *site) behindAnAlter(t *testing.T, tx *sql.Tx, table string) <-chan error {
	t.Helper()
	list(t, tx, "SELECT * FROM "+table+" WHERE id = 3")
	altered := make(chan error, 1)
	go func() {
		_, err := s.main.Direct.ExecContext(t.Context(), "ALTER TABLE users_0 COMMENT 'changed'")
		altered <- err
	}()
	s.await(t, "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table%'")
	return altered
}

// withRows makes the rows in another process, so that this one has yet to look for the highest ID.
func (s *site) withRows(t *testing.T, options string) context.Context {
	exec(t, s.db, createUsers, seedUsers)
	s.start(t, options)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // a deadlock would otherwise last for a year
	t.Cleanup(cancel)
	return ctx
}

func TestATransactionGivesWayToTheAlterThatWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, statement := range readsBeside {
		t.Run(name, func(t *testing.T) {
			each(t, "", func(t *testing.T, s *site) {
				ctx := s.withRows(t, "")
				tx, err := s.db.BeginTx(ctx, nil)
				check(t, err)
				_, err = tx.ExecContext(ctx, "UPDATE users SET email = 'undone' WHERE id = 3")
				check(t, err)
				altered := s.behindAnAlter(t, tx, "users")
				if _, err = tx.ExecContext(ctx, statement); !errors.Is(err, shard.ErrLayoutChanged) {
					t.Errorf("got %v", err)
				}
				equal(t, "the commit fails", tx.Commit() != nil, true)
				check(t, <-altered)
				equal(t, "the row", fmt.Sprint(list(t, s.main.Direct, "SELECT email FROM users_0")), "[c@x]")
			})
		})
	}
}

func TestAStatementByItselfWaitsBehindAnAlterAsLongAsItsSessionAllows(t *testing.T) {
	t.Parallel()
	for options, want := range map[string]int{"": 0, "&lock_wait_timeout=1": 1205} {
		t.Run(fmt.Sprint(want), func(t *testing.T) {
			each(t, "", func(t *testing.T, s *site) {
				ctx := s.withRows(t, options)
				other, err := s.main.Direct.BeginTx(ctx, nil)
				check(t, err)
				altered := s.behindAnAlter(t, other, "users_0")
				inserted := make(chan error, 1)
				go func() {
					inserted <- s.gorm.WithContext(ctx).Create(&User{}).Error
				}()
				if want == 0 { // the search for the highest ID gives up once, and begins again
					const search = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'SELECT MAX(id)%' AND time "
					s.await(t, search+"> 0")
					s.await(t, search+"= 0")
					check(t, other.Rollback())
				}
				equal(t, "the insert's error", number(<-inserted), want)
				_ = other.Rollback() // unless it has been above
				check(t, <-altered)
				equal(t, "the rows", len(list(t, s.main.Direct, "SELECT id FROM users_0 UNION ALL SELECT id FROM users_2"))+len(list(t, s.second.Direct, "SELECT id FROM users_1")),
					map[int]int{0: 4, 1205: 3}[want])
			})
		})
	}
}
