package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"text/tabwriter"
)

func (h *harness) printSetting(ctx context.Context) error {
	return h.servers.withDatabase(ctx, func(db database) error {
		var version string
		if err := db.QueryRowContext(ctx, "SELECT VERSION()").Scan(&version); err != nil {
			return err
		}
		_, err := fmt.Fprintf(h.out, "%s %s, %s, %s/%s, %d cores. Medians of %d interleaved rounds, with their range.\n",
			h.servers.sql.Kind.Product(), version, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), h.rounds)
		return err
	})
}

// printRates gives each rate as a multiple of each baseline.
func (h *harness) printRates(title string, rates []rate, baselines ...rate) error {
	rows := [][]string{{"", "calls/s", "allocations/call"}}
	for _, baseline := range baselines {
		rows[0] = append(rows[0], "x "+baseline.name)
	}
	for _, r := range rates {
		row := []string{r.name, threeDigits(r.perSecond.median()), fmt.Sprintf("%.3f", r.allocations.median())}
		for _, baseline := range baselines {
			row = append(row, r.perSecond.over(baseline.perSecond).String())
		}
		rows = append(rows, row)
	}
	return h.printTable(title, rows)
}

func (h *harness) printTable(title string, rows [][]string) error {
	table := tabwriter.NewWriter(h.out, 0, 0, 3, ' ', 0)
	text := "\n" + title + "\n"
	for _, row := range rows {
		text += strings.Join(row, "\t") + "\n"
	}
	if _, err := table.Write([]byte(text)); err != nil {
		return err
	}
	return table.Flush()
}
