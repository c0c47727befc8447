package snowflake

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/internal/request"
	"github.com/gormshard/gormshard/internal/pause"
)

const (
	// maxLead is how far ahead of the clock a lease or AdvancePast may move IDs.
	maxLead = time.Minute
	// rotatingBits is how many low bits of the sequence number firstSequence carries over from tick to tick.
	rotatingBits = 6
	closeTimeout = time.Second
)

// A Source is an idsource.Source of Snowflake IDs. Its IDs ascend, and are
// unique across all names.
type Source struct {
	layout     Layout
	datacenter int
	clock      func() time.Time
	leases     *leaseTable // nil for a fixed worker

	locked     chan struct{} // guards the fields below; unlike with a mutex, a context can end the wait
	lease      lease
	tick       int64            // never goes back
	sequence   int64            // the next one in tick
	skipped    bool             // no more IDs may come from tick, though it has sequence numbers left
	nextByName map[string]int64 // the sequence number that follows the last ID of each name
	closed     bool
}

// Reserve returns n IDs. If a tick's sequence numbers run out, it waits for the
// next tick.
func (s *Source) Reserve(ctx context.Context, name string, n int) (ids []int64, err error) {
	defer func() { err = request.Failed("snowflake: reserve", name, err) }()
	if err := request.CheckCount(ctx, name, n); err != nil {
		return nil, err
	}
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()
	ids = make([]int64, 0, n)
	for len(ids) < n {
		if err := s.openTick(ctx, name, len(ids) > 0); err != nil {
			return nil, err
		}
		for ; len(ids) < n && !s.usedUp(); s.sequence++ {
			ids = append(ids, s.nextID())
		}
	}
	s.nextByName[name] = s.sequence
	return ids, nil
}

// AdvancePast makes every later ID greater than id: at once in this Source, and
// from their next lease in others. It refuses an id whose time is more than about
// a minute ahead, since all later IDs would carry that time.
func (s *Source) AdvancePast(ctx context.Context, name string, id int64) (err error) {
	defer func() { err = request.Failed("snowflake: advance", name, err) }()
	if err := request.Check(ctx, name); err != nil {
		return err
	}
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	if id < 1 {
		return nil
	}
	if s.leases != nil && !s.lease.held() {
		if err := s.renew(ctx); err != nil {
			return err
		}
	}
	tick, present := s.layout.tickOf(id), s.layout.tickAt(s.now())
	if tick > s.tick {
		if err := s.layout.checkLead(id, present); err != nil {
			return err
		}
	}
	if s.leases != nil && tick >= present {
		if err := s.leases.raiseFloor(ctx, tick+1); err != nil {
			return err
		}
	}
	if s.usedUp() || id >= s.nextID() {
		s.skipThrough(tick)
	}
	return nil
}

// MaxID returns the highest ID of the Source's layout.
func (s *Source) MaxID() int64 { return s.layout.maxID() }

// Tables implements idsource.Storer.
func (s *Source) Tables(string) []idsource.Table {
	if s.leases == nil {
		return nil
	}
	return []idsource.Table{s.leases.server.Table(s.leases.name, leaseDefinition)}
}

// Decode takes apart an ID of the Source's layout.
func (s *Source) Decode(id int64) (Parts, error) { return s.layout.Decode(id) }

// Close gives back what is left of the lease and ends the Source's connections.
// The *sql.DB stays open.
func (s *Source) Close() error {
	s.locked <- struct{}{}
	defer s.unlock()
	wasClosed := s.closed
	s.closed = true
	if s.leases == nil || wasClosed {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	s.leases.giveBack(ctx, s.lease, s.tick+1)
	return s.leases.server.Close()
}

func (s *Source) lock(ctx context.Context) error {
	select {
	case s.locked <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.closed {
		s.unlock()
		return idsource.ErrClosed
	}
	return nil
}

func (s *Source) unlock() { <-s.locked }

func (s *Source) nextID() int64 {
	return s.layout.compose(s.tick, s.datacenter, s.lease.worker, s.sequence)
}

func (s *Source) usedUp() bool { return s.sequence > mask(s.layout.SequenceBits) }

func (s *Source) skipThrough(tick int64) {
	if tick >= s.tick {
		s.tick, s.skipped = tick, true
	}
}

// now is MySQL's time at the last lease plus the monotonic time since, so a step
// of the local clock changes nothing.
func (s *Source) now() time.Time {
	if !s.lease.held() {
		return s.clock()
	}
	return s.lease.serverTime.Add(s.clock().Sub(s.lease.localTime))
}

// openTick moves to a tick that has a sequence number left and, if the clock has
// moved on, to the present.
func (s *Source) openTick(ctx context.Context, name string, midRequest bool) error {
	now := s.now()
	if now.Before(s.layout.Epoch) {
		return fmt.Errorf("the clock reads %s, before the layout's epoch; correct one of them", now.Format(time.RFC3339))
	}
	busy := midRequest
	if present := s.layout.tickAt(now); present <= s.tick {
		if !s.skipped && !s.usedUp() {
			return nil
		}
		busy = !s.skipped
		// Wait only for the clock's next tick, even if s.tick is further ahead. IDs then neither stall
		// nor extend their lead.
		if err := pause.For(ctx, s.layout.timeOf(present+1).Sub(now)); err != nil {
			return err
		}
	}
	tick, err := s.leased(ctx, max(s.layout.tickAt(s.now()), s.tick+1))
	if err != nil {
		return err
	}
	if tick > mask(s.layout.TimeBits) {
		return fmt.Errorf("%w: the layout's time ended on %s", idsource.ErrExhausted, s.layout.timeOf(mask(s.layout.TimeBits)).Format(time.DateOnly))
	}
	s.tick, s.sequence, s.skipped = tick, 0, false
	if !busy {
		s.sequence = s.firstSequence(name)
	}
	return nil
}

// firstSequence returns where a tick starts. If that were 0, a program that takes one ID per tick would
// write to one shard only. The low bits continue from the name's last ID, so that IDs go round robin
// over 2, 4 .. 64 shards. The other bits are random, which spreads IDs over any other number of shards.
func (s *Source) firstSequence(name string) int64 {
	sequence := rand.Int64()
	if next, ok := s.nextByName[name]; ok {
		sequence = sequence&^mask(rotatingBits) | next&mask(rotatingBits)
	}
	return sequence & mask(s.layout.SequenceBits)
}

// leased returns the tick to use in place of wanted, under a new lease if needed.
func (s *Source) leased(ctx context.Context, wanted int64) (int64, error) {
	if s.leases == nil || wanted < s.lease.until {
		return max(wanted, s.lease.from), nil
	}
	err := s.renew(ctx)
	return s.lease.from, err
}

func (s *Source) renew(ctx context.Context) error {
	next, err := s.leases.acquire(ctx, s.lease, s.tick+1)
	if err == nil {
		s.lease = next
	}
	return err
}

// checkLead refuses an ID that no source of this layout can have issued yet.
func (l Layout) checkLead(id, present int64) error {
	if id > l.maxID() {
		return fmt.Errorf("%w: the ID is above %d, the layout's highest", idsource.ErrExhausted, l.maxID())
	}
	if l.tickOf(id) > present+l.ticksIn(maxLead+leaseTime) {
		return fmt.Errorf("the ID has the time %s, which is still to come; use the layout that made it, or an earlier Epoch",
			l.timeOf(l.tickOf(id)).Format(time.RFC3339))
	}
	return nil
}
