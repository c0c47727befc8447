package handover_test

import (
	"bufio"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

// shardctl returns a function that runs the command on a database, and wants an exit code and some words in its output.
func shardctl(t *testing.T) func(dsn string, code int, words string, args ...string) string {
	binary := testdb.Build(t, "cmd/shardctl")
	return func(dsn string, code int, words string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), binary, append(args, "--dsn", dsn)...)
		output, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(output), words) {
			t.Fatalf("shardctl %s: exit code %d, want %d and %q in\n%s", args[0], cmd.ProcessState.ExitCode(), code, words, output)
		}
		return string(output)
	}
}

func commands(t *testing.T, to *testdb.Keyspace) {
	ctl, vtgate := shardctl(t), to.Database.DSN
	for _, line := range []string{
		"split items --shards 2", "unsplit items", "cutover items", "abort items", "cleanup items", "adopt items --shards 2", "view items",
		"locate items 1", "verify items", "id next items", "ddl SELECT", "handover --to " + vtgate,
	} {
		ctl(vtgate, 1, "the DSN leads to Vitess", strings.Fields(line)...)
	}
	ctl(vtgate, 0, "Vitess shards this database", "status")

	d := testdb.New(t, devserver.MySQL)
	run(t, d.Direct, createItems)
	program(t, d.DSN, items)
	ctl(d.DSN, 2, "--to", "handover")
	ctl(d.DSN, 0, "sharded by owner", "handover", "--to", vtgate, "--dry-run")
	ctl(d.DSN, 1, "nothing was changed", "handover", "--to", vtgate)
	ctl(d.DSN, 1, "no hand-over is running", "handover", "--cutover")
	stopAt(t, open(t, d, nil), to, "compare")
	ctl(d.DSN, 0, "Hand-over to the keyspace shop, with 2 shards: comparing", "status")
	ctl(d.DSN, 0, "is undone", "handover", "--abort", "--to", vtgate)
}

// The keyspace allows no VSchema DDL, the old database is offline while it is copied, and a program on the release is left behind.
func TestALockedKeyspaceAndTheRelease(t *testing.T) {
	t.Parallel()
	ctl, d := shardctl(t), testdb.New(t, devserver.MySQL)
	release := exec.CommandContext(t.Context(), filepath.Join(testdb.BuildRelease(t), "program"), d.DSN, "users", "invoices")
	run(t, d.Direct, "CREATE TABLE invoices (id BIGINT AUTO_INCREMENT PRIMARY KEY, tenant_id VARCHAR(36) COLLATE utf8mb4_bin)")
	input, err := release.StdinPipe()
	check(t, err)
	output, err := release.StdoutPipe()
	check(t, err)
	check(t, release.Start())
	t.Cleanup(func() { _ = release.Wait() }) // the test's context has killed it
	answers := bufio.NewScanner(output)
	answers.Scan()
	tell := func(words string, lines ...string) {
		t.Helper()
		for _, line := range lines {
			_, err := fmt.Fprintln(input, line)
			if check(t, err); !answers.Scan() || !strings.Contains(answers.Text(), words) {
				t.Fatalf("%s: the release answered %s, want %s", line, answers.Text(), words)
			}
		}
	}
	writes := []string{"INSERT INTO users (email) VALUES ('a')", "INSERT INTO invoices (tenant_id) VALUES ('acme')"}
	tell("ok", "migrate users", writes[0], writes[1])

	type User struct {
		ID    int64
		Email string `gorm:"size:60"`
	}
	type Invoice struct {
		ID       int64
		TenantID string `gorm:"type:varchar(36) COLLATE utf8mb4_bin"`
	}
	config := shard.Config{Tables: []shard.Table{{Model: &User{}, Shards: 2}, {Model: &Invoice{}, Shards: 2, Key: "tenant_id", Rule: shard.Hash}}}
	program(t, d.DSN, config)
	wanted := ctl(d.DSN, 0, "gormshard_ids1024_invoices", "vschema")
	to := testdb.OwnVitess(t, devserver.KeyspaceOptions{VSchema: []byte(wanted)})
	ctl(to.Database.DSN, 0, wanted, "vschema")
	run(t, d.Direct, "CREATE TABLE late (id INT PRIMARY KEY)")
	ctl(d.DSN, 3, "it lacks null on late (id); apply the JSON", "handover", "--to", to.Database.DSN, "--yes", "--offline")
	run(t, d.Direct, "DROP TABLE late")

	child{DSN: d.DSN, To: to.Database.DSN, Offline: true}.kill(t, "cutover")
	ctl(d.DSN, 0, "is undone", "handover", "--abort", "--to", to.Database.DSN)
	tell("ok", writes...)
	child{DSN: d.DSN, To: to.Database.DSN, Offline: true}.kill(t, "drain")
	ctl(d.DSN, 0, "has been handed over", "handover", "--to", to.Database.DSN, "--yes", "--offline")
	ctl(d.DSN, 0, "Handed over to the keyspace shop", "status")
	ctl(d.DSN, 1, "handed over to Vitess", "unsplit", "users", "--yes")
	before := everything(t, d.Direct)
	tell("over to Vitess", "migrate users", "migrate invoices", writes[0], writes[1], "SELECT * FROM users", "drop users", "drop invoices")
	same(t, "the old database", everything(t, d.Direct), before)

	db := program(t, to.Database.DSN, config)
	check(t, db.AutoMigrate(&User{}, &Invoice{}))
	check(t, db.Create(&Invoice{TenantID: "acme"}).Error)
	check(t, db.First(&Invoice{}, 2).Error)
	same(t, "the rows", rows(t, "SELECT email FROM users UNION ALL SELECT tenant_id FROM invoices", to.Shards...), []string{"a", "a", "acme", "acme", "acme"})
	refused(t, db.Exec("CREATE TABLE fresh (id INT PRIMARY KEY)").Error, "shardctl vschema")
	ctl(to.Database.DSN, 0, `"fresh"`, "vschema")
}

// A postponed hand-over waits for its order, and then for a transaction that has a table open.
func TestAPostponedHandoverWaits(t *testing.T) {
	t.Parallel()
	d, to := testdb.New(t, devserver.MySQL), testdb.OwnVitess(t, devserver.KeyspaceOptions{})
	run(t, d.Direct, createItems, "INSERT INTO items (owner) VALUES (1), (2)")
	program(t, d.DSN, items)
	admin := open(t, d, nil)
	tx, err := d.Direct.BeginTx(t.Context(), nil)
	check(t, err)
	var failures []error
	note := func(_ any, err error) { failures = append(failures, err) }
	_, err = admin.Handover(t.Context(), to.Database.DSN, split.Options{Postpone: true, Progress: func(p split.Progress) {
		switch {
		case p.Step == "postponed":
			note(d.Direct.Exec("UPDATE items SET owner = 4 WHERE id = 1"))
			note(tx.Exec("INSERT INTO items (owner) VALUES (3)"))
			note(nil, admin.CutOverHandover(t.Context()))
		case p.Step == "cutover" && strings.Contains(p.Note, "must wait") && tx != nil:
			note(nil, tx.Commit())
			tx = nil
		}
	}})
	check(t, errors.Join(append(failures, err)...))
	same(t, "the first shard", rows(t, "SELECT id, owner FROM items", to.Shards[0]), []string{"1 4", "2 2"})
	same(t, "the second shard", rows(t, "SELECT id, owner FROM items", to.Shards[1]), []string{"3 3"})
	same(t, "the row that has changed its shard", rows(t, "SELECT owner FROM items WHERE id = 1", to.Database.Direct), []string{"4"})
}
