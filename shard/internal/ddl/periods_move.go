package ddl

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// After the RENAME of the last shard, its rows of later periods are copied to the new shards, which no process knows yet.
// They then leave it in one statement. Until that one, the copies count for nothing, so the change can be undone.

const (
	bytesPerWrite = 1 << 20
	// copyPatience bounds each step on another server, since statements are waiting for the renamed shard.
	copyPatience = 4 * time.Second
)

// followRename returns the layout that the tables have come to fit. That is the old one if the rows cannot be moved, and undone says why.
func (c *periodChange) followRename(ctx context.Context, to *layout.Layout) (fits *layout.Layout, undone, err error) {
	renamed := c.from.Shards - 1
	source, table := c.holds.byServer[to.Server(renamed)], to.Name(renamed)
	ahead := "NOT (" + to.Before(sqltext.Quote(to.Key), to.Start(renamed+1)) + ")"
	some, err := hasRows(ctx, source, table, ahead)
	if err != nil {
		return nil, nil, err
	}
	if some || !c.own { // a process that was killed may have moved them all
		to.Periods.Moves++
	}
	if !some {
		return to, nil, nil
	}
	if !c.own { // the copy may be what has stopped that process
		undone = errors.New("the process that began it has stopped")
	} else if undone = c.copyRows(ctx, to, renamed, ahead); undone == nil {
		_, err := source.ExecContext(ctx, "DELETE FROM "+sqltext.Quote(table)+" WHERE "+ahead)
		if undone = failedOn(source, err); fault.Server(err) == nil || fault.Is(err, queryInterrupted) { // the rows have left, or may have
			return to, nil, undone
		}
	}
	if err := source.sendImpatiently(ctx, FencePrefix+sqltext.Quote(table)+" TO "+sqltext.Quote(c.from.Name(renamed))); err != nil {
		return nil, nil, fmt.Errorf("%w; and after that %w", undone, err)
	}
	if lostLockWait(undone) {
		undone = fmt.Errorf("%w: %w", ErrNotNow, undone)
	}
	return c.undoing(to), fmt.Errorf("the rows of later periods cannot be moved out of %s: %w", c.from.Name(renamed), undone), nil
}

// undoing returns the old layout, with a note of the tables that were made for another.
func (c *periodChange) undoing(meant *layout.Layout) *layout.Layout {
	old := c.from.WithStarts(c.from.Periods.Starts)
	old.Periods.Undone = max(old.Periods.Undone, meant.LastStart())
	return old
}

// movedColumns says how the rows of a shard are carried to another.
type movedColumns struct {
	key   exact.Type
	names []string // all that can be written
	types []exact.Type
}

func readMoved(ctx context.Context, hold *Hold, l *layout.Layout, shard int) (movedColumns, error) {
	facts, errFacts := cluster.ReadFacts(ctx, hold)
	columns, errColumns := schema.ReadColumns(sqlrows.Query(ctx, hold), sqltext.Quote(l.Name(shard)))
	if err := cmp.Or(errFacts, errColumns); err != nil {
		return movedColumns{}, failedOn(hold, err)
	}
	t, session := &schema.Table{Columns: columns}, exact.Session{MariaDB: facts.MariaDB}
	if t.Column(l.Key) == nil {
		return movedColumns{}, fmt.Errorf("%s has no column %s", l.Name(shard), l.Key)
	}
	written := slices.DeleteFunc(slices.Clone(columns), func(c schema.Column) bool { return c.Generated })
	names := lists.Map(written, func(c schema.Column) string { return c.Name })
	return movedColumns{t.Types(session, []string{l.Key})[0].Key(), names, t.Types(session, names)}, nil
}

func (c *periodChange) copyRows(ctx context.Context, to *layout.Layout, renamed int, condition string) error {
	source := c.holds.byServer[to.Server(renamed)]
	columns, err := readMoved(ctx, source, to, renamed)
	if err != nil {
		return err
	}
	read := append([]exact.Type{columns.key}, columns.types...)
	_, rows, err := sqlrows.All(ctx, source, "SELECT "+exact.ReadAll(read, lookup.Quoted(append([]string{to.Key}, columns.names...)))+
		" FROM "+sqltext.Quote(to.Name(renamed))+" WHERE "+condition)
	if err != nil {
		return failedOn(source, err)
	}
	byShard := map[int][][]driver.Value{}
	for _, row := range rows {
		errCarry := exact.CarryRow(read, row)
		slot, errSlot := to.RowSlot(row[0])
		if err := cmp.Or(errCarry, errSlot); err != nil {
			return err
		}
		byShard[to.Shard(slot)] = append(byShard[to.Shard(slot)], row[1:])
	}
	for shard := renamed + 1; shard < to.Shards; shard++ {
		for statement, size := range columns.replacing(to.Name(shard), byShard[shard]) {
			if err := c.sendCopy(ctx, to.Server(shard), statement, size); err != nil {
				return err
			}
		}
	}
	return nil
}

// sendCopy sends a statement of the copy, whose values have about that size.
func (c *periodChange) sendCopy(ctx context.Context, server string, statement exact.Expr, size int) error {
	if server != c.from.Server(c.from.Shards-1) && server != layout.MainServer { // undoing needs those two connections
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, copyPatience)
		defer cancel()
	}
	hold, err := c.hold(ctx, server)
	if err != nil {
		return err
	}
	if size > bytesPerWrite { // a statement that is too long would end the connection
		var limit int
		if err := sqlrows.Each(ctx, hold, "SELECT @@max_allowed_packet", nil, []any{&limit}, func() {}); err != nil || size > limit {
			return failedOn(hold, cmp.Or(err, errors.New("a row is too large for max_allowed_packet; raise that, or delete the row")))
		}
	}
	_, err = hold.ExecContext(ctx, statement.SQL, statement.Arguments()...)
	return failedOn(hold, err)
}

// replacing yields the statements that make some rows the only ones of a table, each with the size of its values.
func (m movedColumns) replacing(table string, rows [][]driver.Value) iter.Seq2[exact.Expr, int] {
	return func(yield func(exact.Expr, int) bool) {
		more := yield(exact.Expr{SQL: "SET innodb_lock_wait_timeout = 1"}, 0) && // a foreign key may wait for its parent's row
			yield(exact.Expr{SQL: "DELETE FROM " + sqltext.Quote(table)}, 0)
		for more && len(rows) > 0 {
			var tuples []exact.Expr
			verbatim, size := false, 0
			for ; len(rows) > 0 && size < bytesPerWrite; rows = rows[1:] {
				tuples, size = append(tuples, exact.Tuple(rows[0])), size+exact.Size(rows[0])
				verbatim = verbatim || slices.ContainsFunc(rows[0], exact.NeedsVerbatim)
			}
			insert := exact.Join(",", tuples...).Between("INSERT INTO "+sqltext.Quote(table)+" ("+lookup.Columns(m.names)+") VALUES ", "")
			if verbatim {
				insert.SQL = m.key.Session.Verbatim(insert.SQL)
			}
			more = yield(insert, size)
		}
	}
}
