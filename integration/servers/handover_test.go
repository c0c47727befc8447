package servers_test

import (
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

// A server that is asked to finish a branch while it closes the owner's session answers OK and does nothing.
func TestABranchIsFinishedOnlyAfterItsOwnerHasLeft(t *testing.T) {
	eachKind(t, 2, func(t *testing.T, s site) {
		t.Parallel() // it mostly waits
		if s.kind == devserver.MySQL {
			t.Run("or PREPARE has detached it", func(t *testing.T) {
				s := s.fresh(t)
				seedUsers(t, s.open(t, s.config(t)), 12)
				s.prepareByHand(t, "UPDATE users_2 SET balance = balance + 1 WHERE id = 2", s.databases["b"].Direct)
				s.wantSettled(t, 12_001)
			})
			_, err := s.databases["main"].Direct.Exec("SET GLOBAL xa_detach_on_prepare = OFF")
			check(t, err)
		}
		t.Run("committed by the caller", func(t *testing.T) {
			s := s.fresh(t)
			check(t, s.commitThrough(t, &trap{statement: "XA COMMIT"}, "main", 200*time.Millisecond))
			s.wantSettled(t, 12_002)
			s.wantOnlyItsDecisionKept(t)
		})
		t.Run("rolled back by the caller", func(t *testing.T) {
			s := s.fresh(t)
			err := s.commitThrough(t, &trap{statement: "XA PREPARE", after: true}, "main", 200*time.Millisecond)
			equal(t, "the commit has failed", err != nil, true)
			s.wantSettled(t, 12_000)
		})
		t.Run("the caller ends a branch's session that lingers", func(t *testing.T) {
			s := s.fresh(t)
			check(t, s.commitThrough(t, &trap{statement: "XA COMMIT"}, "main", time.Hour))
			s.wantSettled(t, 12_002)
		})
		t.Run("the caller ends a deciding session that lingers", func(t *testing.T) {
			s := s.fresh(t)
			err := s.commitThrough(t, &trap{statement: "COMMIT"}, "b", time.Hour)
			equal(t, "the commit has failed", err != nil, true)
			s.wantSettled(t, 12_000)
		})
		t.Run("committed by recovery", func(t *testing.T) {
			s := s.fresh(t)
			seedUsers(t, s.open(t, s.config(t)), 12)
			attempts := func() string {
				return table(t, s.databases["main"].Direct, "SHOW GLOBAL STATUS LIKE 'Com_xa_commit'")[0]
			}
			before := attempts()
			owner := s.prepareByHand(t, "UPDATE users_2 SET balance = balance + 1 WHERE id = 2", s.databases["b"].Direct)
			time.Sleep(4 * time.Second) // several sweeps
			equal(t, "attempts while the owner is connected", attempts(), before)
			check(t, owner.Close())
			s.wantSettled(t, 12_001)
		})
		t.Run("undecided branches hold up no others", func(t *testing.T) { testUndecidedBranches(t, s.fresh(t)) })
		t.Run("a failure to prune is logged once", func(t *testing.T) { testPruneFailure(t, s.fresh(t)) })
	})
}

func testUndecidedBranches(t *testing.T, s site) {
	const undecided, decided = 5, 5
	seedUsers(t, s.open(t, s.config(t)), 12)
	deciding, err := s.databases["b"].Direct.Begin()
	check(t, err)
	defer func() { _ = deciding.Rollback() }() // fails after the commit
	for i := range undecided + decided {
		var decider execer = deciding
		if i%2 == 1 {
			decider = s.databases["b"].Direct
		}
		check(t, s.prepareByHand(t, fmt.Sprintf("INSERT INTO users_0 (id, balance) VALUES (%d, 1)", (100+i)*shards), decider).Close())
	}
	eventually(t, "the decided branches are committed", func() bool { return s.stored(t, "users", "SUM(balance)") == 12_000+decided })
	s.wantPruning(t)
	equal(t, "prepared branches", s.prepared(t), undecided)
	check(t, deciding.Commit())
	s.wantSettled(t, 12_000+decided+undecided)
}

func testPruneFailure(t *testing.T, s site) {
	log, config := filepath.Join(t.TempDir(), "log"), s.config(t)
	file, err := os.Create(log)
	check(t, err)
	defer file.Close()
	config.Logger = slog.New(slog.NewTextHandler(file, nil))
	s.open(t, config)
	_, err = s.databases["main"].Direct.Exec("DROP TABLE gormshard_decisions")
	check(t, err)
	warnings := func() int {
		text, err := os.ReadFile(log)
		check(t, err)
		return strings.Count(string(text), "cannot delete old commit decisions")
	}
	eventually(t, "the failure is logged", func() bool { return warnings() > 0 })
	s.wantPruning(t) // on the other server, and so a later round
	equal(t, "warnings", warnings(), 1)
}

type execer interface {
	Exec(query string, args ...any) (sql.Result, error)
}

// prepareByHand does what another instance would, in the stored format: it inserts a
// decision to commit on b, and prepares a write on main. It returns the branch's owner.
func (s site) prepareByHand(t *testing.T, write string, decider execer) *sql.DB {
	var cluster string
	check(t, s.databases["main"].Direct.QueryRow("SELECT cluster FROM gormshard_server").Scan(&cluster))
	tag := func(server string) [sha256.Size]byte {
		return sha256.Sum256(fmt.Appendf(nil, "%q%q%q", cluster, server, s.databases[server].Name))
	}
	key, session := rand.Text()[:26], rand.Text()[:16]
	xid := fmt.Sprintf("'%s','%.12x%.12x%s',%d", key, tag("b"), tag("main"), session, 0x677301)
	// Kept, since a real owner's decision is committed only after the branch is prepared.
	_, err := decider.Exec("INSERT INTO gormshard_decisions VALUES (?, TRUE, UTC_TIMESTAMP() + INTERVAL 1 DAY)", key)
	check(t, err)
	owner := s.databases["main"].Open(t)
	owner.SetMaxOpenConns(1)
	for _, statement := range []string{"DO GET_LOCK('gormshard:" + session + "', 0)", "XA START " + xid, write, "XA END " + xid, "XA PREPARE " + xid} {
		_, err := owner.Exec(statement)
		check(t, err)
	}
	return owner
}

// commitThrough adds 1 to a balance on b, which decides, and on main. At the trap, the client loses its
// connection to one of them. That server keeps the session for a while, and main is slow to close it.
func (s site) commitThrough(t *testing.T, sprung *trap, server string, lingers time.Duration) error {
	var armed atomic.Pointer[trap]
	dsns := map[string]string{"main": s.databases["main"].DSN, "b": s.databases["b"].DSN}
	dsns[server] = proxied(t, server, dsns[server], &armed)
	config := s.config(t)
	other, err := sql.Open("mysql", dsns["b"])
	check(t, err)
	config.Servers["b"] = other
	db, plugin, err := connect(dsns["main"], config)
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(plugin.Close(), other.Close())) })
	check(t, db.AutoMigrate(&User{}))
	seedUsers(t, db, 12)
	tx := db.Begin()
	check(t, add(tx, 1, 1))
	check(t, add(tx, 2, 1))
	// The server frees a session's variables between offering its XID to others and letting go of the rows.
	for batch := range 50 {
		variables := make([]string, 1000)
		for i := range variables {
			variables[i] = fmt.Sprintf("@v%d_%d = 1", batch, i)
		}
		_, err := tx.Statement.ConnPool.ExecContext(t.Context(), "SET "+strings.Join(variables, ", "))
		check(t, err)
	}

	sprung.halfOpen, sprung.struck, sprung.resume = true, make(chan string, 1), make(chan struct{})
	armed.Store(sprung)
	hangUp := sync.OnceFunc(func() { close(sprung.resume) })
	t.Cleanup(hangUp)
	started, done := time.Now(), make(chan error, 1)
	go func() { done <- tx.Commit().Error }()
	select {
	case <-sprung.struck:
	case <-time.After(time.Minute):
		t.Fatalf("the commit did not send %s", sprung.statement)
	}
	select {
	case <-time.After(lingers):
		hangUp()
		err = <-done
	case err = <-done:
	}
	if time.Since(started) < 900*time.Millisecond {
		t.Error("the server was not given a second to close the session")
	}
	return err
}

