package snowflake

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/idsourcetest"
)

// withFixed runs test on synctest's clock, moved on to 2030.
func withFixed(t *testing.T, options Options, test func(*testing.T, *Source)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)))
		source, err := NewFixed(1, &options)
		if err != nil {
			t.Fatal(err)
		}
		test(t, source)
	})
}

func reserve(t *testing.T, source *Source, name string, n int) []int64 {
	t.Helper()
	ids, err := source.Reserve(t.Context(), name, n)
	if err != nil {
		t.Fatal(err)
	}
	return ids
}

// A fixed worker stores nothing, so each instance of the suite gets a number of its own.
func TestFixedConforms(t *testing.T) {
	idsourcetest.Run(t, func(*testing.T) idsourcetest.Backend {
		worker := 0
		return idsourcetest.Backend{Open: func(t *testing.T) idsource.Source {
			worker++
			source, err := NewFixed(worker, nil)
			if err != nil {
				t.Fatal(err)
			}
			return source
		}}
	})
}

func TestThreeIDsASecondFillShardsEvenly(t *testing.T) {
	const perShard = 400
	for _, layout := range []Layout{Classic(), JavaScript()} {
		// Powers of two up to 64 are dealt round; others are within eight standard deviations.
		for shards, slack := range map[int64]int{2: 0, 16: 0, 64: 0, 10: 160, 100: 160} {
			withFixed(t, Options{Layout: layout}, func(t *testing.T, source *Source) {
				rows := make([]int, shards)
				for range shards * perShard {
					rows[reserve(t, source, "users", 1)[0]%shards]++
					reserve(t, source, "orders", 1) // in step with users, it must not take every other shard
					time.Sleep(time.Second / 3)
				}
				if slices.Min(rows) < perShard-slack || slices.Max(rows) > perShard+slack {
					t.Errorf("%d shards hold %v", shards, rows)
				}
			})
		}
	}
}

func TestFullTickWaitsForTheNext(t *testing.T) {
	withFixed(t, Options{Layout: JavaScript()}, func(t *testing.T, source *Source) {
		began := time.Now()
		ids := reserve(t, source, "users", 10*1024)
		last, _ := source.Decode(ids[len(ids)-1])
		if took := time.Since(began); took < 100*time.Millisecond || took > 110*time.Millisecond || !last.Time.Equal(time.Now()) {
			t.Errorf("ten ticks' worth took %s, and the last has the time %s", took, last.Time)
		}
	})
}

func TestFixedAscendsWhenTheClockStepsBack(t *testing.T) {
	var offset time.Duration
	withFixed(t, Options{Clock: func() time.Time { return time.Now().Add(offset) }}, func(t *testing.T, source *Source) {
		var ids []int64
		began := time.Now()
		for _, offset = range []time.Duration{0, -time.Second, time.Hour, -time.Hour, 0} {
			ids = append(ids, reserve(t, source, "users", 5000)...)
		}
		if total := len(ids); !slices.IsSorted(ids) || len(slices.Compact(ids)) != total || time.Since(began) > time.Second {
			t.Errorf("the IDs do not ascend, or they took %s", time.Since(began))
		}
	})
}

func TestTimeOutsideTheLayout(t *testing.T) {
	withFixed(t, Options{Layout: Layout{Epoch: time.Date(2031, time.January, 1, 0, 0, 0, 0, time.UTC)}}, func(t *testing.T, source *Source) {
		if _, err := source.Reserve(t.Context(), "users", 1); err == nil || !strings.Contains(err.Error(), "before the layout's epoch") {
			t.Errorf("before the epoch the error is %v", err)
		}
	})
	withFixed(t, Options{Layout: JavaScript()}, func(t *testing.T, source *Source) {
		time.Sleep(40 * 365 * 24 * time.Hour)
		if _, err := source.Reserve(t.Context(), "users", 1); !errors.Is(err, idsource.ErrExhausted) {
			t.Errorf("after the last tick the error is %v", err)
		}
	})
}
