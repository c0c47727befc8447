package redisid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormshard/gormshard/idsource"
)

const (
	refillTimeout = 10 * time.Second
	// maxLeases bounds the blocks that one refill leases and finds useless.
	maxLeases = 32
)

// A refill moves one block from the durable source to Redis.
type refill struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
	err    error // set before done is closed
}

func (r *refill) wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startRefill starts the refill of token, or joins it. A caller waits for need
// IDs. Others may wait too, so it keeps the values of ctx but not its cancellation.
func (s *supply) startRefill(ctx context.Context, name, token string, need int) *refill {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.refills[token]; r != nil {
		return r
	}
	r := &refill{done: make(chan struct{})}
	if s.refills == nil {
		r.err = idsource.ErrClosed
		close(r.done)
		return r
	}
	ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	s.refills[token] = r
	s.refillWG.Go(func() {
		defer r.cancel(nil)
		bounded, cancel := context.WithTimeout(ctx, refillTimeout)
		defer cancel()
		if err := s.fill(bounded, name, token, need); err != nil {
			r.err = cmp.Or(context.Cause(ctx), err)
			// With nobody waiting, the rest of the turn is a pause before the next try.
			if need > 0 {
				_, _ = endTurn.run(bounded, s.client, s.shelf.keys(name), token) // failing that, the turn runs out
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.refills, token)
		close(r.done)
	})
	return r
}

// fill also returns nil if another caller has spent the token or Redis has lost
// it. The block is then dropped: an earlier send may have installed it.
func (s *supply) fill(ctx context.Context, name, token string, need int) error {
	size := max(s.blockSize, min(need, maxBlockSize))
	for range maxLeases {
		ids, err := s.lease(ctx, name, size)
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			size = min(2*size, maxBlockSize)
		}
		for len(ids) > 0 {
			reply, err := s.shelf.install(ctx, name, token, ids)
			if err != nil || reply[0] == "" {
				return err
			}
			// AdvancePast came in between, or the durable source has gone back.
			top, err := parseNumbers(reply[:1])
			if err != nil {
				return err
			}
			if ids[0] > top[0] {
				return damaged(reply[0])
			}
			if err := s.durable.AdvancePast(ctx, name, top[0]); err != nil {
				return err
			}
			ids = slices.DeleteFunc(ids, func(id int64) bool { return id <= top[0] })
		}
	}
	return fmt.Errorf("%d blocks in a row were withheld or advanced past; to skip a whole range, call AdvancePast", maxLeases)
}

// lease returns, in ascending order, those of size new IDs that are not withheld.
// It settles for fewer near the end of a sequence.
func (s *supply) lease(ctx context.Context, name string, size int) ([]int64, error) {
	ids, err := s.durable.Reserve(ctx, name, size)
	if errors.Is(err, idsource.ErrExhausted) && size > 1 {
		return s.lease(ctx, name, size/2)
	}
	if err != nil {
		return nil, fmt.Errorf("lease a block: %w", err)
	}
	ids = slices.DeleteFunc(slices.Clone(ids), s.withhold)
	slices.Sort(ids)
	if len(ids) > 0 && ids[0] < 1 {
		return nil, fmt.Errorf("the durable source %T returned the ID %d, which is not positive", s.durable, ids[0])
	}
	return ids, nil
}
