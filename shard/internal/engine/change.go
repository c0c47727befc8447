package engine

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// forChange returns the Op of an UPDATE, a DELETE or a TRUNCATE.
func forChange(r *Request, route *plan.Route) (Op, error) {
	if r.Env.SafeUpdates && route.Pick != nil && route.Everywhere != "" {
		return nil, fault.New(fault.ErrUnsupported, "table %s: sql_safe_updates cannot check a write that picks its rows first; add a condition on the key", route.Everywhere)
	}
	op := forWrites(route, route.Steps)
	if route.Pick != nil {
		op = pickThenWrite{route}
	}
	if len(route.Probes) > 0 {
		slices.SortStableFunc(route.Probes, func(a, b plan.Probe) int { return byServer(a.Statement, b.Statement) })
		op = probeFirst{route.Probes, op}
	}
	if len(route.Steps) != 1 || len(route.Probes) > 0 {
		op = atomically{op}
	}
	if r.Plan.Kind == plan.Truncate {
		return truncate{op}, nil
	}
	if route.Describe != nil {
		op = checkFirst{route, op}
	}
	return op, nil
}

// writeAll sends some writes in turn, and sums what they have done.
type writeAll struct {
	steps []plan.Statement
	// ordered is true if the steps change the rows in the order that the caller has asked for.
	ordered bool
}

func forWrites(route *plan.Route, steps []plan.Statement) Op {
	if !route.Ordered {
		slices.SortStableFunc(steps, byServer)
	}
	return writeAll{steps, route.Ordered}
}

func (op writeAll) Explain(_ *Request, e *Explanation) error {
	e.writes(op.steps...)
	return nil
}

func (op writeAll) Run(ctx context.Context, r *Request) (Result, error) {
	var total rowset.Counts
	var all rowset.Held
	for _, step := range op.steps {
		counts, returned, err := r.write(ctx, step)
		if err != nil {
			return Result{}, err
		}
		total.Affected += counts.Affected
		if counts.InsertID != 0 || op.ordered {
			total.InsertID = counts.InsertID
		}
		all = rowset.Held{Columns: returned.Columns, Values: append(all.Values, returned.Values...)}
		if len(all.Values) > plan.MaxHeldRows {
			return Result{}, rowset.ErrTooMany
		}
	}
	return r.written(total, all), nil
}

// pickThenWrite finds and locks the rows to change, and then changes them by their primary keys.
type pickThenWrite struct{ route *plan.Route }

func (op pickThenWrite) Explain(_ *Request, e *Explanation) error {
	pick, lookups := *op.route.Pick, op.route.LookupChange
	e.reads(pick)
	if lookups != nil && lookups.Deletes && len(pick.Flat()) == 1 { // a row that is found loses its entries, and is deleted where it is
		e.WritesOn = append(e.WritesOn, layout.MainServer, pick.Server)
	}
	return nil
}

func (op pickThenWrite) Run(ctx context.Context, r *Request) (Result, error) {
	picked, err := r.fetch(ctx, *op.route.Pick)
	if err != nil {
		return Result{}, err
	}
	steps, err := op.route.Picked(picked)
	if err != nil {
		return Result{}, err
	}
	writes := forWrites(op.route, steps)
	if op.route.LookupChange == nil {
		return writes.Run(ctx, r)
	}
	return keepLookups(ctx, r, op.route.LookupChange, picked, writes)
}

// probeFirst refuses a write if a query finds a row that makes it wrong, such as one that would move to another shard.
type probeFirst struct {
	probes []plan.Probe
	then   Op
}

func (op probeFirst) Explain(r *Request, e *Explanation) error {
	for _, probe := range op.probes {
		e.reads(probe.Statement)
	}
	return op.then.Explain(r, e)
}

func (op probeFirst) Run(ctx context.Context, r *Request) (Result, error) {
	for _, probe := range op.probes {
		found, err := r.fetch(ctx, probe.Statement)
		if err != nil {
			return Result{}, err
		}
		if len(found) > 0 {
			return Result{}, probe.Refusal
		}
	}
	return op.then.Run(ctx, r)
}

// checkFirst has a server check the caller's own text, for the errors that one table would give and the rewritten steps would not.
type checkFirst struct {
	route *plan.Route
	then  Op
}

func (op checkFirst) Explain(r *Request, e *Explanation) error { return op.then.Explain(r, e) }

func (op checkFirst) Run(ctx context.Context, r *Request) (Result, error) {
	if err := r.Session.Check(ctx, *op.route.Describe); err != nil {
		return Result{}, err
	}
	result, err := op.then.Run(ctx, r)
	return result, blameRewrite(ctx, r, op.route, err)
}

// truncate runs the DELETEs that stand for a TRUNCATE. Like the server, it counts
// no rows, and refuses a table that a foreign key refers to. The DELETEs would cascade.
type truncate struct{ deletes Op }

func (op truncate) Explain(r *Request, e *Explanation) error { return op.deletes.Explain(r, e) }

func (op truncate) Run(ctx context.Context, r *Request) (Result, error) {
	l := r.Plan.Target.Layout
	query := func(sql string, values ...any) ([][]driver.Value, error) {
		e := exact.Expr{SQL: sql}
		for _, value := range values {
			e.Args = append(e.Args, value)
		}
		return r.fetch(ctx, statementOf(e, l.Server(0)))
	}
	referrer, err := schema.Referrer(query, l.Server(0) == layout.MainServer, r.Env.Home, l.Name(0))
	if err != nil {
		return Result{}, err
	}
	if referrer != "" {
		return Result{}, fault.AsServer(fault.TruncateReferenced, "42000", "Cannot truncate a table referenced in a foreign key constraint (`%s`)", referrer)
	}
	result, err := op.deletes.Run(ctx, r)
	result.Counts.Affected = 0
	return result, err
}
