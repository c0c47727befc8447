package router

import (
	"cmp"
	"context"
	"time"

	"github.com/gormshard/gormshard/internal/idhook"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/telemetry"
)

// sequence returns the one that lasts as long as the table's rows stay in their shards. It is nil for a table that is not sharded or has no ID.
func (r *Router) sequence(table *catalog.View) *engine.Sequence {
	if table.Layout == nil || table.Layout.ID == "" {
		return nil
	}
	// Periods come and go within an epoch. A process need not read all the shards again for that, as no row has come with them.
	shards := func() *layout.Layout {
		if now := table.Current(); now.Epoch == table.Epoch {
			return now.Layout
		}
		return table.Layout
	}
	fresh := engine.NewSequence(shards, table.Config.IDs, r.sessions.Uncommitted, r.Config.Telemetry)
	if r.several() && r.Config.IDsOnMain != nil && table.Config.IDs == r.Config.IDsOnMain {
		fresh.SourceFailed = r.Config.Cluster.Main().Failed
	}
	if table.Config.OneShardBatches && table.Layout.Vitess != nil {
		fresh.KeepBatchesIn(table.Config.Wanted) // the layout has one shard, and the keyspace may have several
	} else if table.Config.OneShardBatches {
		fresh.KeepBatchesIn(table.Layout)
	}
	known, _, _ := r.sequences.PeekOrAdd(table.Epoch, fresh)
	return cmp.Or(known, fresh)
}

// levelsTimeout keeps a queue of IDs that is down from holding up the other metrics.
const levelsTimeout = time.Second

type queue interface {
	Depth(ctx context.Context, name string) (int, error)
}

// levels reads the gauges.
func (r *Router) levels(ctx context.Context) telemetry.Levels {
	ctx, cancel := context.WithTimeout(ctx, levelsTimeout)
	defer cancel()
	levels := telemetry.Levels{IDsLeft: map[string]int64{}, QueueDepth: map[string]int64{}, InDoubt: r.recovery.Waiting.Load()}
	for _, table := range r.catalog.Views() {
		if ids := r.sequence(table); ids != nil {
			if left, known := ids.Left(); known {
				levels.IDsLeft[table.Name] = left
			}
		}
		if q, ok := idhook.Ability[queue](table.Config.IDs); ok {
			if depth, err := q.Depth(ctx, table.Name); err == nil {
				levels.QueueDepth[table.Name] = int64(depth)
			}
		}
	}
	return levels
}
