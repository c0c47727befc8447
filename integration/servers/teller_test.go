package servers_test

import (
	"bufio"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard"
)

// The test binary runs as a teller, a client that can be killed, if these name its servers.
const tellerMain, tellerOther = "GORMSHARD_TELLER_MAIN", "GORMSHARD_TELLER_OTHER"

const accounts = 240

// A Transfer is stored beside its payer.
type Transfer struct {
	Payer  int64  `gorm:"primaryKey;autoIncrement:false"`
	Ref    string `gorm:"primaryKey;size:32"`
	Payee  int64
	Amount int64
}

func bankConfig(other *sql.DB) shard.Config {
	on := serverNames[:2]
	return shard.Config{Servers: map[string]*sql.DB{"b": other}, Logger: slog.New(slog.DiscardHandler), Tables: []shard.Table{
		{Model: &User{}, Shards: shards, On: on},
		{Model: &Transfer{}, Shards: shards, On: on, Key: "payer"},
	}}
}

// runTeller moves money between the servers and prints each outcome, until its input is closed.
func runTeller() {
	other, _ := sql.Open("mysql", os.Getenv(tellerOther))
	db, _, err := connect(os.Getenv(tellerMain), bankConfig(other))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	for range 3 {
		go func() {
			for ; ; time.Sleep(20 * time.Millisecond) {
				transfer(db)
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func transfer(db *gorm.DB) {
	payer := 1 + mathrand.Int64N(accounts)
	payee := 1 + (payer+2*mathrand.Int64N(accounts/2))%accounts // of the other parity, and so on the other server
	tr := Transfer{Payer: payer, Payee: payee, Ref: rand.Text(), Amount: 1 + mathrand.Int64N(50)}
	err := db.Transaction(func(tx *gorm.DB) error {
		if err := add(tx, payer, -tr.Amount); err != nil {
			return err
		}
		if err := add(tx, payee, tr.Amount); err != nil {
			return err
		}
		return tx.Create(&tr).Error
	})
	switch {
	case err == nil:
		fmt.Println(tr.Ref, "done")
	case errors.Is(err, shard.ErrCommitUnknown):
		fmt.Println(tr.Ref, "unknown")
	default:
		fmt.Println(tr.Ref, "failed")
	}
}

// startTeller waits for the first transfer, so that no trap strikes a commit of the teller's start.
// It returns a function that kills the teller, and adds what it has printed to outcomes.
func startTeller(t *testing.T, mainDSN, otherDSN string, outcomes map[string]string) (kill func()) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), tellerMain+"="+mainDSN, tellerOther+"="+otherDSN)
	_, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	lines := bufio.NewScanner(out)
	if !lines.Scan() {
		t.Fatal("the teller has ended before its first transfer")
	}
	read := make(chan struct{})
	go func() {
		defer close(read)
		for more := true; more; more = lines.Scan() {
			ref, outcome, _ := strings.Cut(lines.Text(), " ")
			outcomes[ref] = outcome
		}
	}()
	return func() {
		check(t, cmd.Process.Kill())
		<-read
		_ = cmd.Wait() // reports the kill
	}
}
