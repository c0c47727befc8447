package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Change is one alteration of a table's schema.
type Change struct {
	Effects Effects
	// Done reports that a shard has the change already. It is nil for one that can be repeated.
	Done  func(Target) (bool, error)
	Apply func(Target) error
}

// Alter applies a change to each shard of a table, or to the plain table, and has the lookups follow.
func (r *Runner) Alter(table string, c Change) error {
	l, err := r.WholeLayout(table)
	if err != nil {
		return err
	}
	if err := r.check(table, c.Effects); err != nil {
		return err
	}
	return r.applyWithLookups(l, c)
}

// EachShard visits the shards in order, or the plain table if l is nil.
func (r *Runner) EachShard(l *layout.Layout, visit func(Target) error) error {
	shards := 1
	if l != nil && !r.config.DryRun {
		shards = l.Shards
	}
	for shard := range shards {
		t, err := r.Target(l, shard)
		if err == nil {
			err = visit(t)
		}
		if err != nil && shard > 0 {
			return fmt.Errorf("shard: table %s: the shards before %s are migrated; run the migration again once this is mended: %w", l.Table, l.Name(shard), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// announcing runs prepare while the running processes learn that a table's shards are about to be altered. See catalog.Announce.
func (r *Runner) announcing(l *layout.Layout, prepare func() error) error {
	knownAt, err := r.db.announce(l)
	if err == nil {
		err = prepare()
	}
	if err != nil {
		return err
	}
	return pause.For(r.ctx, time.Until(knownAt))
}

// apply gives a change to the shards that lack it, so that it can follow an interrupted attempt.
// If none does, the first gets it again, and the caller gets what one table would say.
func (r *Runner) apply(l *layout.Layout, c Change) error {
	applied := false
	err := r.EachShard(l, func(t Target) error {
		if c.Done != nil && !r.config.DryRun {
			if done, err := c.Done(t); done || err != nil {
				return err
			}
		}
		applied = true
		return c.Apply(t)
	})
	if err != nil || applied {
		return err
	}
	first, err := r.Target(l, 0)
	if err != nil {
		return err
	}
	return c.Apply(first)
}

// applyWithLookups is apply, and then gives each unique index the lookup that it needs. If the rows or
// the lookups do not allow a new index, the new ones are dropped again, as one table would not have them.
func (r *Runner) applyWithLookups(l *layout.Layout, c Change) error {
	if l == nil || r.config.DryRun {
		return r.apply(l, c)
	}
	if err := FinishInterrupted(r, l.Table); err != nil {
		return err
	}
	l = r.entries[l.Table].Layout
	before, err := r.spread(l)
	if err != nil {
		return err
	}
	applied := 0
	err = r.apply(l, Change{Done: c.Done, Apply: func(t Target) error {
		applied = t.Shard
		return c.Apply(t)
	}})
	if err == nil {
		err = lifecycle{r, l.Table}.follow()
	} else if fault.Server(err) != nil && applied == 0 && r.entries[l.Table].Layout != l { // a trial has stopped the reads of a lookup for nothing
		err = firstOrJoined(err, lifecycle{r, l.Table}.follow())
	}
	if !fault.Is(err, fault.DuplicateKey) && !errors.Is(err, fault.ErrUnsupported) {
		return err
	}
	if errUndo := r.dropNewIndexes(l, before); errUndo != nil {
		return errors.Join(err, errUndo)
	}
	return err
}

// spread has each unique index of the first shard, and says whether it has reached the last.
func (r *Runner) spread(l *layout.Layout) (map[string]bool, error) {
	onFirst, errFirst := r.uniqueIndexes(l, 0)
	onLast, errLast := r.uniqueIndexes(l, l.Shards-1)
	reached := map[string]bool{}
	for _, x := range onFirst {
		reached[x.Name] = lookup.HasIndex(onLast, x.Name)
	}
	return reached, cmp.Or(errFirst, errLast)
}

func (r *Runner) uniqueIndexes(l *layout.Layout, shard int) ([]lookup.Index, error) {
	table, err := r.db.describe(l.Server(shard), l.Name(shard))
	return lookup.IndexesOf(table), err
}

// dropNewIndexes drops the unique indexes whose spread has changed, and their lookups.
// One that is new only on the last shard was begun by an interrupted attempt.
func (r *Runner) dropNewIndexes(l *layout.Layout, before map[string]bool) error {
	now, err := r.spread(l)
	if err != nil {
		return err
	}
	return r.dropIndexes(l, slices.DeleteFunc(slices.Sorted(maps.Keys(now)), func(index string) bool {
		reached, existed := before[index]
		return existed && reached == now[index] || index == schema.PrimaryKey
	}))
}

// dropIndexes drops unique indexes from the shards that have them, and their lookups.
func (r *Runner) dropIndexes(l *layout.Layout, names []string) error {
	for _, index := range names {
		err := r.EachShard(l, func(t Target) error {
			indexes, err := r.uniqueIndexes(l, t.Shard)
			if err != nil || !lookup.HasIndex(indexes, index) {
				return err
			}
			return r.config.Exec(t, "DROP INDEX "+sqltext.Quote(index)+" ON "+sqltext.Quote(l.Table))
		})
		if err == nil {
			err = lifecycle{r, l.Table}.removeEach(func(u layout.Unique) bool { return u.Index == index })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Drop drops a table, with its shards and lookups if it has any. The catalog says
// so first, so that no process uses the shards that an interruption leaves.
func (r *Runner) Drop(table string) error {
	l, err := r.Layout(table)
	if err != nil {
		return err
	} else if l == nil {
		return r.onMain().dropPhysical(table)
	}
	if err := r.config.Cluster.VerifyServers(r.ctx, l); err != nil {
		return err
	}
	if err := r.store(l, catalog.Dropping); err != nil {
		return err
	}
	if err := r.dropShards(l); err != nil {
		return err
	}
	delete(r.entries, l.Table)
	if r.config.DryRun {
		return nil
	}
	if err := (journal{r.onMain().query}).remove(l.Table, ""); err != nil {
		return err
	}
	return r.db.forget(l)
}

// dropShards drops the physical tables of a layout, with any copies that an interrupted trial has left.
func (r *Runner) dropShards(l *layout.Layout) error {
	for shard := range l.Shards {
		t, err := r.Target(l, shard)
		if err != nil {
			return err
		}
		if err := t.dropPhysical(l.Name(shard)); err != nil {
			return err
		}
	}
	for _, u := range l.Uniques {
		if err := r.onMain().dropPhysical(u.Table); err != nil {
			return err
		}
	}
	if r.config.DryRun {
		return nil
	}
	return sweepScratch(r, l)
}

// sameName compares the names of tables as the servers do.
func (r *Runner) sameName(a, b string) bool {
	return a == b || r.config.FoldCase && strings.EqualFold(a, b)
}
