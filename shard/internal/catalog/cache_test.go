package catalog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

func layoutOf(table string) *layout.Layout {
	return &layout.Layout{Table: table, Key: "id", ID: "id", Rule: layout.Modulo, Slots: 1024, Shards: 2, Generation: 1, On: []string{layout.MainServer}}
}

// A store stands for the catalog's table. Like that, it gives new layouts at each read.
type store struct {
	edit    func(users *Entry)
	err     error
	reads   int
	changes []string
}

func newCache(t *testing.T) (*Cache, *store) {
	t.Helper()
	s := &store{edit: func(*Entry) {}}
	c := NewCache(CacheConfig{
		Tables: []Configured{{Wanted: layoutOf("users")}, {Wanted: layoutOf("orders")}},
		Load: func(context.Context, ...string) (map[string]Entry, error) {
			s.reads++
			users := Entry{Table: "users", State: Ready, Layout: layoutOf("users")}
			s.edit(&users)
			return map[string]Entry{"users": users, "orders": {Table: "orders", State: Ready, Layout: layoutOf("orders")}}, s.err
		},
		Require: func(*layout.Layout) error { return nil },
		Changed: func(_ context.Context, table string) { s.changes = append(s.changes, table) },
		Logger:  slog.New(slog.DiscardHandler),
	})
	if err := c.Reload(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.reads, s.changes = 0, nil
	return c, s
}

// expire makes the copy older than RefreshInterval.
func (c *Cache) expire() { c.loadedAt.Set(clock.Now() - 2*RefreshInterval) }

func TestAReloadReplacesOnlyWhatHasChanged(t *testing.T) {
	for name, want := range map[string]struct {
		edit                                func(*Entry)
		changed, superseded, moved, refused bool
	}{
		"nothing":      {edit: func(*Entry) {}},
		"the state":    {edit: func(e *Entry) { e.State = Moving }, changed: true},
		"a lookup":     {edit: func(e *Entry) { e.Layout.Uniques = []layout.Unique{{Table: "emails"}} }, changed: true, superseded: true},
		"a reshard":    {edit: func(e *Entry) { e.Layout.Generation, e.Layout.Shards = 2, 4 }, changed: true, superseded: true, moved: true},
		"a drop":       {edit: func(e *Entry) { *e = Entry{} }, changed: true, superseded: true, moved: true},
		"another key":  {edit: func(e *Entry) { e.Layout.Key = "tenant_id" }, changed: true, superseded: true, refused: true},
		"a new format": {edit: func(e *Entry) { *e = mainShelf.decode("users", 2, Ready, nil) }, changed: true, superseded: true, moved: true, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			c, s := newCache(t)
			users, orders, epoch := c.Find("users", false), c.Find("orders", false), c.Epoch()
			s.edit = want.edit
			if err := c.Reload(t.Context()); err != nil {
				t.Fatal(err)
			}
			now := users.Current()
			got := []bool{now != users, len(s.changes) == 1, users.Superseded(), now.Epoch > epoch, now.Problem != nil}
			if !slices.Equal(got, []bool{want.changed, want.changed, want.superseded, want.moved, want.refused}) {
				t.Errorf("replaced, reported, superseded, moved, refused: %v", got)
			}
			if orders.Current() != orders {
				t.Error("the other table has a new view")
			}
		})
	}
}

// keeping runs Keep for as long as body does.
func keeping(t *testing.T, c *Cache, body func()) {
	ctx, stop := context.WithCancel(t.Context())
	var keeper sync.WaitGroup
	keeper.Go(func() { c.Keep(ctx) })
	body()
	stop()
	keeper.Wait()
}

func TestOnlyKeepRenewsTheCopy(t *testing.T) {
	c, s := newCache(t)
	c.expire()
	if c.AwaitFresh(t.Context()) || s.reads != 0 {
		t.Errorf("the caller has made %d reads", s.reads)
	}
	keeping(t, c, func() {
		for !c.AwaitFresh(t.Context()) {
			t.Log("Keep was late")
		}
	})
	if s.reads == 0 {
		t.Error("the copy is fresh without a read")
	}
}

func TestTheOldCopyServesDuringAnOutage(t *testing.T) {
	c, s := newCache(t)
	s.err = errors.New("down")
	c.expire()
	keeping(t, c, func() {
		for !c.failing.Load() {
			if c.AwaitFresh(t.Context()) {
				t.Fatal("the copy is fresh")
			}
		}
	})
	if users := c.Find("users", false); users.Layout == nil || users.Problem != nil {
		t.Errorf("the table is %+v", users)
	}
	if err := c.Reload(t.Context()); !errors.Is(err, s.err) {
		t.Errorf("Reload gave %v", err)
	}
	s.err = nil
	if err := c.Reload(t.Context()); err != nil || c.failing.Load() {
		t.Errorf("the outage has not ended: %v", err)
	}
}

func TestACatalogThatMayNotBeReadRefusesEveryTable(t *testing.T) {
	c, s := newCache(t)
	s.err = &mysql.MySQLError{Number: fault.TableDenied}
	if err := c.Reload(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, table := range c.Views() {
		if table.Layout != nil || !errors.Is(table.Problem, s.err) {
			t.Errorf("got %+v", table)
		}
	}
}

func TestFindIgnoresCaseOnlyIfTheServerDoes(t *testing.T) {
	c, _ := newCache(t)
	if c.Find("USERS", false) != nil || c.Find("USERS", true) != c.Find("users", false) || c.Find("items", true) != nil {
		t.Error("a name was matched wrongly")
	}
}
