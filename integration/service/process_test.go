package service_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/integration/internal/require"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// A service is the example, running as a process of its own.
type service struct {
	*exec.Cmd
	addr string
}

func start(t *testing.T, program, dsn string) service {
	t.Helper()
	return startLogging(t, program, dsn, os.Stderr)
}

func startLogging(t *testing.T, program, dsn string, log *os.File) service {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, "-addr", "127.0.0.1:0", "-dsn", dsn)
	cmd.Stderr = log
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it, unless the test stopped it
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	return service{cmd, strings.TrimPrefix(strings.TrimSpace(line), "Listening on http://")}
}

// A reply has the fields of every response.
type reply struct {
	ID     int64
	UserID int64 `json:"user_id"`
	Name   string
	Item   string
	Items  []reply
	Next   string
	Status string
	Error  string
}

// call sends a request such as "GET /users", and checks the status.
func (s service) call(t *testing.T, wantStatus int, request, body string) (r reply) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+s.addr+path, strings.NewReader(body))
	check(t, err)
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(t, err)
	if resp.StatusCode != wantStatus || json.Unmarshal(text, &r) != nil {
		t.Errorf("%s %.40s: got %d %s, want %d and JSON", request, body, resp.StatusCode, text, wantStatus)
	}
	return r
}

var check = require.NoError
