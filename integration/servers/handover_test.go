package servers_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormshard/gormshard/internal/devserver"
)

// A server that is asked to finish a branch while it closes the owner's session answers OK and does nothing.
func TestABranchIsFinishedOnlyAfterItsOwnerHasLeft(t *testing.T) {
	eachKind(t, 2, func(t *testing.T, s site) {
		if s.kind == devserver.MySQL {
			t.Run("at once if PREPARE detaches it", func(t *testing.T) {
				s := s.fresh(t)
				done, _ := s.loseOwner(t, "XA COMMIT", false)
				check(t, <-done)
				s.wantSettled(t, 12_002)
			})
			_, err := s.databases["main"].Direct.Exec("SET GLOBAL xa_detach_on_prepare = OFF")
			check(t, err)
		}
		t.Run("committed by the caller", func(t *testing.T) {
			s := s.fresh(t)
			done, hangUp := s.loseOwner(t, "XA COMMIT", false)
			time.Sleep(200 * time.Millisecond) // for the caller to start waiting
			hangUp()
			check(t, <-done)
			s.wantSettled(t, 12_002)
			s.wantOnlyItsDecisionKept(t)
		})
		t.Run("rolled back by the caller", func(t *testing.T) {
			s := s.fresh(t)
			done, hangUp := s.loseOwner(t, "XA PREPARE", true)
			time.Sleep(200 * time.Millisecond)
			hangUp()
			equal(t, "the commit has failed", <-done != nil, true)
			s.wantSettled(t, 12_000)
		})
		t.Run("committed by recovery", func(t *testing.T) {
			s := s.fresh(t)
			done, hangUp := s.loseOwner(t, "XA COMMIT", false)
			attempts := func() string {
				return table(t, s.databases["main"].Direct, "SHOW GLOBAL STATUS LIKE 'Com_xa_commit'")[0]
			}
			before := attempts()
			check(t, <-done) // the caller gives up, after several sweeps
			equal(t, "attempts while the owner is connected", attempts(), before)
			hangUp()
			s.wantSettled(t, 12_002)
		})
	})
}

// loseOwner adds 1 to a balance on each server. At the statement, the client loses its connection
// to the branch, which is on main. The server keeps that session until hangUp, and is slow to close it.
func (s site) loseOwner(t *testing.T, statement string, after bool) (done chan error, hangUp func()) {
	db, plugin, err := connect(s.databases["main"].DSN, s.config(t))
	check(t, err)
	check(t, db.AutoMigrate(&User{}))
	seedUsers(t, db, 12)
	check(t, plugin.Close())

	var armed atomic.Pointer[trap]
	db, plugin, err = connect(proxied(t, "main", s.databases["main"].DSN, &armed), s.config(t))
	check(t, err)
	t.Cleanup(func() { check(t, plugin.Close()) })
	tx := db.Begin()
	check(t, add(tx, 1, 1))
	check(t, add(tx, 2, 1))
	// The server frees a session's variables between offering its XID to others and letting go of the rows.
	for batch := range 100 {
		variables := make([]string, 1000)
		for i := range variables {
			variables[i] = fmt.Sprintf("@v%d_%d = 1", batch, i)
		}
		_, err := tx.Statement.ConnPool.ExecContext(t.Context(), "SET "+strings.Join(variables, ", "))
		check(t, err)
	}

	sprung := &trap{statement: statement, after: after, halfOpen: true, struck: make(chan string, 1), resume: make(chan struct{})}
	armed.Store(sprung)
	hangUp = sync.OnceFunc(func() { close(sprung.resume) })
	t.Cleanup(hangUp)
	done = make(chan error, 1)
	go func() { done <- tx.Commit().Error }()
	select {
	case <-sprung.struck:
	case <-time.After(time.Minute):
		t.Fatalf("the commit did not send %s", statement)
	}
	return done, hangUp
}

func (s site) wantSettled(t *testing.T, balances int64) {
	t.Helper()
	eventually(t, "no branch is prepared", func() bool { return s.prepared(t) == 0 })
	number(t, s.databases["main"].Direct, "SELECT balance FROM users_2 WHERE id = 2 FOR UPDATE") // times out on a stranded branch
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), balances)
}

// wantOnlyItsDecisionKept checks that the decision outlasts an ordinary one, and goes when its time is up.
func (s site) wantOnlyItsDecisionKept(t *testing.T) {
	decider := s.databases["b"].Direct
	left := func(where string) int64 {
		return number(t, decider, "SELECT COUNT(*) FROM gormshard_decisions WHERE "+where)
	}
	_, err := decider.Exec("INSERT INTO gormshard_decisions (xid, committed) VALUES ('ORDINARY', TRUE)")
	check(t, err)
	eventually(t, "an ordinary decision is pruned", func() bool { return left("xid = 'ORDINARY'") == 0 })
	equal(t, "kept decisions", left("committed AND keep_until > UTC_TIMESTAMP() + INTERVAL 29 DAY"), 1)
	_, err = decider.Exec("UPDATE gormshard_decisions SET keep_until = keep_until - INTERVAL 31 DAY")
	check(t, err)
	eventually(t, "the kept decision is pruned", func() bool { return left("TRUE") == 0 })
}
