package main

import (
	"os"
	"slices"
	"testing"
)

func TestParse(t *testing.T) {
	got := parse("work   goroutines   against   ratio (range)   goal   calls/s\n" +
		"Top 20   16   by hand   3.1 (2.9-3.5)   3   700\n" +
		"Top 20   16   one table   0.2 (0.1-0.3)   -   700\n")
	if want := []bar{{"Top 20 ×16, against by hand", 3.1, 2.9, 3.5, 3}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestChartShowsThePagesFigures(t *testing.T) {
	page, errPage := os.ReadFile("../../../../docs/performance.md")
	chart, errChart := os.ReadFile("../../../../docs/performance.svg")
	if errPage != nil || errChart != nil {
		t.Fatal(errPage, errChart)
	}
	if draw(parse(string(page))) != string(chart) {
		t.Error("run: go run ./internal/dev/cmd/chart < docs/performance.md > docs/performance.svg")
	}
}
