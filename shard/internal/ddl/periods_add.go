package ddl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// The last shard keeps its rows and takes the name of its first period. The shards after it are new, and get those of
// its rows that lie further ahead. It keeps further periods too where that spares copying many rows, or making many tables.

const (
	// maxMovedRows bounds the rows that are copied while statements wait for them.
	maxMovedRows = 10_000
	// maxNewShards bounds the shards that are made at once, as after a long time without a running program.
	maxNewShards = 64
	// snapshotTime lets the transactions end that began before the new shards were made. MySQL would not let them read those.
	snapshotTime = time.Second
	// longestLead bounds how far past the due periods a shard may reach. Rows of the year 9999 would end the adding for good.
	longestLead = 12
)

// ErrTooManyPeriods reports a table that has as many shards as it can.
var ErrTooManyPeriods = fmt.Errorf("it has the most shards that a table can, %d; expire its oldest periods", layout.MaxTimeShards)

// AddPeriods gives a table the shards that are due at a time, and reports whether it has added any. If so, an error is about the view.
// Another attempt may succeed after ErrNotNow and ErrBusy.
func AddPeriods(ctx context.Context, servers *cluster.Cluster, table string, now time.Time) (added bool, err error) {
	err = changePeriods(ctx, servers, table, func(c *periodChange) error {
		if c.from.LastStart() >= c.from.Due(now) {
			return nil
		}
		to, err := c.planPeriods(ctx, c.from.Due(now))
		if err != nil {
			return err
		}
		from, last := c.from, c.from.Shards-1
		if err = c.createShards(ctx, to); err == nil {
			err = pause.For(ctx, snapshotTime)
		}
		if err == nil {
			err = c.apply(ctx, to.Periods.Starts, from.Server(last), FencePrefix+sqltext.Quote(from.Name(last))+" TO "+sqltext.Quote(to.Name(last)))
		}
		if added = c.from.Shards == to.Shards; !added && !c.from.ChangesPeriods() {
			tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), copyPatience)
			defer cancel()
			_ = c.clearNames(tidying, to) // the next attempt does this too
		}
		return cmp.Or(err, c.lostView)
	})
	return added, err
}

func (c *periodChange) planPeriods(ctx context.Context, due int) (*layout.Layout, error) {
	l, last := c.from, c.from.Shards-1
	hold, err := c.hold(ctx, l.Server(last))
	if err != nil {
		return nil, err
	}
	columns, err := readMoved(ctx, hold, l, last)
	if err != nil {
		return nil, err
	}
	key, quoted := columns.key, sqltext.Quote(l.Key)
	_, kept, err := sqlrows.All(ctx, hold, fmt.Sprintf("SELECT %s FROM %s ORDER BY %s DESC LIMIT %d, 1", key.Read(quoted), sqltext.Quote(l.Name(last)), quoted, maxMovedRows))
	if err != nil {
		return nil, failedOn(hold, err)
	}
	next := max(l.LastStart()+1, due-maxNewShards+1)
	for _, row := range kept {
		latest, _ := key.Carry(row[0]) // one that is no time has no period
		if period, ok := l.KeySlot(latest); ok {
			next = max(next, period+1)
		}
	}
	if next > due+longestLead {
		return nil, fmt.Errorf("%s has more than %d rows from %s on, which are too many to move; give them other times, or delete them",
			l.Name(last), maxMovedRows, l.FirstDay(next-1).Format(time.DateOnly))
	}
	starts := append(slices.Clone(l.Periods.Starts), next)
	for next++; next <= due; next++ {
		starts = append(starts, next)
	}
	if len(starts) > layout.MaxTimeShards {
		return nil, ErrTooManyPeriods
	}
	to := l.WithStarts(starts)
	if !slices.Equal(to.Servers(), l.Servers()) {
		err = c.holds.servers.Enroll(ctx, to)
	}
	return to, err
}

// clearNames drops what earlier attempts have left on the way to a layout. Their tables may have other
// names than those that are due now, but have the same names for their constraints. It drops no row but a copy.
func (c *periodChange) clearNames(ctx context.Context, to *layout.Layout) error {
	from := c.from
	drop := func(l *layout.Layout, shard int, isCopy bool) error {
		if !slices.Contains(to.Servers(), l.Server(shard)) {
			return nil
		}
		hold, err := c.hold(ctx, l.Server(shard))
		if err != nil {
			return err
		}
		if full, err := hasRows(ctx, hold, l.Name(shard), "TRUE"); err != nil {
			return err
		} else if full && !isCopy {
			return fmt.Errorf("%s on server %s holds rows and is no shard yet; stop whatever writes there without the plugin, move its rows and drop it", l.Name(shard), hold.name())
		}
		return hold.sendImpatiently(ctx, DropStatement(l.Name(shard)))
	}
	err := drop(to, from.Shards-1, false)
	for period := from.LastStart() + 1; err == nil && period <= max(to.LastStart(), from.Periods.Undone); period++ {
		if err = drop(from.WithStarts([]int{0, period}), 1, period <= from.Periods.Undone); err == nil {
			err = drop(from.WithStarts([]int{0, period, period + 1}), 1, period < from.Periods.Undone)
		}
	}
	if err != nil || from.Periods.Undone == 0 {
		return err
	}
	c.from = from.WithStarts(from.Periods.Starts)
	c.from.Periods.Undone, to.Periods.Undone = 0, 0
	return c.store(ctx, catalog.Ready, c.from)
}

// printedSettings are those under which a definition means what it did when it was printed.
var printedSettings = settings{"sql_mode": "''", "character_set_client": "'utf8mb4'", "character_set_results": "'utf8mb4'", "collation_connection": "'utf8mb4_general_ci'"}

// createShards makes the new shards like the last one.
func (c *periodChange) createShards(ctx context.Context, to *layout.Layout) error {
	if err := c.clearNames(ctx, to); err != nil {
		return err
	}
	model, err := c.definitionOf(ctx, c.from, c.from.Shards-1)
	if err != nil {
		return err
	}
	for shard := c.from.Shards; shard < to.Shards; shard++ {
		hold := c.holds.byServer[to.Server(shard)]
		create := model.OfShard(c.from, to, shard).NumberingRows().CreateAs(to.Name(shard))
		if err := printedSettings.during(sqlrows.Query(ctx, hold.Conn), func() error { return hold.sendImpatiently(ctx, create) }); err != nil {
			return err
		}
	}
	return nil
}

// definitionOf returns the logical definition of a shard.
func (c *periodChange) definitionOf(ctx context.Context, l *layout.Layout, shard int) (d TableDefinition, err error) {
	hold := c.holds.byServer[l.Server(shard)]
	query := sqlrows.Query(ctx, hold.Conn)
	err = printedSettings.during(query, func() error {
		table, errTable := describe(query, l.Name(shard))
		printed, errPrinted := readDefinition(query, l.Name(shard))
		if err := errors.Join(errTable, errPrinted); err != nil {
			return err
		}
		d, err = printed.Exact(ctx, hold.Conn, table)
		return err
	})
	return d.Logical(l, shard), failedOn(hold, err)
}
