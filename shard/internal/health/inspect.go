// Package health checks that the servers and the physical tables are what the catalog says.
//
// A defect is a difference that could make an answer wrong: a missing or an unlisted shard, a
// lookup that does not match its index, or a server that belongs to a copy of the database.
// A table with a defect is refused until that is mended, while the other tables go on serving.
// If an inspection cannot tell, because a server is down or a migration is running, the last verdict stands.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

const (
	// inspectTimeout bounds the inspection of every shard of a table.
	inspectTimeout = 30 * time.Second
	// Interval bounds how long a change of schema by another process goes unnoticed.
	Interval = 5 * time.Second
)

// Config connects an Inspector to the rest of the process.
type Config struct {
	Cluster *cluster.Cluster
	Catalog *catalog.Cache
	Logger  *slog.Logger
	// SchemaVersion changes whenever this process has noticed a change of schema.
	SchemaVersion func() uint64
	// Spawn starts work in the background.
	Spawn func(work func(context.Context))
}

// An Inspector keeps a verdict on each configured table. It is safe for concurrent use.
type Inspector struct {
	config   Config
	verdicts map[string]*verdict
}

// A verdict is what the inspections of one table have found.
//
// A table is inspected in full until it has once been found sound, and again after
// any defect. Otherwise only its last shard is, which a migration reaches last, so
// that one which is interrupted does not stop the processes that are running.
type verdict struct {
	running *semaphore.Weighted
	sound   atomic.Bool // set under running
	counted int         // the last count of shards with none found beyond it; guarded by running
	defect  atomic.Pointer[defect]
	began   clock.Mark // of the last inspection that has ended
	// Of the last one, even if it is still running in the background: when it began, and the SchemaVersion then.
	started clock.Mark
	version atomic.Uint64
	// plain is the last View under which the table is known to have existed as a plain one.
	plain atomic.Pointer[catalog.View]
}

type defect struct {
	err error
	// onlyDuplicates is true if the only danger is that a write repeats a unique value.
	// Rows can then still be read, and deleted, which the remedy may need.
	onlyDuplicates bool
}

// refusal returns the table's defect, if it has one that matters to a statement.
func (v *verdict) refusal(writesValues bool) error {
	if d := v.defect.Load(); d != nil && (writesValues || !d.onlyDuplicates) {
		return d.err
	}
	return nil
}

// Admit refuses a statement for a defect of a sharded table. writesValues is true if it inserts or updates there.
//
// It inspects first if the defect may have been mended, or if the table is new to the process. A table that has been
// found sound is inspected in the background, so that no statement waits for a server that it does not need.
func (in *Inspector) Admit(ctx context.Context, table *catalog.View, writesValues bool) error {
	v, version := in.verdicts[table.Name], in.config.SchemaVersion()
	switch seen := v.version.Load(); {
	case v.refusal(writesValues) != nil:
		if in.config.Catalog.Reload(ctx) == nil { // another process may have mended it just now
			in.inspect(ctx, table, inspectTimeout)
		}
	case seen != version && !v.sound.Load():
		in.inspect(ctx, table, catalog.RefreshInterval)
	case seen != version && v.version.CompareAndSwap(seen, version), v.started.Renew(Interval):
		in.config.Spawn(func(ctx context.Context) { in.inspect(ctx, table, Interval) })
	}
	return v.refusal(writesValues)
}

// PlainSeen returns where the process notes the last View under which a statement has met the plain table.
func (in *Inspector) PlainSeen(table *catalog.View) *atomic.Pointer[catalog.View] {
	return &in.verdicts[table.Name].plain
}

// inspect renews the verdict on a table as it is now. Callers that queue up share one inspection.
func (in *Inspector) inspect(ctx context.Context, table *catalog.View, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	v, asked, version := in.verdicts[table.Name], clock.Now(), in.config.SchemaVersion()
	if v.running.Acquire(ctx, 1) != nil {
		return
	}
	defer v.running.Release(1)
	if v.began.Time() > asked {
		return
	}
	began := clock.Now()
	defer func() {
		v.began.Set(began)
		v.version.Store(version)
		v.started.Set(began)
	}()
	table = table.Current()
	if table.State != catalog.Ready || table.Problem != nil {
		// It is refused anyway, or a migration or a split has yet to make its shards, and will check them.
		// Neither checks the zones of this process's DSNs, on which a rule of time depends.
		v.sound.Store(table.Problem == nil && (table.Config.ByTime == nil || v.sound.Load()))
		v.defect.Store(nil)
		return
	}
	switch found, err := in.findDefect(ctx, table, v); {
	case err != nil:
	case found == nil:
		v.sound.Store(true)
		v.defect.Store(nil)
	case errors.Is(found.err, cluster.ErrCopy) || in.atRest(ctx, table):
		v.sound.Store(false)
		if v.defect.Swap(found) == nil {
			in.config.Logger.ErrorContext(ctx, "shard: a table is refused", "table", table.Name, "error", found.err)
		}
	}
}

