package ddl

import (
	"context"
	"fmt"

	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// After a flip the logical name goes to a view of the new shards, or to the plain table of an unsplit.
// Either is made beforehand under another name. That it exists tells whoever finds the flip that it is due.

// Returning returns the name under which an unsplit builds the plain table, on the main server.
func Returning(table string) string { return layout.Staged("plain", table) }

func stagedView(table string) string { return layout.Staged("view", table) }

// stageView makes the view of a move's new shards, if the table has a view or its first split is to give it one.
// The first release's plugin takes a view for a plain table, and does not declare its tables. So a table that is not declared gets none.
func (m Move) stageView(ctx context.Context, main Holder) (staged bool, err error) {
	if m.To == nil {
		return false, nil
	}
	if m.From == nil {
		declared, err := catalog.Declared(ctx, main, m.Table)
		if declared == nil {
			return false, err
		}
	} else if isView, err := schema.IsView(sqlrows.Query(ctx, main), m.Table); !isView {
		return false, err
	}
	var columns []string
	for hold, names := range m.Sources {
		if columns, err = schema.VisibleColumns(sqlrows.Query(ctx, hold), sqltext.Quote(names[0])); err != nil {
			return false, err
		}
	}
	err = CreateView(ctx, main, stagedView(m.Table), m.To, columns)
	return err == nil, err
}

// succeed gives a table's logical name to its successor, unless that has it already or was never made.
func succeed(ctx context.Context, main Holder, table, successor string) error {
	exists, err := main.tables(ctx)
	if err != nil || !exists(successor) {
		return err
	}
	if _, err := DropView(ctx, main, table); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		_, err := main.ExecContext(ctx, FencePrefix+sqltext.Quote(successor)+" TO "+sqltext.Quote(table))
		if attempt == putBackAttempts || !lostLockWait(err) {
			return err
		}
	}
}

// finishUnsplit follows the commit of a vacated layout. The rename comes first, so no process takes the table for plain before it is.
func finishUnsplit(ctx context.Context, main Holder, table string) error {
	if err := succeed(ctx, main, table, Returning(table)); err != nil {
		return fmt.Errorf("give %s the name %s: %w", Returning(table), table, err)
	}
	return main.UnderLock(ctx, func() error { return main.store(ctx, catalog.Entry{Table: table, State: catalog.Ready}) })
}
