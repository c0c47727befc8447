package ddl

import (
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// settleTime lets a commit that has reached the lookup reach the row's server too.
const settleTime = 50 * time.Millisecond

// A Watcher follows a pass over the rows of a table, or over the entries of a lookup.
type Watcher struct {
	// AfterBatch is told how many have been read, and may hold the work up.
	AfterBatch func(rows int) error
	// Found is given a description of each thing that the pass looks for. It shows stored values.
	Found func(description string)
}

// FindOrphans looks for the entries of a lookup that have no row. It takes no locks, and changes nothing.
func FindOrphans(ctx context.Context, servers *cluster.Cluster, l *layout.Layout, u layout.Unique, w Watcher) error {
	f := &filler{ctx: ctx, servers: servers, layout: l, sql: lookup.SQL{Unique: u}, afterBatch: w.AfterBatch}
	if err := f.findOrphans(w.Found); err != nil {
		return fmt.Errorf("read the lookup of %s: %w", u.Index, err)
	}
	return nil
}

func (f *filler) findOrphans(found func(string)) error {
	if _, _, err := f.describe(0); err != nil {
		return err
	}
	u, width := f.sql.Unique, len(f.sql.Unique.Columns)
	columns, ordered := lookup.Quoted(u.Columns), lists.Map(f.sql.Types, exact.Type.Ordered)
	types := slices.Concat(f.sql.Types, []exact.Type{{Kind: exact.Integer}}, ordered)
	closing := fmt.Sprintf(" ORDER BY %s LIMIT %d", lookup.Columns(u.Columns), lookup.BatchSize)
	var after exact.Expr
	for {
		rows, err := f.retry(layout.MainServer, f.selectEntries(after.Between("", closing), exact.ReadAll(ordered, columns)), types...)
		if err != nil || len(rows) == 0 {
			return err
		}
		orphans, err := f.lastingOrphans(lists.Map(rows, func(row []driver.Value) lookup.Entry { return row[:width+1] }))
		if err != nil {
			return err
		}
		for _, entry := range orphans {
			found(fmt.Sprintf("%s has %s, which no row of %s has", u.Index, quoted(entry), f.layout.Name(f.layout.Shard(entry.Slot()))))
		}
		if err := f.passed(len(rows)); err != nil {
			return err
		}
		after = lookup.Beyond(columns, exact.Greater, rows[len(rows)-1][width+1:]).Between(" WHERE ", "")
	}
}

// lastingOrphans looks twice, as a write between the reads of an entry and of its row makes it seem an orphan.
func (f *filler) lastingOrphans(entries []lookup.Entry) ([]lookup.Entry, error) {
	suspects, err := f.rowless(entries)
	if err != nil || len(suspects) == 0 {
		return nil, err
	}
	if err := pause.For(f.ctx, settleTime); err != nil {
		return nil, err
	}
	stored, err := f.retry(layout.MainServer, f.sql.Exact("", suspects...), f.sql.Types...)
	if err != nil {
		return nil, err
	}
	return f.rowless(lists.Map(stored, func(row []driver.Value) lookup.Entry { return row }))
}

// rowless returns the entries whose values no row of their shard has.
func (f *filler) rowless(entries []lookup.Entry) (rowless []lookup.Entry, err error) {
	l, byShard := f.layout, map[int][]lookup.Entry{}
	for _, entry := range entries {
		shard := l.Shard(entry.Slot())
		byShard[shard] = append(byShard[shard], entry)
	}
	for _, shard := range slices.Sorted(maps.Keys(byShard)) {
		count := func(sought ...lookup.Entry) exact.Expr {
			return lookup.Match(f.sql.Unique.Columns, sought...).Between("SELECT COUNT(*) FROM "+sqltext.Quote(l.Name(shard))+" WHERE ", "")
		}
		err := f.eachLacking(l.Server(shard), count, byShard[shard], func(lacking []lookup.Entry) error {
			rowless = append(rowless, lacking...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return rowless, nil
}
