package router

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

var processStart = time.Now()

// now is a monotonic clock that fits an atomic integer.
func now() int64 { return int64(time.Since(processStart)) }

// tables is the Router's copy of the catalog.
type tables struct {
	names  []string
	byName map[string]*table

	loading  *semaphore.Weighted
	loadedAt atomic.Int64 // when the last attempt began
	failing  atomic.Bool
	// epoch counts the moves of tables, so that a transaction can tell whether its snapshot is older.
	epoch atomic.Uint64
}

type table struct {
	catalog.Configured
	state atomic.Pointer[tableState]
	inspection
}

// A tableState never changes; a reload replaces it.
type tableState struct {
	catalog.Entry
	problem error // why this program cannot use the layout
	epoch   uint64
	ids     *sequence // nil if the table has no ID or is not sharded
}

func (t *tables) init(configured []catalog.Configured) {
	t.byName, t.loading = map[string]*table{}, semaphore.NewWeighted(1)
	for _, config := range configured {
		name := config.Wanted.Table
		t.names, t.byName[name] = append(t.names, name), &table{Configured: config}
		t.byName[name].state.Store(&tableState{})
		t.byName[name].running = semaphore.NewWeighted(1)
	}
}

func (t *tables) find(env plan.Env, name string) *table {
	if found := t.byName[name]; found != nil || !env.FoldCase {
		return found
	}
	if at := slices.IndexFunc(t.names, func(known string) bool { return env.SameName(known, name) }); at >= 0 {
		return t.byName[t.names[at]]
	}
	return nil
}

// Entry returns what the catalog said of a configured table when it was last read.
func (r *Router) Entry(name string) catalog.Entry { return r.tables.byName[name].state.Load().Entry }

// Configured returns the configuration of a table, or nil.
func (r *Router) Configured(name string) *catalog.Configured {
	if t := r.tables.find(*r.fresh.Load(), name); t != nil {
		return &t.Configured
	}
	return nil
}

// Usable refuses a configured table's stored layout if this program cannot route by it.
func (r *Router) Usable(stored *layout.Layout) error {
	return cmp.Or(r.tables.byName[stored.Table].Check(stored), r.Cluster.Require(stored))
}

// keepFresh rereads the catalog if this copy is older than RefreshInterval. While the main server is
// down the old copy serves, and only one caller at a time waits for it.
func (r *Router) keepFresh(ctx context.Context) {
	t := &r.tables
	expiry := now() - int64(catalog.RefreshInterval)
	if loadedAt := t.loadedAt.Load(); loadedAt > expiry || t.failing.Load() && !t.loadedAt.CompareAndSwap(loadedAt, now()+int64(catalog.RefreshInterval)) {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, catalog.RefreshInterval)
	defer cancel()
	if t.failing.Load() {
		expiry = now() + 2*int64(catalog.RefreshInterval)
	}
	if err := r.reloadUnlessAfter(bounded, expiry); err != nil && ctx.Err() == nil && !t.failing.Swap(true) {
		r.Logger.WarnContext(ctx, "shard: cannot reread the catalog; going on with the known layouts", "error", err)
	}
}

// lacksLookup reports whether the table that a job writes has gained a lookup since it was planned.
// It is asked just before each write, since a job can wait for its IDs or its locks for longer than
// a migration waits for leases. The migration then waits for the writes that have been sent.
func (j *job) lacksLookup() bool {
	if j.planned == nil || j.planned.Plan == nil || j.planned.Target == nil || j.planned.Target.Layout == nil {
		return false
	}
	j.router.keepFresh(j.ctx)
	planned := j.planned.Target.Layout
	for _, use := range j.planned.tables {
		if current := use.state.Load().Layout; use.Layout == planned && current != nil && current != planned {
			return slices.ContainsFunc(current.Uniques, func(u layout.Unique) bool {
				return !slices.ContainsFunc(planned.Uniques, func(known layout.Unique) bool { return known.Table == u.Table })
			})
		}
	}
	return false
}

// Reload reads the catalog.
func (r *Router) Reload(ctx context.Context) error {
	since := now()
	if r.tables.failing.Load() {
		since += 2 * int64(catalog.RefreshInterval)
	}
	return r.reloadUnlessAfter(ctx, since)
}

// reloadUnlessAfter lets callers that queue up share one read.
func (r *Router) reloadUnlessAfter(ctx context.Context, since int64) error {
	t := &r.tables
	if err := t.loading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.loading.Release(1)
	if t.loadedAt.Load() > since {
		return nil
	}
	began := now()
	db, err := r.Cluster.Main().DB()
	if err != nil {
		return err
	}
	entries, err := catalog.Load(ctx, db, t.names...)
	// These answers will not pass as an outage does, and other processes may still be changing layouts.
	if fault.Is(err, fault.UnknownColumn, fault.TableDenied, fault.ColumnDenied) {
		entries = map[string]catalog.Entry{}
		for _, name := range t.names {
			entries[name] = catalog.Refused(name, fmt.Errorf("%w; restore the catalog's columns, or grant SELECT on it", err))
		}
	} else if err != nil {
		return err
	}
	for _, name := range t.names {
		r.adopt(ctx, t.byName[name], entries[name])
	}
	t.loadedAt.Store(began)
	t.failing.Store(false)
	return nil
}

func (r *Router) adopt(ctx context.Context, t *table, entry catalog.Entry) {
	old := t.state.Load()
	if reflect.DeepEqual(entry.Layout, old.Layout) {
		entry.Layout = old.Layout
		if entry.State == old.State && fmt.Sprint(entry.Err) == fmt.Sprint(old.Err) {
			return
		}
	}
	if entry.Err != nil {
		r.Logger.ErrorContext(ctx, "shard: a table is refused", "table", entry.Table, "error", entry.Err)
	}
	state := &tableState{Entry: entry, problem: entry.Err, epoch: old.epoch, ids: old.ids}
	l := entry.Layout
	if l != nil {
		state.problem = r.Usable(l)
	}
	if l == nil || old.Layout == nil || l.Generation != old.Layout.Generation || l.Floor != old.Layout.Floor || l.Shards != old.Layout.Shards {
		if state.ids = nil; l != old.Layout {
			state.epoch = r.tables.epoch.Add(1)
			r.noteLayout(ctx, t.Wanted, l)
		}
		if l != nil && l.ID != "" {
			state.ids = r.newSequence(t.IDs, l)
		}
	}
	t.state.Store(state)
	r.Telemetry.Reloaded(ctx, t.Wanted.Table)
	r.ForgetSchemas()
}

func (r *Router) noteLayout(ctx context.Context, wanted, stored *layout.Layout) {
	if stored != nil && (stored.Shards != wanted.Shards || !slices.Equal(stored.On, wanted.On)) {
		r.Logger.InfoContext(ctx, "shard: the catalog's layout wins over the one in the code", "table", stored.Table,
			"shards", stored.Shards, "on", stored.On, "shards_in_code", wanted.Shards, "on_in_code", wanted.On)
	}
}
