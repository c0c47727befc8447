package service_test

import (
	"bufio"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestService(t *testing.T) {
	program := testdb.Build(t, "examples/service")
	test := func(t *testing.T, d database) {
		s := start(t, program, d.dsn)
		t.Run("stores rows in their shards", func(t *testing.T) { testStoresRows(t, s, d) })
		t.Run("names the fault in a bad request", func(t *testing.T) { testBadRequests(t, s) })
		t.Run("serves metrics", func(t *testing.T) { testMetrics(t, s) })
		t.Run("finishes a request at shutdown", func(t *testing.T) { testShutdown(t, s, d) })
		t.Run("carries on after a restart", func(t *testing.T) {
			s := start(t, program, d.dsn)
			user := s.call(t, 201, "POST /users", `{"name": "newest"}`)
			if all := s.call(t, 200, "GET /users", "").Items; len(all) < 2 || all[len(all)-1].ID != user.ID {
				t.Errorf("user %d is not after the old ones: %v", user.ID, all)
			}
		})
	}
	eachDatabase(t, 16, test)
	t.Run("is healthy only while its server answers", func(t *testing.T) { testHealth(t, program) })
	t.Run("keeps a bad DSN's password to itself", func(t *testing.T) {
		output, err := exec.CommandContext(t.Context(), program, "-dsn", "root:secret/shop").CombinedOutput()
		if err == nil || strings.Contains(string(output), "secret") || !strings.Contains(string(output), "-dsn") {
			t.Errorf("got %v: %s", err, output)
		}
	})
}

func testStoresRows(t *testing.T, s service, d database) {
	name := strings.Repeat("😀", 100)
	var userIDs []int64
	for range 20 {
		user := s.call(t, 201, "POST /users", `{"name": "`+name+`"}`)
		userIDs = append(userIDs, user.ID)
		wantRow(t, d, "users", user.ID, fmt.Sprint("id = ", user.ID))
		if got := s.call(t, 200, fmt.Sprint("GET /users/", user.ID), ""); got.Name != name {
			t.Errorf("user %d is named %q", user.ID, got.Name)
		}

		path := fmt.Sprintf("/users/%d/orders", user.ID)
		var newestFirst []int64
		for range 3 {
			order := s.call(t, 201, "POST "+path, `{"item": "tea", "cents": 250}`)
			newestFirst = slices.Insert(newestFirst, 0, order.ID)
			wantRow(t, d, "orders", user.ID, fmt.Sprintf("id = %d AND user_id = %d", order.ID, user.ID))
			if got := s.call(t, 200, fmt.Sprint("GET /orders/", order.ID), ""); got.UserID != user.ID || got.Item != "tea" {
				t.Errorf("order %d is %+v", order.ID, got)
			}
		}
		wantList(t, s, path, newestFirst)
	}
	wantList(t, s, "/users", userIDs)
}

func testBadRequests(t *testing.T, s service) {
	orders := fmt.Sprintf("POST /users/%d/orders", s.call(t, 201, "POST /users", `{"name": "ada"}`).ID)
	for _, test := range []struct {
		status               int
		request, body, cause string
	}{
		{400, "POST /users", ``, "malformed JSON"},
		{400, "POST /users", `{"name": `, "malformed JSON"},
		{400, "POST /users", `{"name": "a"} {}`, "malformed JSON"},
		{400, "POST /users", `["a"]`, "must be a JSON object"},
		{400, "POST /users", "{\"name\": \"\xff\"}", "not UTF-8"},
		{400, "POST /users", `{"name": 7}`, "name must be of type string"},
		{400, "POST /users", `{"name": "a", "id": 7}`, `unknown field "id"`},
		{413, "POST /users", `{"name": "` + strings.Repeat("a", 20000) + `"}`, "over 16384 bytes"},
		{422, "POST /users", `null`, "name is required"},
		{422, "POST /users", `{"name": " "}`, "name is required"},
		{422, "POST /users", `{"name": "` + strings.Repeat("é", 101) + `"}`, "name has 101 characters"},
		{400, "GET /users/abc", "", `user ID "abc" is not a positive integer`},
		{400, "GET /users/0", "", "not a positive integer"},
		{400, "GET /orders/-1", "", `order ID "-1" is not a positive integer`},
		{400, "GET /users/9223372036854775808", "", "does not fit"},
		{404, "GET /users/9223372036854775807", "", "no user 9223372036854775807"},
		{404, "GET /orders/9223372036854775807", "", "no order 9223372036854775807"},
		{404, "GET /users/999999/orders", "", "no user 999999"},
		{404, "POST /users/999999/orders", `{"item": "tea", "cents": 1}`, "no user 999999"},
		{422, orders, `{"cents": 1}`, "item is required"},
		{422, orders, `{"item": "tea", "cents": -1}`, "cents must be above 0"},
		{400, orders, `{"item": "tea", "cents": 1e99}`, "cents must be of type int64"},
		{400, "GET /users?limit=0", "", "limit must be"},
		{400, "GET /users?limit=101", "", "limit must be"},
		{400, "GET /users?cursor=nonsense", "", "cursor is not"},
		{400, "GET /users?cursor=%zz", "", "malformed query string"},
	} {
		if got := s.call(t, test.status, test.request, test.body).Error; !strings.Contains(got, test.cause) {
			t.Errorf("%s %.40s: got %q, want %q", test.request, test.body, got, test.cause)
		}
	}
}

func testShutdown(t *testing.T, s service, d database) {
	conn, err := net.Dial("tcp", s.addr)
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	replies := bufio.NewReader(conn)
	wantStatus := func(want int) {
		t.Helper()
		resp, err := http.ReadResponse(replies, nil)
		check(t, err)
		defer resp.Body.Close()
		if resp.StatusCode != want {
			t.Fatalf("got status %d, want %d", resp.StatusCode, want)
		}
	}

	const body = `{"name": "late"}`
	fmt.Fprintf(conn, "POST /users HTTP/1.1\r\nHost: %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", s.addr, len(body))
	wantStatus(100) // the handler is waiting for the body
	check(t, s.Process.Signal(syscall.SIGTERM))
	for {
		probe, err := net.Dial("tcp", s.addr)
		if err != nil {
			break // the shutdown has begun
		}
		check(t, probe.Close())
		time.Sleep(10 * time.Millisecond)
	}
	fmt.Fprint(conn, body)
	wantStatus(201)
	check(t, s.Wait())

	all := start(t, s.Path, d.dsn).call(t, 200, "GET /users?limit=100", "").Items
	wantRow(t, d, "users", all[len(all)-1].ID, "name = 'late'")
}

// A database is one on MySQL or MariaDB, or a keyspace of Vitess's.
type database struct {
	dsn string
	// shardOf returns a pool that bypasses the plugin and Vitess, and the table there that has a key's rows.
	shardOf func(table string, key int64) (*sql.DB, string)
}

func eachDatabase(t *testing.T, shards int64, test func(*testing.T, database)) {
	t.Helper()
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		test(t, database{d.DSN, func(table string, key int64) (*sql.DB, string) {
			return d.Direct, fmt.Sprintf("%s_%0*d", table, len(fmt.Sprint(shards-1)), key%shards)
		}})
	})
	t.Run("vitess", func(t *testing.T) {
		k := testdb.Vitess(t, 2)
		test(t, database{k.Database.DSN, func(table string, key int64) (*sql.DB, string) { return k.Shards[key%2], table }})
	})
}

func wantRow(t *testing.T, d database, table string, key int64, condition string) {
	t.Helper()
	direct, physical := d.shardOf(table, key)
	var n int
	if err := direct.QueryRow("SELECT COUNT(*) FROM " + physical + " WHERE " + condition).Scan(&n); err != nil || n != 1 {
		t.Errorf("%s WHERE %s: got %d rows, %v", physical, condition, n, err)
	}
}

func wantList(t *testing.T, s service, path string, want []int64) {
	t.Helper()
	var got []int64
	for cursor := ""; len(got) <= len(want); {
		page := s.call(t, 200, "GET "+path+"?limit=2&cursor="+cursor, "")
		for _, item := range page.Items {
			got = append(got, item.ID)
		}
		if cursor = page.Next; cursor == "" {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", path, got, want)
	}
}
