package service_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// metrics holds the value of each series, by its name and labels as /metrics writes them.
type metrics map[string]float64

func (s service) scrape(t *testing.T) metrics {
	t.Helper()
	resp, err := http.Get("http://" + s.addr + "/metrics")
	check(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("GET /metrics: %s", resp.Status)
	}
	m, lines := metrics{}, bufio.NewScanner(resp.Body)
	for lines.Scan() {
		if line := lines.Text(); !strings.HasPrefix(line, "#") {
			at := strings.LastIndex(line, " ")
			m[line[:at]], err = strconv.ParseFloat(line[at+1:], 64)
			check(t, err)
		}
	}
	check(t, lines.Err())
	return m
}

func testMetrics(t *testing.T, s service) {
	before := s.scrape(t)
	for range 3 {
		s.call(t, 200, fmt.Sprint("GET /users/", s.call(t, 201, "POST /users", `{"name": "ada"}`).ID), "")
	}
	after := s.scrape(t)
	for _, series := range []string{
		`gormshard_call_duration_seconds_count{db_collection_name="users",db_operation_name="INSERT"}`,
		`gormshard_call_duration_seconds_count{db_collection_name="users",db_operation_name="SELECT"}`,
		`gormshard_statement_duration_seconds_count{db_collection_name="users",db_operation_name="INSERT",gormshard_server="main"}`,
		`gormshard_call_shards_sum{db_collection_name="users",db_operation_name="SELECT"}`,
	} {
		if rise := after[series] - before[series]; rise != 3 {
			t.Errorf("%s rose by %v, want 3", series, rise)
		}
	}
	for _, series := range []string{`gormshard_id_remaining{db_collection_name="users"}`, "go_goroutines", "process_open_fds"} {
		if after[series] <= 0 {
			t.Errorf("%s is %v", series, after[series])
		}
	}
}

func testHealth(t *testing.T, program string) {
	server := testdb.Own(t, testdb.Kinds()[0])
	s := start(t, program, testdb.NewOn(t, server).DSN)
	if got := s.call(t, 200, "GET /healthz", "").Status; got != "ok" {
		t.Errorf("the status is %q", got)
	}

	check(t, server.Signal(syscall.SIGSTOP))
	s.call(t, 503, "GET /healthz", "")
	check(t, server.Kill())
	if got := s.call(t, 503, "GET /healthz", "").Error; strings.Contains(got, server.Addr()) {
		t.Errorf("the reply gives the server's address away: %s", got)
	}
	if s.scrape(t)["go_goroutines"] == 0 {
		t.Error("there are no metrics while the server is down")
	}

	check(t, server.Restart(t.Context()))
	s.call(t, 200, "GET /healthz", "")
}
