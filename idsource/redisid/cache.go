package redisid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/internal/request"
	"github.com/gormshard/gormshard/internal/pause"
)

const (
	defaultBlockSize = 10_000
	// maxBlockSize keeps a script that walks a queue from holding Redis up for long.
	maxBlockSize = 100_000

	// maxEmptyRefills bounds the refills that one call makes without getting an ID.
	maxEmptyRefills = 100
	maxPoll         = 16 * time.Millisecond
)

// A store is the form in which IDs wait in Redis: a Counter's or a Queue's.
type store interface {
	keys(name string) []string
	// take returns up to n IDs, and a token if the caller is to refill.
	take(ctx context.Context, name string, n int) (ids []int64, token string, err error)
	// install uses up token to store ids, which ascend. The reply is empty text, or the number
	// that ids must exceed.
	install(ctx context.Context, name, token string, ids []int64) (reply []string, err error)
	// dropThrough discards the IDs up to id, and refuses them from now on.
	dropThrough(ctx context.Context, name string, id int64) error
}

// A cache takes IDs from a store, and refills the store from the durable source.
//
// When a store runs low, Redis gives one caller a token, which can install one block. For a
// short time, the caller's turn, nobody else is asked to refill. A loss in Redis also loses
// the token, so a block that was on its way at the time is never installed.
type cache struct {
	client    redis.Scripter
	durable   idsource.Source
	prefix    string
	blockSize int
	withhold  func(id int64) bool
	store     store

	mu       sync.Mutex
	refills  map[string]*refill // by token; nil once closed
	refillWG sync.WaitGroup
}

func newCache(client redis.Scripter, durable idsource.Source, prefix string, blockSize int) (*cache, error) {
	switch {
	case isNil(client):
		return nil, errors.New("the Redis client is nil")
	case isNil(durable):
		return nil, errors.New("the durable source is nil; pass one that survives a crash, such as a mysqlid.Counter")
	case strings.ContainsAny(prefix, "{}"):
		return nil, fmt.Errorf("the Prefix %q has a brace, which Redis Cluster reads as a hash tag; leave it out", prefix)
	case blockSize < 0 || blockSize > maxBlockSize:
		return nil, fmt.Errorf("the BlockSize is %d; use 1 to %d", blockSize, maxBlockSize)
	}
	return &cache{
		client: client, durable: durable, prefix: cmp.Or(prefix, "gormshard"), blockSize: cmp.Or(blockSize, defaultBlockSize),
		withhold: func(int64) bool { return false }, refills: map[string]*refill{},
	}, nil
}

func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// key puts the name in a hash tag, so that its keys share a slot of a cluster.
func (c *cache) key(name, part string) string {
	return c.prefix + ":v1:{" + url.QueryEscape(name) + "}:" + part
}

func (c *cache) reserve(ctx context.Context, name string, n int) (ids []int64, err error) {
	defer func() { err = request.Failed("redisid: reserve", name, err) }()
	if err := request.CheckCount(ctx, name, n); err != nil {
		return nil, err
	}
	ids = make([]int64, 0, n)
	poll, emptyRefills := time.Millisecond, 0
	for len(ids) < n {
		if err := c.checkOpen(); err != nil {
			return nil, err
		}
		taken, token, err := c.store.take(ctx, name, n-len(ids))
		if err != nil {
			return nil, err
		}
		ids = append(ids, taken...)
		if len(taken) > 0 {
			poll, emptyRefills = time.Millisecond, 0
		}
		switch {
		case token != "" && len(ids) == n:
			c.startRefill(ctx, name, token, 0)
		case token != "":
			emptyRefills++
			if emptyRefills > maxEmptyRefills {
				return nil, fmt.Errorf("%d blocks in a row were gone before they could be used; check whether Redis evicts keys at once", maxEmptyRefills)
			}
			err = c.startRefill(ctx, name, token, n-len(ids)).wait(ctx)
		case len(taken) == 0: // it is another caller's turn to refill
			err = pause.For(ctx, poll)
			poll = min(2*poll, maxPoll)
		}
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// advancePast moves the durable source first, so that whatever Redis forgets
// afterwards, the next block is above id.
func (c *cache) advancePast(ctx context.Context, name string, id int64) (err error) {
	defer func() { err = request.Failed("redisid: advance", name, err) }()
	if err := c.check(ctx, name); err != nil {
		return err
	}
	if err := c.durable.AdvancePast(ctx, name, id); err != nil || id < 1 {
		return err
	}
	return c.store.dropThrough(ctx, name, id)
}

func (c *cache) check(ctx context.Context, name string) error {
	return cmp.Or(request.Check(ctx, name), c.checkOpen())
}

func (c *cache) checkOpen() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refills == nil {
		return idsource.ErrClosed
	}
	return nil
}

func (c *cache) close() error {
	c.mu.Lock()
	for _, r := range c.refills {
		r.cancel(idsource.ErrClosed)
	}
	c.refills = nil
	c.mu.Unlock()
	c.refillWG.Wait()
	return nil
}
