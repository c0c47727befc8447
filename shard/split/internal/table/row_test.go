package table

import (
	"encoding/json"
	"math"
	"testing"
)

func TestAKeySurvivesTheCheckpoint(t *testing.T) {
	key := Row{int64(math.MinInt64), uint64(math.MaxUint64), []byte("12"), []byte{0xff, 0}, []byte{}}
	stored, err := json.Marshal(key)
	var loaded Row
	if err != nil || json.Unmarshal(stored, &loaded) != nil || loaded.Identity() != key.Identity() {
		t.Errorf("%v was stored as %s and loaded as %v: %v", key, stored, loaded, err)
	}
}
