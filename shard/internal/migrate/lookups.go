package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
)

// withLookups runs a change of a table's shards, and then gives each of their
// unique indexes the lookup that it needs. If the rows break an index that the
// change has made, that index is dropped again, as one table would never have had it.
func (r *run) withLookups(table string, change func() error) error {
	l, err := r.layoutOf(table)
	if err != nil {
		return err
	} else if l == nil || r.db.DryRun {
		return change()
	}
	last := l.Shards - 1
	older, err := r.names(l.Server(last), "SELECT index_name FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = ?", l.Name(last))
	if err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	broken, err := r.syncLookups(table)
	if broken == "" || slices.Contains(older, broken) {
		return err
	}
	return errors.Join(err, r.eachShard(l, func(m gorm.Migrator) error { return m.DropIndex(table, broken) }))
}

// syncLookups adds and removes lookups. It also returns the index that has duplicates, if one does.
func (r *run) syncLookups(table string) (broken string, err error) {
	l, err := r.layoutOf(table)
	if err != nil {
		return "", err
	}
	var needed []lookup.Definition
	if last := l.Shards - 1; !r.router.Configured(table).UniquePerShard {
		conn, err := r.conn(l.Server(last))
		if err == nil {
			needed, err = lookup.Needed(r.ctx, conn, l.Name(last), l)
		}
		if err != nil {
			return "", err
		}
	}
	for _, definition := range needed {
		if err := r.addLookup(l.Table, definition); fault.Is(err, fault.DuplicateKey) {
			return definition.Index, errors.Join(err, r.removeLookup(l.Table, definition.Table))
		} else if err != nil {
			return "", err
		}
	}
	for _, u := range l.Uniques {
		// One shard needs no lookup, but keeps those it has for the day it is split again.
		if l.Shards > 1 && !slices.ContainsFunc(needed, func(d lookup.Definition) bool { return strings.EqualFold(d.Table, u.Table) }) {
			if err := r.removeLookup(l.Table, u.Table); err != nil {
				return "", err
			}
		}
	}
	return "", nil
}

func (r *run) lookupNamed(table, name string) (u layout.Unique, listed bool) {
	uniques := r.entries[table].Layout.Uniques
	if at := slices.IndexFunc(uniques, func(u layout.Unique) bool { return strings.EqualFold(u.Table, name) }); at >= 0 {
		return uniques[at], true
	}
	return u, false
}

// list puts some lookups in the place of the one of that name, in the catalog.
func (r *run) list(table, name string, uniques ...layout.Unique) error {
	entry := r.entries[table]
	l := *entry.Layout
	l.Uniques = append(slices.DeleteFunc(slices.Clone(l.Uniques), func(u layout.Unique) bool { return strings.EqualFold(u.Table, name) }), uniques...)
	return r.store(&l, entry.State)
}

func (r *run) addLookup(table string, d lookup.Definition) error {
	stored, listed := r.lookupNamed(table, d.Table)
	existing, err := r.names(layout.MainServer, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", d.Table)
	if err != nil || stored.Ready && len(existing) > 0 {
		return err
	}
	if listed {
		err = r.list(table, d.Table, d.Unique) // reads must not trust a table that is made anew
	}
	if err == nil && stored.Ready {
		err = r.awaitLeases(table)
	}
	if err == nil {
		_, err = r.conns[layout.MainServer].ExecContext(r.ctx, d.Create)
	}
	if err != nil {
		return fmt.Errorf("shard: table %s: create the lookup of %s: %w", table, d.Index, err)
	}
	if r.entries[table].State != catalog.Creating {
		if err := r.list(table, d.Table, d.Unique); err != nil {
			return err
		}
		if err := r.awaitLeases(table); err != nil {
			return err
		}
		if err := lookup.Fill(r.ctx, r.router.Cluster, r.entries[table].Layout, d.Unique); err != nil {
			return err
		}
	}
	d.Ready = true
	return r.list(table, d.Table, d.Unique)
}

// removeLookup stops the reads of a lookup before the writes.
func (r *run) removeLookup(table, name string) error {
	if u, _ := r.lookupNamed(table, name); u.Ready {
		u.Ready = false
		if err := r.list(table, name, u); err != nil {
			return err
		}
		if err := r.awaitLeases(table); err != nil {
			return err
		}
	}
	if err := r.list(table, name); err != nil {
		return err
	}
	return r.dropPhysical(layout.MainServer, name)
}

// awaitLeases waits until every process has read the catalog as it is now.
func (r *run) awaitLeases(table string) error {
	if r.entries[table].State == catalog.Creating {
		return nil
	}
	select {
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	case <-time.After(2 * catalog.Lease):
		return nil
	}
}
