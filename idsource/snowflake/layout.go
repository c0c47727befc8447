package snowflake

import (
	"cmp"
	"fmt"
	"time"
)

const (
	maxTimeBits = 50 // with ticks of a second, still an int64 of milliseconds
	maxNodeBits = 16
)

// A Layout says how an ID is packed: from the high bits down, the ticks since
// the epoch, the datacenter, the worker and the sequence number. A zero Epoch,
// a zero Tick, and widths that are all zero take their values from Classic.
type Layout struct {
	Epoch time.Time
	Tick  time.Duration // whole milliseconds, up to a second

	// The widths add up to at most 63. TimeBits is 1 to 50; DatacenterBits and
	// WorkerBits are at most 16 each. Under the default placement rule, IDs
	// reach every shard as long as there are at most 2^SequenceBits of them.
	TimeBits, DatacenterBits, WorkerBits, SequenceBits int
}

// Classic returns Twitter's layout: 41 bits of milliseconds from November 2010,
// which last until 2080, 32 datacenters of 32 workers, and 4,096 IDs a tick.
func Classic() Layout {
	return Layout{
		Epoch: time.UnixMilli(1288834974657).UTC(), Tick: time.Millisecond,
		TimeBits: 41, DatacenterBits: 5, WorkerBits: 5, SequenceBits: 12,
	}
}

// JavaScript returns a layout whose IDs stay under 2^53, so that they survive as
// JSON numbers: 37 bits of 10 ms ticks from 2025, which last until 2068, one
// datacenter of 64 workers, and 1,024 IDs a tick.
func JavaScript() Layout {
	return Layout{
		Epoch: time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC), Tick: 10 * time.Millisecond,
		TimeBits: 37, WorkerBits: 6, SequenceBits: 10,
	}
}

// Parts are the fields of an ID.
type Parts struct {
	Time       time.Time // the start of its tick, in UTC
	Datacenter int
	Worker     int
	Sequence   int64
}

// Decode takes apart an ID of this layout.
func (l Layout) Decode(id int64) (Parts, error) {
	l, err := l.resolve()
	if err != nil {
		return Parts{}, fmt.Errorf("snowflake: decode %d: %w", id, err)
	}
	if id < 1 || id > l.maxID() {
		return Parts{}, fmt.Errorf("snowflake: decode %d: the IDs of this layout are 1 to %d", id, l.maxID())
	}
	return Parts{
		Time:       l.timeOf(l.tickOf(id)),
		Datacenter: int(id >> (l.WorkerBits + l.SequenceBits) & mask(l.DatacenterBits)),
		Worker:     int(id >> l.SequenceBits & mask(l.WorkerBits)),
		Sequence:   id & mask(l.SequenceBits),
	}, nil
}

// resolve fills in the defaults and checks the result.
func (l Layout) resolve() (Layout, error) {
	classic := Classic()
	if l.Epoch.IsZero() {
		l.Epoch = classic.Epoch
	}
	l.Tick = cmp.Or(l.Tick, classic.Tick)
	if l.TimeBits|l.DatacenterBits|l.WorkerBits|l.SequenceBits == 0 {
		classic.Epoch, classic.Tick = l.Epoch, l.Tick
		l = classic
	}
	if l.Tick < 0 || l.Tick > time.Second || l.Tick%time.Millisecond != 0 {
		return l, fmt.Errorf("the layout's Tick is %s; use whole milliseconds, up to a second", l.Tick)
	}
	if l.TimeBits < 1 || l.TimeBits > maxTimeBits ||
		min(l.DatacenterBits, l.WorkerBits, l.SequenceBits) < 0 || max(l.DatacenterBits, l.WorkerBits) > maxNodeBits ||
		l.SequenceBits > 63-l.TimeBits-l.DatacenterBits-l.WorkerBits {
		return l, fmt.Errorf("the layout's widths are %d, %d, %d and %d bits; use at most 63 in all, 1 to %d for time, and 0 to %d each for datacenter and worker",
			l.TimeBits, l.DatacenterBits, l.WorkerBits, l.SequenceBits, maxTimeBits, maxNodeBits)
	}
	return l, nil
}

// key names the layout in the lease table. It is a stored format.
func (l Layout) key() string {
	return fmt.Sprintf("%d+%dms/%d.%d.%d.%d", l.Epoch.UnixMilli(), l.Tick.Milliseconds(),
		l.TimeBits, l.DatacenterBits, l.WorkerBits, l.SequenceBits)
}

func (l Layout) compose(tick int64, datacenter, worker int, sequence int64) int64 {
	return ((tick<<l.DatacenterBits|int64(datacenter))<<l.WorkerBits|int64(worker))<<l.SequenceBits | sequence
}

func (l Layout) maxID() int64 { return mask(l.TimeBits + l.lowBits()) }

func (l Layout) lowBits() int { return l.DatacenterBits + l.WorkerBits + l.SequenceBits }

func (l Layout) tickOf(id int64) int64 { return id >> l.lowBits() }

func (l Layout) tickAt(t time.Time) int64 {
	return (t.UnixMilli() - l.Epoch.UnixMilli()) / l.Tick.Milliseconds()
}

func (l Layout) timeOf(tick int64) time.Time {
	return time.UnixMilli(l.Epoch.UnixMilli() + tick*l.Tick.Milliseconds()).UTC()
}

func (l Layout) ticksIn(d time.Duration) int64 { return int64(d / l.Tick) }

func mask(bits int) int64 { return int64(uint64(1)<<bits - 1) }
