package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// AutoMigrate implements gorm.Migrator.
func (m *Migrator) AutoMigrate(values ...any) error {
	subjects, concerned := m.ordered(values, true)
	if err := m.checkNotSharded(subjects); err != nil {
		return err
	} else if !concerned {
		return m.Migrator.AutoMigrate(values...)
	}
	return m.change(func(r *run) error { return r.migrate(subjects, false) })
}

// CreateTable implements gorm.Migrator.
func (m *Migrator) CreateTable(values ...any) error {
	subjects, concerned := m.ordered(values, false)
	if err := m.checkNotSharded(subjects); err != nil {
		return err
	} else if !concerned {
		return m.Migrator.CreateTable(values...)
	}
	return m.change(func(r *run) error { return r.migrate(subjects, true) })
}

// checkNotSharded keeps a model that the configuration has forgotten from getting a plain table beside its shards.
func (m *Migrator) checkNotSharded(subjects []subject) error {
	var tables []string
	for _, s := range subjects {
		if !m.configured(s.table) {
			tables = append(tables, s.table)
		}
	}
	if tables == nil || m.config.Router == nil {
		return nil
	}
	db, err := m.config.Router.Cluster.Main().DB()
	if err != nil {
		return err
	}
	entries, err := catalog.Load(m.db.Statement.Context, db, tables...)
	for table := range entries {
		return fmt.Errorf("shard: table %s: it is sharded in this database, but not in this program; add its model to Config.Tables", table)
	}
	return err
}

// migrate checks every table before it changes any. If mustBeNew, a table that exists is the server's error.
func (r *run) migrate(subjects []subject, mustBeNew bool) error {
	for _, s := range subjects {
		if err := r.decideLayout(s); err != nil {
			return err
		}
	}
	for _, s := range subjects {
		if err := r.checkForeignKeys(r.foreignKeys(s)...); err != nil {
			return err
		}
		if err := r.checkUniqueKeys(s, uniqueKeysOf(s)...); err != nil {
			return err
		}
	}
	for _, s := range subjects {
		if err := r.withLookups(s.table, func() error { return r.migrateTable(s, mustBeNew) }); err != nil {
			return err
		}
	}
	for _, s := range subjects {
		if err := r.finishTable(s); err != nil {
			return err
		}
	}
	for _, s := range subjects {
		if err := r.checkLookups(s.table); err != nil {
			return err
		}
	}
	return nil
}

// decideLayout gives a configured table that exists in no form yet the layout in the code.
func (r *run) decideLayout(s subject) error {
	table := s.table
	configured := r.router.Configured(table)
	if configured == nil {
		return nil
	}
	wanted := configured.Wanted
	entry, stored := r.entries[wanted.Table]
	if entry.State == catalog.Dropping {
		return fmt.Errorf("shard: table %s: it is partly dropped; run DropTable again", table)
	}
	if _, err := r.wholeLayoutOf(table); err != nil {
		return err
	}
	existing, err := r.names(layout.MainServer, "SHOW TABLES")
	if err != nil {
		return err
	}
	switch plain := slices.ContainsFunc(existing, func(name string) bool { return r.router.Env().SameName(name, table) }); {
	case plain && stored:
		return r.checkEmpty(layout.MainServer, table, "shard: table %s: it is sharded, yet a plain table of that name holds rows, which queries do not see; "+
			"stop whatever writes there without the plugin, move the rows and drop it")
	case plain:
		r.router.Logger.InfoContext(r.ctx, "shard: the table stays unsplit, as its plain table exists; shardctl split shards it", "table", table)
		return nil
	case stored:
		return nil
	}
	if wanted, err = r.newLayout(s, wanted); err != nil {
		return err
	}
	if !r.db.DryRun {
		if err := r.router.Cluster.Enroll(r.ctx, wanted); err != nil {
			return err
		}
	}
	r.entries[wanted.Table] = catalog.Entry{Table: wanted.Table, State: catalog.Creating, Layout: wanted}
	return r.checkNoStrays(wanted)
}

// checkNoStrays refuses to create shards beside tables that look like shards and hold rows.
func (r *run) checkNoStrays(l *layout.Layout) error {
	shardLike := regexp.MustCompile("^" + regexp.QuoteMeta(l.Table) + `_(?:g\d+_)?(\d{1,4})$`)
	for _, server := range slices.Compact(append([]string{layout.MainServer}, l.Servers()...)) {
		existing, err := r.names(server, "SHOW TABLES")
		for _, name := range existing {
			if parts := shardLike.FindStringSubmatch(name); parts != nil && err == nil {
				if number, _ := strconv.Atoi(parts[1]); number < layout.MaxSlots {
					err = r.checkEmpty(server, name, "shard: table %s holds rows and is named like a shard, but the catalog does not know it; "+
						"register the shards with shardctl adopt, or rename it")
				}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) checkEmpty(server, table, refusal string) error {
	rows, err := r.names(server, "SELECT 1 FROM "+sqltext.Quote(table)+" LIMIT 1")
	if err == nil && len(rows) > 0 {
		return fmt.Errorf(refusal, table)
	}
	return err
}

func (r *run) migrateTable(s subject, mustBeNew bool) error {
	l, err := r.layoutOf(s.table)
	if err != nil {
		return err
	}
	creating := l != nil && r.entries[l.Table].State == catalog.Creating
	if creating {
		err = r.store(l, catalog.Creating)
	}
	switch {
	case err != nil:
		return err
	case mustBeNew && !creating:
		return r.complete(l, func(m gorm.Migrator) bool { return m.HasTable(s.value) }, func(m gorm.Migrator) error { return m.CreateTable(s.value) })
	}
	return r.eachShard(l, func(m gorm.Migrator) error { return m.AutoMigrate(s.value) })
}

// finishTable adds the foreign keys, now that every table exists, and opens a new table for use.
func (r *run) finishTable(s subject) error {
	l, err := r.layoutOf(s.table)
	if err != nil {
		return err
	}
	for _, key := range r.foreignKeys(s) {
		err := r.eachShard(l, func(m gorm.Migrator) error {
			if !r.db.DryRun && m.HasConstraint(s.value, key.Name) {
				return nil
			}
			return m.CreateConstraint(s.value, key.Name)
		})
		if err != nil {
			return err
		}
	}
	if l == nil || r.entries[l.Table].State != catalog.Creating {
		return nil
	}
	if err := r.startSequence(l); err != nil {
		return err
	}
	return r.store(l, catalog.Ready)
}

var firstID = regexp.MustCompile(`(?i)\bAUTO_INCREMENT\s*=?\s*(\d+)`)

// startSequence honours AUTO_INCREMENT=n among a new table's options.
func (r *run) startSequence(l *layout.Layout) error {
	options, _ := r.db.Get("gorm:table_options")
	found := firstID.FindStringSubmatch(fmt.Sprint(options))
	if found == nil || l.ID == "" || r.db.DryRun {
		return nil
	}
	first, err := strconv.ParseInt(found[1], 10, 64)
	if err != nil || first < 2 {
		return err
	}
	return r.router.Configured(l.Table).IDs.AdvancePast(r.ctx, l.Table, l.Number(first-1))
}
