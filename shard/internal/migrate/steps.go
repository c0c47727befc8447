package migrate

import (
	"errors"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A step is one change of a table's schema.
type step struct {
	// check may refuse it before anything is changed; l is nil for a plain table.
	check func(r *run, l *layout.Layout) error
	// done tells that a shard has the change already. It is nil for one that can be repeated.
	done  func(gorm.Migrator) bool
	apply func(gorm.Migrator) error
}

func (m *Migrator) alter(table string, s step) error {
	if !m.configured(table) {
		return s.apply(m.Migrator)
	}
	return m.alterChecked(table, s)
}

func (m *Migrator) alterChecked(table string, s step) error {
	return m.change(func(r *run) error {
		l, err := r.wholeLayoutOf(table)
		if err == nil && s.check != nil {
			err = s.check(r, l)
		}
		if err != nil {
			return err
		}
		return r.withLookups(table, func() error { return r.complete(l, s.done, s.apply) })
	})
}

// complete applies a change to the shards that lack it, so that it can follow
// an interrupted attempt. If none does, the caller gets what one table would say.
func (r *run) complete(l *layout.Layout, done func(gorm.Migrator) bool, apply func(gorm.Migrator) error) error {
	applied := false
	err := r.eachShard(l, func(m gorm.Migrator) error {
		if done != nil && !r.db.DryRun && done(m) {
			return r.unanswered
		}
		applied = true
		return apply(m)
	})
	if err != nil || applied {
		return err
	}
	first, err := r.on(l, 0)
	if err != nil {
		return err
	}
	return apply(first)
}

// exec runs a statement on physical tables, over the connection that GORM's migrator would use.
func (r *run) exec(server, statement string) error {
	db, err := r.session(server, nil, 0)
	if err == nil {
		_, err = db.Statement.ConnPool.ExecContext(r.ctx, statement)
	}
	return err
}

// everywhere reports whether every shard passes a test. As in GORM, a failure reads as no.
func (m *Migrator) everywhere(table string, has func(gorm.Migrator) bool) bool {
	if !m.configured(table) {
		return has(m.Migrator)
	}
	return m.look(func(r *run) error {
		l, err := r.layoutOf(table)
		if err != nil {
			return err
		}
		return r.eachShard(l, func(shard gorm.Migrator) error {
			if !has(shard) {
				return errLacking
			}
			return nil
		})
	}) == nil
}

var errLacking = errors.New("a shard lacks it")

// describe reads from the last shard, which a migration reaches last.
func (m *Migrator) describe(s subject, read func(shard gorm.Migrator, l *layout.Layout) error) error {
	if !m.configured(s.table) {
		return read(m.Migrator, nil)
	}
	return m.look(func(r *run) error {
		l, err := r.layoutOf(s.table)
		if err != nil {
			return err
		} else if l == nil {
			return read(m.Migrator, nil)
		}
		last, err := r.on(l, l.Shards-1)
		if err != nil {
			return err
		}
		return read(last, l)
	})
}
