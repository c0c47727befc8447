package ids_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gormshard/gormshard/idsource/snowflake"
	"github.com/gormshard/gormshard/internal/dev/testdb"
)

// A steppedClock is the real one plus an offset that a test sets.
type steppedClock struct{ offset atomic.Int64 }

func (c *steppedClock) now() time.Time       { return time.Now().Add(time.Duration(c.offset.Load())) }
func (c *steppedClock) step(d time.Duration) { c.offset.Add(int64(d)) }

// serverClock is a DSN parameter that sets MySQL's clock for the session.
func serverClock(offset time.Duration) string {
	return fmt.Sprintf("&timestamp=%.3f", float64(time.Now().Add(offset).UnixMilli())/1000)
}

func openSnowflake(t *testing.T, dsn string, options snowflake.Options) *snowflake.Source {
	in := site{}.instance(t)
	return own(in, must(snowflake.New(in.db(dsn), &options)))
}

func nextParts(t *testing.T, source *snowflake.Source) snowflake.Parts {
	t.Helper()
	return must(source.Decode(reserve(t, source, 1)[0]))
}

func TestSnowflakeDecodesToItsOrigin(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		layout := snowflake.Layout{Epoch: time.Date(2020, 2, 2, 0, 0, 0, 0, time.UTC), TimeBits: 42, DatacenterBits: 3, WorkerBits: 7, SequenceBits: 11}
		source := openSnowflake(t, d.DSN+"&time_zone=%27%2B08:00%27", snowflake.Options{Layout: layout, Datacenter: 5, Workers: []int{100}})
		before := time.Now()
		parts := nextParts(t, source)
		if parts.Datacenter != 5 || parts.Worker != 100 || parts.Time.Before(before.Add(-time.Second)) || parts.Time.After(time.Now().Add(time.Second)) {
			t.Errorf("an ID from %s decodes to %+v", before, parts)
		}
	})
}

func TestSnowflakeProcessesLeaseDifferentWorkers(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		var workers ledger
		together(t, 16, func(int) error {
			source := openSnowflake(t, d.DSN, snowflake.Options{Layout: snowflake.Layout{TimeBits: 41, WorkerBits: 4, SequenceBits: 12}})
			ids, err := source.Reserve(t.Context(), users, 1)
			if err == nil {
				workers.record(int64(must(source.Decode(ids[0])).Worker) + 1)
			}
			return err
		})
		workers.expectNoRepeat(t, "worker numbers")
	})
}

func TestSnowflakeRestartsWithClocksSetBack(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		var last int64
		for run, back := range []time.Duration{0, time.Second, 1500 * time.Millisecond, 0, 20 * time.Second} {
			var clock steppedClock
			clock.step(-back)
			source := openSnowflake(t, d.DSN+serverClock(-back), snowflake.Options{Workers: []int{7}, Clock: clock.now})
			ids := reserve(t, source, 20_000)
			expectAbove(t, ids, last)
			last = ids[len(ids)-1]
			if run%2 == 0 { // the others are left as a crash would leave them
				check(t, source.Close())
			}
		}
	})
}

func TestSnowflakeAscendsThroughClockSteps(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		var clock steppedClock
		source := openSnowflake(t, d.DSN, snowflake.Options{Clock: clock.now})
		worker, last := nextParts(t, source).Worker, int64(0)
		for _, step := range []time.Duration{0, -time.Second, 15 * time.Second, 15 * time.Second, -time.Hour, time.Hour} {
			clock.step(step)
			ids := reserve(t, source, 10_000)
			expectAbove(t, ids, last)
			last = ids[len(ids)-1]
		}
		if parts := nextParts(t, source); parts.Worker != worker {
			t.Errorf("renewals moved it from worker %d to %d", worker, parts.Worker)
		}

		clock.step(24 * time.Hour)
		expectError(t, errorOf(source.Reserve(t.Context(), users, 1)), "clocks of this machine and MySQL differ")
		clock.step(-24 * time.Hour)
		if parts := nextParts(t, source); time.Until(parts.Time) > time.Minute {
			t.Errorf("the wild clock left IDs at %s", parts.Time)
		}
		wildServer := openSnowflake(t, d.DSN+serverClock(time.Hour), snowflake.Options{})
		expectError(t, errorOf(wildServer.Reserve(t.Context(), users, 1)), "clocks of this machine and MySQL differ")
	})
}

// The sleeper's clock stands still, as in a suspended machine, while another
// process takes over its worker number.
func TestSnowflakeWakesFromAPauseInsideItsOwnRange(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		paused := time.Now()
		sleeper := openSnowflake(t, d.DSN, snowflake.Options{Workers: []int{1}, Clock: func() time.Time { return paused }})
		reserve(t, sleeper, 1)
		successor := openSnowflake(t, d.DSN, snowflake.Options{Workers: []int{1}})
		taken := reserve(t, successor, 10_000)
		expectAbove(t, taken, slices.Max(reserve(t, sleeper, 10_000)))
		paused = paused.Add(11 * time.Second)
		expectAbove(t, reserve(t, sleeper, 10_000), slices.Max(reserve(t, successor, 10_000)))
	})
}

func TestSnowflakeWorkersRunOutAndComeBack(t *testing.T) {
	d := testdb.New(t, anyKind())
	open := func() *snowflake.Source { return openSnowflake(t, d.DSN, snowflake.Options{Workers: []int{0}}) }
	for range 10 {
		source := open()
		if parts := nextParts(t, source); time.Until(parts.Time) > 5*time.Second {
			t.Fatalf("after clean restarts, IDs are at %s", parts.Time)
		}
		check(t, source.Close())
	}
	var err error
	for range 12 {
		_, err = open().Reserve(t.Context(), users, 1)
	}
	expectError(t, err, "every worker number is leased")
}

func TestSnowflakeAdvancePastTheFuture(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		source := openSnowflake(t, d.DSN, snowflake.Options{})
		now := reserve(t, source, 1)[0]
		const second = 1000 << 22
		expectError(t, source.AdvancePast(t.Context(), users, now+3600*second), "still to come")
		check(t, source.AdvancePast(t.Context(), users, now+30*second))
		expectAbove(t, reserve(t, source, 1), now+30*second)
		expectAbove(t, reserve(t, openSnowflake(t, d.DSN, snowflake.Options{Datacenter: 2}), 1), now+30*second)

		execute(t, d.Direct, "DROP TABLE snowflake_leases")
		restarted := openSnowflake(t, d.DSN, snowflake.Options{})
		expectAbove(t, must(restarted.Reserve(withRowsUpTo(t, now+40*second), users, 1)), now+40*second)
	})
}

func TestIDsSurviveJSONNumbers(t *testing.T) {
	eachRecipe(t, []recipe{counter.buffered(), smallSnowflake}, func(t *testing.T, r recipe, d *testdb.Database) {
		ids := reserve(t, r.open(t, site{DSN: d.DSN}), 100)
		var asJavaScript []float64
		check(t, json.Unmarshal(must(json.Marshal(ids)), &asJavaScript))
		var back []int64
		check(t, json.Unmarshal(must(json.Marshal(asJavaScript)), &back))
		expectIDs(t, back, ids...)
	})
}
