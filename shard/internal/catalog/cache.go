package catalog

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// RefreshInterval is how long a process uses its copy of the catalog before it reads it again.
const RefreshInterval = time.Second

// NoticeTime is how long a migration gives the running processes to act on a change of the catalog.
const NoticeTime = 2 * RefreshInterval

// A View is what a process knew of one configured table at one time. It never changes; a reload replaces it.
type View struct {
	Name   string
	Config *Configured
	// State, Layout and Err are those of the table's Entry.
	State  State
	Layout *layout.Layout
	Err    error
	// Problem is why this program cannot use the table: Err, or a layout that contradicts its code.
	Problem error
	// Epoch is the Cache's epoch since which the rows have been in these shards.
	Epoch uint64

	current *atomic.Pointer[View]
}

// Current returns the newest View of the same table.
func (v *View) Current() *View { return v.current.Load() }

// Superseded reports whether the table has got another layout since.
func (v *View) Superseded() bool { return v.Current().Layout != v.Layout }

// CacheConfig connects a Cache to the database and to the rest of the process.
type CacheConfig struct {
	Tables []Configured
	// Load reads the entries of the named tables.
	Load func(ctx context.Context, tables ...string) (map[string]Entry, error)
	// Require refuses a layout that needs a server which the program lacks.
	Require func(*layout.Layout) error
	// Changed is called after a table has got a new View.
	Changed func(ctx context.Context, table string)
	Logger  *slog.Logger
}

// A Cache is a process's copy of the entries of its configured tables. It is safe for concurrent use.
type Cache struct {
	config CacheConfig
	names  []string
	views  map[string]*atomic.Pointer[View]
	epoch  atomic.Uint64

	loading  *semaphore.Weighted
	loadedAt clock.Mark // when the last successful read began
	failing  atomic.Bool
	failedAt clock.Mark    // when Keep last failed to renew an expired copy
	triedAt  clock.Mark    // while failing, when a caller last waited for Keep
	wanted   chan struct{} // has Keep read at once
}

// NewCache returns a Cache in which no table is sharded until the first Reload.
func NewCache(config CacheConfig) *Cache {
	c := &Cache{config: config, views: map[string]*atomic.Pointer[View]{}, loading: semaphore.NewWeighted(1), wanted: make(chan struct{}, 1)}
	for i, table := range config.Tables {
		name, current := table.Wanted.Table, &atomic.Pointer[View]{}
		current.Store(&View{Name: name, Config: &config.Tables[i], current: current})
		c.names, c.views[name] = append(c.names, name), current
	}
	return c
}

// Find returns the View of a configured table, or nil.
func (c *Cache) Find(name string, foldCase bool) *View {
	if current := c.views[name]; current != nil {
		return current.Load()
	}
	if at := slices.IndexFunc(c.names, func(known string) bool { return foldCase && strings.EqualFold(known, name) }); at >= 0 {
		return c.views[c.names[at]].Load()
	}
	return nil
}

// Views returns the View of each table, in the order of the configuration.
func (c *Cache) Views() []*View {
	return lists.Map(c.names, func(name string) *View { return c.views[name].Load() })
}

// HasShardsOn reports whether some table has a shard on a server.
func (c *Cache) HasShardsOn(server string) bool {
	return slices.ContainsFunc(c.Views(), func(v *View) bool { return v.Layout != nil && slices.Contains(v.Layout.Servers(), server) })
}

// Epoch counts the times that rows have moved to other shards. A transaction notes it
// at its first read, to tell later whether a table was filled after its snapshot.
func (c *Cache) Epoch() uint64 { return c.epoch.Load() }

// Usable refuses a configured table's stored layout if this program cannot route by it.
func (c *Cache) Usable(stored *layout.Layout) error {
	return cmp.Or(c.Find(stored.Table, false).Config.Check(stored), c.config.Require(stored))
}

// Keep reads the catalog twice in each RefreshInterval, and whenever a caller of AwaitFresh is waiting, until ctx ends.
func (c *Cache) Keep(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-c.wanted:
			c.refresh(ctx)
		case <-time.After(RefreshInterval / 2):
			c.refresh(ctx)
		}
	}
}

func (c *Cache) refresh(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, RefreshInterval)
	defer cancel()
	if err := c.loadSince(bounded, clock.Now()-RefreshInterval/4); err != nil && c.Expired() && ctx.Err() == nil {
		if !c.failing.Swap(true) {
			c.config.Logger.WarnContext(ctx, "shard: cannot reread the catalog; going on with the known layouts", "error", err)
		}
		c.failedAt.Set(clock.Now())
	}
}

