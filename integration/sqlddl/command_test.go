package sqlddl_test

import (
	"encoding/json"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestShardctlDDL(t *testing.T) {
	program := testdb.Build(t, "cmd/shardctl")
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := &site{main: d, second: testdb.New(t, d.Kind), twin: testdb.New(t, d.Kind)}
		s.start(t, multi)
		run := func(wantCode int, words, input string, args ...string) string {
			t.Helper()
			cmd := osexec.CommandContext(t.Context(), program, append([]string{"ddl", "--dsn", d.DSN, "--server", "second=" + s.second.DSN}, args...)...)
			cmd.Stdin = strings.NewReader(input)
			output, _ := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() != wantCode || !strings.Contains(string(output), words) {
				t.Fatalf("%q: exit code %d, want %d and %q in\n%s", args, cmd.ProcessState.ExitCode(), wantCode, words, output)
			}
			return string(output)
		}
		const trigger = "CREATE TABLE log (n INT);\nCREATE TRIGGER twice BEFORE INSERT ON log FOR EACH ROW BEGIN SET NEW.n = NEW.n * 2; END"
		body := createUsers + ";\nBEGIN;\n" + seedUsers + ";\nCOMMIT;\nINSERT INTO users (email) VALUES ('é; $$');\n" + guarded + "\n"
		file := filepath.Join(t.TempDir(), "up.sql")
		saved := "\ufeff-- saved on Windows\n" + body + "DELIMITER $$\n" + trigger + "$$\ndelimiter ;\nINSERT INTO log VALUES (2)"
		check(t, os.WriteFile(file, []byte(strings.ReplaceAll(saved, "\n", "\r\n")), 0o600))

		run(1, "nothing was changed", "n\n", "--file", file)
		equal(t, "tables after a no", s.tables(t, "users%"), "")
		run(0, "Ran 12 statements.", "y\n", "--file", file)
		exec(t, s.plain, body)
		s.same(t, "users")
		equal(t, "the trigger's row", list(t, d.Direct, "SELECT n FROM log")[0], "4")

		exec(t, s.plain, "ALTER TABLE users ADD a INT")
		run(1, "line 3, statement 2 of 2", "ALTER TABLE users ADD a INT;\n\nALTER TABLE users MODIFY email CHAR(3)", "--file", "-", "--yes")
		run(1, "cannot drop id", "", "--yes", "ALTER TABLE users DROP id")
		run(1, "line 3 starts the part", "-- +goose Up\nDO 0;\n-- +goose Down\nDROP TABLE users;", "--file", "-", "--yes")
		run(2, "either one statement", "", "ALTER", "TABLE")
		s.same(t, "users")

		var results []struct{ Rows [][]string }
		check(t, json.Unmarshal([]byte(run(0, "", "", "--json", "--yes", "ANALYZE TABLE users")), &results))
		equal(t, "the result of ANALYZE", results[0].Rows[len(results[0].Rows)-1][3], "OK")

		// With only the catalog to go by, it changes shards and gives no IDs.
		exec(t, d.Direct, "DROP TABLE gormshard_tables")
		run(1, "default counter", "", "--yes", "INSERT INTO users (email) VALUES ('new')")
		run(1, "default counter", "", "--yes", "ALTER TABLE users AUTO_INCREMENT = 99")
		const last = "ALTER TABLE users DROP a; INSERT INTO users (id) VALUES (50)"
		run(0, "Ran 2", "", "--yes", last)
		exec(t, s.plain, last)
		s.same(t, "users")
	})
}
