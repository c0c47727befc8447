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
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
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
	defect  atomic.Pointer[error]
	// Of the last inspection that has ended: when it began, and the schemas' version then.
	began   atomic.Int64
	version atomic.Uint64
	dueAt   atomic.Int64 // of the next one in the background
}

// admit returns a table's defect. It looks again first if the defect may have been
// mended, or if a change of schema may have caused one.
func (r *Router) admit(ctx context.Context, t *table) error {
	if t.defect.Load() != nil {
		r.inspect(ctx, t, inspectTimeout)
	} else if t.version.Load() != r.schemas.version.Load() {
		r.inspect(ctx, t, catalog.Lease)
	}
	if defect := t.defect.Load(); defect != nil {
		return *defect
	}
	return nil
}

// inspectInUse keeps watch on a statement's tables, without making it wait for a server that it does not need.
func (r *Router) inspectInUse(uses []tableUse) {
	for _, use := range uses {
		if dueAt := use.dueAt.Load(); use.Layout != nil && now() > dueAt && use.dueAt.CompareAndSwap(dueAt, now()+int64(schemaLifetime)) {
			r.spawn(func(ctx context.Context) { r.inspect(ctx, use.table, schemaLifetime) })
		}
	}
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
	defect, err := r.findDefect(ctx, t, state.Layout)
	switch {
	case err != nil:
	case defect == nil:
		t.sound = true
		t.defect.Store(nil)
	case errors.Is(defect, cluster.ErrCopy) || r.atRest(ctx, t, state):
		t.sound = false
		if t.defect.Swap(&defect) == nil {
			r.ForgetSchemas() // and with them the plans that were made before
			r.Logger.ErrorContext(ctx, "shard: a table is refused", "table", state.Table, "error", defect)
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

func (r *Router) findDefect(ctx context.Context, t *table, l *layout.Layout) (defect, err error) {
	shards := []int{l.Shards - 1}
	if !t.sound {
		shards = nil
		if err := r.Cluster.RequireShards(ctx, l); isDefect(err) {
			return err, nil
		} else if err != nil {
			return nil, err
		}
		r.pair(ctx, l)
	}
	if l.Uniques == nil && (t.UniquePerShard || l.Shards == 1) {
		return nil, nil
	}
	differences, err := lookup.Compare(ctx, r.Cluster, l, shards...)
	for _, d := range differences {
		if d.Kind == lookup.Stale || d.Kind == lookup.Unserved && !t.UniquePerShard || d.Kind == lookup.Unfilled && !t.sound {
			return fmt.Errorf("shard: table %s: %s", l.Table, d.Problem), nil
		}
	}
	return nil, err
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
			if defect := use.defect.Load(); defect != nil {
				cause = *defect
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
