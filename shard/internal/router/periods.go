package router

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

const (
	// periodsEvery is how often a process looks whether periods are due. It asks the main server for the time only every clockEvery.
	periodsEvery, clockEvery = time.Second, 10 * time.Minute
	// After a failure it leaves the table alone for a while, which doubles up to longestRest. Each attempt may hold up writers for a moment.
	longestRest = 5 * time.Minute
	// addTimeout bounds an attempt, which may first wait for a migration.
	addTimeout = time.Minute
	// zoneLifetime is how long the offsets of a zone are used. A server's rules can be updated while it runs.
	zoneLifetime = 24 * time.Hour
)

// A periodKeeper adds periods ahead of time. Every process has one, and the first to get a table's lock does the work.
// No row depends on it: until then, the last shard takes them all.
type periodKeeper struct {
	router *Router
	rests  map[string]rest // by table
	// serverTime is what the main server's clock showed when this process's showed askedAt.
	serverTime time.Time
	askedAt    time.Duration
}

type rest struct {
	length, until time.Duration
	reported      bool
}

func keepPeriods(r *Router) {
	if !slices.ContainsFunc(r.Config.Tables, func(table catalog.Configured) bool { return table.ByTime != nil }) {
		return
	}
	r.spawn(func(ctx context.Context) {
		for k := (&periodKeeper{router: r, rests: map[string]rest{}}); ctx.Err() == nil; _ = pause.For(ctx, periodsEvery) {
			k.look(ctx)
		}
	})
	r.spawn(func(ctx context.Context) {
		for pause.For(ctx, zoneLifetime) == nil {
			if r.zones.Len() > 0 {
				r.zones.Purge()
				r.schemas.version.Add(1) // the plans have the zones too
			}
		}
	})
}

// now asks in a session like the program's own, so that it is the time which the program's statements see.
func (k *periodKeeper) now(ctx context.Context) (time.Time, error) {
	if !k.serverTime.IsZero() && clock.Now() < k.askedAt+clockEvery {
		return k.serverTime.Add(clock.Now() - k.askedAt), nil
	}
	s := k.router.sessions.New()
	defer s.Close()
	err := s.Lend(ctx, func(db *sql.DB) (err error) {
		k.serverTime, err = schema.Now(sqlrows.Query(ctx, db))
		return err
	})
	if err == nil {
		k.askedAt = clock.Now()
	}
	return k.serverTime, err
}

func (k *periodKeeper) look(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, addTimeout)
	defer cancel()
	now, err := k.now(ctx)
	for _, table := range k.router.catalog.Views() {
		if l := table.Layout; err == nil && table.State == catalog.Ready && table.Problem == nil && l.ByTime() &&
			l.LastStart() < l.Due(now) && k.rests[table.Name].until <= clock.Now() {
			k.add(ctx, table.Name, now)
		}
	}
}

func (k *periodKeeper) add(ctx context.Context, table string, now time.Time) {
	config := k.router.Config
	added, err := ddl.AddPeriods(ctx, config.Cluster, table, now)
	if added {
		config.Logger.InfoContext(ctx, "shard: added periods", "table", table)
	}
	if added && err != nil {
		config.Logger.WarnContext(ctx, "shard: a table lacks its view after periods were added", "error", err)
	}
	if added || err == nil {
		delete(k.rests, table)
		_ = k.router.catalog.Reload(ctx) // the upkeep does it again soon
		return
	}
	next := k.rests[table]
	next.length = min(max(2*next.length, periodsEvery), longestRest)
	next.until = clock.Now() + next.length
	passes := errors.Is(err, ddl.ErrNotNow) || errors.Is(err, ddl.ErrBusy)
	if !next.reported && k.router.running.Err() == nil && (!passes || next.length == longestRest) {
		next.reported = true
		if fault.Is(err, fault.TableDenied) {
			err = fmt.Errorf("the account needs %s: %w", ddl.PeriodPrivileges, err)
		}
		config.Logger.WarnContext(ctx, "shard: cannot add periods, so the last shard takes their rows", "table", table, "error", err)
	}
	k.rests[table] = next
}

// Expiry returns that of a configured table, as the catalog has it now.
func (r *Router) Expiry(ctx context.Context, name string) (*ddl.Expiry, error) {
	if err := r.catalog.Reload(ctx); err != nil {
		return nil, err
	}
	table := r.Table(name)
	if table == nil {
		return nil, errors.New("the model is not in Config.Tables")
	}
	return ddl.ExpiryOf(r.Config.Cluster, catalog.Entry{Layout: table.Layout, Err: table.Problem}, table.Config.ByTime)
}
