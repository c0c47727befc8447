package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/gormshard/gormshard/shard/split"
)

const (
	lineEvery = 5 * time.Second
	// queuedReports lets the work go on while a terminal or a pipe is stalled.
	queuedReports = 4096
)

// A progress shows reports on standard error: as bars on a terminal, and as lines otherwise.
type progress struct {
	reports  chan split.Progress
	closed   chan struct{}
	json     bool
	terminal bool

	bars     *mpb.Progress // nil unless a bar is shown
	bar      *mpb.Bar
	counting bool
	from     int64 // rows that an earlier run has done
	began    time.Time
	printed  time.Time
	paused   bool
}

func (c *cli) startProgress() *progress {
	p := &progress{reports: make(chan split.Progress, queuedReports), closed: make(chan struct{}), json: c.json}
	p.terminal = term.IsTerminal(int(os.Stderr.Fd()))
	go func() {
		defer close(p.closed)
		for report := range p.reports {
			p.show(report)
		}
	}()
	return p
}

func (p *progress) report(report split.Progress) {
	select {
	case p.reports <- report:
	default:
	}
}

func (p *progress) close() {
	close(p.reports)
	<-p.closed
	if p.bars != nil {
		p.bar.Abort(false)
		p.bars.Wait()
	}
}

func (p *progress) show(r split.Progress) {
	var out io.Writer = os.Stderr
	if p.bars != nil {
		out = p.bars
	}
	switch {
	case p.json:
		_ = writeJSON(out, r) // the work goes on without a reader
	case r.Step == "copy" || r.Step == "compare" || r.Step == "verify":
		p.count(r)
	case r.Step == "throttle":
		if paused := r.Note != ""; paused && !p.paused {
			fmt.Fprintln(out, "paused:", r.Note)
		} else if !paused {
			fmt.Fprintln(out, "going on")
		}
		p.paused = r.Note != ""
	case r.Step == "fence":
	case r.Note != "":
		fmt.Fprintf(out, "%s: %s\n", r.Step, r.Note)
	case r.Step == "create":
		fmt.Fprintln(out, "creating the new tables")
	case r.Step == "cutover":
		fmt.Fprintln(out, "cutting over")
	}
}

func (p *progress) count(r split.Progress) {
	if !p.counting {
		p.from, p.began, p.printed = r.Done, time.Now(), time.Now()
		if p.terminal {
			p.bars = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(30))
			p.bar = p.newBar(r)
		}
	}
	p.counting = r.Done < r.Total
	switch {
	case p.bars != nil:
		p.bar.SetCurrent(r.Done)
		p.bar.SetTotal(r.Total, !p.counting)
		if !p.counting {
			p.bars.Wait()
			p.bars = nil
		}
	case !p.counting:
		fmt.Fprintf(os.Stderr, "%s: %d rows in %s\n", label(r), r.Done, time.Since(p.began).Round(time.Millisecond))
	case time.Since(p.printed) >= lineEvery:
		p.printed = time.Now()
		fmt.Fprintf(os.Stderr, "%s: %d of about %d rows, %s\n", label(r), r.Done, r.Total, pace(r.Done-p.from, r.Total-r.Done, p.began))
	}
}

func label(r split.Progress) string { return strings.TrimSpace(r.Step + " " + r.Table) }

func (p *progress) newBar(r split.Progress) *mpb.Bar {
	from, began := p.from, p.began
	rate := decor.Any(func(s decor.Statistics) string { return pace(s.Current-from, s.Total-s.Current, began) })
	return p.bars.AddBar(0, mpb.PrependDecorators(decor.Name(label(r)+" ", decor.WC{W: 8, C: decor.DindentRight})),
		mpb.AppendDecorators(decor.CountersNoUnit("%d/%d rows, "), decor.OnComplete(rate, "done")))
}

// pace leaves out what an earlier run has done, which the bars' own averages would count.
func pace(done, left int64, began time.Time) string {
	if done <= 0 {
		return "starting"
	}
	perSecond := float64(done) / time.Since(began).Seconds()
	return fmt.Sprintf("%.0f/s, %s left", perSecond, time.Duration(float64(left)/perSecond)*time.Second)
}
