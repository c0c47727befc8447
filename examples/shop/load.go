package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/examples/shop/store"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard"
)

const (
	tenants   = 6
	thinkTime = 20 * time.Millisecond
	// requestsAfterStep is how many requests each tenant makes, on average, between a step and its comparison.
	requestsAfterStep = 25
)

// A load is the shop's traffic. Each write that the shop acknowledges is then made in the twin, with
// the IDs that the shop gave. A tenant makes one request at a time, so its rows are alike in both between two requests.
type load struct {
	shop, twin *store.Store
	merchants  []*merchant

	serving sync.RWMutex // held for reading during each request
	stopped atomic.Bool

	requests, writes, rejected, rolledBack, reads atomic.Int64
}

// seed gives each tenant a past.
func (l *load) seed(ctx context.Context) error {
	for i := range tenants {
		m := newMerchant(l, i)
		l.merchants = append(l.merchants, m)
		if err := m.seed(ctx); err != nil {
			return err
		}
	}
	return nil
}

// run returns after stop, or at the first request that fails or that differs from the twin's.
func (l *load) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, m := range l.merchants {
		group.Go(func() error {
			for !l.stopped.Load() {
				l.serving.RLock()
				err := m.request(ctx)
				l.serving.RUnlock()
				l.requests.Add(1)
				if err == nil {
					err = pause.For(ctx, thinkTime)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (l *load) stop() { l.stopped.Store(true) }

func (l *load) closeTwin() error {
	if l.twin == nil {
		return nil
	}
	return l.twin.Close()
}

// paused runs body while no request is under way.
func (l *load) paused(body func() error) error {
	l.serving.Lock()
	defer l.serving.Unlock()
	return body()
}

// await returns once the shop has served some more requests.
func (l *load) await(ctx context.Context) error {
	for goal := l.requests.Load() + tenants*requestsAfterStep; l.requests.Load() < goal; {
		if err := pause.For(ctx, thinkTime); err != nil {
			return err
		}
	}
	return nil
}

// tally describes the traffic since it was last called.
func (l *load) tally() string {
	return fmt.Sprintf("%d writes, %d rejected by constraints, %d rolled back; %d reads", l.writes.Swap(0), l.rejected.Swap(0), l.rolledBack.Swap(0), l.reads.Swap(0))
}

// The server's errors that the load expects.
const duplicateKey, deadlock, definitionChanged, noParent = 1062, 1213, 1412, 1452

func errorNumber(err error) uint16 {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return server.Number
	}
	return 0
}

// wasRolledBack reports whether a transaction was given up whole, as one can be that meets another, an ALTER or a cut-over.
func wasRolledBack(err error) bool {
	return errorNumber(err) == deadlock || errorNumber(err) == definitionChanged || errors.Is(err, shard.ErrLayoutChanged)
}

func retrying(transaction func() error) error {
	const attempts = 10
	err := transaction()
	for attempt := 1; attempt < attempts && wasRolledBack(err); attempt++ {
		err = transaction()
	}
	return err
}

// write makes a change in the shop and then in the twin, and reports whether it was made. A constraint must reject it in both or in neither.
func (l *load) write(what string, change func(*store.Store) error) (bool, error) {
	err := change(l.shop)
	switch {
	case wasRolledBack(err):
		l.rolledBack.Add(1)
		return false, nil
	case err == nil:
		l.writes.Add(1)
	case errorNumber(err) == duplicateKey || errorNumber(err) == noParent:
		l.rejected.Add(1)
	default:
		return false, fmt.Errorf("%s: %w", what, err)
	}
	errTwin := retrying(func() error { return change(l.twin) })
	// A rejected row has no ID, so the twin gives it one of its own. Another request may just be bringing that one from the shop.
	for tries := 0; errorNumber(err) == noParent && errorNumber(errTwin) == duplicateKey && tries < 3; tries++ {
		errTwin = retrying(func() error { return change(l.twin) })
	}
	if (err == nil) != (errTwin == nil) || errorNumber(err) != errorNumber(errTwin) {
		return false, fmt.Errorf("%s: the shop says %q, and the twin %q", what, fmt.Sprint(err), fmt.Sprint(errTwin))
	}
	return err == nil, nil
}

// A freshness says where the shop reads, and whether the answer must be the twin's.
type freshness int

const (
	primary        freshness = iota
	laggingReplica           // its rows may be old, but the read must not fail
	currentReplica
)

// read asks the shop and the twin the same.
func read[T any](l *load, from freshness, what string, query func(*store.Store) (T, error)) error {
	shop := l.shop
	if from == primary {
		shop = shop.Latest()
	}
	got, err := query(shop)
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	l.reads.Add(1)
	if from == laggingReplica {
		return nil
	}
	want, err := query(l.twin)
	if err == nil && !reflect.DeepEqual(got, want) {
		err = fmt.Errorf("%s: the shop gives %+v, and the twin %+v", what, got, want)
	}
	return err
}

// compareAll makes every read through the replica, which must have caught up. The load must be paused.
func (l *load) compareAll(ctx context.Context) error {
	for _, m := range l.merchants {
		for _, customer := range m.customers {
			if err := m.browse(ctx, currentReplica, customer); err != nil {
				return err
			}
		}
	}
	return read(l, currentReplica, "takings", func(s *store.Store) ([]store.Total, error) { return s.Takings(ctx) })
}
