package servers_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

// withinAMinute makes a failure of what would otherwise wait for ever.
func withinAMinute(t *testing.T, db *gorm.DB) *gorm.DB {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return db.WithContext(ctx)
}

// A statement that waited for the stalled server would never end, so no time needs to be measured.
func testServerStalled(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	check(t, db.Create([]Order{{UserID: 1}, {UserID: 2}, {UserID: 3}}).Error)
	for i, stalled := range serverNames[:2] {
		check(t, s.servers[stalled].Signal(syscall.SIGSTOP))
		resume := func() { check(t, s.servers[stalled].Signal(syscall.SIGCONT)) }
		t.Cleanup(resume)
		bounded := withinAMinute(t, db)
		for began := time.Now(); time.Since(began) < 6*time.Second; time.Sleep(20 * time.Millisecond) { // past the refresh of the catalog and of the schemas
			for _, id := range []int64{int64(i + 1), int64(i + 2)} {
				check(t, bounded.Preload("Orders").First(&User{}, id).Error)
				check(t, add(bounded, id, 1))
				check(t, bounded.Transaction(func(tx *gorm.DB) error { return tx.First(&User{}, id).Error }, &sql.TxOptions{ReadOnly: true}))
			}
		}
		for _, statement := range []string{
			fmt.Sprint("SELECT * FROM users WHERE id = ", 3+i), "SELECT COUNT(*) FROM users", "SELECT SUM(balance) FROM users FOR UPDATE", "UPDATE users SET age = 1",
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			if err := drain(db.WithContext(ctx), statement); err == nil || !strings.Contains(err.Error(), "server "+stalled) {
				t.Errorf("%s while %s has stalled: %v", statement, stalled, err)
			}
			cancel()
		}
		resume()
		check(t, bounded.Find(&[]User{}).Error)
	}
}

// The process takes a server to be silent after a second, so a transaction that waited for that would miss its deadline.
func testReadOnlyDoesNotWaitForAStall(t *testing.T, s site) {
	db := s.open(t, s.config(t))
	seedUsers(t, db, 6)
	for i, stalled := range serverNames[:2] {
		read := func(tx *gorm.DB) error { return tx.First(&User{}, i+1).Error }
		check(t, db.Transaction(read, &sql.TxOptions{ReadOnly: true}))
		ctx, cancel := context.WithTimeout(t.Context(), 950*time.Millisecond)
		earlier := db.WithContext(ctx).Begin(&sql.TxOptions{ReadOnly: true})
		check(t, errors.Join(read(earlier), s.servers[stalled].Signal(syscall.SIGSTOP)))
		err := errors.Join(earlier.Commit().Error, db.WithContext(ctx).Transaction(read, &sql.TxOptions{ReadOnly: true}), ctx.Err())
		cancel()
		check(t, errors.Join(err, s.servers[stalled].Signal(syscall.SIGCONT)))
		check(t, db.Find(&[]User{}).Error)
	}
}

// The first run goes without the stalled server, whose snapshot would then be newer than the others.
func testReadOnlyIsOvertaken(t *testing.T, s site) {
	db := withinAMinute(t, s.open(t, s.config(t)))
	seedUsers(t, db, 6)
	before := s.stored(t, "users", "balance")
	check(t, s.servers["b"].Signal(syscall.SIGSTOP))
	resume := func() { check(t, s.servers["b"].Signal(syscall.SIGCONT)) }
	defer resume()
	var outcomes []error
	var total int64
	check(t, shard.Transaction(db, func(tx *gorm.DB) error {
		check(t, tx.First(&User{}, 3).Error)
		if resume(); outcomes == nil {
			check(t, db.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, 3, -5), add(tx, 4, 5)) }))
		}
		outcomes = append(outcomes, tx.Model(&User{}).Select("SUM(balance)").Scan(&total).Error)
		return outcomes[len(outcomes)-1]
	}, &sql.TxOptions{ReadOnly: true}))
	if !errors.Is(outcomes[0], shard.ErrLayoutChanged) || total != before {
		t.Errorf("the runs gave %v and a total of %d, want a refusal first and %d", outcomes, total, before)
	}
}

