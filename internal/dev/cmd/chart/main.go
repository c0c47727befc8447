// Command chart draws the output of command bench as SVG. Each ratio that has a goal becomes
// one bar, which shows the median, the range and the goal.
//
//	make bench | go run ./internal/dev/cmd/chart > docs/performance.svg
package main

import (
	"fmt"
	"html"
	"io"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"
)

type bar struct {
	label                   string
	median, low, high, goal float64
}

// line matches: work, goroutines, against, ratio (low-high), goal.
var line = regexp.MustCompile(`(?m)^(\S.*?) {2,}(\d+) {2,}(\S.*?) {2,}([\d.]+) \(([\d.]+)-([\d.]+)\) +([\d.]+) `)

func main() {
	output, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	bars := parse(string(output))
	if len(bars) == 0 {
		log.Fatal("chart: the input has no ratio with a goal; give it the output of make bench")
	}
	fmt.Print(draw(bars))
}

func parse(output string) (bars []bar) {
	for _, cells := range line.FindAllStringSubmatch(output, -1) {
		number := func(i int) float64 { n, _ := strconv.ParseFloat(cells[i], 64); return n } // the pattern has only digits there
		bars = append(bars, bar{fmt.Sprintf("%s ×%s, against %s", cells[1], cells[2], cells[3]), number(4), number(5), number(6), number(7)})
	}
	return bars
}

func draw(bars []bar) string {
	const left, width, top, step = 400.0, 400.0, 40, 22
	widest := 1.0
	for _, b := range bars {
		widest = max(widest, b.high, b.goal)
	}
	x := func(ratio float64) float64 { return left + width*ratio/widest }
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="sans-serif" font-size="12">`+"\n", left+width+60, top+step*len(bars)+10)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n" +
		`<text x="10" y="20">Throughput of the plugin as a multiple of each rival, by goroutines. Thin line: range of the rounds. Black mark: goal.</text>` + "\n")
	for i, b := range bars {
		y, colour := top+step*i, "#6aa6d8"
		if b.median < b.goal {
			colour = "#e8a15c"
		}
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d" text-anchor="end">%s</text><rect x="%.0f" y="%d" width="%.1f" height="16" fill="%s"/>`,
			left-8, y+12, html.EscapeString(b.label), left, y, x(b.median)-left, colour)
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="#444"/><path d="M%.1f %dv20" stroke="black" stroke-width="2"/><text x="%.1f" y="%d">%g</text>`+"\n",
			x(b.low), y+8, x(b.high), x(b.goal), y-2, x(max(b.high, b.goal))+6, y+12, b.median)
	}
	return svg.String() + "</svg>\n"
}
