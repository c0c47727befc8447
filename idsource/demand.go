package idsource

import "time"

const (
	// blockLasts is how long a block should last at the recent demand.
	blockLasts = 2 * time.Second
	// maxGrowth keeps a short burst from claiming a huge block.
	maxGrowth = 4
	// fetchShare keeps a fetch from a slow source to this part of its timeout.
	fetchShare = 10
)

// demand sizes each block by how fast the IDs before it went.
type demand struct {
	since    time.Time // when the last fetch began
	held     int       // IDs in stock then, plus those gained, less those dropped
	lastSize int
	lastTook time.Duration
}

// nextSize starts a new period with left IDs in stock.
func (d *demand) nextSize(left int, options BufferOptions) int {
	now := time.Now()
	used := float64(d.held - left)
	size := used * min(maxGrowth, float64(blockLasts)/float64(max(now.Sub(d.since), 1)))
	if d.lastTook > 0 {
		size = min(size, float64(d.lastSize)*float64(options.Timeout/fetchShare)/float64(d.lastTook))
	}
	d.since, d.held = now, left
	return max(int(min(size, float64(options.MaxBlock))), options.MinBlock)
}
