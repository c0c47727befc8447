// Package throttle holds a copy back by rate, by server load and by replica lag. It delays only
// the chunks of a walk, never the applying of changes, for which the application may be waiting.
package throttle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

const (
	maxChunkRows = 16_384
	// chunksPerSecond keeps a limited copy smooth.
	chunksPerSecond = 10
	probeEvery      = 250 * time.Millisecond
)

// Limits are all off at zero.
type Limits struct {
	RowsPerSecond int
	MaxRunning    int // Threads_running on any of Servers
	Servers       []*server.Server
	MaxLag        time.Duration // on any of Replicas
	Replicas      []*server.Server
}

// A Throttle is safe for concurrent use.
type Throttle struct {
	limits  Limits
	limiter *rate.Limiter
	paused  func(reason string)

	mu     sync.Mutex
	probed time.Time
}

// New returns a Throttle that tells paused why it stops, and then "" as it goes on.
func New(limits Limits, paused func(reason string)) *Throttle {
	t := &Throttle{limits: limits, paused: paused}
	t.limiter = rate.NewLimiter(cmp.Or(rate.Limit(limits.RowsPerSecond), rate.Inf), t.ChunkRows())
	return t
}

// ChunkRows returns the most rows that Wait takes.
func (t *Throttle) ChunkRows() int {
	if t.limits.RowsPerSecond == 0 {
		return maxChunkRows
	}
	return min(max(t.limits.RowsPerSecond/chunksPerSecond, 1), maxChunkRows)
}

// Wait returns when that many rows may be handled.
func (t *Throttle) Wait(ctx context.Context, rows int) error {
	if err := t.limiter.WaitN(ctx, rows); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for told := false; time.Since(t.probed) >= probeEvery; told = true {
		reason, err := t.probe(ctx)
		if err != nil {
			return err
		}
		if reason != "" || told {
			t.paused(reason)
		}
		if reason == "" {
			t.probed = time.Now()
		} else if err := pause.For(ctx, probeEvery); err != nil {
			return err
		}
	}
	return nil
}

func (t *Throttle) probe(ctx context.Context) (reason string, err error) {
	for i := 0; i < len(t.limits.Servers) && t.limits.MaxRunning > 0; i++ {
		s := t.limits.Servers[i]
		status, err := s.Record(ctx, "SHOW GLOBAL STATUS LIKE 'Threads_running'")
		if running := status.Int("value"); err != nil || running > int64(t.limits.MaxRunning) {
			return fmt.Sprintf("server %s has %d threads running", s.Name, running), err
		}
	}
	for _, replica := range t.limits.Replicas {
		switch lag, err := Lag(ctx, replica); {
		case err != nil: // it may be restarting, and its lag is growing meanwhile
			return err.Error(), ctx.Err()
		case lag > t.limits.MaxLag:
			return fmt.Sprintf("%s is %s behind", replica.Name, lag), nil
		}
	}
	return "", nil
}

// Lag returns how far a replica is behind.
func Lag(ctx context.Context, replica *server.Server) (lag time.Duration, err error) {
	channels, err := replica.Records(ctx, "SHOW REPLICA STATUS")
	if err == nil && len(channels) == 0 {
		err = replica.Failed(errors.New("it is not a replica"))
	}
	for _, channel := range channels {
		seconds, err := strconv.Atoi(cmp.Or(channel["seconds_behind_source"], channel["seconds_behind_master"]))
		if err != nil {
			return 0, replica.Failed(errors.New("its replication is stopped"))
		}
		lag = max(lag, time.Duration(seconds)*time.Second)
	}
	return lag, err
}
