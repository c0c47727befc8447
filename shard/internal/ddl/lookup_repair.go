package ddl

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

// A LookupRepair is what it takes to make a table's lookups agree with its shards. It changes no shard.
// So it leaves alone an index that only some shards have, and every lookup while an index can have none.
type LookupRepair struct {
	rebuild []Definition
	remove  []layout.Unique
}

// PlanLookupRepair plans to rebuild the lookups of some indexes, and all that are not ready.
// With perShard, an index that has no lookup gets none.
func PlanLookupRepair(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, indexes []string, perShard bool) (r LookupRepair, err error) {
	var needed []Definition
	shardsNeeding := map[string]int{}
	for shard := range l.Shards {
		server := servers.Server(l.Server(shard))
		db, err := server.DB()
		if err != nil {
			return r, err
		}
		if needed, err = Needed(ctx, db, l.Name(shard), l); errors.Is(err, fault.ErrUnsupported) {
			return r, nil
		} else if err != nil {
			return r, server.Failed(err)
		}
		for _, d := range needed {
			shardsNeeding[strings.ToLower(d.Unique.Table)]++
		}
	}
	for _, d := range needed {
		at := slices.IndexFunc(l.Uniques, func(u layout.Unique) bool { return strings.EqualFold(u.Table, d.Unique.Table) })
		faulty := at < 0 && !perShard || at >= 0 && (!l.Uniques[at].Ready || slices.Contains(indexes, d.Unique.Index))
		if faulty && shardsNeeding[strings.ToLower(d.Unique.Table)] == l.Shards {
			r.rebuild = append(r.rebuild, d)
		}
	}
	for _, u := range l.Uniques {
		if shardsNeeding[strings.ToLower(u.Table)] == 0 {
			r.remove = append(r.remove, u)
		}
	}
	return r, nil
}

// Steps says what Run would do.
func (r LookupRepair) Steps() (steps []string) {
	for _, d := range r.rebuild {
		steps = append(steps, "rebuild the lookup of "+d.Unique.Index)
	}
	for _, u := range r.remove {
		steps = append(steps, "drop a lookup of "+u.Index+" that matches no index of the shards")
	}
	return steps
}

// Run repairs the lookups while programs use the table, and tells w of each duplicate. A lookup is not read from before
// it is touched until it is whole, which it never is while two rows have one value. Run returns the indexes with such rows.
//
// It needs a Hold on the main server and on each that has a shard. The first must have had the migration lock since l was read.
func (r LookupRepair) Run(ctx context.Context, servers *cluster.Cluster, holds []*Hold, l *layout.Layout, w Watcher) (duplicated []string, err error) {
	db := &connections{ctx: ctx, cluster: servers, main: holds[0].Conn, conns: map[string]*sql.Conn{}}
	for _, hold := range holds {
		db.conns[hold.Server] = hold.Conn
	}
	entries := map[string]catalog.Entry{l.Table: {Table: l.Table, State: catalog.Ready, Layout: l}}
	c := lifecycle{&Runner{ctx: ctx, config: Config{Cluster: servers, Exec: Target.exec}, db: db, entries: entries}, l.Table}
	for _, d := range r.rebuild {
		duplicates, err := refill(c, d, w)
		if err != nil {
			return nil, fmt.Errorf("rebuild the lookup of %s: %w", d.Unique.Index, err)
		}
		if duplicates {
			duplicated = append(duplicated, d.Unique.Index)
		}
	}
	for _, u := range r.remove {
		if err := c.remove(u.Table); err != nil {
			return nil, fmt.Errorf("drop the lookup of %s: %w", u.Index, err)
		}
	}
	return duplicated, nil
}

// refill is lifecycle.add for a lookup that cannot be trusted even if it is ready.
func refill(c lifecycle, d Definition, w Watcher) (duplicates bool, err error) {
	u, r := d.Unique, c.runner
	written := c.listed(u.Table).Ready // by every process
	if err := c.stopReads(u.Table); err != nil {
		return false, err
	}
	if err := r.db.build(d, nil); err != nil {
		return false, err
	}
	if !written {
		if err := c.startWrites(u); err != nil {
			return false, err
		}
	}
	f := &filler{ctx: r.ctx, servers: r.config.Cluster, layout: c.layout(), sql: lookup.SQL{Unique: u}, afterBatch: w.AfterBatch}
	f.onDuplicate = func(description string) {
		duplicates = true
		w.Found(description)
	}
	if err := f.fill(); err != nil || duplicates {
		return duplicates, err
	}
	u.Ready = true
	return false, c.list(u.Table, u)
}
