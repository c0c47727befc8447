package router

import (
	"context"
	"time"

	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// levelsTimeout keeps a queue that is down from holding up the other metrics.
const levelsTimeout = time.Second

type queue interface {
	Depth(ctx context.Context, name string) (int, error)
}

func (r *Router) levels(ctx context.Context) telemetry.Levels {
	ctx, cancel := context.WithTimeout(ctx, levelsTimeout)
	defer cancel()
	levels := telemetry.Levels{IDsLeft: map[string]int64{}, QueueDepth: map[string]int64{}, InDoubt: r.recovery.Waiting.Load()}
	for name, t := range r.tables.byName {
		if ids := t.state.Load().ids; ids != nil && ids.ceiling.Load() > 0 {
			levels.IDsLeft[name] = max(ids.layout.Number(ids.ceiling.Load())-ids.passed.Load(), 0)
		}
		if q, ok := Ability[queue](t.IDs); ok {
			if depth, err := q.Depth(ctx, name); err == nil {
				levels.QueueDepth[name] = int64(depth)
			}
		}
	}
	return levels
}
