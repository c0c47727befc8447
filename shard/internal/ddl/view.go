package ddl

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A read-only view keeps the logical name of a sharded table taken, and serves programs without the plugin.
//
// A view that has not been kept up lacks a new column or gives an error, since the shards that it names never
// get another meaning. It never gives wrong rows. So a failure to keep it up is reported, and stops nothing.

// failingError is the number of the error that a failing query gives.
const failingError = 1690

// failing returns a query that has the columns, and fails with an error that quotes the reason. A view of a missing
// table would fail too, but so would a dump of the database. RAND keeps the server from evaluating the condition
// any sooner, and LIMIT keeps a reader's own from being pushed in, where it would prove the view empty.
func failing(columns []string, reason string) string {
	return "SELECT NULL AS " + strings.Join(lists.Map(columns, sqltext.Quote), ", NULL AS ") + " FROM DUAL WHERE LENGTH('" + reason + "') + (RAND() < 2) + ~0 LIMIT 1"
}

// viewQuery returns the query that gives some columns of all the rows of l.
func viewQuery(l *layout.Layout, columns []string) string {
	if !slices.Equal(l.Servers(), []string{layout.MainServer}) {
		return failing(columns, "this table has shards on other servers: read it through the gormshard plugin")
	}
	read := "SELECT " + strings.Join(lists.Map(columns, sqltext.Quote), ", ") + " FROM "
	return read + strings.Join(lists.Map(l.Names(), sqltext.Quote), " UNION ALL "+read)
}

// owedView names a view that shows, by being there, that a table's own is due to be made. It has that one's columns.
func owedView(table string) string { return layout.Staged("view", table) }

// CreateView makes or replaces the view of l on the main server.
func CreateView(ctx context.Context, main catalog.DB, l *layout.Layout, columns []string) error {
	if err := putView(ctx, main, l.Table, viewQuery(l, columns)); err != nil {
		return err
	}
	_, err := dropIfView(ctx, main, owedView(l.Table))
	return err
}

// putView uses TEMPTABLE, which makes even a view of one shard read-only. The view has
// its definer's rights, so an account with a grant on the logical name alone can read it.
func putView(ctx context.Context, main catalog.DB, name, query string) error {
	_, err := main.ExecContext(ctx, "CREATE OR REPLACE ALGORITHM = TEMPTABLE VIEW "+sqltext.Quote(name)+" AS "+query)
	return err
}

// DropView drops the view of a table, and reports whether there was one.
func DropView(ctx context.Context, main catalog.DB, table string) (dropped bool, err error) {
	if _, err := dropIfView(ctx, main, owedView(table)); err != nil {
		return false, err
	}
	return dropIfView(ctx, main, table)
}

// dropIfView needs no privilege unless there is such a view.
func dropIfView(ctx context.Context, main catalog.DB, name string) (dropped bool, err error) {
	if isView, err := schema.IsView(sqlrows.Query(ctx, main), name); err != nil || !isView {
		return false, err
	}
	_, err = main.ExecContext(ctx, "DROP VIEW IF EXISTS "+sqltext.Quote(name))
	return err == nil, err
}

// ViewFault says why a table's view does not give those columns. It is empty if the view does, or if none is meant to be there.
func ViewFault(ctx context.Context, main catalog.DB, table string, columns []string) (string, error) {
	query := sqlrows.Query(ctx, main)
	if owed, err := schema.IsView(query, owedView(table)); err != nil {
		return "", err
	} else if owed {
		return "was not made at the end of a cut-over", nil
	}
	if isView, err := schema.IsView(query, table); !isView {
		return "", err
	}
	_, err := query("SELECT * FROM " + sqltext.Quote(table) + " LIMIT 0")
	var has []string
	if err == nil || fault.Is(err, failingError) {
		has, err = schema.VisibleColumns(query, sqltext.Quote(table))
	}
	if fault.Server(err) != nil {
		return fmt.Sprintf("cannot be read: %v", err), nil
	} else if err == nil && !slices.Equal(has, columns) {
		return "has other columns than the shards", nil
	}
	return "", err
}

// viewAdvice ends a message about a view that could not be made.
func viewAdvice(table string) string {
	return "run " + advice.Command("view", table) + " with an account that has CREATE VIEW and DROP"
}

// A viewKeeper is a database whose tables get their views when they are created, and lose them when they are dropped.
type viewKeeper struct {
	database
	ctx      context.Context
	logger   *slog.Logger
	creating map[string]bool
}

// store deals with the view while the catalog still calls the table unfinished, so that a second attempt does too.
func (v viewKeeper) store(entry catalog.Entry) error {
	if entry.State == catalog.Ready && v.creating[entry.Table] {
		v.report(entry.Table, v.create(entry.Layout))
	}
	v.creating[entry.Table] = entry.State == catalog.Creating
	if err := v.database.store(entry); err != nil || entry.State != catalog.Dropping {
		return err
	}
	main, err := v.conn(layout.MainServer)
	if err == nil {
		_, err = DropView(v.ctx, main, entry.Table)
	}
	return err
}

// columns returns those of the last shard, which every other has too.
func (v viewKeeper) columns(l *layout.Layout) ([]string, error) {
	last := l.Shards - 1
	return schema.VisibleColumns(v.query(l.Server(last)), sqltext.Quote(l.Name(last)))
}

func (v viewKeeper) create(l *layout.Layout) error {
	columns, err := v.columns(l)
	if err != nil {
		return err
	}
	main, err := v.conn(layout.MainServer)
	if err != nil {
		return err
	}
	return CreateView(v.ctx, main, l, columns)
}

// refreshAll follows a migration. It does not ask which tables that has changed, as an interrupted one may have changed any.
func (v viewKeeper) refreshAll(entries map[string]catalog.Entry, cache *catalog.Cache) {
	for _, entry := range entries {
		if entry.State == catalog.Ready && cache.Usable(entry.Layout) == nil {
			v.report(entry.Table, v.refresh(entry.Layout))
		}
	}
}

// refresh gives a table's view, if it has one, the columns that its shards have now.
func (v viewKeeper) refresh(l *layout.Layout) error {
	main := v.query(layout.MainServer)
	if owed, err := schema.IsView(main, owedView(l.Table)); err != nil {
		return err
	} else if owed {
		return v.create(l)
	}
	if isView, err := schema.IsView(main, l.Table); err != nil || !isView {
		return err
	}
	wanted, err := v.columns(l)
	if err != nil {
		return err
	}
	if has, err := schema.VisibleColumns(main, sqltext.Quote(l.Table)); err == nil && slices.Equal(has, wanted) { // it fails if a column is gone
		return nil
	}
	return v.create(l)
}

func (v viewKeeper) report(table string, err error) {
	if err != nil {
		v.logger.WarnContext(v.ctx, fmt.Sprintf("shard: table %s: the view under its name is missing or out of date; %s", table, viewAdvice(table)), "error", err)
	}
}
