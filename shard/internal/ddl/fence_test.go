package ddl

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A fenceWorld is a catalog and two servers in memory, with the table t in two shards. It logs every change.
type fenceWorld struct {
	mu       sync.Mutex
	log      []string
	entries  map[string]catalog.Entry
	main, eu *fakeHold
	notOwner error
	fence    *Fence
}

func newFenceWorld() *fenceWorld {
	from := &layout.Layout{Table: "t", Shards: 2}
	w := &fenceWorld{entries: map[string]catalog.Entry{"t": {Table: "t", State: catalog.Ready, Layout: from}}}
	w.main = &fakeHold{world: w, name: "main", tables: map[string]bool{"t_0": true}}
	w.eu = &fakeHold{world: w, name: "eu", tables: map[string]bool{"t_1": true}}
	w.fence = &Fence{
		moves:      []Move{{Table: "t", From: from, Sources: []Source{{w.main, "t_0"}, {w.eu, "t_1"}}}},
		main:       w.main,
		catalog:    w,
		checkOwner: func(context.Context) error { return w.notOwner },
		report:     func(string, string) {},
	}
	return w
}

func (w *fenceWorld) note(step string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, step)
}

func (w *fenceWorld) get(ctx context.Context, table string) (catalog.Entry, error) {
	return w.entries[table], ctx.Err()
}

func (w *fenceWorld) store(ctx context.Context, entry catalog.Entry) error {
	w.note("store " + string(entry.State))
	w.entries[entry.Table] = entry
	return ctx.Err()
}

func (w *fenceWorld) restore(ctx context.Context, moves []Move) error {
	w.note("restore")
	for _, m := range moves {
		w.entries[m.Table] = catalog.Entry{Table: m.Table, State: catalog.Ready, Layout: m.From}
	}
	return ctx.Err()
}

func (w *fenceWorld) commit(_ context.Context, entries []catalog.Entry, also func(catalog.DB) error) error {
	if err := also(nil); err != nil {
		return err
	}
	w.note("commit")
	for _, entry := range entries {
		w.entries[entry.Table] = entry
	}
	return nil
}

func (w *fenceWorld) raise(ctx context.Context) error {
	return w.fence.Raise(ctx, time.Second, func() error {
		w.note("prepare")
		return nil
	})
}

