package snowflake

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Stored IDs and leases depend on these values.
func TestLayoutsNeverChange(t *testing.T) {
	for _, c := range []struct {
		layout Layout
		key    string
		id     int64
		time   string
		parts  Parts
	}{
		{Layout{}, "1288834974657+1ms/41.5.5.12", 1000<<22 | 3<<17 | 5<<12 | 7, "2010-11-04T01:42:55.657Z", Parts{Datacenter: 3, Worker: 5, Sequence: 7}},
		{Classic(), "1288834974657+1ms/41.5.5.12", math.MaxInt64, "2080-07-10T17:30:30.208Z", Parts{Datacenter: 31, Worker: 31, Sequence: 4095}},
		{JavaScript(), "1735689600000+10ms/37.0.6.10", 1<<53 - 1, "2068-07-21T06:52:14.71Z", Parts{Worker: 63, Sequence: 1023}},
	} {
		c.parts.Time, _ = time.Parse(time.RFC3339, c.time)
		if parts, err := c.layout.Decode(c.id); err != nil || parts != c.parts {
			t.Errorf("%d decodes to %+v and the error %v, want %+v", c.id, parts, err, c.parts)
		}
		if layout, _ := c.layout.resolve(); layout.key() != c.key {
			t.Errorf("the key is %s, want %s", layout.key(), c.key)
		}
	}
}

func TestDecodeUndoesCompose(t *testing.T) {
	property := func(t *rapid.T) {
		l := Layout{
			Epoch:          time.UnixMilli(rapid.Int64Range(-1e12, 2e12).Draw(t, "epoch")),
			Tick:           time.Duration(rapid.IntRange(1, 1000).Draw(t, "tick")) * time.Millisecond,
			DatacenterBits: rapid.IntRange(0, maxNodeBits).Draw(t, "datacenter bits"),
			WorkerBits:     rapid.IntRange(0, maxNodeBits).Draw(t, "worker bits"),
			SequenceBits:   rapid.IntRange(0, 30).Draw(t, "sequence bits"),
		}
		l.TimeBits = rapid.IntRange(1, min(maxTimeBits, 63-l.lowBits())).Draw(t, "time bits")
		tick := rapid.Int64Range(1, mask(l.TimeBits)).Draw(t, "time")
		want := Parts{
			Time:       l.timeOf(tick),
			Datacenter: int(rapid.Int64Range(0, mask(l.DatacenterBits)).Draw(t, "datacenter")),
			Worker:     int(rapid.Int64Range(0, mask(l.WorkerBits)).Draw(t, "worker")),
			Sequence:   rapid.Int64Range(0, mask(l.SequenceBits)).Draw(t, "sequence"),
		}
		got, err := l.Decode(l.compose(tick, want.Datacenter, want.Worker, want.Sequence))
		if err != nil || got != want || l.tickAt(got.Time) != tick {
			t.Fatalf("got %+v and the error %v, want %+v", got, err, want)
		}
	}
	random := rand.NewChaCha8([32]byte{1})
	for range 200 {
		choices := make([]byte, 4096)
		_, _ = random.Read(choices) // never fails
		t.Run("", func(t *testing.T) { rapid.MakeFuzz(property)(t, choices) })
	}
}

func TestDecodeRefusesForeignIDs(t *testing.T) {
	for _, id := range []int64{0, -1, math.MinInt64, 1 << 53} {
		if parts, err := JavaScript().Decode(id); err == nil {
			t.Errorf("%d decodes to %+v", id, parts)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for _, c := range []struct {
		worker  int
		options Options
		cause   string
	}{
		{0, Options{Layout: Layout{Tick: time.Microsecond}}, "Tick"},
		{0, Options{Layout: Layout{Tick: -time.Millisecond}}, "Tick"},
		{0, Options{Layout: Layout{Tick: time.Minute}}, "Tick"},
		{0, Options{Layout: Layout{SequenceBits: 12}}, "widths"},
		{0, Options{Layout: Layout{TimeBits: 42, WorkerBits: 10, SequenceBits: 12}}, "widths"},
		{0, Options{Layout: Layout{TimeBits: 41, WorkerBits: -1}}, "widths"},
		{0, Options{Layout: Layout{TimeBits: 41, WorkerBits: 17}}, "widths"},
		{0, Options{Layout: Layout{TimeBits: 41, SequenceBits: math.MaxInt}}, "widths"},
		{0, Options{Datacenter: 32}, "datacenter is 32"},
		{0, Options{Layout: JavaScript(), Datacenter: 1}, "datacenter is 1"},
		{32, Options{}, "worker is 32"},
		{-1, Options{}, "worker is -1"},
		{0, Options{Workers: []int{1}}, "is for leases"},
	} {
		if _, err := NewFixed(c.worker, &c.options); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("worker %d of %+v: got the error %v, want one with %q", c.worker, c.options, err, c.cause)
		}
	}
	if _, err := New(nil, nil); err == nil {
		t.Error("New took a nil database")
	}
}
