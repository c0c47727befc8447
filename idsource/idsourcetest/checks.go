package idsourcetest

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/idhook"
)

const users = "users"

func (s *suite) counts() {
	source, _ := s.open()
	for _, n := range []int{1, 1, 2, 100, 1, 5000, 3} {
		// The slice is the caller's: writing to it must not reach the source.
		ids := s.reserve(source, users, n)
		clear(ids[:cap(ids)])
	}
}

func (s *suite) badCounts() {
	source, _ := s.open()
	s.reserve(source, users, 10)
	for _, n := range []int{0, -1, -5, math.MinInt, math.MaxInt} {
		if _, err := s.try(s.ctx, source, users, n); err == nil {
			s.t.Errorf("Reserve of %d IDs succeeded", n)
		}
	}
	s.reserve(source, users, 10)
}

func (s *suite) concurrentFirstUse() {
	const instances, callersEach, calls = 4, 8, 6
	var sources []idsource.Source
	for range instances {
		source, _ := s.open()
		sources = append(sources, source)
	}
	start := make(chan struct{})
	var callers sync.WaitGroup
	for _, source := range slices.Repeat(sources, callersEach) {
		callers.Go(func() {
			<-start
			for call := range calls {
				if _, err := s.try(s.ctx, source, []string{users, "orders"}[call%2], 1+call%3*7); err != nil {
					s.t.Errorf("Reserve beside other callers: %v", err)
					return
				}
			}
		})
	}
	close(start)
	callers.Wait()
}

func (s *suite) restart() {
	for run := range 4 {
		source, stop := s.open()
		s.reserve(source, users, 1)
		s.reserve(source, users, 40)
		if run%2 == 0 { // the others are left as a crash would leave them
			stop()
		}
	}
}

func (s *suite) advance(source idsource.Source, id int64) {
	s.t.Helper()
	if err := source.AdvancePast(s.ctx, users, id); err != nil {
		s.t.Fatalf("AdvancePast(%d): %v", id, err)
	}
}

func (s *suite) expectAbove(source idsource.Source, floor int64, n int) (highest int64) {
	s.t.Helper()
	ids := s.reserve(source, users, n)
	if lowest := slices.Min(ids); lowest <= floor {
		s.t.Errorf("Reserve returned %d after AdvancePast(%d)", lowest, floor)
	}
	return slices.Max(ids)
}

func (s *suite) advancePast() {
	source, stop := s.open()
	s.advance(source, 5000)
	highest := s.expectAbove(source, 5000, 3)
	for _, ahead := range []int64{0, 1, 5, 1000} {
		floor := highest + ahead
		for _, id := range []int64{floor, floor, 1, 0, -1, math.MinInt64} {
			s.advance(source, id)
		}
		highest = s.expectAbove(source, floor, 20)
	}
	s.advance(source, highest+1000)
	stop()
	source, _ = s.open()
	s.expectAbove(source, highest+1000, 20)
}

func (s *suite) advancePastUnderLoad() {
	source, _ := s.open()
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			var floor int64
			for range 10 {
				ids, err := s.try(s.ctx, source, users, 5)
				if err == nil && len(ids) > 0 {
					if slices.Min(ids) <= floor {
						s.t.Errorf("Reserve returned %d after AdvancePast(%d)", slices.Min(ids), floor)
					}
					floor = slices.Max(ids) + 30
					err = source.AdvancePast(s.ctx, users, floor)
				}
				if err != nil {
					s.t.Errorf("beside other callers: %v", err)
					return
				}
			}
		})
	}
	callers.Wait()
}

func (s *suite) cancellation() {
	source, _ := s.open()
	cancelled, cancel := context.WithCancel(s.ctx)
	cancel()
	for range 2 { // before first use, and after
		if _, err := s.try(cancelled, source, users, 1); !errors.Is(err, context.Canceled) {
			s.t.Errorf("Reserve with a cancelled context returned the error %v", err)
		}
		if err := source.AdvancePast(cancelled, users, 10); !errors.Is(err, context.Canceled) {
			s.t.Errorf("AdvancePast with a cancelled context returned the error %v", err)
		}
		s.reserve(source, users, 1)
	}
	// Calls that are cut off at any point must do no harm to later ones.
	for i := range 20 {
		ctx, cancel := context.WithTimeout(s.ctx, time.Duration(i*i)*10*time.Microsecond)
		_, _ = s.try(ctx, source, users, 10)
		cancel()
	}
	s.reserve(source, users, 10)
}

// largeIDs catches arithmetic in floating point, as in Lua or JavaScript.
func (s *suite) largeIDs() {
	source, _ := s.open()
	if _, spans := idhook.Ability[idsource.Spanner](source); spans {
		s.reserve(source, users, 20) // its IDs are as large as they get
		return
	}
	for _, floor := range []int64{math.MaxInt32 - 2, 1<<53 - 2, 1<<62 + 1} {
		s.advance(source, floor)
		for _, n := range []int{1, 1, 1, 20} {
			s.expectAbove(source, floor, n)
		}
	}
}

func (s *suite) overflow() {
	source, _ := s.open()
	s.reserve(source, users, 5)
	const floor = math.MaxInt64 - 5
	if source.AdvancePast(s.ctx, users, floor) != nil {
		s.reserve(source, users, 5) // a refusal must leave the sequence usable
		return
	}
	var err error
	for _, n := range []int{10, 2, 2, 1, 1, 1, 1, 1, 1} {
		var ids []int64
		ids, err = s.try(s.ctx, source, users, n)
		if len(ids) > 0 && slices.Min(ids) <= floor {
			s.t.Errorf("the sequence wrapped round to %d", slices.Min(ids))
		}
	}
	if !errors.Is(err, idsource.ErrExhausted) {
		s.t.Errorf("past the end of the sequence the error is %v, want idsource.ErrExhausted", err)
	}
}

// names lets a source refuse an awkward name, or give two of them one sequence.
func (s *suite) names() {
	long := strings.Repeat("n", 63)
	ordinary := []string{users, "Users", "USERS", "order_items_2", long + "a", long + "b"}
	awkward := []string{
		"", " ", "users ", "a'b", `a"b`, "a`b", `a\`, "a?b", "%", "a.b", "../a", "a\x00b", "\xff", "}{", "{a}", "用户", "😀", "😁",
		"x'; DROP TABLE auto_id; --", strings.Repeat("n", 255), strings.Repeat("n", 256), strings.Repeat("n", 100_000),
	}
	for range 2 {
		source, stop := s.open()
		for _, name := range ordinary {
			s.reserve(source, name, 2)
		}
		for _, name := range awkward {
			_, _ = s.try(s.ctx, source, name, 2)
			if s.ctx.Err() != nil {
				s.t.Fatalf("Reserve(%.40q) hung", name)
			}
		}
		stop()
	}
}
