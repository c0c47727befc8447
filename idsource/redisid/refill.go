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

// startRefill starts the refill for token, or returns the one that is running. need is how many IDs the
// caller will wait for. Others may wait too, so the refill keeps the values of ctx but not its cancellation.
func (c *cache) startRefill(ctx context.Context, name, token string, need int) *refill {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.refills[token]; r != nil {
		return r
	}
	r := &refill{done: make(chan struct{})}
	if c.refills == nil {
		r.err = idsource.ErrClosed
		close(r.done)
		return r
	}
	ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	c.refills[token] = r
	c.refillWG.Go(func() {
		defer r.cancel(nil)
		bounded, cancel := context.WithTimeout(ctx, refillTimeout)
		defer cancel()
		if err := c.fill(bounded, name, token, need); err != nil {
			r.err = cmp.Or(context.Cause(ctx), err)
			// If a caller is waiting, let another try at once. Otherwise the rest of the turn delays the next try.
			if need > 0 {
				_, _ = endTurn.run(bounded, c.client, c.store.keys(name), token) // failing that, the turn runs out
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.refills, token)
		close(r.done)
	})
	return r
}

// fill leases a block and installs it. If the token has been used or lost, it drops the block and returns nil.
// It must not offer that block again: go-redis may have resent the script, and the first send installed it.
func (c *cache) fill(ctx context.Context, name, token string, need int) error {
	size := max(c.blockSize, min(need, maxBlockSize))
	for range maxLeases {
		ids, err := c.lease(ctx, name, size)
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			size = min(2*size, maxBlockSize)
		}
		for len(ids) > 0 {
			reply, err := c.store.install(ctx, name, token, ids)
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
			if err := c.durable.AdvancePast(ctx, name, top[0]); err != nil {
				return err
			}
			ids = slices.DeleteFunc(ids, func(id int64) bool { return id <= top[0] })
		}
	}
	return fmt.Errorf("%d blocks in a row were withheld or advanced past; to skip a whole range, call AdvancePast", maxLeases)
}

// lease returns, in ascending order, those of size new IDs that are not withheld.
// It settles for fewer near the end of a sequence.
func (c *cache) lease(ctx context.Context, name string, size int) ([]int64, error) {
	ids, err := c.durable.Reserve(ctx, name, size)
	if errors.Is(err, idsource.ErrExhausted) && size > 1 {
		return c.lease(ctx, name, size/2)
	}
	if err != nil {
		return nil, fmt.Errorf("lease a block: %w", err)
	}
	ids = slices.DeleteFunc(slices.Clone(ids), c.withhold)
	slices.Sort(ids)
	if len(ids) > 0 && ids[0] < 1 {
		return nil, fmt.Errorf("the durable source %T returned the ID %d, which is not positive", c.durable, ids[0])
	}
	return ids, nil
}
