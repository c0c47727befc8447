package engine

import (
	"context"
	"database/sql/driver"
	"log/slog"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/merge"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// A Request is one attempt at a statement of the caller's, with all that its Op needs.
type Request struct {
	Plan      *plan.Plan
	Env       plan.Env
	SQL       string
	Args      []driver.NamedValue
	WantsRows bool
	// Table is the first configured table that the statement names, for errors.
	Table string
	// Strict refuses a statement that no key narrows.
	Strict bool
	// Explaining is true if the Op will be explained and not run.
	Explaining bool

	IDs     *Sequence // of the table that an INSERT writes; nil if it has no ID
	Created *Created  // nil unless the INSERT comes from GORM's Create
	Memory  *Memory   // of the Plan; it may be nil
	Session Session
	Schemas Schemas
	Logger  *slog.Logger

	// Route is set by the engine. It tells which shards the statement has touched.
	Route *plan.Route
}

// A gatherer runs a statement that has Inputs.
type gatherer interface {
	run(ctx context.Context, s plan.Statement, access plan.Access) (driver.Rows, error)
}

// query starts a physical statement that gives rows, on one server or on several.
func (r *Request) query(ctx context.Context, s plan.Statement, access plan.Access) (driver.Rows, error) {
	return r.queryBy(ctx, s, access, &gather{r: r})
}

func (r *Request) queryBy(ctx context.Context, s plan.Statement, access plan.Access, g gatherer) (driver.Rows, error) {
	if s.Stream == nil && s.Inputs == nil {
		return r.Session.Query(ctx, s, access)
	}
	access &^= plan.Writes // MayWrite has dealt with the servers of the parts
	reach := s.Reach()
	if len(reach.Servers) == 1 || access&plan.Dirty != 0 {
		return r.queryParts(ctx, s, access, g)
	}
	reach.Snapshot = !reach.Locks // a gather takes its snapshots once it has the locks
	return r.Session.Together(ctx, reach, func() (driver.Rows, error) { return r.queryParts(ctx, s, access, g) })
}

func (r *Request) queryParts(ctx context.Context, s plan.Statement, access plan.Access, g gatherer) (driver.Rows, error) {
	if s.Stream == nil {
		return g.run(ctx, s, access)
	}
	// The results of the servers are sorted, and are merged as they arrive.
	results, err := r.Session.QueryAll(ctx, slices.SortedFunc(slices.Values(s.Stream.Parts), byServer), access)
	if err != nil {
		return nil, err
	}
	merged := merge.New(s.Stream.Order, results)
	return rowset.Relabel(merged, rowset.ColumnsOf(results[0])[:len(merged.Columns())]), nil
}

// fetch returns the rows of a physical query. Only the values that its Reads cover can be bound again.
func (r *Request) fetch(ctx context.Context, s plan.Statement) ([][]driver.Value, error) {
	return r.fetchWith(ctx, s, 0)
}

func (r *Request) fetchWith(ctx context.Context, s plan.Statement, access plan.Access) ([][]driver.Value, error) {
	if access&plan.Dirty != 0 {
		defer r.Session.EndDirty(ctx)
	}
	held, err := rowset.Hold(r.query(ctx, s, access|plan.Exact))
	for i := 0; i < len(held.Values) && err == nil; i++ {
		err = exact.CarryRow(s.Reads, held.Values[i])
	}
	return held.Values, err
}

// write sends one physical form of the caller's write, and returns its rows if it has RETURNING.
func (r *Request) write(ctx context.Context, s plan.Statement) (rowset.Written, error) {
	if !r.Plan.Returning {
		counts, err := r.Session.Exec(ctx, s)
		return rowset.Written{Counts: counts}, err
	}
	returned, err := rowset.Hold(r.query(ctx, s, plan.Writes))
	return rowset.Returned(returned), err
}

// written returns the Result of a write.
func (r *Request) written(counts rowset.Counts, returned rowset.Held) Result {
	if r.WantsRows {
		return Result{Rows: returned.Rows()}
	}
	return Result{Counts: counts}
}

// statementOf makes a statement for a server. The types are those by which its rows are carried.
func statementOf(e exact.Expr, server string, reads ...exact.Type) plan.Statement {
	args := make([]driver.NamedValue, len(e.Args))
	for i, value := range e.Args {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	return plan.Statement{SQL: e.SQL, Args: args, Server: server, Reads: reads}
}
