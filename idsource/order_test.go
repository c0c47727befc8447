package idsource_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gormshard/gormshard/idsource"
)

// withTwo gives a test the Buffers of two processes that share a source.
func withTwo(t *testing.T, source idsource.Source, options *idsource.BufferOptions, test func(t *testing.T, a, b *idsource.Buffer)) {
	withBuffer(t, source, options, func(t *testing.T, a *idsource.Buffer) {
		b := idsource.NewBuffer(source, options)
		defer b.Close()
		test(t, a, b)
	})
}

func TestQuietProcessesGetAscendingIDsAndWasteOnlyTheirFirstBlocks(t *testing.T) {
	for _, minBlock := range []int{17, 100_000} {
		for _, pause := range []time.Duration{100 * time.Millisecond, time.Hour} {
			withTwo(t, &remote{delay: time.Millisecond}, &idsource.BufferOptions{MinBlock: minBlock}, func(t *testing.T, a, b *idsource.Buffer) {
				var ids []int64
				for _, buffer := range slices.Repeat([]*idsource.Buffer{a, b}, 50) {
					ids = append(ids, next(t, buffer))
					time.Sleep(pause)
				}
				if !slices.IsSorted(ids) || ids[99] != int64(100+2*(minBlock-1)) {
					t.Errorf("with MinBlock %d and pauses of %s they got %v", minBlock, pause, ids)
				}
			})
		}
	}
}

func TestProcessThatIsAloneLeavesNoGap(t *testing.T) {
	withBuffer(t, &remote{delay: time.Millisecond}, nil, func(t *testing.T, buffer *idsource.Buffer) {
		var last int64
		for _, burst := range []int{1, 1, 5000, 1, 3, 200, 1} {
			for range burst {
				if last++; next(t, buffer) != last {
					t.Fatalf("it skipped %d", last)
				}
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestIDsFollowTimeWhateverThePaceOfEachProcess(t *testing.T) {
	type issue struct {
		id int64
		at time.Time
	}
	synctest.Test(t, func(t *testing.T) {
		source := &remote{delay: 2 * time.Millisecond}
		issued := make([][]issue, 4)
		var processes sync.WaitGroup
		for i := range issued {
			processes.Go(func() {
				buffer := idsource.NewBuffer(source, nil)
				defer buffer.Close()
				random := rand.New(rand.NewPCG(1, uint64(i)))
				for range 40 {
					pause := time.Millisecond << random.IntN(12)
					batch := []int{1, 1, 1, 30}[random.IntN(4)]
					for end := time.Now().Add(time.Duration(random.IntN(3000)) * time.Millisecond); time.Now().Before(end); time.Sleep(pause) {
						ids, err := buffer.Reserve(t.Context(), users, batch)
						if err != nil {
							t.Error(err)
						}
						for _, id := range ids {
							issued[i] = append(issued[i], issue{id, time.Now()})
						}
					}
				}
			})
		}
		processes.Wait()
		byID := func(a, b issue) int { return cmp.Compare(a.id, b.id) }
		if slices.ContainsFunc(issued, func(own []issue) bool { return !slices.IsSortedFunc(own, byID) }) {
			t.Error("the IDs of one process do not ascend")
		}
		all := slices.SortedFunc(slices.Values(slices.Concat(issued...)), byID)
		var latest issue
		for i, one := range all {
			if late := latest.at.Sub(one.at); late > time.Second+2*source.delay || i > 0 && all[i-1].id == one.id {
				t.Fatalf("%d was issued twice, or %s before %d", one.id, late, latest.id)
			}
			if one.at.After(latest.at) {
				latest = one
			}
		}
		if highest := all[len(all)-1].id; highest > int64(len(all))*3/2 {
			t.Errorf("%d IDs used up %d numbers", len(all), highest)
		}
	})
}

func TestBusyProcessesNeitherWaitNorWaste(t *testing.T) {
	source := &remote{delay: 5 * time.Millisecond}
	withTwo(t, source, nil, func(t *testing.T, a, b *idsource.Buffer) {
		run := func() (last int64) {
			for range 10_000 {
				last = max(next(t, a), next(t, b))
				time.Sleep(time.Millisecond)
			}
			return last
		}
		warm := run()
		source.fetches()
		began := time.Now()
		used := run() - warm
		if waited, fetches := time.Since(began)-10*time.Second, len(source.fetches()); waited != 0 || fetches > 44 || used > 21_000 {
			t.Errorf("20,000 IDs took %d fetches, %d numbers and a wait of %s", fetches, used, waited)
		}
	})
}

func TestProcessThatFallsIdleStopsFetchingAndFollowsTheOthers(t *testing.T) {
	source := &remote{delay: time.Millisecond}
	withTwo(t, source, nil, func(t *testing.T, a, b *idsource.Buffer) {
		draw(t, a, 100_000, 10*time.Microsecond)
		source.fetches()
		time.Sleep(time.Hour)
		if sizes := source.fetches(); len(sizes) > 0 {
			t.Errorf("while idle it fetched %v", sizes)
		}
		theirs := next(t, b)
		if ours := next(t, a); ours != theirs+17 {
			t.Errorf("it got %d after the other's %d", ours, theirs)
		}
		if sizes := source.fetches(); !slices.Equal(sizes, []int{17, 1}) {
			t.Errorf("they fetched %v", sizes)
		}
	})
}

func TestOldIDsServeOnlyWhileTheSourceIsDown(t *testing.T) {
	source := &remote{delay: time.Millisecond}
	withTwo(t, source, nil, func(t *testing.T, a, b *idsource.Buffer) {
		for _, buffer := range []*idsource.Buffer{a, b, a} {
			next(t, buffer)
			time.Sleep(time.Hour)
		}
		source.setDown(true)
		for want := int64(2); want <= 10; want++ {
			if id := next(t, a); id != want {
				t.Fatalf("in the outage it gave %d, want %d", id, want)
			}
		}
		source.setDown(false)
		time.Sleep(time.Second)
		if theirs, ours := next(t, b), next(t, a); ours < theirs {
			t.Errorf("after the outage it gave %d, and the other had %d", ours, theirs)
		}
		if err := a.AdvancePast(t.Context(), users, 15); err != nil {
			t.Fatal(err)
		}
		source.setDown(true)
		if id := next(t, a); id <= 15 {
			t.Errorf("it gave %d after AdvancePast(15)", id)
		}
	})
}

func TestSourceThatHangsHoldsUpFewCallsAndBriefly(t *testing.T) {
	source := &remote{}
	withBuffer(t, source, &idsource.BufferOptions{MinBlock: 1000}, func(t *testing.T, buffer *idsource.Buffer) {
		draw(t, buffer, 1, time.Hour)
		source.delay = time.Hour
		if waited := draw(t, buffer, 40, 200*time.Millisecond); waited != 500*time.Millisecond {
			t.Errorf("40 calls waited for %s in all", waited)
		}
		time.Sleep(time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if id, err := buffer.Next(ctx, users); id != 42 || err != nil || ctx.Err() != nil {
			t.Errorf("a caller in a hurry got %d and the error %v, and its context has %v", id, err, ctx.Err())
		}
	})
}
