package idsource

import "time"

const (
	// window is the time over which demand is measured. A block is sized to last as long, and is
	// fetched half a window before its turn, so it is spent before it reaches maxAge.
	window = maxAge / 2
	// quietCalls is the most calls in a window that each go to the source.
	quietCalls = 5
	// spareWindows is how long an outage a busy process keeps IDs for.
	spareWindows = 2
	// A fetch is kept so small that a slow source needs only 1/timeoutDivisor of the timeout for it.
	timeoutDivisor = 10
)

type usage struct{ calls, ids int }

// A demand measures how fast the IDs of one name are used, and sizes the fetches by that.
// It never expects more than it has seen, so a short burst cannot claim a huge block.
type demand struct {
	options BufferOptions

	since         time.Time // when the current window began
	current, last usage
	fetched       int // the size of the last fetch
	took          time.Duration
}

func (d *demand) add(calls, ids int) {
	d.current.calls += calls
	d.current.ids += ids
}

// advance begins a new window if it is time. After a whole window without a call, the process is quiet.
func (d *demand) advance(now time.Time) {
	elapsed := now.Sub(d.since)
	if elapsed < window {
		return
	}
	d.last = usage{}
	if elapsed < 2*window {
		share := float64(window) / float64(elapsed)
		d.last = usage{int(float64(d.current.calls) * share), int(float64(d.current.ids) * share)}
	}
	d.since, d.current = now, usage{}
}

func (d *demand) busy() bool { return max(d.current.calls, d.last.calls) > quietCalls }

// block is how many IDs to fetch before anyone asks for them.
func (d *demand) block() int {
	if !d.busy() {
		return 0
	}
	return min(max(d.current.ids, d.last.ids), d.options.MaxBlock)
}

// spare is how many IDs to hold for an outage. The first call takes one of MinBlock, and leaves the rest.
func (d *demand) spare() int {
	return min(max(d.options.MinBlock-1, spareWindows*d.block()), d.options.MaxBlock)
}

// fetchSize returns the size of a fetch for a caller that lacks need IDs, while the Buffer holds others.
func (d *demand) fetchSize(need, held int) int {
	limit := float64(d.options.MaxBlock)
	if d.took > 0 {
		limit = min(limit, float64(d.fetched)*float64(d.options.Timeout/timeoutDivisor)/float64(d.took))
	}
	wanted := need + d.block() + max(d.spare()-held, 0)
	return max(min(wanted, max(int(limit), d.options.MinBlock)), need)
}
