// Package clock tells the caches of the plugin when something is old enough to be read again.
//
// Times are durations since the process started. They never go back, whatever happens
// to the wall clock, and unlike a time.Time they fit in an atomic integer.
package clock

import (
	"sync/atomic"
	"time"
)

var start = time.Now()

// Now returns the time since the process started.
func Now() time.Duration { return time.Since(start) }

// A Mark is a time that several goroutines read and set. Its zero value is the start of the process.
type Mark struct{ at atomic.Int64 }

// Time returns the marked time.
func (m *Mark) Time() time.Duration { return time.Duration(m.at.Load()) }

// Set moves the mark.
func (m *Mark) Set(at time.Duration) { m.at.Store(int64(at)) }

// Renew moves the mark to now if it is older than maxAge. Of the callers that
// find it so at the same time, only one gets true, and that one does the work.
func (m *Mark) Renew(maxAge time.Duration) bool {
	at, now := m.Time(), Now()
	return now-at > maxAge && m.at.CompareAndSwap(int64(at), int64(now))
}
