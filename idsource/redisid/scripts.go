package redisid

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/fence.lua
	fenceLua string
	//go:embed lua/end_turn.lua
	endTurnLua string
	//go:embed lua/counter_take.lua
	counterTakeLua string
	//go:embed lua/counter_install.lua
	counterInstallLua string
	//go:embed lua/counter_advance.lua
	counterAdvanceLua string
	//go:embed lua/queue_take.lua
	queueTakeLua string
	//go:embed lua/queue_install.lua
	queueInstallLua string
	//go:embed lua/queue_advance.lua
	queueAdvanceLua string
	//go:embed lua/queue_depth.lua
	queueDepthLua string
	//go:embed lua/queue_offer.lua
	queueOfferLua string
	//go:embed lua/queue_return.lua
	queueReturnLua string
)

// go-redis resends a command whose reply was lost, so running any of these twice
// may waste IDs but must not repeat them.
var (
	endTurn        = fenced(endTurnLua, 0)
	counterTake    = fenced(counterTakeLua, 4)
	counterInstall = fenced(counterInstallLua, 1)
	counterAdvance = fenced(counterAdvanceLua, 2)
	queueTake      = fenced(queueTakeLua, 1)
	queueInstall   = fenced(queueInstallLua, 1)
	queueAdvance   = fenced(queueAdvanceLua, 0)
	queueDepth     = fenced(queueDepthLua, 1)
	queueOffer     = fenced(queueOfferLua, 1)
	queueReturn    = fenced(queueReturnLua, 0)
)

// A script replies with at least minReply strings.
type script struct {
	lua      *redis.Script
	minReply int
}

func fenced(body string, minReply int) script {
	return script{redis.NewScript(fenceLua + body), minReply}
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
