package split_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormshard/gormshard/internal/dev/devserver"
	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
	"github.com/gormshard/gormshard/shard/split"
)

type scenario struct {
	name         string
	from, to     int // 0 is the plain table
	twoServers   bool
	key          string
	unique, wide bool
	killInCI     []string
}

var scenarios = []scenario{
	{name: "one to 16", to: 16, killInCI: []string{"create", "fence"}},
	{name: "16 to 32 over two servers", from: 16, to: 32, twoServers: true, killInCI: []string{"drain"}},
	{name: "by another column", to: 4, key: "owner", killInCI: []string{"intent", "flip"}},
	{name: "unique email", to: 4, unique: true, killInCI: []string{"copy"}},
	{name: "every type", to: 2, twoServers: true, wide: true, killInCI: []string{"compare"}},
	{name: "two servers back to one table", from: 4, to: 1, twoServers: true, unique: true, killInCI: []string{"fence"}},
}

var steps = []string{"create", "copy", "compare", "cutover", "intent", "fence", "drain", "flip"}

// random stands for a kill at no step in particular.
const random = "random"

type tally struct{ runs, kills, writes atomic.Int64 }

func TestNoWriteIsLostThroughKills(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			each(t, func(t *testing.T, d *testdb.Database) { s.play(t, d, testdb.New(t, d.Kind), s.killInCI, &tally{}) })
		})
	}
}

func TestSoakKills(t *testing.T) {
	if os.Getenv("GORMSHARD_SOAK") != "1" {
		t.Skip("make soak runs it")
	}
	const runs = 50
	var total tally
	kinds := testdb.Kinds()
	t.Cleanup(func() {
		t.Logf("%d runs, %d kills, %d acknowledged writes", total.runs.Load(), total.kills.Load(), total.writes.Load())
	})
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			second := testdb.Own(t, kind)
			for i := range runs / len(kinds) {
				s, step := scenarios[i%len(scenarios)], steps[(i+i/len(scenarios))%len(steps)]
				kills := []string{step, random, steps[rand.IntN(len(steps))]}
				if step == "flip" {
					kills = []string{random, step}
				}
				t.Run(fmt.Sprint(s.name, kills), func(t *testing.T) { s.play(t, testdb.New(t, kind), testdb.NewOn(t, second), kills, &total) })
			}
		})
	}
}

func (s scenario) play(t *testing.T, d, other *testdb.Database, kills []string, total *tally) {
	s.prepare(t, d)
	task, holders := child{DSN: d.DSN, Shards: s.to, Key: s.key}, []*sql.DB{d.Direct}
	var servers map[string]*sql.DB
	var before []string
	if s.twoServers {
		task.Servers, servers = map[string]string{"eu": other.DSN}, map[string]*sql.DB{"eu": other.Open(t)}
		if task.On = []string{"main", "eu"}; s.to == 1 {
			before, task.On = task.On, []string{"main"}
		} else {
			holders = append(holders, other.Direct)
		}
	}
	admin := open(t, d, task.Servers)
	if s.from > 0 {
		splitItems(t, admin, split.Options{Shards: s.from, On: before})
	}
	db := application(t, d, servers, shard.Table{Model: &Item{}, Shards: s.to, Key: s.key})
	writers := startLoad(t, db, s.wide)
	for i, step := range kills {
		if killed := task.run(t, step); killed {
			total.kills.Add(1)
		} else if i == 0 && step != random {
			t.Fatalf("the split never reached the step %s", step)
		}
	}
	task.run(t, "")
	writers.goOn(t)
	wantSound(t, admin, "items")
	writers.stop()
	writers.check(t, holders, s.to, s.key != "")
	if taken := writers.writers[0].rows[0]; s.unique {
		wantError(t, db.Create(&Item{Email: strings.ToUpper(taken.Email)}).Error, "1062")
	}
	total.runs.Add(1)
	total.writes.Add(writers.writes.Load())
}

