package replica_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/plugin/dbresolver"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/split"
)

// readWhole reads the users in three ways, and fails unless each has them all. It returns their names.
func readWhole(db *gorm.DB) (string, error) {
	var scanned, byKey []User
	if err := db.Order("id").Find(&scanned).Error; err != nil {
		return "", err
	}
	var emails []string
	for _, u := range scanned {
		emails = append(emails, u.Email)
	}
	var byEmail []User
	if err := db.Find(&byEmail, "email IN ?", emails).Error; err != nil {
		return "", err
	}
	if err := db.Find(&byKey, []int{1, 2, 7}).Error; err != nil {
		return "", err
	}
	if len(scanned) != users || len(byEmail) != users || len(byKey) != 3 {
		return "", fmt.Errorf("part of the rows: %d by a scan, %d by email, %d of 3 by key", len(scanned), len(byEmail), len(byKey))
	}
	return distinct([]string{scanned[0].Name, byEmail[0].Name, byKey[0].Name}), nil
}

// lagThrough makes a change while the replica is paused, and then reads in each state that the replica passes through.
func (s *site) lagThrough(t *testing.T, db *gorm.DB, what string, change func() error) {
	t.Helper()
	ctx := t.Context()
	check(t, s.Resume(ctx))
	check(t, s.Pause(ctx))
	from := must(s.End(ctx))(t)
	check(t, whileReading(ctx, db, change))
	for i, step := range must(s.Steps(ctx, from))(t) {
		if _, err := readWhole(db); err != nil {
			t.Fatalf("%s, before step %d: %v", what, i, err)
		}
		check(t, s.AdvanceTo(ctx, step))
	}
}

// whileReading makes a change under reads that must all be whole.
func whileReading(ctx context.Context, db *gorm.DB, change func() error) error {
	changing, done := context.WithCancel(ctx)
	var readers errgroup.Group
	readers.Go(func() error {
		for last := false; !last; {
			last = changing.Err() != nil
			if _, err := readWhole(db); err != nil {
				return fmt.Errorf("during the change: %w", err)
			}
			_ = pause.For(changing, 5*time.Millisecond)
		}
		return nil
	})
	err := change()
	done()
	return errors.Join(err, readers.Wait())
}

// wantReplicaInUse checks that reads are back on a replica that has caught up.
func (s *site) wantReplicaInUse(t *testing.T, db *gorm.DB, what string) {
	t.Helper()
	s.diverge(t, db, "before")
	s.diverge(t, db, "after")
	wantEqual(t, "names after "+what, must(readWhole(db))(t), "before")
}

func (s *site) admin(t *testing.T, servers map[string]string) *split.Admin {
	t.Helper()
	admin := must(split.Open(t.Context(), s.primary.DSN, servers))(t)
	t.Cleanup(func() { check(t, admin.Close()) })
	return admin
}

func splitUsers(t *testing.T, admin *split.Admin, shards int, on ...string) func() error {
	return func() error {
		if _, err := admin.Split(t.Context(), "users", split.Options{Shards: shards, On: on}); err != nil {
			return err
		}
		_, err := admin.Cleanup(t.Context(), "users", nil)
		return err
	}
}

func TestReadsAreWholeWhereverTheReplicaIs(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		s.fill(t, s.plain(t))
		db, admin := s.start(t, program{}), s.admin(t, nil)
		s.wantReplicaInUse(t, db, "the start")
		for _, phase := range []struct {
			what   string
			change func() error
		}{
			{"the first split", splitUsers(t, admin, 4)},
			{"a reshard", splitUsers(t, admin, 2)},
			{"a lookup that is dropped and filled again", func() error {
				return errors.Join(db.Migrator().DropIndex(&User{}, "Email"), db.Migrator().CreateIndex(&User{}, "Email"))
			}},
			{"an unsplit", func() error {
				_, err := admin.Unsplit(t.Context(), []string{"users"}, split.Options{})
				return err
			}},
		} {
			s.lagThrough(t, db, phase.what, phase.change)
			s.wantReplicaInUse(t, db, phase.what)
		}
	})
}

func TestShardsOnAnotherServer(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		ctx, second := t.Context(), testdb.New(t, s.primary.Kind)
		s.servers = map[string]*sql.DB{"second": second.Direct}
		s.fill(t, s.plain(t))
		db, admin := s.start(t, program{}), s.admin(t, map[string]string{"second": second.DSN})

		// The table is plain at both ends. The replica leaps from there to its view, which gives an error.
		check(t, s.Resume(ctx))
		check(t, s.Pause(ctx))
		check(t, splitUsers(t, admin, 4, "main", "second")())
		withView := must(s.End(ctx))(t)
		must(admin.Unsplit(ctx, []string{"users"}, split.Options{}))(t)
		must(admin.Cleanup(ctx, "users", nil))(t)
		must(readWhole(db))(t)
		check(t, s.AdvanceTo(ctx, withView))
		wantEqual(t, "a subquery", names(t, db, "SELECT (SELECT MAX(name) FROM users WHERE users.id = notes.id) FROM notes"), "old")
		wantEqual(t, "a union", names(t, db, "SELECT name FROM notes UNION ALL SELECT name FROM users"), "old")
		wantEqual(t, "a join", names(t, db, "SELECT users.name FROM notes LEFT JOIN users USING (id)"), "old")
		must(readWhole(db))(t)

		// A replica that keeps up can learn of a cut-over before the program does.
		check(t, s.Resume(ctx))
		check(t, whileReading(ctx, db, splitUsers(t, admin, 4, "second", "main")))

		s.diverge(t, db, "new")
		wantEqual(t, "a shard of main", names(t, db, "SELECT name FROM users WHERE id = 1"), "old")
		wantEqual(t, "a shard of main by a unique value", names(t, db, "SELECT name FROM users WHERE email = '1@example.com'"), "old")
		wantEqual(t, "a shard of second", names(t, db, "SELECT name FROM users WHERE id = 2"), "new")
		wantEqual(t, "both servers", must(readWhole(db))(t), "new")
		wantEqual(t, "a group over both servers", names(t, db, "SELECT name FROM users GROUP BY name HAVING COUNT(*) = ?", users), "new")
	})
}

type nickedUser struct {
	ID          int64
	Email, Name string
	Nick        string `gorm:"size:20;default:nick"`
}

func (nickedUser) TableName() string { return "users" }

func TestReplicaThatLacksANewColumn(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		db := s.start(t, program{})
		s.fill(t, db)
		s.diverge(t, db, "new")
		from := must(s.End(t.Context()))(t)
		check(t, db.Migrator().AddColumn(&nickedUser{}, "Nick"))
		for _, step := range must(s.Steps(t.Context(), from))(t) {
			must(readWhole(db))(t) // first, so that it would be the replica that tells the process the columns
			var all []nickedUser
			check(t, db.Clauses(dbresolver.Write).Order("name").Find(&all).Error)
			wantEqual(t, "the primary's new column", all[0].Nick, "nick")
			wantEqual(t, "the new column of all shards", names(t, db, "SELECT nick FROM users"), "nick")
			wantEqual(t, "the new column of one shard", names(t, db, "SELECT nick FROM users WHERE id = 3"), "nick")
			check(t, s.AdvanceTo(t.Context(), step))
		}
	})
}
