package redisid

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/internal/request"
)

const (
	// queueTurn is how long a refill is left to the process that began it.
	queueTurn = 2 * time.Second
	// The most IDs that one script takes or returns, so that Redis stays responsive.
	takeBatch   = 10_000
	returnBatch = 100
)

// QueueOptions configure a Queue. The zero value is the default.
type QueueOptions struct {
	// Prefix starts every key; the default is "gormshard".
	Prefix string

	// BlockSize is how many IDs a refill leases. The default is 10,000 and the
	// limit 100,000.
	BlockSize int

	// LowWater is the depth below which a refill starts. The default is a
	// quarter of BlockSize, and the limit BlockSize.
	LowWater int

	// Shuffle puts each block in random order, so that the IDs within it do not
	// tell which was issued first.
	Shuffle bool

	// Withhold picks the numbers that are never issued, such as Vanity does. It
	// must be fast and give the same answers in every process, for ever: a
	// number that it releases could be issued though it has been claimed.
	Withhold func(id int64) bool

	// Claims records the withheld numbers that are given out. Claim and
	// Unclaimed need it.
	Claims Claims
}

// A Queue is an idsource.Source that keeps IDs in a Redis list ahead of use. When
// the list runs low, one process refills it in the background from a durable source.
type Queue struct {
	cache  *cache
	claims Claims
}

// NewQueue returns a Queue on client, which may be any go-redis client. It does
// no I/O, and options may be nil.
func NewQueue(client redis.Scripter, durable idsource.Source, options *QueueOptions) (*Queue, error) {
	options = cmp.Or(options, &QueueOptions{})
	c, err := newCache(client, durable, options.Prefix, options.BlockSize)
	if err != nil {
		return nil, fmt.Errorf("redisid: new queue: %w", err)
	}
	if options.LowWater < 0 || options.LowWater > c.blockSize {
		return nil, fmt.Errorf("redisid: new queue: the LowWater is %d; use 1 to %d, the BlockSize", options.LowWater, c.blockSize)
	}
	if options.Withhold != nil {
		c.withhold = options.Withhold
	}
	c.store = queueStore{cache: c, lowWater: cmp.Or(options.LowWater, c.blockSize/4, 1), shuffle: options.Shuffle}
	return &Queue{cache: c, claims: options.Claims}, nil
}

// Reserve takes n IDs of name from the head of its list.
func (q *Queue) Reserve(ctx context.Context, name string, n int) ([]int64, error) {
	return q.cache.reserve(ctx, name, n)
}

// AdvancePast makes every later ID of name greater than id. It drops the lower
// ones from the list, which in a shuffled list can be most of them.
func (q *Queue) AdvancePast(ctx context.Context, name string, id int64) error {
	return q.cache.advancePast(ctx, name, id)
}

// Return puts ids, which Reserve gave and no row holds, at the head of the list.
// Call it once for an ID and do not retry after an error: the ID may be back, and
// issued again, already. It drops those that are withheld, advanced past, in the
// list, or from before a loss in Redis.
func (q *Queue) Return(ctx context.Context, name string, ids []int64) (err error) {
	defer func() { err = request.Failed("redisid: return IDs of", name, err) }()
	if err := q.cache.check(ctx, name); err != nil {
		return err
	}
	// If an ID were in two batches, it could be taken between them and so be issued twice.
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	ids = slices.DeleteFunc(ids, func(id int64) bool { return id < 1 || q.cache.withhold(id) })
	for batch := range slices.Chunk(ids, returnBatch) {
		keys := append(q.cache.store.keys(name), q.cache.key(name, "return:"+rand.Text()))
		token, err := queueOffer.run(ctx, q.cache.client, keys)
		if err != nil {
			return err
		}
		if _, err := queueReturn.run(ctx, q.cache.client, keys, appendIDs([]any{token[0]}, batch)...); err != nil {
			return err
		}
	}
	return nil
}

// Depth returns how many IDs of name are waiting in Redis.
func (q *Queue) Depth(ctx context.Context, name string) (depth int, err error) {
	defer func() { err = request.Failed("redisid: depth of", name, err) }()
	if err := q.cache.check(ctx, name); err != nil {
		return 0, err
	}
	reply, err := queueDepth.run(ctx, q.cache.client, q.cache.store.keys(name))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(reply[0])
}

// Close ends the refills in flight. The client, the durable source and the
// claims stay open.
func (q *Queue) Close() error { return q.cache.close() }

// A queueStore keeps IDs in a list, and the stamp and the token in a hash beside it.
type queueStore struct {
	cache    *cache
	lowWater int
	shuffle  bool
}

func (s queueStore) keys(name string) []string {
	return []string{s.cache.key(name, "queue"), s.cache.key(name, "ids")}
}

func (s queueStore) take(ctx context.Context, name string, n int) ([]int64, string, error) {
	reply, err := queueTake.run(ctx, s.cache.client, s.keys(name), min(n, takeBatch), rand.Text(), queueTurn.Milliseconds(), s.lowWater)
	if err != nil {
		return nil, "", err
	}
	ids, err := parseNumbers(reply[1:])
	// The list may have been filled before the rule was deployed.
	return slices.DeleteFunc(ids, s.cache.withhold), reply[0], err
}

func (s queueStore) install(ctx context.Context, name, token string, ids []int64) ([]string, error) {
	args := appendIDs([]any{token, ids[0], ids[len(ids)-1], ids[0] - 1}, ids)
	if s.shuffle {
		list := args[len(args)-len(ids):]
		mathrand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	}
	return queueInstall.run(ctx, s.cache.client, s.keys(name), args...)
}

func (s queueStore) dropThrough(ctx context.Context, name string, id int64) error {
	_, err := queueAdvance.run(ctx, s.cache.client, s.keys(name), id)
	return err
}

func appendIDs(args []any, ids []int64) []any {
	args = slices.Grow(args, len(ids))
	for _, id := range ids {
		args = append(args, id)
	}
	return args
}
