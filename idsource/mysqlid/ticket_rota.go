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
	// patience is how long a server may take while another could be asked.
	patience = 2 * time.Second
	// A server that failed goes last for restFactor times the time it cost.
	restFactor = 10
	minRest    = time.Second
)

// A rota spreads work over ticket servers and passes over those that fail.
type rota struct {
	all   []*ticketServer
	turn  atomic.Uint64
	lanes lanes
}

type ticketWork func(context.Context, *ticketServer) error

func (r *rota) add(server *mysqldb.Server) {
	r.lanes.byServer = append(r.lanes.byServer, lane{})
	r.all = append(r.all, &ticketServer{server: server, index: len(r.all), lanes: &r.lanes})
}

// onAny runs work on one server after another until it succeeds.
func (r *rota) onAny(ctx context.Context, work ticketWork) error {
	if len(r.all) == 1 {
		return work(ctx, r.all[0])
	}
	ready, resting := r.inTurn()
	var errs []error
	for i, s := range slices.Concat(ready, resting) {
		err := r.attempt(ctx, s, work, i < len(r.all)-1)
		if conflict := r.lanes.conflict(); conflict != nil || err == nil {
			return conflict
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// onAll runs work on every server that is up, and needs one success.
func (r *rota) onAll(ctx context.Context, work ticketWork) error {
	if len(r.all) == 1 {
		return work(ctx, r.all[0])
	}
	ready, _ := r.inTurn()
	var succeeded atomic.Bool
	var group sync.WaitGroup
	for _, s := range ready {
		group.Go(func() {
			if r.attempt(ctx, s, work, true) == nil {
				succeeded.Store(true)
			}
		})
	}
	group.Wait()
	if conflict := r.lanes.conflict(); conflict != nil || succeeded.Load() {
		return conflict
	}
	return r.onAny(ctx, work)
}

func (r *rota) inTurn() (ready, resting []*ticketServer) {
	first := r.turn.Add(1) % uint64(len(r.all))
	for _, s := range slices.Concat(r.all[first:], r.all[:first]) {
		if until := s.restsUntil.Load(); until != nil && time.Now().Before(*until) {
			resting = append(resting, s)
		} else {
			ready = append(ready, s)
		}
	}
	return ready, resting
}

// attempt runs work on s. If hurried, it leaves time for another server.
func (r *rota) attempt(ctx context.Context, s *ticketServer, work ticketWork, hurried bool) error {
	began, bounded := time.Now(), ctx
	if hurried {
		limit := patience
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
		s.restsUntil.Store(new(time.Now().Add(max(minRest, restFactor*time.Since(began)))))
	}
	return fmt.Errorf("ticket server %d: %w", s.index+1, err)
}