// ReadAt returns the clock's time at which the copy was read.
func (c *Cache) ReadAt() time.Duration { return c.loadedAt.Time() }

// Expired reports whether the copy is older than RefreshInterval.
func (c *Cache) Expired() bool { return c.ReadAt() <= clock.Now()-RefreshInterval }

// AwaitFresh gives Keep up to a RefreshInterval to renew a copy that has expired, and reports whether the copy is fresh.
// While the main server is down the old copy serves, and only one caller at a time waits for the server.
func (c *Cache) AwaitFresh(ctx context.Context) bool {
	asked := clock.Now()
	fresh := func() bool { return c.ReadAt() > asked-RefreshInterval }
	if fresh() || c.failing.Load() && !c.triedAt.Renew(2*RefreshInterval) {
		return fresh()
	}
	select {
	case c.wanted <- struct{}{}:
	default:
	}
	for waits := true; waits && !fresh(); {
		waits = c.failedAt.Time() < asked && clock.Now() < asked+RefreshInterval && pause.For(ctx, time.Millisecond) == nil
	}
	return fresh()
}

// Reload makes the copy at least as new as this call.
func (c *Cache) Reload(ctx context.Context) error { return c.loadSince(ctx, clock.Now()) }

// loadSince reads the catalog, unless a read that began after since has succeeded. So callers that queue up share one.
func (c *Cache) loadSince(ctx context.Context, since time.Duration) error {
	if err := c.loading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.loading.Release(1)
	if c.loadedAt.Time() > since {
		return nil
	}
	began := clock.Now()
	entries, err := c.config.Load(ctx, c.names...)
	// Unlike an outage, these errors will last, while other processes go on changing layouts. So the old copy must not serve.
	denied := fault.Is(err, fault.UnknownColumn, fault.TableDenied, fault.ColumnDenied)
	if err != nil && !denied {
		return err
	}
	for _, old := range c.Views() {
		entry := entries[old.Name]
		if denied {
			entry = Refused(old.Name, fmt.Errorf("%w; restore the catalog's columns, or grant SELECT on it", err))
		}
		c.replace(ctx, old, entry)
	}
	c.loadedAt.Set(began)
	c.failing.Store(false)
	return nil
}

// replace gives a table a new View if its entry has changed. An equal layout keeps its pointer, by which plans know it.
func (c *Cache) replace(ctx context.Context, old *View, entry Entry) {
	if reflect.DeepEqual(entry.Layout, old.Layout) {
		entry.Layout = old.Layout
		if entry.State == old.State && fmt.Sprint(entry.Err) == fmt.Sprint(old.Err) {
			return
		}
	}
	if entry.Err != nil {
		c.config.Logger.ErrorContext(ctx, "shard: a table is refused", "table", entry.Table, "error", entry.Err)
	}
	view, stored, wanted := *old, entry.Layout, old.Config.Wanted
	view.State, view.Layout, view.Err, view.Problem = entry.State, stored, entry.Err, entry.Err
	if stored != nil {
		view.Problem = c.Usable(stored)
	}
	if rowsMoved(old.Layout, stored) {
		view.Epoch = c.epoch.Add(1)
		if stored != nil && !stored.IsVacated() && stored.Vitess == nil && (stored.Shards != wanted.Shards && !stored.ByTime() || !slices.Equal(stored.On, wanted.On)) {
			c.config.Logger.InfoContext(ctx, "shard: the catalog's layout wins over the one in the code", "table", stored.Table,
				"shards", stored.Shards, "on", stored.On, "shards_in_code", wanted.Shards, "on_in_code", wanted.On)
		}
	}
	old.current.Store(&view)
	c.config.Changed(ctx, old.Name)
}

// rowsMoved is false if two layouts, of which either may be nil, differ at most in their lookups, and in periods that came empty or have gone.
func rowsMoved(from, to *layout.Layout) bool {
	if from == nil || to == nil {
		return from != to
	}
	reshaped := from.Shards != to.Shards
	if from.ByTime() && to.ByTime() {
		reshaped = from.Periods.Moves != to.Periods.Moves
	}
	return from.Generation != to.Generation || from.Floor != to.Floor || reshaped
}
