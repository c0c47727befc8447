package ddl

import (
	"context"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// When a fence ends, the logical name goes to a view of the shards, or to the plain table of an unsplit.
// What is due shows in the database from before the flip, so any process can take that step.

// Returning returns the name under which an unsplit builds the plain table, on the main server.
func Returning(table string) string { return layout.Staged("plain", table) }

// oweView records that a table is to have a view once the fence ends: it has one, or its first split gives it one.
//
// A view that is there gives way to one that names no shard. MySQL would open all its shards again for each one that is renamed.
func (m Move) oweView(ctx context.Context, main Holder) (owed bool, err error) {
	if m.From == nil {
		if gets, err := main.getsView(ctx, m.Table); !gets {
			return false, err
		}
	} else if isView, err := main.isView(ctx, m.Table); !isView {
		return false, err
	}
	var columns []string
	for hold, names := range m.Sources {
		if columns, err = schema.VisibleColumns(sqlrows.Query(ctx, hold), sqltext.Quote(names[0])); err != nil {
			return false, err
		}
	}
	standIn := failing(columns, "shardctl is moving this table: try again")
	if err = putView(ctx, main, owedView(m.Table), standIn); err == nil && m.From != nil {
		err = putView(ctx, main, m.Table, standIn)
	}
	if err != nil && m.From != nil && !lostLockWait(err) { // a view of tables that are gone would fail every dump
		_, errDrop := DropView(ctx, main, m.Table)
		err = errors.Join(err, errDrop)
	}
	return err == nil, err
}

// settleView makes the view that a table is owed, unless its fence is still up. A plain table needs none.
func settleView(ctx context.Context, main Holder, table string) error {
	if owed, err := main.isView(ctx, owedView(table)); !owed {
		return err
	}
	return main.UnderLock(ctx, func() error {
		entry, err := main.entry(ctx, table)
		if err != nil || entry.State == catalog.Moving {
			return err
		}
		if entry.State != catalog.Ready {
			_, err := dropIfView(ctx, main, owedView(table))
			return err
		}
		columns, err := schema.VisibleColumns(sqlrows.Query(ctx, main), sqltext.Quote(owedView(table)))
		if err != nil {
			return err
		}
		return CreateView(ctx, main, entry.Layout, columns)
	})
}

// finishUnsplit follows the commit of a vacated layout. The rename comes first, so no process takes the table for plain before it is.
func finishUnsplit(ctx context.Context, main Holder, table string) error {
	if err := takeNameBack(ctx, main, table); err != nil {
		return fmt.Errorf("give %s the name %s: %w", Returning(table), table, err)
	}
	return main.UnderLock(ctx, func() error { return main.store(ctx, catalog.Entry{Table: table, State: catalog.Ready}) })
}

// takeNameBack does nothing if an earlier attempt has renamed the table.
func takeNameBack(ctx context.Context, main Holder, table string) error {
	exists, err := main.tables(ctx)
	if err != nil || !exists(Returning(table)) {
		return err
	}
	if _, err := DropView(ctx, main, table); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		_, err := main.ExecContext(ctx, FencePrefix+sqltext.Quote(Returning(table))+" TO "+sqltext.Quote(table))
		if attempt == putBackAttempts || !lostLockWait(err) {
			return err
		}
	}
}