// atRest reports whether no migration or cut-over can have been changing a table since that View of it.
func (in *Inspector) atRest(ctx context.Context, table *catalog.View) bool {
	locked, err := catalog.Locked(ctx, in.config.Cluster.Main())
	return err == nil && !locked && in.config.Catalog.Reload(ctx) == nil && table.Current() == table
}

func (in *Inspector) findDefect(ctx context.Context, table *catalog.View, v *verdict) (found *defect, err error) {
	servers, l, perShard := in.config.Cluster, table.Layout, table.Config.UniquePerShard
	shards := []int{l.Shards - 1}
	if !v.sound.Load() {
		shards = nil
		if err := cmp.Or(servers.RequireShards(ctx, l), servers.RequireSameZones(ctx, l)); isDefect(err) {
			return &defect{err: err}, nil
		} else if err != nil {
			return nil, err
		}
		in.pair(ctx, l)
	}
	if v.counted != l.Shards {
		if err := servers.RequireListed(ctx, l); isDefect(err) {
			return &defect{err: err}, nil
		} else if err != nil {
			return nil, err
		}
		v.counted = l.Shards
		in.config.Spawn(func(ctx context.Context) { in.warnOfEngines(ctx, l) })
	}
	if l.Uniques == nil && (perShard || l.Shards == 1) {
		return nil, nil
	}
	differences, err := ddl.Compare(ctx, servers, l, shards...)
	for _, d := range differences {
		problem := fmt.Errorf("shard: table %s: %s", l.Table, d.Problem)
		if d.Kind == ddl.Stale {
			return &defect{err: problem}, nil
		}
		if d.Kind == ddl.Unserved && !perShard || d.Kind == ddl.Unfilled && !v.sound.Load() {
			found = &defect{err: problem, onlyDuplicates: true}
		}
	}
	return found, err
}

func isDefect(err error) bool {
	_, missing := errors.AsType[*cluster.MissingShards](err)
	return missing || errors.Is(err, cluster.ErrCopy) || errors.Is(err, cluster.ErrUnlisted) || errors.Is(err, cluster.ErrOtherZone)
}

// warnOfEngines does not refuse the table, since the Migrator makes such shards if gorm:table_options asks for them.
func (in *Inspector) warnOfEngines(ctx context.Context, l *layout.Layout) {
	if problems, _ := in.config.Cluster.WrongEngines(ctx, l); len(problems) > 0 { // the statements report a server that fails
		in.config.Logger.WarnContext(ctx, "shard: shards are not InnoDB", "table", l.Table, "shards", len(problems), "first", problems[0])
	}
}

// pair records on each further server which main database it belongs to. A server that an earlier
// release has enrolled lacks that record, and in a copy of the whole database it is out of date.
func (in *Inspector) pair(ctx context.Context, l *layout.Layout) {
	for _, name := range l.Servers() {
		if name == layout.MainServer {
			continue
		}
		if err := in.config.Cluster.Pair(ctx, in.config.Cluster.Server(name)); err != nil && ctx.Err() == nil {
			in.config.Logger.WarnContext(ctx, "shard: cannot record which main database a server belongs to, so a copy of that could write to it", "server", name, "error", err)
		}
	}
}

// WithRemedy adds the cause and the remedy to the server's error for a shard or a lookup that does not exist.
func (in *Inspector) WithRemedy(ctx context.Context, tables []*catalog.View, err error) error {
	message := strings.ToLower(err.Error())
	for _, table := range tables {
		var cause error
		switch {
		case table.State != catalog.Ready:
		case strings.Contains(message, layout.LookupPrefix):
			in.inspect(ctx, table, inspectTimeout)
			cause = in.verdicts[table.Name].refusal(true)
		case strings.Contains(message, strings.ToLower(table.Name)):
			now := table.Current() // an expiry may have taken the shard away since
			if missing := in.config.Cluster.RequireShards(ctx, table.Layout); isDefect(missing) && now.Layout == table.Layout && in.atRest(ctx, now) {
				cause = missing
			}
		}
		if cause != nil {
			return fmt.Errorf("%w (%w)", cause, err)
		}
	}
	return err
}
