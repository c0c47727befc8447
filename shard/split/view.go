package split

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// CreateView puts a read-only view of a sharded table under its name, or renews the one that is there.
// No program that uses the table may be on the first release, which takes the view for a plain table.
func (a *Admin) CreateView(ctx context.Context, name string) error {
	return a.withLayout(ctx, name, func(main *ddl.Hold, l *layout.Layout) error {
		if declared, err := catalog.Declared(ctx, main, l.Table); err != nil {
			return err
		} else if declared == nil {
			return errors.New("no program has recorded it, so they may all be on the first release, which fails on such a view; upgrade them first")
		}
		if plain, err := a.fleet.Main.Has(ctx, l.Table); err != nil {
			return err
		} else if plain {
			return errors.New("a plain table has its name; stop the program without the plugin that made it, move its rows and drop it")
		}
		last := l.Shards - 1
		on, err := a.fleet.Find(l.Server(last))
		if err != nil {
			return err
		}
		columns, err := schema.VisibleColumns(on.Query(ctx), sqltext.Quote(l.Name(last)))
		if err != nil {
			return on.Failed(err)
		}
		return ddl.CreateView(ctx, main, l, columns)
	})
}

// DropView removes the view of a sharded table, and reports whether it had one. Migrations and splits do not bring it back.
func (a *Admin) DropView(ctx context.Context, name string) (dropped bool, err error) {
	err = a.withLayout(ctx, name, func(main *ddl.Hold, l *layout.Layout) (err error) {
		dropped, err = ddl.DropView(ctx, main, l.Table)
		return err
	})
	return dropped, err
}

// withLayout runs body under the migration lock, so that neither a migration nor a cut-over changes the table meanwhile.
func (a *Admin) withLayout(ctx context.Context, name string, body func(*ddl.Hold, *layout.Layout) error) error {
	return a.with(ctx, name, func(name string, _ known) error {
		main := a.fleet.Main.Hold()
		if err := main.Take(ctx); err != nil {
			return err
		}
		defer main.Release()
		return main.UnderLock(ctx, func() error {
			switch entry, err := catalog.Get(ctx, main, name); {
			case err != nil:
				return err
			case entry.State == "":
				return errors.New("it is not sharded, so it needs no view")
			case entry.State != catalog.Ready:
				return fmt.Errorf("it is %s; finish its migration or its split first", entry.State)
			default:
				return body(main, entry.Layout)
			}
		})
	})
}