// A transaction that reads all three servers behind closed gates must not keep two of them closed while it waits for the third.
func testStallHoldsNoCommitBack(t *testing.T, s site) {
	db := withinAMinute(t, s.open(t, s.config(t)))
	seedUsers(t, db, 6)
	tx := db.Begin()
	defer tx.Rollback()
	check(t, errors.Join(add(tx, 4, 1), add(tx, 5, 1), add(tx, 6, 1)))
	check(t, s.servers["b"].Signal(syscall.SIGSTOP))
	resume := func() { check(t, s.servers["b"].Signal(syscall.SIGCONT)) }
	defer resume()
	counted := make(chan error, 1)
	go func() { counted <- tx.Model(&User{}).Count(new(int64)).Error }()
	for began := time.Now(); time.Since(began) < 2*time.Second; { // the servers' lock timeout is shorter than a gate's
		check(t, db.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, 3, 1), add(tx, 2, 1)) }))
	}
	resume()
	check(t, <-counted)
}

func TestAFailoverThatLosesCommitsIsNoticed(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			ctx, replica := t.Context(), testdb.Replicated(t, kind)
			primary, promoted := testdb.NewReplicated(t, replica)
			at := newAddress(t, primary.DSN)
			s := pairOf(kind, &testdb.Database{Kind: kind, Name: primary.Name, DSN: at.dsn, Direct: promoted.Direct}, testdb.New(t, kind))
			db := s.open(t, s.members(t))
			check(t, db.Create([]Member{{ID: 1, Email: new("kept")}, {ID: 2, Email: new("also kept")}}).Error)
			check(t, errors.Join(replica.Resume(ctx), replica.Pause(ctx)))
			check(t, db.Create(&Member{ID: 3, Email: new("lost")}).Error) // its row is on b, and its entry on main

			check(t, replica.Primary.Kill())
			check(t, replica.Promote(ctx))
			at.point(t, promoted.DSN)
			fresh, plugin, err := connect(promoted.DSN, s.members(t))
			check(t, err)
			defer plugin.Close()
			for _, db := range []*gorm.DB{db, fresh} {
				for _, err := range []error{db.Create(&Member{ID: 4, Email: new("lost")}).Error, db.Model(&Member{ID: 2}).Update("email", "lost").Error} {
					if err == nil || !strings.Contains(err.Error(), "--repair") {
						t.Errorf("a write that needs the lookup: %v", err)
					}
				}
				check(t, db.First(&Member{}, "email = ?", "lost").Error)
				equal(t, "rows updated by the value", db.Model(&Member{}).Where("email = ?", "lost").Update("visits", gorm.Expr("visits + 1")).RowsAffected, 1)
			}
			equal(t, "stored members", s.stored(t, "members", "COUNT(*)"), 3)

			admin, err := split.Open(ctx, promoted.DSN, map[string]string{"b": s.databases["b"].DSN})
			check(t, err)
			defer admin.Close()
			verdict, err := admin.Verify(ctx, "members", split.Options{})
			check(t, err)
			equal(t, "verify tells: "+fmt.Sprint(verdict.Problems), strings.Contains(fmt.Sprint(verdict.Problems), "lost commits"), true)
			verdict, err = admin.Repair(ctx, "members", split.Options{}, nil)
			check(t, err)
			equal(t, "the problems that are left", fmt.Sprint(verdict.Problems), "[]")
			equal(t, "a duplicate after the repair", serverError(db.Create(&Member{ID: 4, Email: new("lost")}).Error), 1062)
			check(t, db.Create(&Member{ID: 5, Email: new("new")}).Error)

			// A restart that loses nothing needs no repair.
			check(t, replica.Server.Kill())
			check(t, replica.Server.Restart(ctx))
			check(t, db.Create(&Member{ID: 7, Email: new("newer")}).Error)
			check(t, replica.Primary.Restart(ctx)) // so that its database can be dropped
		})
	}
}

func TestLostCommitsAreNoticedByAProcessThatOnlyGoesOn(t *testing.T) {
	eachPair(t, func(t *testing.T, s site) {
		db := s.open(t, s.members(t))
		check(t, db.Create(&Member{ID: 1, Email: new("ann")}).Error)
		execAll(t, s.databases["main"].Direct, "UPDATE gormshard_gate SET digest = 0") // as a restore into the running server would
		check(t, db.Find(&[]Member{}).Error)
		id := int64(1)
		eventually(t, "creates are refused", func() bool {
			id++
			err := db.Create(&Member{ID: id, Email: new(fmt.Sprint(id))}).Error
			return err != nil && strings.Contains(err.Error(), "lost commits") && !errors.Is(err, shard.ErrUnsupported)
		})
	})
}
