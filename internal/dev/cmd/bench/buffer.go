package main

import (
	"context"
	"fmt"
	"time"

	"github.com/gormshard/gormshard/idsource"
)

const (
	// steadyBurst calls a millisecond, over all goroutines, are the steady load.
	steadyBurst = 96
	// A block lasts about two seconds, so each measured turn has a fetch in it.
	steadyWarmUp = time.Second
	steadyTurn   = 2500 * time.Millisecond
)

// benchBuffer sets Buffer.Next against no blocks at all and against fixed ones.
func benchBuffer(ctx context.Context, h *harness) error {
	return h.servers.withDatabase(ctx, func(db database) error {
		counter := bare("a transaction per ID", openCounter(db.DB))
		fixed := buffered("fixed blocks of 1,000", openCounter(db.DB), &idsource.BufferOptions{MinBlock: 1000, MaxBlock: 1000})
		buffer := buffered("Buffer.Next", openCounter(db.DB), nil)
		for _, goroutines := range idGoroutines {
			rates, err := h.rates(ctx, goroutines, counter, fixed, buffer)
			if err != nil {
				return err
			}
			if err := h.printRates(fmt.Sprintf("buffer: over Counter, goroutines: %d", goroutines), rates, rates[0], rates[1]); err != nil {
				return err
			}
			if err := benchSteadyLoad(ctx, h, goroutines, counter, buffer); err != nil {
				return err
			}
		}
		return nil
	})
}

func benchSteadyLoad(ctx context.Context, h *harness, goroutines int, counter, buffer contender) error {
	turns, err := interleave(ctx, h.rounds, []contender{counter, buffer}, func(c contender, op operation) (series, error) {
		callers, burst, warmUp, length := goroutines, steadyBurst/goroutines, steadyWarmUp, steadyTurn
		if c.name == counter.name { // alone, so that no wait for the row's lock lengthens its round trip
			callers, warmUp, length = 1, h.turn/2, h.turn
		}
		if _, err := timeCalls(ctx, op, callers, burst, warmUp); err != nil {
			return nil, err
		}
		return timeCalls(ctx, op, callers, burst, length)
	})
	if err != nil {
		return err
	}
	roundTrip := seriesOf(turns[0], series.median)
	tail := seriesOf(turns[1], func(calls series) float64 { return calls.quantile(0.999) })
	worst := seriesOf(turns[1], func(calls series) float64 { return calls.quantile(1) })
	load := seriesOf(turns[1], func(calls series) float64 { return float64(len(calls)) / steadyTurn.Seconds() })
	return h.printTable(fmt.Sprintf("buffer: a steady %s IDs/s, goroutines: %d", threeDigits(load.median()), goroutines), [][]string{
		{"", "microseconds", "x round trip"},
		{"Counter round trip, median", roundTrip.String(), "1"},
		{"Buffer.Next, p99.9", tail.String(), tail.over(roundTrip).String()},
		{"Buffer.Next, slowest", worst.String(), worst.over(roundTrip).String()},
	})
}
