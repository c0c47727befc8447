package ddl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A lifecycle adds and removes the lookups of one sharded table while other processes use it.
//
// A lookup passes through three states, and goes back through them when it is removed. At first the catalog
// does not list it. Once it is listed, processes write it. Once it is ready, they also read it. A process
// sees each step up to catalog.RefreshInterval late, so a step that relies on the last one waits for that.
type lifecycle struct {
	runner *Runner
	table  string
}

func (c lifecycle) layout() *layout.Layout { return c.runner.entries[c.table].Layout }

// inUse is false while the table is being created. It then has no rows, and no process to wait for.
func (c lifecycle) inUse() bool { return c.runner.entries[c.table].State != catalog.Creating }

// awaitRefresh waits until every process has read the catalog as it is now.
func (c lifecycle) awaitRefresh() error {
	if pause.For(c.runner.ctx, catalog.NoticeTime) != nil {
		return context.Cause(c.runner.ctx)
	}
	return nil
}

// follow adds and removes lookups until they match the indexes of the last shard.
func (c lifecycle) follow() error {
	l := c.layout()
	last, err := c.runner.Target(l, l.Shards-1)
	if err != nil {
		return err
	}
	needed, err := last.needed(l.Name(last.Shard))
	if err != nil {
		return err
	}
	for _, d := range needed {
		err := c.add(d)
		if fault.Is(err, fault.DuplicateKey) {
			return errors.Join(fmt.Errorf("shard: table %s: rows in different shards break the unique index %s: %w; "+
				"delete or change one of them, and migrate again", l.Table, d.Unique.Index, err), c.remove(d.Unique.Table))
		} else if err != nil {
			return err
		}
	}
	return c.removeEach(func(u layout.Unique) bool {
		return !slices.ContainsFunc(needed, func(d Definition) bool { return strings.EqualFold(d.Unique.Table, u.Table) })
	})
}

// add takes a lookup from any state to ready.
func (c lifecycle) add(d Definition) error {
	if err := c.runner.db.build(d, func() error { return c.stopReads(d.Unique.Table) }); err != nil {
		return fmt.Errorf("shard: table %s: create the lookup of %s: %w", c.table, d.Unique.Index, err)
	}
	if c.listed(d.Unique.Table).Ready {
		return nil
	}
	if c.inUse() {
		if err := c.startWrites(d.Unique); err != nil {
			return err
		}
		if err := c.runner.db.fill(c.layout(), d.Unique); err != nil {
			return err
		}
	}
	d.Unique.Ready = true
	return c.list(d.Unique.Table, d.Unique)
}

// startWrites returns once every write to the table keeps a lookup.
func (c lifecycle) startWrites(u layout.Unique) error {
	if err := c.list(u.Table, u); err != nil {
		return err
	}
	if err := c.awaitRefresh(); err != nil {
		return err
	}
	// A transaction may be in the middle of a statement that does not know the lookup, and could store a row where
	// the fill has already been. On InnoDB, ENABLE KEYS does nothing but wait for the transactions that use a table.
	l := c.layout()
	for shard := range l.Shards {
		t, err := c.runner.Target(l, shard)
		if err == nil {
			err = t.exec("ALTER TABLE " + sqltext.Quote(l.Name(shard)) + " ENABLE KEYS")
		}
		if err != nil {
			return fmt.Errorf("shard: table %s: wait for the writers of %s: %w", l.Table, l.Name(shard), err)
		}
	}
	return nil
}

// stopReads returns once no process trusts a lookup. They go on writing it.
func (c lifecycle) stopReads(name string) error {
	u := c.listed(name)
	if !u.Ready {
		return nil
	}
	u.Ready = false
	if err := c.list(name, u); err != nil || !c.inUse() {
		return err
	}
	return c.awaitRefresh()
}

// remove stops the reads of a lookup before the writes, and drops its table.
func (c lifecycle) remove(name string) error {
	if err := c.stopReads(name); err != nil {
		return err
	}
	if err := c.list(name); err != nil {
		return err
	}
	return c.runner.onMain().dropPhysical(name)
}

func (c lifecycle) removeEach(unwanted func(layout.Unique) bool) error {
	for _, u := range c.layout().Uniques {
		if unwanted(u) {
			if err := c.remove(u.Table); err != nil {
				return err
			}
		}
	}
	return nil
}

// listed returns what the catalog has for the lookup table of that name, or the zero value.
func (c lifecycle) listed(name string) layout.Unique {
	for _, u := range c.layout().Uniques {
		if strings.EqualFold(u.Table, name) {
			return u
		}
	}
	return layout.Unique{}
}

// list replaces what the catalog has for the lookup table of that name, with one lookup or with none.
func (c lifecycle) list(name string, replacement ...layout.Unique) error {
	l := *c.layout()
	others := slices.DeleteFunc(slices.Clone(l.Uniques), func(u layout.Unique) bool { return strings.EqualFold(u.Table, name) })
	l.Uniques = append(others, replacement...)
	return c.runner.store(&l, c.runner.entries[c.table].State)
}

// prune deletes the entries of rows that have gone without a DELETE, as those of a dropped partition do.
func (c lifecycle) prune() error {
	for _, u := range c.layout().Uniques {
		if err := Prune(c.runner.ctx, c.runner.config.Cluster, c.layout(), u); err != nil {
			return fmt.Errorf("shard: table %s: %w", c.table, err)
		}
	}
	return nil
}
