package redisid

import (
	"math"
	"testing"
)

// A number that the rule released could be issued after it has been claimed.
func TestVanityNeverChanges(t *testing.T) {
	for id, want := range map[int64]bool{
		11111: true, 100000: true, 2566666: true, 12345: true, 56789: true, 43210: true, 9876543210: true, 5201314: true, 71314520: true,
		math.MinInt64: false, -88888: false, 0: false, 8888: false, 10000: false, 18888: false, 67890: false, 112345: false, math.MaxInt64: false,
	} {
		if Vanity(id) != want {
			t.Errorf("Vanity(%d) is not %t", id, want)
		}
	}
	// Nine in the first 100,000 and ten in each further one end in equal digits; 20 count up or down.
	count := 0
	for id := range int64(1_000_000) {
		if Vanity(id) {
			count++
		}
	}
	if count != 9+90+20 {
		t.Errorf("%d numbers below a million are picked", count)
	}
}
