package mysqlid

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// attemptTimeout is how long a server may take while another could be asked.
	attemptTimeout = 2 * time.Second
	// A server that has failed is tried last, for backoffFactor times as long as the failed attempt took.
	backoffFactor = 10
	minBackoff    = time.Second
)

// A balancer sends work to the ticket servers round robin, and skips those that fail.
type balancer struct {
	all     []*ticketServer
	turn    atomic.Uint64
	offsets offsets
}

type ticketWork func(context.Context, *ticketServer) error

// onAny runs work on one server after another until it succeeds.
func (b *balancer) onAny(ctx context.Context, work ticketWork) error {
	if len(b.all) == 1 {
		return work(ctx, b.all[0])
	}
	ready, backingOff := b.inTurn()
	var errs []error
	for i, s := range slices.Concat(ready, backingOff) {
		err := b.attempt(ctx, s, work, i < len(b.all)-1)
		if conflict := b.offsets.conflict(); conflict != nil || err == nil {
			return conflict
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// onAll runs work on every server that is up, and needs one success.
func (b *balancer) onAll(ctx context.Context, work ticketWork) error {
	if len(b.all) == 1 {
		return work(ctx, b.all[0])
	}
	ready, _ := b.inTurn()
	var succeeded atomic.Bool
	var group sync.WaitGroup
	for _, s := range ready {
		group.Go(func() {
			if b.attempt(ctx, s, work, true) == nil {
				succeeded.Store(true)
			}
		})
	}
	group.Wait()
	if conflict := b.offsets.conflict(); conflict != nil || succeeded.Load() {
		return conflict
	}
	return b.onAny(ctx, work)
}

func (b *balancer) inTurn() (ready, backingOff []*ticketServer) {
	first := b.turn.Add(1) % uint64(len(b.all))
	for _, s := range slices.Concat(b.all[first:], b.all[:first]) {
		if until := s.backoffUntil.Load(); until != nil && time.Now().Before(*until) {
			backingOff = append(backingOff, s)
		} else {
			ready = append(ready, s)
		}
	}
	return ready, backingOff
}

// attempt runs work on s. If othersLeft, it gives up early enough for another server to be tried.
func (b *balancer) attempt(ctx context.Context, s *ticketServer, work ticketWork, othersLeft bool) error {
	began, bounded := time.Now(), ctx
	if othersLeft {
		limit := attemptTimeout
		if deadline, ok := ctx.Deadline(); ok {
			limit = min(limit, time.Until(deadline)/2)
		}
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	err := work(bounded, s)
	if err == nil {
		return nil
	}
	if ctx.Err() == nil {
		s.backoffUntil.Store(new(time.Now().Add(max(minBackoff, backoffFactor*time.Since(began)))))
	}
	return fmt.Errorf("ticket server %d: %w", s.index+1, err)
}

// An autoIncrement is the settings of one server, which issues the numbers offset + k*increment.
type autoIncrement struct{ increment, offset int64 }

// offsets checks that no two ticket servers can issue the same numbers. After a conflict every call
// fails. It would not do to skip one of the two servers, because another process might skip the other.
type offsets struct {
	mu       sync.Mutex
	byServer []autoIncrement // zero until the server has been reached
	err      error
}

// check reads the settings of a server and compares them with all those seen so far.
func (o *offsets) check(ctx context.Context, conn *sql.Conn, server int) error {
	if len(o.byServer) == 1 {
		return nil
	}
	var found autoIncrement
	err := conn.QueryRowContext(ctx, "SELECT @@auto_increment_increment, @@auto_increment_offset").Scan(&found.increment, &found.offset)
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.fits(server, found) {
		o.byServer[server] = found
	} else if o.err == nil {
		o.err = fmt.Errorf("ticket server %d has auto_increment_increment %d and auto_increment_offset %d, so it could repeat another's IDs; "+
			"give all %d the same increment and each a lasting offset of its own, then restart this program",
			server+1, found.increment, found.offset, len(o.byServer))
	}
	return o.err
}

func (o *offsets) fits(server int, found autoIncrement) bool {
	if known := o.byServer[server]; known != (autoIncrement{}) {
		return found == known
	}
	clashes := func(other autoIncrement) bool {
		return other != (autoIncrement{}) && (other.increment != found.increment || other.offset == found.offset)
	}
	return found.increment >= int64(len(o.byServer)) && found.offset <= found.increment && !slices.ContainsFunc(o.byServer, clashes)
}

// match reports whether ids agree with the server's known settings. They do not once a
// restart has undone a SET GLOBAL.
func (o *offsets) match(server int, ids []int64) bool {
	o.mu.Lock()
	known := o.byServer[server]
	o.mu.Unlock()
	return known == (autoIncrement{}) || !slices.ContainsFunc(ids, func(id int64) bool { return (id-known.offset)%known.increment != 0 })
}

func (o *offsets) conflict() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}
