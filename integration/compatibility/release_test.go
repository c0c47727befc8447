package compatibility_test

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/split"
)

// An oldProgram is a running testdata/program.
type oldProgram struct {
	t       *testing.T
	input   io.Writer
	answers *bufio.Scanner
}

// startOld fails unless the outcome of db.Use has the wanted text.
func startOld(t *testing.T, programs, want string, args ...string) oldProgram {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join(programs, "program"), args...)
	input, err := cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	p := oldProgram{t, input, bufio.NewScanner(output)}
	p.expect("db.Use", want)
	return p
}

func (p oldProgram) expect(what, want string) {
	p.t.Helper()
	if !p.answers.Scan() || !strings.Contains(p.answers.Text(), want) || want == "ok" && p.answers.Text() != want {
		p.t.Fatalf("%s: the release answered %s, want %s", what, p.answers.Text(), want)
	}
}

func (p oldProgram) want(line, answer string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.input, line)
	check(p.t, err)
	p.expect(line, answer)
}

func TestTheReleaseRefusesOnlyATableWithAStub(t *testing.T) {
	programs := testdb.BuildRelease(t)
	const refused = "needs a newer gormshard"
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		t.Parallel()
		stored := func(query string) string {
			values, err := sqlrows.Strings(t.Context(), d.Direct, query)
			check(t, err)
			return strings.Join(values, "\n")
		}
		shardctl := func(line, want string, succeeds bool) {
			t.Helper()
			cmd := exec.CommandContext(t.Context(), filepath.Join(programs, "shardctl"), append(strings.Fields(line), "--dsn", d.DSN)...)
			if output, err := cmd.CombinedOutput(); !strings.Contains(string(output), want) || succeeds != (err == nil) {
				t.Errorf("the release's shardctl %s: %v, want %q in\n%s", line, err, want, output)
			}
		}
		_, err := d.Direct.Exec("CREATE TABLE invoices (id BIGINT AUTO_INCREMENT PRIMARY KEY, tenant_id CHAR(36) NOT NULL)")
		check(t, err)
		old := startOld(t, programs, "ok", d.DSN, "users", "invoices")
		old.want("migrate users", "ok")
		old.want("INSERT INTO invoices (tenant_id) VALUES ('Acme'), ('ACME')", "ok")

		admin, err := split.Open(t.Context(), d.DSN, nil)
		check(t, err)
		defer admin.Close()
		_, err = admin.Split(t.Context(), "invoices", split.Options{Shards: 2, Key: "tenant_id", Progress: func(p split.Progress) {
			if p.Step == "cutover" {
				shardctl("abort invoices", "upgrade", false)
			}
		}})
		check(t, err)
		const everything = "SELECT CONCAT(c.state, c.layout, l.state, l.layout) FROM gormshard_catalog c JOIN gormshard_layouts l USING (name) " +
			"UNION ALL SELECT tenant_id FROM invoices_0 UNION ALL SELECT tenant_id FROM invoices_1 UNION ALL SELECT tenant_id FROM invoices_retired"
		before := stored(everything)

		for _, line := range []string{"INSERT INTO invoices (tenant_id) VALUES ('acme')", "SELECT * FROM invoices", "DELETE FROM invoices",
			"TRUNCATE invoices", "migrate invoices", "drop invoices"} {
			old.want(line, refused)
		}
		startOld(t, programs, refused, d.DSN, "users", "invoices")
		startOld(t, programs, "ok", d.DSN, "users").want("migrate invoices", "it is sharded in this database")
		for _, line := range []string{"split invoices --shards 4 --yes", "verify invoices", "cleanup invoices --yes"} {
			shardctl(line, refused, false)
		}

		// The running program must go on reading the catalog, or it would not follow this.
		shardctl("split users --shards 4 --yes", "users", true)
		old.want("INSERT INTO users (id, email) VALUES (7, 'a@x')", "ok")
		if got := stored("SELECT email FROM users_g2_3"); got != "a@x" {
			t.Errorf("the other table has %q", got)
		}
		if after := stored(everything); after != before {
			t.Errorf("the release has changed\n%s\nto\n%s", before, after)
		}
	})
}
