package ddl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Seal is the fence of a hand-over, which takes every table of a database out of service for good.
//
// One RENAME on each server gives the tables their retired names, and their own names to views that fail. So a name is
// never free: neither AutoMigrate nor an ID source can make its table anew. The catalog does not say "moving", so no program lifts it.
//
// The invariant is that a Seal is lifted only before Decide has committed. Like a Fence it keeps no state of its own.
type Seal struct {
	Main    *Hold
	Sources map[*Hold][]string // the physical tables, by server
	// Sharded has the layouts of the tables whose logical name may belong to a view of their shards.
	Sharded []*layout.Layout
	// CheckOwner is called before the Seal is lifted. It must fail if the hand-over is decided, or another process's.
	CheckOwner func(context.Context) error
	Report     func(step, note string)
}

const sealReason = "shardctl has handed this table over to Vitess: change the DSN"

// sealView names the view that takes a table's name, while it does not have that.
func sealView(table string) string { return layout.Staged("gone", table) }

// Prepare makes the views, and the catalog that Decide needs.
func (s *Seal) Prepare(ctx context.Context) error {
	for hold, names := range s.Sources {
		for _, name := range names {
			if err := failLike(ctx, hold, sealView(name), hold, name); err != nil {
				return failedOn(hold, fmt.Errorf("make the view that stands in for %s: %w", name, err))
			}
		}
	}
	return catalog.Create(ctx, s.Main)
}

// failLike makes a failing view with the columns of a table, so that a query gets as far as the reason.
func failLike(ctx context.Context, on *Hold, view string, modelOn *Hold, model string) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	columns, err := schema.VisibleColumns(sqlrows.Query(ctx, modelOn), sqltext.Quote(model))
	if err != nil {
		return err
	}
	return putView(ctx, on, view, failing(columns, sealReason))
}

// Raise puts the Seal up. After an error, which may be ErrNotNow, the caller must lift it. The caller has the migration lock.
func (s *Seal) Raise(ctx context.Context, patience time.Duration) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	for _, hold := range s.holds() {
		if err := hold.tieToProcess(ctx); err != nil {
			return err
		}
	}
	if err := s.Main.impatiently(ctx, patience, func() error { return s.failViews(ctx) }); lostLockWait(err) {
		return fmt.Errorf("%w: a transaction is using the view of a sharded table", ErrNotNow)
	} else if err != nil {
		return failedOn(s.Main, err)
	}
	var group errgroup.Group
	for hold, names := range s.Sources {
		group.Go(func() error {
			err := hold.impatiently(ctx, patience, func() error { return swap(ctx, hold, names, false) })
			if lostLockWait(err) {
				return fmt.Errorf("%w: a transaction on server %s is using a table", ErrNotNow, hold.name())
			} else if err != nil {
				return failedOn(hold, fmt.Errorf("rename the tables away: %w", err))
			}
			s.Report("fence", hold.name())
			return nil
		})
	}
	return group.Wait()
}

// failViews has the views of the shards name none. MySQL would open all the shards of one again for each that is renamed.
func (s *Seal) failViews(ctx context.Context) error {
	for _, l := range s.Sharded {
		isView, err := s.Main.isView(ctx, l.Table)
		if isView {
			err = failLike(ctx, s.Main, l.Table, s.Main, l.Table)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreViews undoes failViews.
func (s *Seal) restoreViews(ctx context.Context) error {
	failed, err := sqlrows.Strings(ctx, s.Main, "SELECT table_name FROM information_schema.views WHERE table_schema = DATABASE() AND LOCATE(?, view_definition)", sealReason)
	for _, l := range s.Sharded {
		if !slices.Contains(failed, l.Table) {
			continue
		}
		columns, err := schema.VisibleColumns(sqlrows.Query(ctx, s.Main), sqltext.Quote(l.Table))
		if err == nil {
			err = CreateView(ctx, s.Main, l, columns)
		}
		if err != nil {
			return fmt.Errorf("make the view of %s again: %w", l.Table, err)
		}
	}
	return err
}

func (s *Seal) holds() []*Hold { return slices.AppendSeq([]*Hold{s.Main}, maps.Keys(s.Sources)) }

func swap(ctx context.Context, on *Hold, names []string, back bool) error {
	var pairs []string
	for _, name := range names {
		out, in := layout.Retired(name), sealView(name)
		if back {
			out, in = in, out
		}
		pairs = append(pairs, sqltext.Quote(name)+" TO "+sqltext.Quote(out), sqltext.Quote(in)+" TO "+sqltext.Quote(name))
	}
	_, err := on.ExecContext(ctx, FencePrefix+strings.Join(pairs, ", "))
	return err
}

// IsSealed reports whether a Seal has these tables of a server. They go and come back together, so the first tells.
func IsSealed(ctx context.Context, db catalog.DB, names []string) (bool, error) {
	return schema.IsView(sqlrows.Query(ctx, db), names[0])
}

// Lift puts the tables back in service, even if ctx has ended. It reports whether any was out of it.
func (s *Seal) Lift(ctx context.Context) (lifted bool, err error) {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	defer s.untie()
	if err := s.Main.Take(ctx); err != nil {
		return false, err
	}
	if err := s.CheckOwner(ctx); err != nil {
		return false, err
	}
	for hold, names := range s.Sources {
		back, failure := unswap(ctx, hold, names)
		lifted, err = lifted || back, errors.Join(err, failure)
	}
	if err != nil {
		return lifted, err
	}
	return lifted, s.restoreViews(ctx)
}

func unswap(ctx context.Context, on *Hold, names []string) (bool, error) {
	for attempt := 1; ; attempt++ {
		if err := on.Take(ctx); err != nil {
			return false, err
		}
		if sealed, err := IsSealed(ctx, on, names); !sealed {
			return false, failedOn(on, err)
		}
		if err := swap(ctx, on, names, true); attempt == putBackAttempts || !lostLockWait(err) {
			return err == nil, failedOn(on, err)
		}
	}
}

func (s *Seal) untie() {
	for _, hold := range s.holds() {
		hold.untie()
	}
}

// Decide makes the Seal final. It marks the configured tables in the catalog, in one commit with whatever also writes.
// After an error it is not known whether that has happened. The caller has the migration lock.
func (s *Seal) Decide(ctx context.Context, configured []*layout.Layout, also func(tx catalog.DB) error) error {
	ctx, cancel := Uninterrupted(ctx)
	defer cancel()
	defer s.untie()
	return s.Main.commit(ctx, nil, func(tx catalog.DB) error {
		for _, l := range configured {
			if err := catalog.StoreHandedOver(ctx, tx, l); err != nil {
				return err
			}
		}
		return also(tx)
	})
}

// TakeNames follows Decide, and may be repeated. It gives the logical names of the sharded tables to failing views too.
func (s *Seal) TakeNames(ctx context.Context) error {
	for _, l := range s.Sharded {
		for hold := range s.Sources {
			if hold.name() != l.Server(0) {
				continue
			}
			if err := failLike(ctx, s.Main, l.Table, hold, l.Name(0)); err != nil {
				return fmt.Errorf("make the view under the name %s: %w", l.Table, err)
			}
		}
	}
	return nil
}

// Discard drops the views of a Seal that is not up.
func (s *Seal) Discard(ctx context.Context) error {
	for hold, names := range s.Sources {
		for _, name := range names {
			if _, err := dropIfView(ctx, hold, sealView(name)); err != nil {
				return failedOn(hold, err)
			}
		}
	}
	return nil
}
