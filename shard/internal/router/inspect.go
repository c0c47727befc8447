package router

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// inspectTimeout bounds the inspection of every shard of a table.
const inspectTimeout = 30 * time.Second

// An inspection holds whether a table's physical tables are what its entry in the
// catalog says. A table with a defect is refused until it is mended.
//
// A table is inspected in full until it has once been found sound, and again after
// any defect. Otherwise only its last shard is, which a migration reaches last, so
// that one which is interrupted does not stop the processes that are running.
type inspection struct {
	running *semaphore.Weighted
	sound   bool // guarded by running
	counted int  // the last count of shards with none found beyond it; guarded by running
	defect  atomic.Pointer[defect]
	// Of the last inspection that has ended: when it began, and the schemas' version then.
	began   atomic.Int64
	version atomic.Uint64
	dueAt   atomic.Int64 // of the next one in the background
}

// A defect is what is wrong with a table.
type defect struct {
	error
	// onlyDuplicates is true if the only danger is that a write repeats a unique value.
	// Rows can then still be read, and deleted, which the remedy may need.
	onlyDuplicates bool
}

// stops reports whether a defect, which may be nil, refuses a statement that uses the table with that layout.
func (d *defect) stops(p *planned, l *layout.Layout) bool {
	if d == nil || !d.onlyDuplicates {
		return d != nil
	}
	return p.err == nil && p.Target != nil && p.Target.Layout == l && (p.Kind == plan.Insert || p.Updates())
}

// admit refuses a statement for a defect of one of its tables. It looks again first if the defect
// may have been mended, or if a change of schema may have caused one. Otherwise it keeps watch
// in the background, so that no statement waits for a server that it does not need.
func (r *Router) admit(ctx context.Context, p *planned) error {
	for _, use := range p.tables {
		switch dueAt := use.dueAt.Load(); {
		case use.Layout == nil:
			continue
		case use.defect.Load().stops(p, use.Layout):
			if r.Reload(ctx) == nil { // another process may have mended it just now
				r.inspect(ctx, use.table, inspectTimeout)
			}
		case use.version.Load() != r.schemas.version.Load():
			r.inspect(ctx, use.table, catalog.RefreshInterval)
		case now() > dueAt && use.dueAt.CompareAndSwap(dueAt, now()+int64(schemaLifetime)):
			r.spawn(func(ctx context.Context) { r.inspect(ctx, use.table, schemaLifetime) })
		}
		if d := use.defect.Load(); d.stops(p, use.Layout) {
			return d.error
		}
		if use.superseded() { // the verdict is on the new layout, so it proves nothing of the plan's
			return errReplan
		}
	}
	return nil
}

// inspect lets callers that queue up share one inspection. If it cannot tell, the last verdict stands.
func (r *Router) inspect(ctx context.Context, t *table, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	asked, version := now(), r.schemas.version.Load()
	if t.running.Acquire(ctx, 1) != nil {
		return
	}
	defer t.running.Release(1)
	if t.began.Load() > asked {
		return
	}
	began := now()
	defer func() {
		t.began.Store(began)
		t.version.Store(version)
		t.dueAt.Store(began + int64(schemaLifetime))
	}()
	state := t.state.Load()
	if state.State != catalog.Ready || state.problem != nil {
		// It is refused anyway, or a migration or a split has yet to make its shards, and will check them.
		t.sound = state.problem == nil
		t.defect.Store(nil)
		return
	}
	found, err := r.findDefect(ctx, t, state.Layout)
	switch {
	case err != nil:
	case found == nil:
		t.sound = true
		t.defect.Store(nil)
	case errors.Is(found.error, cluster.ErrCopy) || r.atRest(ctx, t, state):
		t.sound = false
		if t.defect.Swap(found) == nil {
			r.Logger.ErrorContext(ctx, "shard: a table is refused", "table", state.Table, "error", found.error)
		}
	}
}

// atRest reports whether no migration or cut-over can have been changing a table since it had that state.
func (r *Router) atRest(ctx context.Context, t *table, state *tableState) bool {
	db, err := r.Cluster.Main().DB()
	if err != nil {
		return false
	}
	locked, err := catalog.Locked(ctx, db)
	return err == nil && !locked && r.Reload(ctx) == nil && t.state.Load() == state
}

func (r *Router) findDefect(ctx context.Context, t *table, l *layout.Layout) (found *defect, err error) {
	shards := []int{l.Shards - 1}
	if !t.sound {
		shards = nil
		if err := r.Cluster.RequireShards(ctx, l); isDefect(err) {
			return &defect{error: err}, nil
		} else if err != nil {
			return nil, err
		}
		r.pair(ctx, l)
	}
	if t.counted != l.Shards {
		if err := r.Cluster.RequireListed(ctx, l); errors.Is(err, cluster.ErrUnlisted) {
			return &defect{error: err}, nil
		} else if err != nil {
			return nil, err
		}
		t.counted = l.Shards
		r.spawn(func(ctx context.Context) { r.noteEngines(ctx, l) })
	}
	if l.Uniques == nil && (t.UniquePerShard || l.Shards == 1) {
		return nil, nil
	}
	differences, err := ddl.Compare(ctx, r.Cluster, l, shards...)
	for _, d := range differences {
		problem := fmt.Errorf("shard: table %s: %s", l.Table, d.Problem)
		if d.Kind == ddl.Stale {
			return &defect{error: problem}, nil
		}
		if d.Kind == ddl.Unserved && !t.UniquePerShard || d.Kind == ddl.Unfilled && !t.sound {
			found = &defect{error: problem, onlyDuplicates: true}
		}
	}
	return found, err
}

// noteEngines does not refuse the table, since the Migrator makes such shards if gorm:table_options asks for them.
func (r *Router) noteEngines(ctx context.Context, l *layout.Layout) {
	if problems, _ := r.Cluster.WrongEngines(ctx, l); len(problems) > 0 { // the statements report a server that fails
		r.Logger.WarnContext(ctx, "shard: shards are not InnoDB", "table", l.Table, "shards", len(problems), "first", problems[0])
	}
}

func isDefect(err error) bool {
	_, missing := errors.AsType[*cluster.MissingShards](err)
	return missing || errors.Is(err, cluster.ErrCopy)
}

// pair covers the servers that were enrolled without a pairing, and those of a copy of the whole database.
func (r *Router) pair(ctx context.Context, l *layout.Layout) {
	for _, name := range l.Servers() {
		if name == layout.MainServer {
			continue
		}
		if err := r.Cluster.Pair(ctx, r.Cluster.Server(name)); err != nil && ctx.Err() == nil {
			r.Logger.WarnContext(ctx, "shard: cannot record which main database a server belongs to, so a copy of that could write to it", "server", name, "error", err)
		}
	}
}

// withRemedy adds the cause and the remedy to the server's error for a shard or a lookup that does not exist.
func (j *job) withRemedy(err error) error {
	message := strings.ToLower(err.Error())
	for _, use := range j.planned.tables {
		var cause error
		switch {
		case use.State != catalog.Ready:
		case strings.Contains(message, layout.LookupPrefix):
			j.router.inspect(j.ctx, use.table, inspectTimeout)
			if d := use.defect.Load(); d != nil {
				cause = d.error
			}
		case strings.Contains(message, strings.ToLower(use.Layout.Table)):
			if missing := j.router.Cluster.RequireShards(j.ctx, use.Layout); isDefect(missing) {
				cause = missing
			}
		}
		if cause != nil {
			return fmt.Errorf("%w (%w)", cause, err)
		}
	}
	return err
}
