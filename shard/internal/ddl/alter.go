package ddl

import (
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Change is one alteration of a table's schema.
type Change struct {
	// Check, if set, may refuse it before any shard is touched. The layout is nil for a plain table.
	Check func(r *Runner, l *layout.Layout) error
	// Done reports that a shard has the change already. It is nil for one that can be repeated.
	Done  func(Target) (bool, error)
	Apply func(Target) error
}

// Alter applies a change to each shard of a table, or to the plain table, and has the lookups follow.
func (r *Runner) Alter(table string, c Change) error {
	l, err := r.WholeLayout(table)
	if err == nil && c.Check != nil {
		err = c.Check(r, l)
	}
	if err != nil {
		return err
	}
	return r.applyWithLookups(l, c)
}

// Target returns one shard of l, or the plain tables if l is nil.
func (r *Runner) Target(l *layout.Layout, shard int) (Target, error) {
	server := layout.MainServer
	if l != nil {
		server = l.Server(shard)
	}
	conn, err := r.db.conn(server)
	return Target{Conn: conn, Layout: l, Shard: shard, runner: r}, err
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
	onFirst, onLast, err := r.outerIndexes(l)
	if err != nil {
		return err
	}
	err = r.apply(l, c)
	if err == nil {
		err = lifecycle{r, l.Table}.follow()
	}
	if !fault.Is(err, fault.DuplicateKey) && !errors.Is(err, fault.ErrUnsupported) {
		return err
	}
	if errUndo := r.dropNewIndexes(l, onFirst, onLast); errUndo != nil {
		return errors.Join(err, errUndo)
	}
	return err
}

// outerIndexes returns the unique indexes of the first shard and of the last.
func (r *Runner) outerIndexes(l *layout.Layout) (onFirst, onLast []lookup.Index, err error) {
	onFirst, err = r.uniqueIndexes(l, 0)
	if err == nil {
		onLast, err = r.uniqueIndexes(l, l.Shards-1)
	}
	return onFirst, onLast, err
}

func (r *Runner) uniqueIndexes(l *layout.Layout, shard int) ([]lookup.Index, error) {
	table, err := r.db.describe(l.Server(shard), l.Name(shard))
	if err != nil {
		return nil, err
	}
	return lookup.IndexesOf(table), nil
}

// dropNewIndexes drops the unique indexes that have reached the first or the last shard since, and their lookups.
// One that is new only on the last was begun by an interrupted attempt.
func (r *Runner) dropNewIndexes(l *layout.Layout, wereOnFirst, wereOnLast []lookup.Index) error {
	onFirst, onLast, err := r.outerIndexes(l)
	if err != nil {
		return err
	}
	for _, x := range onFirst {
		old := lookup.HasIndex(wereOnFirst, x.Name) && lookup.HasIndex(wereOnLast, x.Name) == lookup.HasIndex(onLast, x.Name)
		if old || x.Name == schema.PrimaryKey {
			continue
		}
		err := r.EachShard(l, func(t Target) error {
			indexes, err := r.uniqueIndexes(l, t.Shard)
			if !lookup.HasIndex(indexes, x.Name) {
				return err
			}
			return r.config.Exec(t, "DROP INDEX "+sqltext.Quote(x.Name)+" ON "+sqltext.Quote(l.Table))
		})
		if err == nil {
			err = lifecycle{r, l.Table}.removeEach(func(u layout.Unique) bool { return u.Index == x.Name })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
