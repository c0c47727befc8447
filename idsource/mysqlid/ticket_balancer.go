package mysqlid

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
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

func (b *balancer) add(server *mysqldb.Server) {
	b.offsets.byServer = append(b.offsets.byServer, autoIncrement{})
	b.all = append(b.all, &ticketServer{server: server, index: len(b.all), offsets: &b.offsets})
}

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