// raised returns the world with its fence up, and an empty log.
func (w *fenceWorld) raised(t *testing.T) *fenceWorld {
	t.Helper()
	if err := w.raise(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.log = nil
	return w
}

// want compares the steps so far, and then the state of t with the tables of both servers.
func (w *fenceWorld) want(t *testing.T, steps, state string) {
	t.Helper()
	if got := strings.Join(w.log, ", "); got != steps {
		t.Errorf("the steps were %q, want %q", got, steps)
	}
	tables := slices.Concat(slices.Sorted(maps.Keys(w.main.tables)), slices.Sorted(maps.Keys(w.eu.tables)))
	if got := fmt.Sprint(w.entries["t"].State, " ", tables); got != state {
		t.Errorf("the state is %q, want %q", got, state)
	}
}

type fakeHold struct {
	world    *fenceWorld
	name     string
	tables   map[string]bool
	failures []error // what the next renames return instead of running
}

var renamePair = regexp.MustCompile("`(\\w+)` TO `(\\w+)`")

func (h *fakeHold) ServerName() string              { return h.name }
func (h *fakeHold) Connection() *sql.Conn           { return nil }
func (h *fakeHold) Renew(ctx context.Context) error { return ctx.Err() }

func (h *fakeHold) Tables(ctx context.Context) (func(string) bool, error) {
	return func(name string) bool { return h.tables[name] }, ctx.Err()
}

func (h *fakeHold) ExecWithin(_ context.Context, _ time.Duration, statement string) error {
	return h.rename("away", statement)
}

func (h *fakeHold) ExecContext(_ context.Context, statement string, _ ...any) (sql.Result, error) {
	return nil, h.rename("back", statement)
}

func (h *fakeHold) rename(step, statement string) error {
	if len(h.failures) > 0 {
		err := h.failures[0]
		h.failures = h.failures[1:]
		return err
	}
	h.world.note(step)
	for _, pair := range renamePair.FindAllStringSubmatch(statement, -1) {
		delete(h.tables, pair[1])
		h.tables[pair[2]] = true
	}
	return nil
}

const (
	stateInService = "ready [t_0 t_1]"
	stateFenced    = "moving [t_0_retired t_1_retired]"
)

var errTableBusy = &mysql.MySQLError{Number: fault.LockWaitTimeout}

func TestFenceIsAnnouncedBeforeAnyTableIsRenamed(t *testing.T) {
	w := newFenceWorld()
	if err := w.raise(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.want(t, "store moving, prepare, away, away", stateFenced)
}

func TestFenceRenamesAllMovesOfAServerInOneStatement(t *testing.T) {
	w := newFenceWorld()
	w.main.tables["u"] = true
	w.fence.moves = append(w.fence.moves, Move{Table: "u", Sources: []Source{{w.main, "u"}}})
	if err := w.raise(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.want(t, "store moving, store moving, prepare, away, away", "moving [t_0_retired u_retired t_1_retired]")
}

func TestFenceUndoesTheOtherServersIfOneIsBusy(t *testing.T) {
	w := newFenceWorld()
	w.eu.failures = []error{errTableBusy}
	if err := w.raise(t.Context()); !errors.Is(err, ErrNotNow) {
		t.Errorf("got %v, want ErrNotNow", err)
	}
	w.want(t, "store moving, prepare, away, back, restore", stateInService)
}

func TestFenceIsUndoneAfterTheCallerHasGivenUp(t *testing.T) {
	w := newFenceWorld()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := w.fence.Raise(ctx, time.Second, ctx.Err); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	w.want(t, "store moving, restore", stateInService)
}

func TestFenceIsNotLiftedAfterTheFlip(t *testing.T) {
	w, to := newFenceWorld().raised(t), &layout.Layout{Table: "t", Shards: 4}
	err := w.fence.Flip(t.Context(), []*layout.Layout{to}, func(catalog.DB) error { return nil })
	if err := errors.Join(err, w.fence.Lift(t.Context())); err != nil {
		t.Fatal(err)
	}
	w.want(t, "commit", "ready [t_0_retired t_1_retired]")
	if got := w.entries["t"].Layout; got != to {
		t.Errorf("the catalog has the layout %+v", got)
	}
}

func TestFenceLift(t *testing.T) {
	for _, c := range []struct {
		name                string
		spoil               func(*fenceWorld)
		steps, state, error string
	}{
		{"tables first", func(*fenceWorld) {}, "back, back, restore", stateInService, ""},
		{"a busy table is tried again", func(w *fenceWorld) { w.eu.failures = slices.Repeat([]error{errTableBusy}, putBackAttempts-1) },
			"back, back, restore", stateInService, ""},
		{"one server fails", func(w *fenceWorld) { w.main.failures = slices.Repeat([]error{errTableBusy}, putBackAttempts) },
			"back", "moving [t_0_retired t_1]", "server main"},
		{"a new table has the name", func(w *fenceWorld) { w.eu.tables["t_1"] = true },
			"back", "moving [t_0 t_1 t_1_retired]", "the rows are in t_1_retired on eu"},
		{"another process has the moves", func(w *fenceWorld) { w.notOwner = errors.New("taken over") }, "", stateFenced, "taken over"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newFenceWorld().raised(t)
			c.spoil(w)
			err := w.fence.LiftAfter(t.Context(), ErrNotNow)
			if lifted := c.error == ""; errors.Is(err, ErrNotNow) != lifted || !strings.Contains(err.Error(), c.error) {
				t.Errorf("got %v, want %q, and ErrNotNow only if the fence was lifted", err, c.error)
			}
			w.want(t, c.steps, c.state)
		})
	}
}

func TestFenceRecoverKeepsOnlyAWholeFence(t *testing.T) {
	for _, c := range []struct {
		keepWhole, whole bool
		steps, state     string
	}{
		{true, true, "", stateFenced},
		{true, false, "back, restore", stateInService},
		{false, true, "back, back, restore", stateInService},
	} {
		w := newFenceWorld().raised(t)
		if !c.whole {
			w.eu.tables = map[string]bool{"t_1": true}
		}
		up, err := w.fence.Recover(t.Context(), c.keepWhole)
		if err != nil || up != (c.state == stateFenced) {
			t.Errorf("%+v: got %t, %v", c, up, err)
		}
		w.want(t, c.steps, c.state)
	}
}
