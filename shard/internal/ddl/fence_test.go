package ddl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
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
	main, eu *fenceServer
	notOwner error
	fence    *Fence
}

func shardedT(shards int) *layout.Layout {
	return layout.First(layout.Spec{Table: "t", Key: "id", ID: "id", Shards: shards, On: []string{"main", "eu"}})
}

func newFenceWorld() *fenceWorld {
	w := &fenceWorld{entries: map[string]catalog.Entry{"t": {Table: "t", State: catalog.Ready, Layout: shardedT(2)}}}
	w.main = &fenceServer{world: w, server: "main", has: map[string]bool{"t_0": true}}
	w.eu = &fenceServer{world: w, server: "eu", has: map[string]bool{"t_1": true}}
	w.fence = &Fence{
		Moves:      []Move{{Table: "t", From: shardedT(2), Sources: map[Holder][]string{w.main: {"t_0"}, w.eu: {"t_1"}}}},
		Main:       w.main,
		CheckOwner: func(context.Context) error { return w.notOwner },
		Report:     func(string, string) {},
	}
	return w
}

func (w *fenceWorld) note(step string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, step)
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
	tables := slices.Concat(slices.Sorted(maps.Keys(w.main.has)), slices.Sorted(maps.Keys(w.eu.has)))
	if got := fmt.Sprint(w.entries["t"].State, " ", tables); got != state {
		t.Errorf("the state is %q, want %q", got, state)
	}
}

// A fenceServer is a Holder in memory.
type fenceServer struct {
	catalog.DB // nil, as no test needs SQL
	world      *fenceWorld
	server     string
	has        map[string]bool
	failures   []error // what the next renames return instead of running
}

func (s *fenceServer) name() string                                         { return s.server }
func (s *fenceServer) tieToProcess(context.Context) error                   { return nil }
func (s *fenceServer) isView(context.Context, string) (bool, error)         { return false, nil }
func (s *fenceServer) getsView(context.Context, string) (bool, error)       { return false, nil }
func (s *fenceServer) untie()                                               {}
func (s *fenceServer) Take(context.Context) error                           { return nil }
func (s *fenceServer) UnderLock(_ context.Context, body func() error) error { return body() }

func (s *fenceServer) tables(context.Context) (func(string) bool, error) {
	return func(name string) bool { return s.has[name] }, nil
}

func (s *fenceServer) renameAway(ctx context.Context, names []string, _ time.Duration) error {
	return s.Rename(ctx, names, false)
}

func (s *fenceServer) Rename(ctx context.Context, names []string, back bool) error {
	if len(s.failures) > 0 {
		err := s.failures[0]
		s.failures = s.failures[1:]
		return err
	}
	s.world.note(map[bool]string{false: "away", true: "back"}[back])
	for _, name := range names {
		s.has[name], s.has[layout.Retired(name)] = back, !back
	}
	maps.DeleteFunc(s.has, func(_ string, has bool) bool { return !has })
	return ctx.Err()
}

func (s *fenceServer) entry(ctx context.Context, table string) (catalog.Entry, error) {
	return s.world.entries[table], ctx.Err()
}

func (s *fenceServer) store(ctx context.Context, entry catalog.Entry) error {
	s.world.note("store " + string(entry.State))
	s.world.entries[entry.Table] = entry
	return ctx.Err()
}

func (s *fenceServer) commit(_ context.Context, entries []catalog.Entry, also func(catalog.DB) error) error {
	s.world.note("commit")
	for _, entry := range entries {
		s.world.entries[entry.Table] = entry
	}
	return also(nil)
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
	w.main.has["u"] = true
	w.fence.Moves = append(w.fence.Moves, Move{Table: "u", Sources: map[Holder][]string{w.main: {"u"}}})
	if err := w.raise(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.want(t, "store moving, store moving, prepare, away, away", "moving [t_0_retired u_retired t_1_retired]")
	w.log = nil
	if err := w.fence.Lift(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.want(t, "back, back, store ready, store ready", "ready [t_0 u t_1]")
}

func TestFenceUndoesTheOtherServersIfOneIsBusy(t *testing.T) {
	w := newFenceWorld()
	w.eu.failures = []error{errTableBusy}
	if err := w.raise(t.Context()); !errors.Is(err, ErrNotNow) {
		t.Errorf("got %v, want ErrNotNow", err)
	}
	w.want(t, "store moving, prepare, away, back, store ready", stateInService)
}

func TestFenceIsUndoneAfterTheCallerHasGivenUp(t *testing.T) {
	w := newFenceWorld()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := w.fence.Raise(ctx, time.Second, ctx.Err); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	w.want(t, "store moving, store ready", stateInService)
}

func TestFenceIsNotLiftedAfterTheFlip(t *testing.T) {
	w, to := newFenceWorld().raised(t), shardedT(4)
	err := w.fence.Flip(t.Context(), []*layout.Layout{to}, func(catalog.DB) error { return nil })
	if err := errors.Join(err, w.fence.Lift(t.Context())); err != nil {
		t.Fatal(err)
	}
	w.want(t, "commit", "ready [t_0_retired t_1_retired]")
	if got := w.entries["t"].Layout; !reflect.DeepEqual(got, to) {
		t.Errorf("the catalog has the layout %+v", got)
	}
}

func TestFenceThatHasBeenLiftedCannotBeFlipped(t *testing.T) {
	w := newFenceWorld().raised(t)
	check(t, w.fence.Lift(t.Context()))
	w.log = nil
	if err := w.fence.Flip(t.Context(), []*layout.Layout{shardedT(4)}, func(catalog.DB) error { return nil }); err == nil {
		t.Error("it was flipped")
	}
	w.want(t, "", stateInService)
}

func TestFenceLift(t *testing.T) {
	for _, c := range []struct {
		name                string
		spoil               func(*fenceWorld)
		steps, state, error string
	}{
		{"tables first", func(*fenceWorld) {}, "back, back, store ready", stateInService, ""},
		{"a busy table is tried again", func(w *fenceWorld) { w.eu.failures = slices.Repeat([]error{errTableBusy}, putBackAttempts-1) },
			"back, back, store ready", stateInService, ""},
		{"one server fails", func(w *fenceWorld) { w.main.failures = slices.Repeat([]error{errTableBusy}, putBackAttempts) },
			"back", "moving [t_0_retired t_1]", "server main"},
		{"a new table has the name", func(w *fenceWorld) { w.eu.has["t_1"] = true },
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
		{true, false, "back, store ready", stateInService},
		{false, true, "back, back, store ready", stateInService},
	} {
		w := newFenceWorld().raised(t)
		if !c.whole {
			w.eu.has = map[string]bool{"t_1": true}
		}
		up, err := w.fence.Recover(t.Context(), c.keepWhole)
		if err != nil || up != (c.state == stateFenced) {
			t.Errorf("%+v: got %t, %v", c, up, err)
		}
		w.want(t, c.steps, c.state)
	}
}