func (s site) wantSettled(t *testing.T, balances int64) {
	t.Helper()
	eventually(t, "no branch is prepared", func() bool { return s.prepared(t) == 0 })
	number(t, s.databases["main"].Direct, "SELECT balance FROM users_2 WHERE id = 2 FOR UPDATE") // times out on a stranded branch
	equal(t, "balances", s.stored(t, "users", "SUM(balance)"), balances)
}

func (s site) decisions(t *testing.T, where string) int64 {
	return number(t, s.databases["b"].Direct, "SELECT COUNT(*) FROM gormshard_decisions WHERE "+where)
}

func (s site) wantPruning(t *testing.T) {
	_, err := s.databases["b"].Direct.Exec("INSERT INTO gormshard_decisions (xid, committed) VALUES ('ORDINARY', TRUE)")
	check(t, err)
	eventually(t, "an ordinary decision is pruned", func() bool { return s.decisions(t, "xid = 'ORDINARY'") == 0 })
}

// wantOnlyItsDecisionKept checks that the decision outlasts an ordinary one, and goes when its time is up.
func (s site) wantOnlyItsDecisionKept(t *testing.T) {
	s.wantPruning(t)
	equal(t, "kept decisions", s.decisions(t, "committed AND keep_until > UTC_TIMESTAMP() + INTERVAL 29 DAY"), 1)
	_, err := s.databases["b"].Direct.Exec("UPDATE gormshard_decisions SET keep_until = keep_until - INTERVAL 31 DAY")
	check(t, err)
	eventually(t, "the kept decision is pruned", func() bool { return s.decisions(t, "TRUE") == 0 })
}
