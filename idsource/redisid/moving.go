package redisid

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormshard/gormshard/internal/pause"
)

// While Redis Cluster moves a hash slot, a node runs a script only if it has all of the script's
// keys. An empty list does not exist as a key, so both nodes may refuse. go-redis gives up after
// a few redirections, long before the move has ended, so this file goes on retrying.
const (
	// maxMoveWait is below refillTimeout, so that a refill reports the move and not its own deadline.
	maxMoveWait = 8 * time.Second
	maxMovePoll = 100 * time.Millisecond
)

var errMoving = errors.New("the sequence's slot is being moved within Redis Cluster; " +
	"try again when that is done, or finish an interrupted move with redis-cli --cluster fix")

// whileMoving repeats send for as long as it fails because its slot is on the move.
func whileMoving(ctx context.Context, client redis.Scripter, send func() ([]string, error)) ([]string, error) {
	var began time.Time
	for poll := time.Millisecond; ; poll = min(2*poll, maxMovePoll) {
		reply, err := send()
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
