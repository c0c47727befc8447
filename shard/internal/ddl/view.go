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
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A read-only view keeps the logical name of a sharded table taken, and serves programs without the plugin.
//
// A view that has not been kept up lacks a new column or gives an error, since the shards that it names never
// get another meaning. It never gives wrong rows. So a failure to keep it up is reported, and stops nothing.

// elsewhere is a condition that fails when it is evaluated, with an error that quotes it. A view of a missing
// table would fail too, but so would a dump of the database. RAND keeps the server from evaluating it any sooner.
const elsewhere = "LENGTH('this table has shards on other servers: read it through the gormshard plugin') + (RAND() < 2) + ~0"

// viewQuery returns the query that gives some columns of all the rows of l.
func viewQuery(l *layout.Layout, columns []string) string {
	quoted := lists.Map(columns, sqltext.Quote)
	if !slices.Equal(l.Servers(), []string{layout.MainServer}) {
		// LIMIT keeps a reader's condition from being pushed in, where it would prove the view empty.
		return "SELECT NULL AS " + strings.Join(quoted, ", NULL AS ") + " FROM DUAL WHERE " + elsewhere + " LIMIT 1"
	}
	read := "SELECT " + strings.Join(quoted, ", ") + " FROM "
	return read + strings.Join(lists.Map(l.Names(), sqltext.Quote), " UNION ALL "+read)
}

// CreateView makes or replaces a view of the rows of l on the main server. TEMPTABLE makes even that of one shard read-only.
// It has its definer's rights, so a grant on the logical name goes on working.
func CreateView(ctx context.Context, main catalog.DB, name string, l *layout.Layout, columns []string) error {
	_, err := main.ExecContext(ctx, "CREATE OR REPLACE ALGORITHM = TEMPTABLE VIEW "+sqltext.Quote(name)+" AS "+viewQuery(l, columns))
	return err
}

// DropView drops a view, and reports whether there was one. If not, it needs no privilege.
func DropView(ctx context.Context, main catalog.DB, name string) (dropped bool, err error) {
	if isView, err := schema.IsView(sqlrows.Query(ctx, main), name); err != nil || !isView {
		return false, err
	}
	_, err = main.ExecContext(ctx, "DROP VIEW IF EXISTS "+sqltext.Quote(name))
	return err == nil, err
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
	return CreateView(v.ctx, main, l.Table, l, columns)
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
