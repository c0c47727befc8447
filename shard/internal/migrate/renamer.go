package migrate

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"gorm.io/gorm"

	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A renamer is a gorm.ConnPool that turns what GORM's migrator says about a
// logical table into the same about one shard. Indexes keep their names, so
// that hints work. The names of CHECK and FOREIGN KEY constraints belong to the
// whole database, and get the shard's suffix.
type renamer struct {
	pool   gorm.ConnPool
	run    *run
	layout *layout.Layout // nil for a plain table, which may still refer to a sharded one
	shard  int
}

func (p *renamer) useOnMain(server string, pool gorm.ConnPool) {
	if server == layout.MainServer {
		p.pool = pool
	}
}

// physical returns the table that a name means for this shard.
func (p *renamer) physical(table string) string {
	if l, _ := p.run.layoutOf(table); l != nil { // a layout that cannot be used has stopped the run before
		return l.Name(p.shard % l.Shards)
	}
	return table
}

func (p *renamer) rename(ctx context.Context, query string, args []any) (string, []any) {
	text, err := sqltext.Scan(query, p.run.router.Env().Mode)
	if err != nil && len(args) > 0 {
		return query, args
	}
	renames := ddl.Renames{Table: p.physical}
	if p.layout == nil {
		return renames.Apply(text), args
	}
	renames.NoAutoIncrement = true
	renames.Constraint = func(name string) string { return p.layout.Constraint(name, p.shard) }
	renames.DroppedConstraint = func(name string) string { return p.storedConstraint(ctx, name) }
	query, args = renames.Apply(text), slices.Clone(args)
	for i := range text.Len() {
		if text.Kind(i) != sqltext.Param || !text.Is(i-1, "=") {
			continue
		}
		name, _ := args[text.Ordinal(i)].(string)
		if text.Is(i-2, "table_name") {
			args[text.Ordinal(i)] = p.physical(StoredName(name))
		} else if text.Is(i-2, "constraint_name") && i == text.Len()-1 {
			query = query[:strings.LastIndex(query, "=")] + "IN (?, ?)"
			args = append(args, p.layout.Constraint(name, p.shard))
		}
	}
	return query, args
}

// storedConstraint returns the name with the shard's suffix, if the shard has such a constraint.
func (p *renamer) storedConstraint(ctx context.Context, name string) string {
	stored := name
	_ = p.pool.QueryRowContext(ctx, // without an answer, the server refuses the plain name
		"SELECT constraint_name FROM information_schema.table_constraints WHERE constraint_schema = DATABASE() AND table_name = ? AND constraint_name = ?",
		p.layout.Name(p.shard), p.layout.Constraint(name, p.shard)).Scan(&stored)
	return stored
}

func (p *renamer) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if m, modifies := modificationIn(query, p.run.router.Env().Mode); modifies && p.layout != nil {
		if err := checkKeyType(p.layout, m); err != nil {
			return nil, err
		}
		if err := p.run.tryFirst(p.layout, p.shard, m); err != nil {
			return nil, err
		}
	}
	renamed, args := p.rename(ctx, query, args)
	if renamed != query {
		p.run.db.Logger.Info(ctx, "shard: %s", renamed)
	}
	return p.pool.ExecContext(ctx, renamed, args...)
}

func (p *renamer) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	query, args = p.rename(ctx, query, args)
	rows, err := p.pool.QueryContext(ctx, query, args...)
	p.run.unanswered = err
	return rows, err
}

func (p *renamer) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	query, args = p.rename(ctx, query, args)
	row := p.pool.QueryRowContext(ctx, query, args...)
	p.run.unanswered = row.Err()
	return row
}

func (p *renamer) PrepareContext(context.Context, string) (*sql.Stmt, error) {
	return nil, errors.ErrUnsupported
}

// Commit and Rollback make it pass for a transaction, the one kind of pool that dbresolver leaves in place.
func (p *renamer) Commit() error { return errors.ErrUnsupported }

func (p *renamer) Rollback() error { return errors.ErrUnsupported }
