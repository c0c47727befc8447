package servers_test

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"
)

type harm string

const (
	cutConnection harm = "cut the connection"
	killClient    harm = "kill the client"
	killServer    harm = "kill that server"
	killOther     harm = "kill the other server"
)

type fault struct {
	statement string
	after     bool
	harm      harm
}

// atEveryStep lists a harm before and after each statement of a commit. The
// decision row is inserted between the caller's last statement and XA END.
func atEveryStep(harms ...harm) (faults []fault) {
	for _, statement := range []string{"XA START", "XA END", "XA PREPARE", "COMMIT", "XA COMMIT"} {
		for _, h := range harms {
			faults = append(faults, fault{statement, false, h}, fault{statement, true, h})
		}
	}
	return faults
}

func TestTransfersThroughFaults(t *testing.T) {
	transferThrough(t, append(atEveryStep(cutConnection),
		fault{"COMMIT", false, killClient}, fault{"COMMIT", true, killClient}, fault{"COMMIT", true, killServer}, fault{"XA COMMIT", false, killServer}))
}

func TestSoakTransfersThroughFaults(t *testing.T) {
	if os.Getenv("GORMSHARD_SOAK") == "" {
		t.Skip("make soak runs it")
	}
	harms := []harm{cutConnection, killClient, killServer, killOther}
	transferThrough(t, atEveryStep(append(append(harms, harms...), harms...)...))
}

func transferThrough(t *testing.T, faults []fault) {
	eachKind(t, 2, func(t *testing.T, s site) {
		db, plugin, err := connect(s.databases["main"].DSN, bankConfig(s.databases["b"].Open(t)))
		check(t, err)
		check(t, db.AutoMigrate(&User{}, &Transfer{}))
		seedUsers(t, db, accounts)
		check(t, plugin.Close())
		stopReading := s.readTotals(t)

		var armed atomic.Pointer[trap]
		mainDSN, otherDSN := proxied(t, "main", s.databases["main"].DSN, &armed), proxied(t, "b", s.databases["b"].DSN, &armed)
		outcomes := map[string]string{}
		kill := startTeller(t, mainDSN, otherDSN, outcomes)
		for _, f := range faults {
			sprung := &trap{statement: f.statement, after: f.after, struck: make(chan string, 1), resume: make(chan struct{})}
			armed.Store(sprung)
			var server string
			select {
			case server = <-sprung.struck:
			case <-time.After(2 * time.Minute):
				t.Fatalf("%+v: no transfer got that far", f)
			}
			if f.harm == killOther {
				server = map[string]string{"main": "b", "b": "main"}[server]
			}
			switch f.harm {
			case cutConnection:
				close(sprung.resume)
			case killClient:
				kill()
				close(sprung.resume)
				kill = startTeller(t, mainDSN, otherDSN, outcomes)
			case killServer, killOther:
				check(t, s.servers[server].Kill())
				close(sprung.resume)
				check(t, s.servers[server].Restart(t.Context()))
			}
			time.Sleep(200 * time.Millisecond) // for the victim's answer, and some healthy transfers
		}
		kill()
		stopReading()

		s.open(t, bankConfig(s.databases["b"].Open(t))) // an instance that took no part settles the rest
		eventually(t, "no branch is prepared", func() bool { return s.prepared(t) == 0 })
		s.audit(t, outcomes)
	})
}

// readTotals adds up the balances in each way in turn. A read may fail, but none may be torn.
func (s site) readTotals(t *testing.T) (stop func()) {
	db, ways, answered := s.open(t, bankConfig(s.databases["b"].Open(t))), totals(accounts), 0
	maps.DeleteFunc(ways, func(name string, _ func(*gorm.DB) (int64, error)) bool { return strings.Contains(name, "lock") }) // they would hold the tellers up
	stopReads := meanwhile(t, 1, func() error {
		for name, read := range ways {
			if total, err := read(db); err == nil && total != accounts*1000 {
				return fmt.Errorf("%s has seen the total %d", name, total)
			} else if err == nil {
				answered++
			}
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	return func() {
		if stopReads(); answered == 0 {
			t.Error("no read was answered")
		}
		t.Logf("%d totals were read", answered)
	}
}

// audit checks the physical tables against what the tellers were told.
func (s site) audit(t *testing.T, outcomes map[string]string) {
	stored, change := map[string]bool{}, map[int64]int64{}
	for i := range shards {
		rows, err := s.databases[serverNames[i%2]].Direct.Query(fmt.Sprintf("SELECT payer, payee, ref, amount FROM transfers_%d", i))
		check(t, err)
		for rows.Next() {
			var tr Transfer
			check(t, rows.Scan(&tr.Payer, &tr.Payee, &tr.Ref, &tr.Amount))
			stored[tr.Ref], change[tr.Payer], change[tr.Payee] = true, change[tr.Payer]-tr.Amount, change[tr.Payee]+tr.Amount
		}
		check(t, rows.Err())
	}
	equal(t, "the total", s.stored(t, "users", "SUM(balance)"), accounts*1000)
	for id := int64(1); id <= accounts; id++ {
		balance := number(t, s.databases[serverNames[id%2]].Direct, fmt.Sprintf("SELECT balance FROM users_%d WHERE id = ?", id%shards), id)
		equal(t, fmt.Sprint("the balance of account ", id), balance, 1000+change[id])
	}
	counts := map[string]int{}
	for ref, outcome := range outcomes {
		if counts[outcome]++; outcome != "unknown" && stored[ref] != (outcome == "done") {
			t.Errorf("transfer %s was reported as %s, and stored is %v", ref, outcome, stored[ref])
		}
	}
	if t.Logf("transfers: %v", counts); counts["done"] == 0 || counts["failed"] == 0 || counts["unknown"] == 0 {
		t.Errorf("the faults did not bring about every outcome: %v", counts)
	}
}
