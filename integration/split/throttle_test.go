package split_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard/split"
)

func TestRateLimitsTheCopy(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 60)
		admin, began := open(t, d, nil), time.Now()
		splitItems(t, admin, split.Options{Shards: 2, RowsPerSecond: 20})
		if took := time.Since(began); took < 3*time.Second {
			t.Errorf("60 rows at 20 a second took only %s", took)
		}
		wantSameRows(t, d, "id")
	})
}

func TestLoadPausesTheCopy(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 10)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		// The idle binlog reader and the probe itself are two.
		_, err := open(t, d, nil).Split(ctx, "items", split.Options{Shards: 2, MaxRunning: 1, Progress: at("throttle", stop)})
		wantError(t, err, "canceled")
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM "+bothShards, "0")
	})
}

func TestReplicaLagPausesTheCopy(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, kind devserver.Kind) {
		primary, replica := testdb.Own(t, kind), testdb.Own(t, kind)
		d, follower := testdb.NewOn(t, primary), testdb.NewOn(t, replica)
		seed(t, d, 10)
		admin, options := open(t, d, nil), split.Options{Shards: 2, Replicas: []string{replica.DSN("")}, MaxLag: time.Second}
		_, err := admin.Split(t.Context(), "items", options)
		wantError(t, err, "not a replica")

		host, port, err := net.SplitHostPort(primary.Addr())
		must(t, err)
		change := "CHANGE MASTER TO MASTER_HOST = '" + host + "', MASTER_PORT = " + port + ", MASTER_USER = 'root', MASTER_DELAY = 3600"
		if kind == devserver.MySQL {
			change = strings.NewReplacer("CHANGE MASTER", "CHANGE REPLICATION SOURCE", "MASTER", "SOURCE").Replace(change)
		}
		run(t, follower.Direct, change, "START REPLICA")
		began := time.Now()
		for paused := ""; !strings.Contains(paused, "behind"); time.Sleep(200 * time.Millisecond) {
			ctx, stop := context.WithCancel(t.Context())
			options.Progress = func(p split.Progress) {
				if p.Step == "throttle" || p.Step == "cutover" {
					paused += p.Note
					stop()
				}
			}
			_, err = admin.Split(ctx, "items", options)
			if stop(); err == nil || time.Since(began) > time.Minute {
				t.Fatalf("it did not wait for the replica: %v", err)
			}
		}
		wantTables(t, d.Direct, "items items_0 items_1")
	})
}
