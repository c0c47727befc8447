package redisid

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/idsource"
)

// counterTurn is how long a refill is left to the caller that began it. It is short because
// a Counter refills only when its block is spent, so all callers are waiting.
const counterTurn = 200 * time.Millisecond

// CounterOptions configure a Counter. The zero value is the default.
type CounterOptions struct {
	// Prefix starts every key; the default is "gormshard".
	Prefix string

	// BlockSize is how many IDs are leased at once, and so the gap that a loss
	// in Redis leaves. The default is 10,000 and the limit 100,000.
	BlockSize int
}

// A Counter is an idsource.Source that counts in Redis through blocks leased from
// a durable source. All processes draw from the same block, so their IDs ascend
// together.
type Counter struct{ cache *cache }

// NewCounter returns a Counter on client, which may be any go-redis client. It
// does no I/O, and options may be nil.
func NewCounter(client redis.Scripter, durable idsource.Source, options *CounterOptions) (*Counter, error) {
	options = cmp.Or(options, &CounterOptions{})
	c, err := newCache(client, durable, options.Prefix, options.BlockSize)
	if err != nil {
		return nil, fmt.Errorf("redisid: new counter: %w", err)
	}
	c.store = counterStore{c}
	return &Counter{c}, nil
}

// Reserve returns the next n IDs of name.
func (c *Counter) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	return c.cache.reserve(ctx, name, n)
}

// AdvancePast makes every later ID of name greater than id, in Redis and in the
// durable source.
func (c *Counter) AdvancePast(ctx context.Context, name string, id int64) error {
	return c.cache.advancePast(ctx, name, id)
}

// Close ends the refills in flight. The client and the durable source stay open.
func (c *Counter) Close() error { return c.cache.close() }

// A counterStore keeps one block, and how many of its IDs are taken, in a hash.
type counterStore struct{ cache *cache }

func (s counterStore) keys(name string) []string { return []string{s.cache.key(name, "counter")} }

func (s counterStore) take(ctx context.Context, name string, n int) ([]int64, string, error) {
	reply, err := counterTake.run(ctx, s.cache.client, s.keys(name), n, rand.Text(), counterTurn.Milliseconds())
	if err != nil {
		return nil, "", err
	}
	b, errBlock := parseBlock(reply[1])
	span, errSpan := parseNumbers(reply[2:])
	if err := cmp.Or(errBlock, errSpan); err != nil {
		return nil, "", err
	}
	return b.slice(span[0], span[1]), reply[0], nil
}

func (s counterStore) install(ctx context.Context, name, token string, ids []int64) ([]string, error) {
	return counterInstall.run(ctx, s.cache.client, s.keys(name), token, ids[0], ids[len(ids)-1], newBlock(ids).String(), len(ids))
}

func (s counterStore) dropThrough(ctx context.Context, name string, id int64) error {
	reply, err := counterAdvance.run(ctx, s.cache.client, s.keys(name), id, "", 0)
	if err != nil {
		return err
	}
	b, errBlock := parseBlock(reply[0])
	taken, errTaken := parseNumbers(reply[1:])
	if err := cmp.Or(errBlock, errTaken); err != nil {
		return err
	}
	// If the block is replaced meanwhile, the first call has kept the new one above id.
	if count := b.countThrough(id); count > taken[0] {
		_, err = counterAdvance.run(ctx, s.cache.client, s.keys(name), id, reply[0], count)
	}
	return err
}
