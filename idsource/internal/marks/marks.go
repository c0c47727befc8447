// Package marks keeps high-water marks: the highest number that this process has seen of each sequence. A
// mark never falls, so a stored counter that is below it must have been reset or restored from a backup.
package marks

import "sync"

// Highest holds a number per key that only rises. The zero value is ready.
type Highest struct {
	mu    sync.Mutex
	byKey map[string]int64
}

// Of returns the mark of key, or 0.
func (h *Highest) Of(key string) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byKey[key]
}

// Raise lifts the mark of key to id, unless it is higher already.
func (h *Highest) Raise(key string, id int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byKey == nil {
		h.byKey = map[string]int64{}
	}
	h.byKey[key] = max(h.byKey[key], id)
}
