package router

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/merge"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

const (
	// maxParallel bounds the servers that one statement waits for at a time.
	maxParallel = 16
	// Bounds on the rows that are on their way to a temporary table, for each server.
	rowsPerCopy, bytesPerCopy = 1000, 512 << 10
)

// A feed is the result of one server's part of a query.
type feed struct {
	link *link
	rows driver.Rows
	err  error
}

// startAll starts the parts of a query in parallel. Parts that lock go one
// after the other, in one order for all: no server sees a deadlock between two.
func (j *job) startAll(parts []plan.Statement, binary bool) ([]feed, error) {
	parts = slices.SortedFunc(slices.Values(parts), func(a, b plan.Statement) int { return j.compareServers(a.Server, b.Server) })
	feeds := make([]feed, len(parts))
	for i, part := range parts {
		var err error
		if feeds[i].link, err = j.linkFor(part, false); err != nil {
			return nil, err
		}
	}
	var group errgroup.Group
	if group.SetLimit(maxParallel); parts[0].Locks {
		group.SetLimit(1)
	}
	for i, part := range parts {
		f := &feeds[i]
		group.Go(func() error {
			f.rows, f.err = j.queryOn(f.link, part, binary)
			return f.err
		})
	}
	if group.Wait() != nil {
		return nil, j.endAll(feeds)
	}
	return feeds, nil
}

// compareServers gives the order in which every statement takes its locks: the main server, with its lookups, is first.
func (j *job) compareServers(a, b string) int {
	if a == b {
		return 0
	}
	return cmp.Compare(j.router.Cluster.Server(a).Index, j.router.Cluster.Server(b).Index)
}

// endAll closes the feeds, and returns the first error that any has had.
func (j *job) endAll(feeds []feed) (err error) {
	for _, f := range feeds {
		if f.rows != nil {
			f.err = cmp.Or(f.err, f.link.failed(f.rows.Close()))
		}
		err = cmp.Or(err, j.noteError(f.link, f.err))
	}
	return err
}

// stream merges the servers' sorted results as they arrive.
func (j *job) stream(s *plan.Stream, binary bool) (driver.Rows, error) {
	feeds, err := j.startAll(s.Parts, binary)
	if err != nil {
		return nil, err
	}
	results := make([]driver.Rows, len(feeds))
	for i, f := range feeds {
		results[i] = j.watchRows(f.link, f.rows)
	}
	merged := merge.New(s.Order, results)
	return &rows{Rows: merged, columns: columnsOf(results[0])[:len(merged.Columns())]}, nil
}

// gather copies a statement's Inputs into temporary tables, and runs it there. That takes
// a link outside the transaction: XA and read-only ones allow no temporary table.
func (j *job) gather(s plan.Statement, binary bool) (result driver.Rows, err error) {
	scratch, err := j.scratchLink(j.ctx, j.router.Cluster.Server(s.Inputs[0].Server))
	if err != nil {
		return nil, err
	}
	var tables []string
	drop := func() error {
		if len(tables) == 0 {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(j.ctx), cleanupTimeout)
		defer cancel()
		if scratch.do(ctx, "DROP TEMPORARY TABLE IF EXISTS "+strings.Join(tables, ",")) != nil {
			_ = scratch.close() // which drops them too
		}
		return nil
	}
	defer func() {
		if err != nil {
			_ = drop()
		}
	}()
	began := time.Now()
	for _, input := range s.Inputs {
		made, err := j.createScratch(scratch, input, scratchTable{input.Table, 0, input.Columns})
		tables = append(tables, namesOf(made)...)
		if err != nil {
			return nil, err
		}
		if err := j.fillInput(scratch, input, made); err != nil {
			return nil, err
		}
		if err := j.checkTimeLimit(began); err != nil {
			return nil, err
		}
		if len(made) > 1 {
			s.SQL = input.Redirect(s.SQL, plan.Joined(namesOf(made)))
		}
	}
	if s.Server, s.Inputs, s.Once = scratch.server.Name, nil, true; j.call.Tracer != nil {
		j.call.Tracer.Trace(j.ctx, s)
	}
	if err := j.payID(j.ctx, scratch, s.SQL); err != nil {
		return nil, err
	}
	// The caller's values may all have gone to the parts, but decide the protocol as before.
	if result, err = j.queryOn(scratch, s, binary || len(j.args) > 0); fault.Is(err, fault.CannotReopen) {
		return nil, fault.New(fault.ErrUnsupported, "table %s: MySQL cannot use a CTE over several servers twice; write it out at each use", j.planned.tables[0].Wanted.Table)
	} else if err != nil {
		return nil, j.noteError(scratch, err)
	}
	return &rows{Rows: j.watchRows(scratch, result), closed: drop}, nil
}

func (j *job) fillInput(scratch *link, input plan.Input, tables []scratchTable) error {
	names, types, err := j.columnsIn(scratch, tables)
	if err != nil {
		return err
	}
	parts := slices.Clone(input.Parts)
	if reads := exact.ReadAll(types, names); reads != strings.Join(names, ",") || input.Hint != "" {
		for i := range parts {
			parts[i].SQL = "SELECT " + input.Hint + reads + " FROM (" + parts[i].SQL + ") AS _gs"
		}
	}
	feeds, err := j.startAll(parts, true)
	if err != nil {
		return err
	}
	var turn sync.Mutex
	var scratchErr error
	store := func(batch [][]driver.Value) bool {
		turn.Lock()
		defer turn.Unlock()
		for _, table := range tables {
			if scratchErr == nil {
				_, scratchErr = scratch.exec(j.ctx, table.insert(j.env.Session(), batch))
			}
		}
		return scratchErr == nil
	}
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for i := range feeds {
		group.Go(func() error {
			feeds[i].err = feeds[i].link.failed(copyRows(feeds[i].rows, types, store))
			return nil
		})
	}
	_ = group.Wait() // the feeds keep their errors
	return cmp.Or(j.endAll(feeds), j.noteError(scratch, scratchErr))
}

// copyRows hands a result to store in bounded batches, until that reports a failure.
func copyRows(result driver.Rows, types []exact.Type, store func(batch [][]driver.Value) bool) error {
	width := len(result.Columns())
	var batch [][]driver.Value
	for size := 0; ; {
		row, err := nextRow(result, width)
		if row != nil {
			err = exact.CarryRow(types, row)
		}
		if err != nil {
			return err
		}
		if row != nil {
			batch, size = append(batch, row), size+exact.Size(row)
		}
		if full := len(batch) == rowsPerCopy || size > bytesPerCopy; full || row == nil && len(batch) > 0 {
			if !store(batch) {
				return nil
			}
			batch, size = batch[:0], 0
		}
		if row == nil {
			return nil
		}
	}
}
