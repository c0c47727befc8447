package service_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

const (
	soakProcesses, soakClients = 3, 4
	soakRounds                 = 6
	// calmLaps lets each connection meet nearly every shard.
	calmLaps = 60
)

// A soak is several services on one server, which they reach through a proxy.
type soak struct {
	server   *devserver.Server
	database *testdb.Database
	proxy    *toxiproxy.Proxy
	shardctl string
	services []service
	load     *load
}

func TestSoakService(t *testing.T) {
	if os.Getenv("GORMSHARD_SOAK") != "1" {
		t.Skip("make soak runs it")
	}
	program, shardctl := testdb.Build(t, "examples/service"), testdb.Build(t, "cmd/shardctl")
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			s := startSoak(t, kind, program, shardctl)
			var rounds []usage
			for round := range soakRounds {
				rounds = append(rounds, s.round(t, round))
				t.Logf("round %d: %v", round+1, rounds[round])
			}
			s.load.stop()
			wantFlat(t, "from the first half to the second", peak(rounds[:soakRounds/2]), peak(rounds[soakRounds/2:]))

			users, orders := map[string]row{}, map[string]row{}
			for _, c := range s.load.clients {
				maps.Copy(users, c.users)
				maps.Copy(orders, c.orders)
			}
			s.wantStored(t, "users", "name, id, id", users)
			s.wantStored(t, "orders", "item, id, user_id", orders)
			t.Logf("%d requests failed during the faults", s.load.failures.Load())
		})
	}
}

func startSoak(t *testing.T, kind devserver.Kind, program, shardctl string) *soak {
	s := &soak{server: testdb.Own(t, kind), shardctl: shardctl}
	s.database = testdb.NewOn(t, s.server)
	s.database.Direct.SetMaxIdleConns(0) // none to break at a restart
	s.proxy = toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "soak", "127.0.0.1:0", s.server.Addr())
	check(t, s.proxy.Start())
	t.Cleanup(s.proxy.Stop)

	log, err := os.Create(filepath.Join(t.TempDir(), "services.log"))
	check(t, err)
	t.Cleanup(func() {
		if text, err := os.ReadFile(log.Name()); log.Close() == nil && err == nil && t.Failed() {
			t.Logf("the end of the services' log:\n%s", text[max(0, len(text)-4096):])
		}
	})
	for range soakProcesses {
		s.services = append(s.services, startLogging(t, program, strings.Replace(s.database.DSN, s.server.Addr(), s.proxy.Listen, 1), log))
	}
	s.load = startLoad(t, s.services, soakClients)
	s.load.await(t, 10)
	return s
}

// round restarts the server, cuts connections and reshards, and returns what is in use afterwards.
func (s *soak) round(t *testing.T, round int) usage {
	failures := s.load.failures.Load()
	if round%2 == 0 {
		check(t, s.server.Kill())
	}
	check(t, s.server.Restart(t.Context()))
	s.load.await(t, 3)
	// Each connection breaks in the middle of a request, and then loses answers to requests that have run.
	s.poison(t, time.Second, fmt.Sprintf(`{"type": "limit_data", "stream": "upstream", "attributes": {"bytes": %d}}`, 3000+700*round))
	for range 5 {
		s.poison(t, 100*time.Millisecond, `{"type": "timeout", "stream": "downstream", "attributes": {"timeout": 50}}`)
	}
	if s.load.failures.Load() == failures {
		t.Error("the faults reached no request")
	}

	failures = s.load.failures.Load()
	for _, table := range []string{"users", "orders"} {
		s.run(t, "split", table, "--shards", []string{"12", "16"}[round%2])
		s.run(t, "cleanup", table)
	}
	// A broken connection frees what has leaked on it, so look for growth between faults too.
	s.load.await(t, calmLaps)
	before := s.usage(t)
	s.load.await(t, calmLaps)
	after := s.usage(t)
	wantFlat(t, "with no fault", before, after)
	if failed := s.load.failures.Load() - failures; failed > 0 {
		t.Fatalf("%d requests failed during or after a reshard", failed)
	}
	return after
}

// poison applies a toxic for a while, and waits for the clients to recover.
func (s *soak) poison(t *testing.T, duration time.Duration, toxic string) {
	t.Helper()
	_, err := s.proxy.Toxics.AddToxicJson(strings.NewReader(toxic))
	check(t, err)
	time.Sleep(duration)
	s.proxy.Toxics.ResetToxics(t.Context())
	s.load.await(t, 3)
}

func (s *soak) run(t *testing.T, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	if output, err := exec.CommandContext(ctx, s.shardctl, append(args, "--yes", "--dsn", s.database.DSN)...).CombinedOutput(); err != nil {
		t.Fatalf("shardctl %v: %v\n%s", args, err, output)
	}
}

// wantStored reads a table's last shards directly. A write whose answer was lost may be there, but only once.
func (s *soak) wantStored(t *testing.T, table, columns string, acknowledged map[string]row) {
	stored, ids := map[string]row{}, map[int64]bool{}
	for shard := range int64(16) {
		rows, err := s.database.Direct.Query(fmt.Sprintf("SELECT %s FROM %s_g%d_%02d", columns, table, soakRounds+1, shard))
		check(t, err)
		for rows.Next() {
			var text string
			var r row
			check(t, rows.Scan(&text, &r.id, &r.owner))
			if _, twice := stored[text]; twice || ids[r.id] || r.owner%16 != shard {
				t.Fatalf("%s: %s %+v in shard %d is doubled or misplaced", table, text, r, shard)
			}
			stored[text], ids[r.id] = r, true
		}
		check(t, rows.Err())
	}
	for text, want := range acknowledged {
		if stored[text] != want {
			t.Fatalf("%s: %s was acknowledged as %+v, and is stored as %+v", table, text, want, stored[text])
		}
	}
	t.Logf("%s: %d acknowledged and found, and %d more whose answer was lost", table, len(acknowledged), len(stored)-len(acknowledged))
}

// usage is the amount of each resource, summed over the services.
type usage map[string]int

func (s *soak) usage(t *testing.T) usage {
	u := usage{}
	for _, service := range s.services {
		m := service.scrape(t)
		u["goroutines"] += int(m["go_goroutines"])
		u["files"] += int(m["process_open_fds"])
		u["resident KiB"] += int(m["process_resident_memory_bytes"]) >> 10
		u["heap goal KiB"] += int(m["go_memstats_next_gc_bytes"]) >> 10 // follows the live heap, not the garbage
	}
	for resource, status := range map[string]string{"connections": "Threads_connected", "prepared": "Prepared_stmt_count"} {
		var n int
		check(t, s.database.Direct.QueryRow("SHOW GLOBAL STATUS LIKE '"+status+"'").Scan(&status, &n))
		u[resource] = n
	}
	return u
}

func peak(samples []usage) usage {
	highest := usage{}
	for _, sample := range samples {
		for resource, n := range sample {
			highest[resource] = max(highest[resource], n)
		}
	}
	return highest
}

// wantFlat allows a quarter more, and one for each client that may be in the middle of a request.
func wantFlat(t *testing.T, when string, before, after usage) {
	t.Helper()
	for _, resource := range slices.Sorted(maps.Keys(before)) {
		if after[resource] > before[resource]*5/4+soakProcesses*soakClients {
			t.Errorf("%s grew from %d to %d %s", resource, before[resource], after[resource], when)
		}
	}
}
