package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestRatiosPairFiguresOfOneRound(t *testing.T) {
	if got := (series{10, 4567, 30}).over(series{5, 1, 100}).String(); got != "2 (0.3-4570)" {
		t.Errorf("got %s", got)
	}
}

func TestQuantile(t *testing.T) {
	for q, want := range map[float64]float64{0: 1, 0.5: 2, 0.75: 3, 0.999: 4, 1: 4} {
		if got := (series{4, 1, 3, 2}).quantile(q); got != want {
			t.Errorf("quantile %v is %v, want %v", q, got, want)
		}
	}
}

func TestContendersTakeTurnsOneAtATime(t *testing.T) {
	var events strings.Builder
	named := func(name string) contender {
		return contender{name, func(context.Context) (operation, func() error) {
			events.WriteString(name)
			return nil, func() error { return events.WriteByte('.') }
		}}
	}
	results, err := interleave(t.Context(), 2, []contender{named("a"), named("b"), named("c")},
		func(c contender, _ operation) (string, error) { return c.name, nil })
	if err != nil || events.String() != "a.b.c.b.c.a." || !slices.Equal(results[1], []string{"b", "b"}) {
		t.Errorf("the turns were %s, with the results %v and the error %v", &events, results, err)
	}
}

func TestFailingOperationGivesNoFigures(t *testing.T) {
	broken := errors.New("broken")
	h := &harness{rounds: 1, turn: time.Minute}
	rates, err := h.rates(t.Context(), 2, contender{"a", func(context.Context) (operation, func() error) {
		return func(context.Context) error { return broken }, func() error { return nil }
	}})
	if !errors.Is(err, broken) || len(rates) != 0 {
		t.Errorf("got %v and the error %v", rates, err)
	}
}
