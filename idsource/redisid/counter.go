package redisid

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/internal/request"
)

// counterTurn is short because all callers wait while the block is spent.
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
type Counter struct{ supply *supply }

// NewCounter returns a Counter on client, which may be any go-redis client. It
// does no I/O, and options may be nil.
func NewCounter(client redis.Scripter, durable idsource.Source, options *CounterOptions) (*Counter, error) {
	options = cmp.Or(options, &CounterOptions{})
	s, err := newSupply(client, durable, options.Prefix, options.BlockSize)
	if err != nil {
		return nil, fmt.Errorf("redisid: new counter: %w", err)
	}
	s.shelf = counterShelf{s}
	return &Counter{s}, nil
}

// Reserve returns the next n IDs of name.
func (c *Counter) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	ids, err := c.supply.reserve(ctx, name, n)
	return ids, request.Failed("redisid: reserve", name, err)
}

// AdvancePast makes every later ID of name greater than id, in Redis and in the
// durable source.
func (c *Counter) AdvancePast(ctx context.Context, name string, id int64) error {
	return request.Failed("redisid: advance", name, c.supply.advancePast(ctx, name, id))
}

// Close ends the refills in flight. The client and the durable source stay open.
func (c *Counter) Close() error {
	c.supply.close()
	return nil
}

// counterShelf keeps one block, and how much of it is taken, in the state hash.
type counterShelf struct{ *supply }

func (c counterShelf) keys(name string) []string { return []string{c.key(name, "counter")} }

func (c counterShelf) take(ctx context.Context, name string, n int) ([]int64, string, error) {
	reply, err := counterTake.run(ctx, c.client, c.keys(name), n, rand.Text(), counterTurn.Milliseconds())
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

func (c counterShelf) install(ctx context.Context, name, token string, ids []int64) ([]string, error) {
	return counterInstall.run(ctx, c.client, c.keys(name), token, ids[0], ids[len(ids)-1], newBlock(ids).String(), len(ids))
}

func (c counterShelf) dropThrough(ctx context.Context, name string, id int64) error {
	reply, err := counterAdvance.run(ctx, c.client, c.keys(name), id, "", 0)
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
		_, err = counterAdvance.run(ctx, c.client, c.keys(name), id, reply[0], count)
	}
	return err
}
