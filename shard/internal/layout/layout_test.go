package layout_test

import (
	"database/sql/driver"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

func orders(rule layout.Rule, shards int) *layout.Layout {
	return &layout.Layout{
		Table: "orders", Key: "user_id", ID: "id", Rule: rule,
		Shards: shards, Slots: layout.SlotsFor(shards), Generation: 1, On: []string{layout.MainServer},
	}
}

func TestSlotsFor(t *testing.T) {
	for shards, want := range map[int]int{1: 1024, 3: 768, 10: 640, 16: 1024, 100: 800, 513: 513, 1024: 1024} {
		if got := layout.SlotsFor(shards); got != want {
			t.Errorf("%d shards: %d slots, want %d", shards, got, want)
		}
	}
}

// Stored rows depend on these values. The checksums are those of zlib.
func TestKeySlot(t *testing.T) {
	const none = -1
	for _, c := range []struct {
		rule      layout.Rule
		text      bool
		key       driver.Value
		of16, of3 int
	}{
		{layout.Modulo, false, int64(0), 0, 0},
		{layout.Modulo, false, int64(1000), 1000, 232},
		{layout.Modulo, false, int64(-1), 1023, 767},
		{layout.Modulo, false, int64(math.MinInt64), 0, 256},
		{layout.Modulo, false, uint64(math.MaxUint64), 1023, 255},
		{layout.Modulo, false, " 42 ", 42, 42},
		{layout.Modulo, false, []byte("+042"), 42, 42},
		{layout.Modulo, false, 42.0, 42, 42},
		{layout.Modulo, false, 42.5, none, none},
		{layout.Modulo, false, float64(1 << 53), none, none},
		{layout.Modulo, false, math.NaN(), none, none},
		{layout.Modulo, false, "42abc", none, none},
		{layout.Modulo, false, "", none, none},
		{layout.Modulo, false, nil, none, none},
		{layout.CRC32, false, int64(0), 801, 545},
		{layout.CRC32, false, int64(42), 136, 392},
		{layout.CRC32, false, "042", 136, 392},
		{layout.CRC32, false, int64(-7), 287, 287},
		{layout.CRC32, false, uint64(math.MaxUint64), 282, 282},
		{layout.CRC32, true, "alice", 71, 71},
		{layout.CRC32, true, []byte("alice \x00"), 71, 71},
		{layout.CRC32, true, "Alice", 835, 67},
		{layout.CRC32, true, "é", 318, 62},
		{layout.CRC32, true, "", 0, 0},
		{layout.CRC32, true, int64(42), none, none},
	} {
		for shards, want := range map[int]int{16: c.of16, 3: c.of3} {
			l := orders(c.rule, shards)
			l.TextKey = c.text
			got, ok := l.KeySlot(c.key)
			if !ok {
				got = none
			}
			if got != want {
				t.Errorf("%s of %#v over %d shards: slot %d, want %d", c.rule, c.key, shards, got, want)
			}
		}
	}
}

func TestName(t *testing.T) {
	for _, c := range []struct {
		shards, generation, shard int
		want                      string
	}{
		{1, 1, 0, "orders_0"}, {8, 1, 7, "orders_7"}, {10, 1, 9, "orders_09"}, {16, 1, 3, "orders_03"},
		{100, 1, 0, "orders_000"}, {1024, 1, 1023, "orders_1023"}, {32, 2, 5, "orders_g2_05"},
	} {
		l := orders(layout.Modulo, c.shards)
		l.Generation = c.generation
		if got := l.Names()[c.shard]; got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestIDsCarryTheirSlot(t *testing.T) {
	l := orders(layout.Modulo, 16)
	l.Floor = 5000
	if id, fits := l.MakeID(5, 7); id != 5127 || !fits || l.Number(id) != 5 {
		t.Errorf("ID %d, fits %t, number %d", id, fits, l.Number(id))
	}
	if id, fits := l.MakeID(1<<53-1, 1023); id != math.MaxInt64 || !fits {
		t.Errorf("the last ID is %d, fits %t", id, fits)
	}
	if _, fits := l.MakeID(1<<53, 0); fits {
		t.Error("an ID that overflows fits")
	}
	if slot, named := l.IDSlot(layout.Signed(5127)); slot != 7 || !named {
		t.Errorf("slot %d, named %t", slot, named)
	}
	if _, named := l.IDSlot(layout.Signed(5000)); named {
		t.Error("an ID from before the split names a slot")
	}
	l.PlainIDs = true
	if id, _ := l.MakeID(5, 7); id != 5 {
		t.Errorf("the plain ID is %d", id)
	}
	if _, named := l.IDSlot(layout.Signed(5127)); named {
		t.Error("a plain ID names a slot")
	}
}

func TestShardIsKeyModuloShards(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shards, key := rapid.IntRange(1, layout.MaxSlots).Draw(t, "shards"), rapid.Int64Min(0).Draw(t, "key")
		l := orders(layout.Modulo, shards)
		if got := l.Shard(l.IntSlot(layout.Signed(key))); got != int(key%int64(shards)) {
			t.Fatalf("shard %d", got)
		}
	})
}

func TestValidate(t *testing.T) {
	if err := orders(layout.Modulo, 16).Validate(); err != nil {
		t.Fatal(err)
	}
	for name, spoil := range map[string]func(*layout.Layout){
		"unknown rule":    func(l *layout.Layout) { l.Rule = "range" },
		"text by modulo":  func(l *layout.Layout) { l.TextKey = true },
		"no shards":       func(l *layout.Layout) { l.Shards = 0 },
		"too few slots":   func(l *layout.Layout) { l.Slots = 8 },
		"too many slots":  func(l *layout.Layout) { l.Slots = 2048 },
		"no key":          func(l *layout.Layout) { l.Key = "" },
		"no server":       func(l *layout.Layout) { l.On = nil },
		"negative floor":  func(l *layout.Layout) { l.Floor = -1 },
		"zero generation": func(l *layout.Layout) { l.Generation = 0 },
	} {
		l := orders(layout.Modulo, 16)
		if spoil(l); l.Validate() == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}
