package idsource

import "time"

const (
	// blockDuration is how long a block should last at the recent demand.
	blockDuration = 2 * time.Second
	// maxGrowth keeps a short burst from claiming a huge block.
	maxGrowth = 4
	// A block is kept so small that a slow source needs only 1/timeoutDivisor of the timeout for it.
	timeoutDivisor = 10
)

// A blockSizer chooses the size of each block from how fast IDs were used since the last fetch.
type blockSizer struct {
	since    time.Time // when the last fetch began
	held     int       // IDs held then, plus those fetched since, less those that AdvancePast dropped
	lastSize int
	lastTook time.Duration
}

// nextSize returns the size of a fetch that begins now, when left IDs are still unused.
func (s *blockSizer) nextSize(left int, options BufferOptions) int {
	now := time.Now()
	used := float64(s.held - left)
	size := used * min(maxGrowth, float64(blockDuration)/float64(max(now.Sub(s.since), 1)))
	if s.lastTook > 0 {
		size = min(size, float64(s.lastSize)*float64(options.Timeout/timeoutDivisor)/float64(s.lastTook))
	}
	s.since, s.held = now, left
	return max(int(min(size, float64(options.MaxBlock))), options.MinBlock)
}
