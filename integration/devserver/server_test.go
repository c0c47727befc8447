package devserver_test

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func TestSQLServerKeepsItsDataThroughAKill(t *testing.T) {
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			server := testdb.Own(t, kind)
			d := testdb.NewOn(t, server)
			if _, err := d.Direct.Exec("CREATE TABLE kept AS SELECT 7 AS n"); err != nil {
				t.Fatal(err)
			}
			if err := server.Kill(); err != nil {
				t.Fatal(err)
			}
			if listens(server.Addr()) {
				t.Fatal("the port is open after Kill")
			}
			if err := server.Restart(t.Context(), "--max-connections=77"); err != nil {
				t.Fatal(err)
			}

			var version, got string
			err := d.Open(t).QueryRow(`SELECT VERSION(), CONCAT_WS(' ', n, @@max_connections, @@character_set_server,
				@@innodb_flush_log_at_trx_commit, @@log_bin + 0, @@binlog_format) FROM kept`).Scan(&version, &got)
			if want := "7 77 utf8mb4 1 1 ROW"; err != nil || got != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
			if strings.Contains(version, "MariaDB") != (kind == devserver.MariaDB) {
				t.Errorf("asked for %s, got version %s", kind, version)
			}
		})
	}
}

func TestStopLeavesNothing(t *testing.T) {
	server := testdb.Own(t, devserver.Redis)
	if err := server.Restart(t.Context()); err != nil || !listens(server.Addr()) {
		t.Fatalf("not listening after a restart: %v", err)
	}
	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	if listens(server.Addr()) || exists(server.Dir()) {
		t.Error("the server or its files remain")
	}
	if server.Restart(t.Context()) == nil {
		t.Error("a stopped server was restarted")
	}
}

func TestFailedStartShowsTheLogAndLeavesNothing(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	_, err := devserver.Start(t.Context(), devserver.Redis, &devserver.Options{Args: []string{"--no-such-flag", "1"}})
	if err == nil || !strings.Contains(err.Error(), "no-such-flag") {
		t.Errorf("got %v, want the server's complaint", err)
	}
	if left, _ := os.ReadDir(tmp); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func listens(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
