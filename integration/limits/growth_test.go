package limits_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

type cost struct {
	time  time.Duration
	bytes uint64 // allocated
}

func measure(work func()) cost {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	work()
	spent := time.Since(began)
	runtime.ReadMemStats(&after)
	return cost{spent, after.TotalAlloc - before.TotalAlloc}
}

var workloads = []struct {
	name string
	size int
	run  func(t *testing.T, d *testdb.Database, db *gorm.DB, n int) cost
}{
	{"IN list", 100_000, func(t *testing.T, _ *testdb.Database, db *gorm.DB, n int) cost {
		ids := make([]int, n)
		for i := range ids {
			ids[i] = i + 1
		}
		var found int64
		spent := measure(func() { must(t, db.Model(&User{}).Where("id IN ? AND age < 5", ids).Count(&found).Error) })
		if found != 100 {
			t.Fatalf("found %d users, want 100", found)
		}
		return spent
	}},
	{"batch", 50_000, func(t *testing.T, d *testdb.Database, db *gorm.DB, n int) cost {
		users := make([]User, n)
		for i := range users {
			users[i] = User{Email: fmt.Sprint("new", i), Age: 77}
		}
		spent := measure(func() { must(t, db.Create(&users).Error) })
		if got := stored(t, d, "age = 77"); got != n || stored(t, d, fmt.Sprintf("id = %d AND email = 'new%d'", users[n-1].ID, n-1)) != 1 {
			t.Fatalf("%d of %d rows are stored, or the last has another ID", got, n)
		}
		must(t, db.Delete(&User{}, "age = 77").Error)
		return spent
	}},
}

// growth compares each workload with a tenth of it, by the least cost of some rounds.
func growth(t *testing.T, scale, rounds int) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := open(t, d, shard.Config{})
		fill(t, d, 100)
		for _, w := range workloads {
			sizes := [2]int{w.size / scale / 10, w.size / scale}
			var least [2]cost
			for round := range rounds {
				for i, n := range sizes {
					// Another length is another text, so no plan is used twice.
					if c := w.run(t, d, db, n+round); round == 0 {
						least[i] = c
					} else {
						least[i] = cost{min(c.time, least[i].time), min(c.bytes, least[i].bytes)}
					}
				}
			}
			memory := float64(least[1].bytes) / float64(least[0].bytes)
			t.Logf("%s of %d: %v and %d MiB, which is %.1f and %.1f times those of %d", w.name, sizes[1],
				least[1].time.Round(time.Millisecond), least[1].bytes>>20, least[1].time.Seconds()/least[0].time.Seconds(), memory, sizes[0])
			if memory > 20 {
				t.Errorf("%s: ten times the size allocates %.1f times as much", w.name, memory)
			}
		}
	})
}

func TestMemoryGrowsLinearly(t *testing.T) { growth(t, 10, 1) }

func TestSoakGrowth(t *testing.T) {
	soak(t)
	growth(t, 1, 5)
}

func TestDistinctTextsDoNotGrowMemory(t *testing.T) {
	const pastTheCaches = 5000
	d := testdb.New(t, testdb.Kinds()[0])
	db := open(t, d, shard.Config{})
	texts := 0
	liveAfter := func(n int) (heap int64, prepared int) {
		for range n {
			texts++
			must(t, db.Exec(fmt.Sprintf("SELECT age + %d FROM users WHERE id = ?", texts), texts).Error)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the sync.Pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc), counters(t, db, "Com_stmt_prepare") - counters(t, db, "Com_stmt_close")
	}
	empty, _ := liveAfter(0)
	full, prepared := liveAfter(pastTheCaches)
	later, preparedLater := liveAfter(2 * pastTheCaches)
	t.Logf("the caches hold %d KiB and %d prepared statements; %d more texts add %d KiB", (full-empty)>>10, prepared, 2*pastTheCaches, (later-full)>>10)
	if later-full > (full-empty)/10 || preparedLater > prepared {
		t.Errorf("the heap grew from %d to %d bytes, and the prepared statements from %d to %d", full, later, prepared, preparedLater)
	}
}
