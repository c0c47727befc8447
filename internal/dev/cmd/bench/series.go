package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A series is one figure from each round, or from each call.
type series []float64

func seriesOf[T any](items []T, figure func(T) float64) series {
	s := make(series, len(items))
	for i, item := range items {
		s[i] = figure(item)
	}
	return s
}

// over divides round by round.
func (s series) over(base series) series {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / base[i]
	}
	return ratios
}

// quantile returns the lowest figure that a share q of the series does not exceed.
func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[max(int(math.Ceil(q*float64(len(s))))-1, 0)]
}

func (s series) median() float64 { return s.quantile(0.5) }

// String gives the median and the range.
func (s series) String() string {
	return fmt.Sprintf("%s (%s-%s)", threeDigits(s.median()), threeDigits(slices.Min(s)), threeDigits(slices.Max(s)))
}

func threeDigits(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64) // always parses
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
