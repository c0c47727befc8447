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
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// withLookups runs a change of a table's shards, and then gives each of their unique
// indexes the lookup that it needs. If the rows or the lookups do not allow an index
// that the change has made, its new ones are dropped again, as one table would not have them.
func (r *run) withLookups(table string, change func() error) error {
	l, err := r.layoutOf(table)
	if err != nil {
		return err
	} else if l == nil || r.db.DryRun {
		return change()
	}
	before, err := r.indexesAtEnds(l)
	if err != nil {
		return err
	}
	if err = change(); err == nil {
		err = r.syncLookups(table)
	}
	if !fault.Is(err, fault.DuplicateKey) && !errors.Is(err, fault.ErrUnsupported) {
		return err
	}
	if errUndo := r.dropNewIndexes(l, before); errUndo != nil {
		return errors.Join(err, errUndo)
	}
	return err
}

// ends has the unique indexes of the shards that a migration reaches first and last.
type ends struct{ first, last []string }

func (r *run) indexesAtEnds(l *layout.Layout) (e ends, err error) {
	if e.first, err = r.uniqueIndexesOf(l, 0); err == nil {
		e.last, err = r.uniqueIndexesOf(l, l.Shards-1)
	}
	return e, err
}

func (r *run) uniqueIndexesOf(l *layout.Layout, shard int) ([]string, error) {
	conn, err := r.conn(l.Server(shard))
	if err != nil {
		return nil, err
	}
	return ddl.UniqueIndexes(r.ctx, conn, l.Name(shard))
}

// dropNewIndexes drops the unique indexes that have reached either end since before, and their lookups.
func (r *run) dropNewIndexes(l *layout.Layout, before ends) error {
	now, err := r.indexesAtEnds(l)
	if err != nil {
		return err
	}
	for _, index := range now.first {
		if index == "PRIMARY" || slices.Contains(before.first, index) && slices.Contains(before.last, index) == slices.Contains(now.last, index) {
			continue
		}
		err := r.eachShard(l, func(m gorm.Migrator) error {
			if !m.HasIndex(l.Table, index) {
				return r.unanswered
			}
			return m.DropIndex(l.Table, index)
		})
		for _, u := range r.entries[l.Table].Layout.Uniques {
			if err == nil && u.Index == index {
				err = r.removeLookup(l.Table, u.Table)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// syncLookups adds and removes lookups until they match the indexes of the last shard.
func (r *run) syncLookups(table string) error {
	l, err := r.layoutOf(table)
	if err != nil {
		return err
	}
	var needed []ddl.Definition
	if last := l.Shards - 1; !r.router.Configured(table).UniquePerShard {
		conn, err := r.conn(l.Server(last))
		if err == nil {
			needed, err = ddl.Needed(r.ctx, conn, l.Name(last), l)
		}
		if err != nil {
			return err
		}
	}
	for _, definition := range needed {
		if err := r.addLookup(l.Table, definition); fault.Is(err, fault.DuplicateKey) {
			return errors.Join(fmt.Errorf("shard: table %s: rows in different shards break the unique index %s: %w; "+
				"delete or change one of them, and migrate again", l.Table, definition.Index, err), r.removeLookup(l.Table, definition.Table))
		} else if err != nil {
			return err
		}
	}
	for _, u := range l.Uniques {
		if !slices.ContainsFunc(needed, func(d ddl.Definition) bool { return strings.EqualFold(d.Table, u.Table) }) {
			if err := r.removeLookup(l.Table, u.Table); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkLookups keeps AutoMigrate from succeeding on a table that the next db.Use would
// refuse: one whose shards differ in a unique index that the model does not have.
func (r *run) checkLookups(table string) error {
	l, err := r.layoutOf(table)
	if err != nil || l == nil || r.db.DryRun || r.router.Configured(table).UniquePerShard {
		return err
	}
	differences, err := ddl.Compare(r.ctx, r.router.Cluster, l)
	if len(differences) > 0 {
		return fmt.Errorf("shard: table %s: %s", l.Table, differences[0].Problem)
	}
	return err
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

func (r *run) addLookup(table string, d ddl.Definition) error {
	err := ddl.BuildLookup(r.ctx, r.conns[layout.MainServer], d, func() error { return r.stopReads(table, d.Table) })
	if err != nil {
		return fmt.Errorf("shard: table %s: create the lookup of %s: %w", table, d.Index, err)
	}
	if stored, _ := r.lookupNamed(table, d.Table); stored.Ready {
		return nil
	}
	if r.entries[table].State != catalog.Creating {
		if err := r.list(table, d.Table, d.Unique); err != nil {
			return err
		}
		if err := r.awaitLeases(table); err != nil {
			return err
		}
		if err := r.awaitWriters(r.entries[table].Layout); err != nil {
			return err
		}
		if err := ddl.Fill(r.ctx, r.router.Cluster, r.entries[table].Layout, d.Unique); err != nil {
			return err
		}
	}
	d.Ready = true
	return r.list(table, d.Table, d.Unique)
}

// stopReads has every process stop trusting a lookup. They go on writing it.
func (r *run) stopReads(table, name string) error {
	u, _ := r.lookupNamed(table, name)
	if !u.Ready {
		return nil
	}
	u.Ready = false
	if err := r.list(table, name, u); err != nil {
		return err
	}
	return r.awaitLeases(table)
}

// removeLookup stops the reads of a lookup before the writes.
func (r *run) removeLookup(table, name string) error {
	if err := r.stopReads(table, name); err != nil {
		return err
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
	case <-time.After(2 * catalog.RefreshInterval):
		return nil
	}
}

// awaitWriters waits for the transactions that are using the shards. One may be in the middle of a
// statement that does not know a new lookup, and could store a row where the fill has already been.
// On InnoDB, ENABLE KEYS does nothing but wait for them.
func (r *run) awaitWriters(l *layout.Layout) error {
	for shard := range l.Shards {
		if err := r.exec(l.Server(shard), "ALTER TABLE "+sqltext.Quote(l.Name(shard))+" ENABLE KEYS"); err != nil {
			return fmt.Errorf("shard: table %s: wait for the writers of %s: %w", l.Table, l.Name(shard), err)
		}
	}
	return nil
}
