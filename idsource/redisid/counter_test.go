package redisid

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBlockHoldsAnyAscendingIDs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		ids := []int64{1 + random.Int64N(math.MaxInt64-1000)}
		for range random.IntN(30) {
			ids = append(ids, ids[len(ids)-1]+1+random.Int64N(2)*random.Int64N(3))
		}
		b, err := parseBlock(newBlock(ids).String())
		from := random.IntN(len(ids))
		to := from + random.IntN(len(ids)-from+1)
		if got := b.slice(int64(from), int64(to)); err != nil || !slices.Equal(got, ids[from:to]) {
			t.Fatalf("positions %d to %d of %v are %v, with the error %v", from, to, ids, got, err)
		}
		if b.countThrough(ids[from]) != int64(from+1) || b.countThrough(ids[from]-1) != int64(from) {
			t.Fatalf("%v miscounts the IDs through %d", b, ids[from])
		}
	}
}
