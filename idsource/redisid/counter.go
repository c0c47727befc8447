package redisid

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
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

// A block is a counter's ascending IDs, stored as runs: "first:step:count,...".
// Redis only counts positions in it, so it does no arithmetic on IDs.
type block []run

type run struct{ first, step, count int64 }

func newBlock(ids []int64) block {
	var b block
	for i, id := range ids {
		if i > 0 {
			last, step := &b[len(b)-1], id-ids[i-1]
			if last.count == 1 || step == last.step {
				last.step, last.count = step, last.count+1
				continue
			}
		}
		b = append(b, run{first: id, step: 1, count: 1})
	}
	return b
}

func parseBlock(text string) (block, error) {
	if text == "" {
		return nil, nil
	}
	var b block
	for part := range strings.SplitSeq(text, ",") {
		numbers, err := parseNumbers(strings.Split(part, ":"))
		if err != nil || len(numbers) != 3 || min(numbers[0], numbers[1], numbers[2]) < 1 {
			return nil, damaged(text)
		}
		b = append(b, run{numbers[0], numbers[1], numbers[2]})
	}
	return b, nil
}

func (b block) String() string {
	parts := make([]string, len(b))
	for i, r := range b {
		parts[i] = fmt.Sprintf("%d:%d:%d", r.first, r.step, r.count)
	}
	return strings.Join(parts, ",")
}

// slice returns the IDs at the positions from..to-1.
func (b block) slice(from, to int64) []int64 {
	var ids []int64
	for _, r := range b {
		for i := max(from, 0); i < min(to, r.count); i++ {
			ids = append(ids, r.first+i*r.step)
		}
		from, to = from-r.count, to-r.count
	}
	return ids
}

// countThrough returns how many of the IDs are at most id.
func (b block) countThrough(id int64) (count int64) {
	for _, r := range b {
		if id >= r.first {
			count += min((id-r.first)/r.step+1, r.count)
		}
	}
	return count
}
