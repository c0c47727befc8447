package migrate

import (
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/xa"
)

// DropTable implements gorm.Migrator.
func (m *Migrator) DropTable(values ...any) error {
	subjects, concerned := m.ordered(values, false)
	if !concerned {
		return m.Migrator.DropTable(values...)
	}
	return m.change(func(r *run) error {
		for _, s := range slices.Backward(subjects) {
			if err := r.drop(s.table); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *run) drop(table string) error {
	l, err := r.layoutOf(table)
	if err != nil {
		return err
	} else if l == nil {
		return r.dropPhysical(layout.MainServer, table)
	}
	if err := r.router.Cluster.VerifyServers(r.ctx, l); err != nil {
		return err
	}
	if err := r.store(l, catalog.Dropping); err != nil {
		return err
	}
	for shard := range l.Shards {
		if err := r.dropPhysical(l.Server(shard), l.Name(shard)); err != nil {
			return err
		}
	}
	for _, u := range l.Uniques {
		if err := r.dropPhysical(layout.MainServer, u.Table); err != nil {
			return err
		}
	}
	if delete(r.entries, l.Table); r.db.DryRun {
		return nil
	}
	if err := catalog.StoreDropped(r.ctx, r.conns[layout.MainServer], l); err != nil {
		return err
	}
	return catalog.Remove(r.ctx, r.conns[layout.MainServer], l.Table)
}

// dropPhysical ignores foreign keys, as GORM's own DropTable does.
func (r *run) dropPhysical(server, table string) error {
	db, err := r.session(server, nil, 0)
	if err != nil {
		return err
	}
	if err := db.Exec("SET FOREIGN_KEY_CHECKS = 0").Error; err != nil {
		return err
	}
	defer db.Exec("SET FOREIGN_KEY_CHECKS = 1")
	return db.Exec("DROP TABLE IF EXISTS " + sqltext.Quote(table)).Error
}

// HasTable implements gorm.Migrator. A sharded table exists once all its shards do.
func (m *Migrator) HasTable(value any) (has bool) {
	table := m.subjectOf(value).table
	if !m.configured(table) {
		return m.Migrator.HasTable(value)
	}
	_ = m.look(func(r *run) error { // as in GORM, a failure reads as no
		switch entry := r.entries[r.router.Configured(table).Wanted.Table]; entry.State {
		case "":
			has = m.Migrator.HasTable(value)
		case catalog.Moving, catalog.Dropping, catalog.Unreadable:
			has = true
		case catalog.Ready:
			_, err := r.wholeLayoutOf(table)
			has = err == nil
		}
		return nil
	})
	return has
}

// wholeLayoutOf is like layoutOf, and refuses a table that has lost a shard, from a server or from its entry. A migration would hide the loss.
func (r *run) wholeLayoutOf(table string) (*layout.Layout, error) {
	l, err := r.layoutOf(table)
	if err != nil || l == nil || r.entries[l.Table].State != catalog.Ready {
		return l, err
	}
	if err := r.router.Cluster.RequireShards(r.ctx, l); err != nil {
		return l, err
	}
	return l, r.router.Cluster.RequireListed(r.ctx, l)
}

// RenameTable implements gorm.Migrator.
func (m *Migrator) RenameTable(from, to any) error {
	tables := []string{m.subjectOf(from).table, m.subjectOf(to).table}
	if !slices.ContainsFunc(tables, m.configured) {
		return m.Migrator.RenameTable(from, to)
	}
	return m.change(func(r *run) error {
		for _, table := range tables {
			if l, err := r.layoutOf(table); err != nil {
				return err
			} else if l != nil {
				return fault.New(fault.ErrUnsupported, "rename %s: running programs find its shards and its IDs by that name; "+
					"create the new table and copy the rows with INSERT .. SELECT", table)
			}
		}
		return m.Migrator.RenameTable(from, to)
	})
}

// GetTables implements gorm.Migrator. It lists a sharded table under its own
// name, and leaves out its shards and the plugin's bookkeeping.
func (m *Migrator) GetTables() ([]string, error) {
	tables, err := m.Migrator.GetTables()
	if err != nil || m.config.Router == nil {
		return tables, err
	}
	hidden := map[string]bool{catalog.Table: true, catalog.DroppedTable: true, catalog.IdentityTable: true, xa.Table: true}
	err = m.look(func(r *run) error {
		for table, entry := range r.entries {
			if tables = append(tables, table); entry.Layout != nil {
				for _, name := range entry.Layout.Names() {
					hidden[name] = true
				}
			}
		}
		return nil
	})
	tables = slices.DeleteFunc(tables, func(name string) bool { return hidden[name] || strings.HasPrefix(name, layout.LookupPrefix) })
	slices.Sort(tables)
	return slices.Compact(tables), err
}

// TableType implements gorm.Migrator.
func (m *Migrator) TableType(value any) (described gorm.TableType, err error) {
	s := m.subjectOf(value)
	err = m.describe(s, func(shard gorm.Migrator, l *layout.Layout) (err error) {
		if described, err = shard.TableType(value); err == nil && l != nil {
			described = logicalTable{described, l.Table}
		}
		return err
	})
	return described, err
}

type logicalTable struct {
	gorm.TableType
	name string
}

func (t logicalTable) Name() string { return t.name }