func (s scenario) prepare(t *testing.T, d *testdb.Database) {
	var more []string
	if s.wide {
		more, _ = wideColumns()
	}
	if s.unique {
		more = append(more, "UNIQUE KEY by_email (email)")
	}
	if seed(t, d, 1500, more...); !s.wide {
		return
	}
	run(t, d.Direct, "CREATE TABLE variants LIKE items", "INSERT INTO variants (id, owner, email, version, variant) SELECT id, 0, '', 0, 0 FROM items WHERE id <= 4")
	for variant := 1; variant <= 3; variant++ {
		change := fmt.Sprintf(" SET %s WHERE id %% 4 = %d", assignVariant(variant), variant)
		run(t, d.Direct, "UPDATE items"+change, "UPDATE variants"+change)
	}
}

// run reports whether the child was killed, rather than done.
func (c child) run(t *testing.T, killAt string) bool {
	t.Helper()
	ctx := t.Context()
	if c.KillAt = killAt; killAt == random {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 20*time.Millisecond+rand.N(1500*time.Millisecond))
		defer cancel()
	}
	task, err := json.Marshal(c)
	must(t, err)
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+string(task), "GORACE=atexit_sleep_ms=0")
	output, err := cmd.CombinedOutput()
	// A difference would have been mended, but the copy must not make any.
	if len(output) > 0 || cmd.ProcessState == nil || cmd.ProcessState.ExitCode() > 0 {
		t.Fatalf("the split (to be killed at %q): %v\n%s", killAt, err, output)
	}
	return !cmd.ProcessState.Exited()
}

func wantSound(t *testing.T, admin *split.Admin, table string) {
	t.Helper()
	verdict, err := admin.Verify(t.Context(), table, split.Options{})
	if must(t, err); len(verdict.Problems) > 0 || verdict.Rows == 0 {
		t.Fatalf("verify: %+v", verdict)
	}
}

func TestAbortPutsTheTableBackWhileANewServerIsDown(t *testing.T) {
	t.Parallel()
	each(t, func(t *testing.T, d *testdb.Database) {
		seed(t, d, 50)
		other := testdb.New(t, d.Kind)
		servers := map[string]string{"eu": other.DSN}
		child{DSN: d.DSN, Shards: 2, Servers: servers, On: []string{"main", "eu"}}.run(t, "fence")

		_, err := open(t, d, nil).Abort(t.Context(), "items") // as while the new server is down
		wantError(t, err, "in service", "--server eu")
		run(t, d.Direct, "INSERT INTO items (owner, email, version, variant) VALUES (0, '', 0, 0)")
		if aborted, err := open(t, d, servers).Abort(t.Context(), "items"); err != nil || !aborted {
			t.Fatal(aborted, err)
		}
		wantTables(t, other.Direct, "")
		wantTables(t, d.Direct, "items")
		wantValue(t, d.Direct, "SELECT COUNT(*) FROM items", "51")
	})
}

func TestOfflineNeedsNoBinlog(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, kind devserver.Kind) {
		d := testdb.NewOn(t, testdb.Own(t, kind, "--skip-log-bin"))
		seed(t, d, 1500, "UNIQUE KEY (email)")
		admin := open(t, d, nil)
		_, err := admin.Split(t.Context(), "items", split.Options{Shards: 4})
		wantError(t, err, "binlog", "--offline")

		writers := startLoad(t, application(t, d, nil, shard.Table{Model: &Item{}, Shards: 4}), false)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		_, err = admin.Split(ctx, "items", split.Options{Shards: 4, Offline: true, Progress: at("compare", stop)})
		wantError(t, err, "canceled")
		writers.goOn(t) // the fence is down, and the copy goes stale

		task := child{DSN: d.DSN, Shards: 4, Offline: true}
		task.run(t, "copy")
		task.run(t, "")
		writers.goOn(t)
		writers.stop()
		writers.check(t, []*sql.DB{d.Direct}, 4, false)
		wantSound(t, admin, "items")
	})
}
