package redisid

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"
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

// run waits while Redis Cluster moves the slot of the keys.
func (s script) run(ctx context.Context, client redis.Scripter, keys []string, args ...any) ([]string, error) {
	return whileMoving(ctx, client, func() ([]string, error) { return s.send(ctx, client, keys, args) })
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
