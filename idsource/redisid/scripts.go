package redisid

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/internal/pause"
)

//go:embed lua
var luaFiles embed.FS

// go-redis resends a command whose reply was lost, so running any of these twice
// may waste IDs but must not repeat them.
var (
	endTurn        = load("end_turn", 0)
	counterTake    = load("counter_take", 4)
	counterInstall = load("counter_install", 1)
	counterAdvance = load("counter_advance", 2)
	queueTake      = load("queue_take", 1)
	queueInstall   = load("queue_install", 1)
	queueAdvance   = load("queue_advance", 0)
	queueDepth     = load("queue_depth", 1)
	queueOffer     = load("queue_offer", 1)
	queueReturn    = load("queue_return", 0)
)

// A script replies with at least minReply strings.
type script struct {
	lua      *redis.Script
	minReply int
}

// load puts fence.lua, which discards the IDs from before a loss in Redis, in front of the named script.
func load(name string, minReply int) script {
	fence, errFence := luaFiles.ReadFile("lua/fence.lua")
	body, errBody := luaFiles.ReadFile("lua/" + name + ".lua")
	if err := cmp.Or(errFence, errBody); err != nil {
		panic(err) // the files are compiled in, so the name is misspelt
	}
	return script{redis.NewScript(string(fence) + string(body)), minReply}
}

// send returns when ctx ends, which go-redis does only under ContextTimeoutEnabled.
// The abandoned command ends with the client's own timeouts.
func (s script) send(ctx context.Context, client redis.Scripter, keys []string, args []any) ([]string, error) {
	done := make(chan *redis.Cmd, 1)
	send := func() { done <- s.lua.Run(ctx, client, keys, args...) }
	if ctx.Done() == nil {
		send()
	} else {
		go send()
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case cmd := <-done:
		reply, err := cmd.StringSlice()
		if err == nil && len(reply) < s.minReply {
			err = fmt.Errorf("a script replied with %d values in place of %d", len(reply), s.minReply)
		}
		if err != nil {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("redis: %w", err))
		}
		return reply, nil
	}
}

func parseNumbers(texts []string) ([]int64, error) {
	numbers := make([]int64, len(texts))
	for i, text := range texts {
		var err error
		if numbers[i], err = strconv.ParseInt(text, 10, 64); err != nil || numbers[i] < 0 {
			return nil, damaged(text)
		}
	}
	return numbers, nil
}

func damaged(value string) error {
	return fmt.Errorf("its Redis keys hold the unexpected value %.40q; delete them, which is safe", value)
}

// While Redis Cluster moves a hash slot, a node runs a script only if it has all of the script's
// keys. An empty list does not exist as a key, so both nodes may refuse. go-redis gives up after
// a few redirections, long before the move has ended, so run goes on retrying.
const (
	// maxMoveWait is below refillTimeout, so that a refill reports the move and not its own deadline.
	maxMoveWait = 8 * time.Second
	maxMovePoll = 100 * time.Millisecond
)

var errMoving = errors.New("the sequence's slot is being moved within Redis Cluster; " +
	"try again when that is done, or finish an interrupted move with redis-cli --cluster fix")

// run sends the script, and again for as long as it fails because the slot of its keys is on the move.
func (s script) run(ctx context.Context, client redis.Scripter, keys []string, args ...any) ([]string, error) {
	var began time.Time
	for poll := time.Millisecond; ; poll = min(2*poll, maxMovePoll) {
		reply, err := s.send(ctx, client, keys, args)
		switch {
		case err != nil && ctx.Err() != nil && !began.IsZero():
			return nil, fmt.Errorf("%w: %w", ctx.Err(), errMoving)
		case !isMoving(client, err):
			return reply, err
		case began.IsZero():
			began = time.Now()
		case time.Since(began) > maxMoveWait:
			return nil, errMoving
		}
		if err := pause.For(ctx, poll); err != nil {
			return nil, fmt.Errorf("%w: %w", err, errMoving)
		}
	}
}

func isMoving(client redis.Scripter, err error) bool {
	if err == nil {
		return false
	}
	_, asked := redis.IsAskError(err)
	_, moved := redis.IsMovedError(err)
	_, oneNode := client.(*redis.Client) // a client of one node cannot follow MOVED, so waiting would not help
	// On the old node, a script that has emptied a key cannot use it again: the key now belongs to the new node.
	keyGone := strings.Contains(err.Error(), "non local key")
	return asked || keyGone || redis.IsTryAgainError(err) || moved && !oneNode
}
