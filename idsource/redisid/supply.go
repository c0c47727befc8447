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

	// maxFruitless bounds the refills that one call makes without getting an ID.
	maxFruitless = 100
	maxPoll      = 16 * time.Millisecond
)

// A shelf is the form in which IDs wait in Redis.
type shelf interface {
	keys(name string) []string
	// take returns up to n IDs, and a token if the caller is to refill.
	take(ctx context.Context, name string, n int) (ids []int64, token string, err error)
	// install runs the script that spends token on ids, which ascend.
	install(ctx context.Context, name, token string, ids []int64) (reply []string, err error)
	// dropThrough discards the IDs up to id, and refuses them from now on.
	dropThrough(ctx context.Context, name string, id int64) error
}

// A supply takes IDs from a shelf and refills it from the durable source.
type supply struct {
	client    redis.Scripter
	durable   idsource.Source
	prefix    string
	blockSize int
	withhold  func(id int64) bool
	shelf     shelf

	mu       sync.Mutex
	refills  map[string]*refill // by token; nil once closed
	refillWG sync.WaitGroup
}

func newSupply(client redis.Scripter, durable idsource.Source, prefix string, blockSize int) (*supply, error) {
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
	return &supply{
		client: client, durable: durable, prefix: cmp.Or(prefix, "gormshard"), blockSize: cmp.Or(blockSize, defaultBlockSize),
		withhold: func(int64) bool { return false }, refills: map[string]*refill{},
	}, nil
}

func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// key puts the name in a hash tag, so that its keys share a slot of a cluster.
func (s *supply) key(name, part string) string {
	return s.prefix + ":v1:{" + url.QueryEscape(name) + "}:" + part
}

func (s *supply) reserve(ctx context.Context, name string, n int) ([]int64, error) {
	if err := request.CheckCount(ctx, name, n); err != nil {
		return nil, err
	}
	ids := make([]int64, 0, n)
	poll, fruitless := time.Millisecond, 0
	for len(ids) < n {
		if err := s.checkOpen(); err != nil {
			return nil, err
		}
		taken, token, err := s.shelf.take(ctx, name, n-len(ids))
		if err != nil {
			return nil, err
		}
		if ids = append(ids, taken...); len(taken) > 0 {
			poll, fruitless = time.Millisecond, 0
		}
		switch {
		case token != "" && len(ids) == n:
			s.startRefill(ctx, name, token, 0)
		case token != "":
			if fruitless++; fruitless > maxFruitless {
				return nil, fmt.Errorf("%d blocks in a row were gone before they could be used; check whether Redis evicts keys at once", maxFruitless)
			}
			err = s.startRefill(ctx, name, token, n-len(ids)).wait(ctx)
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
func (s *supply) advancePast(ctx context.Context, name string, id int64) error {
	if err := s.check(ctx, name); err != nil {
		return err
	}
	if err := s.durable.AdvancePast(ctx, name, id); err != nil || id < 1 {
		return err
	}
	return s.shelf.dropThrough(ctx, name, id)
}

func (s *supply) check(ctx context.Context, name string) error {
	return cmp.Or(request.Check(ctx, name), s.checkOpen())
}

func (s *supply) checkOpen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refills == nil {
		return idsource.ErrClosed
	}
	return nil
}

func (s *supply) close() {
	s.mu.Lock()
	for _, r := range s.refills {
		r.cancel(idsource.ErrClosed)
	}
	s.refills = nil
	s.mu.Unlock()
	s.refillWG.Wait()
}
