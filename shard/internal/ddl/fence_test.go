package ddl

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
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
	entries  map[string][]driver.Value // the rows of the catalog
	main, eu *fenceServer
	notOwner error
	fence    *Fence
}

func shardedT(shards int) *layout.Layout {
	return layout.First(layout.Spec{Table: "t", Key: "id", ID: "id", Shards: shards, On: []string{"main", "eu"}})
}

func newFenceWorld(t *testing.T) *fenceWorld {
	w := &fenceWorld{entries: map[string][]driver.Value{}}
	w.main, w.eu = w.server(t, "main", "t_0"), w.server(t, "eu", "t_1")
	w.fence = &Fence{
		Moves:      []Move{{Table: "t", From: shardedT(2), Sources: map[*Hold][]string{w.main.hold: {"t_0"}, w.eu.hold: {"t_1"}}}},
		Main:       w.main.hold,
		CheckOwner: func(context.Context) error { return w.notOwner },
		Report:     func(string, string) {},
	}
	if err := catalog.Store(t.Context(), w.main.hold, catalog.Entry{Table: "t", State: catalog.Ready, Layout: shardedT(2)}); err != nil {
		t.Fatal(err)
	}
	w.log = nil
	return w
}

func (w *fenceWorld) server(t *testing.T, name, table string) *fenceServer {
	s := &fenceServer{world: w, tables: map[string]bool{table: true}}
	s.hold = &Hold{Pool: sql.OpenDB(s), Server: name, Table: "t"}
	t.Cleanup(func() {
		s.hold.Release()
		s.hold.Pool.Close()
	})
	if err := s.hold.Take(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s
}

func (w *fenceWorld) note(step string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, step)
}

func (w *fenceWorld) entry(t *testing.T) catalog.Entry {
	t.Helper()
	entry, err := catalog.Get(t.Context(), w.main.hold.Pool, "t")
	if err != nil {
		t.Fatal(err)
	}
	return entry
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
	if got := fmt.Sprint(w.entry(t).State, " ", tables); got != state {
		t.Errorf("the state is %q, want %q", got, state)
	}
}

// A fenceServer is a driver that understands the statements of a Fence.
type fenceServer struct {
	driver.Conn
	world    *fenceWorld
	hold     *Hold
	tables   map[string]bool
	failures []error // what the next renames return instead of running
}

func (s *fenceServer) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (s *fenceServer) Driver() driver.Driver                        { return nil }
func (s *fenceServer) Close() error                                 { return nil }
func (s *fenceServer) Begin() (driver.Tx, error)                    { return s, nil }
func (s *fenceServer) Rollback() error                              { return nil }

func (s *fenceServer) Commit() error {
	s.world.note("commit")
	return nil
}

func (s *fenceServer) QueryContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	var rows fenceRows
	switch {
	case strings.Contains(query, "GET_LOCK"):
		rows = fenceRows{slices.Repeat([]driver.Value{int64(1)}, 1+2*strings.Count(query, "IS_USED_LOCK"))}
	case strings.Contains(query, catalog.Table):
		rows = slices.Collect(maps.Values(s.world.entries))
	case strings.Contains(query, "information_schema.tables"):
		for name := range s.tables {
			rows = append(rows, []driver.Value{name, "0"})
		}
	}
	return &rows, nil
}

var renamePair = regexp.MustCompile("`(\\w+)` TO `(\\w+)`")

func (s *fenceServer) ExecContext(_ context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	switch {
	case strings.HasPrefix(statement, "REPLACE INTO "+catalog.Table):
		s.world.note(fmt.Sprint("store ", args[3].Value))
		s.world.entries[fmt.Sprint(args[0].Value)] = []driver.Value{args[0].Value, args[2].Value, args[3].Value, args[4].Value, false}
	case strings.HasPrefix(statement, "DELETE FROM "+catalog.Table):
		s.world.note("remove")
		delete(s.world.entries, fmt.Sprint(args[0].Value))
	case !strings.HasPrefix(statement, FencePrefix):
	case len(s.failures) > 0:
		err := s.failures[0]
		s.failures = s.failures[1:]
		return nil, err
	default:
		s.world.note(map[bool]string{true: "away", false: "back"}[strings.HasSuffix(statement, "_retired`")])
		for _, pair := range renamePair.FindAllStringSubmatch(statement, -1) {
			delete(s.tables, pair[1])
			s.tables[pair[2]] = true
		}
	}
	return driver.ResultNoRows, nil
}

type fenceRows [][]driver.Value

func (r *fenceRows) Close() error { return nil }

func (r *fenceRows) Columns() []string {
	if len(*r) == 0 {
		return nil
	}
	return make([]string, len((*r)[0]))
}

func (r *fenceRows) Next(into []driver.Value) error {
	if len(*r) == 0 {
		return io.EOF
	}
	copy(into, (*r)[0])
	*r = (*r)[1:]
	return nil
}

const (
	stateInService = "ready [t_0 t_1]"
	stateFenced    = "moving [t_0_retired t_1_retired]"
)

var errTableBusy = &mysql.MySQLError{Number: fault.LockWaitTimeout}

func TestFenceIsAnnouncedBeforeAnyTableIsRenamed(t *testing.T) {
	w := newFenceWorld(t)
	if err := w.raise(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.want(t, "store moving, prepare, away, away", stateFenced)
}

func TestFenceRenamesAllMovesOfAServerInOneStatement(t *testing.T) {
	w := newFenceWorld(t)
	w.main.tables["u"] = true
	w.fence.Moves = append(w.fence.Moves, Move{Table: "u", Sources: map[*Hold][]string{w.main.hold: {"u"}}})
	if err := w.raise(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.want(t, "store moving, store moving, prepare, away, away", "moving [t_0_retired u_retired t_1_retired]")
	w.log = nil
	if err := w.fence.Lift(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.want(t, "back, back, store ready, remove", "ready [t_0 u t_1]")
}

func TestFenceUndoesTheOtherServersIfOneIsBusy(t *testing.T) {
	w := newFenceWorld(t)
	w.eu.failures = []error{errTableBusy}
	if err := w.raise(t.Context()); !errors.Is(err, ErrNotNow) {
		t.Errorf("got %v, want ErrNotNow", err)
	}
	w.want(t, "store moving, prepare, away, back, store ready", stateInService)
}

func TestFenceIsUndoneAfterTheCallerHasGivenUp(t *testing.T) {
	w := newFenceWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := w.fence.Raise(ctx, time.Second, ctx.Err); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	w.want(t, "store moving, store ready", stateInService)
}

func TestFenceIsNotLiftedAfterTheFlip(t *testing.T) {
	w, to := newFenceWorld(t).raised(t), shardedT(4)
	err := w.fence.Flip(t.Context(), []*layout.Layout{to}, func(catalog.DB) error { return nil })
	if err := errors.Join(err, w.fence.Lift(t.Context())); err != nil {
		t.Fatal(err)
	}
	w.want(t, "store ready, commit", "ready [t_0_retired t_1_retired]")
	if got := w.entry(t).Layout; !reflect.DeepEqual(got, to) {
		t.Errorf("the catalog has the layout %+v", got)
	}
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
		{"a new table has the name", func(w *fenceWorld) { w.eu.tables["t_1"] = true },
			"back", "moving [t_0 t_1 t_1_retired]", "the rows are in t_1_retired on eu"},
		{"another process has the moves", func(w *fenceWorld) { w.notOwner = errors.New("taken over") }, "", stateFenced, "taken over"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newFenceWorld(t).raised(t)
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
		w := newFenceWorld(t).raised(t)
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
