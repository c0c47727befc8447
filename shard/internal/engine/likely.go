package engine

import (
	"context"

	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// likelyFirst runs a statement by ID on the shard that nearly always has the row, and on the others only if that has not.
type likelyFirst struct {
	routes plan.Likely
	first  Op
}

func forLikely(ctx context.Context, r *Request, routes plan.Likely) (_ Op, err error) {
	if r.Route, err = routes.First(); err != nil {
		return nil, err
	}
	first, err := forShards(ctx, r, r.Route)
	return likelyFirst{routes, first}, err
}

func (op likelyFirst) Explain(r *Request, e *Explanation) error { return op.first.Explain(r, e) }

func (op likelyFirst) Run(ctx context.Context, r *Request) (result Result, err error) {
	if r.Plan.IsQuery() {
		return op.query(ctx, r)
	}
	err = r.Session.Atomic(ctx, func() (err error) {
		result, err = op.write(ctx, r)
		return err
	})
	return result, err
}

// tryFirst reports whether the statement has given or changed a row in the likely shard.
func (op likelyFirst) tryFirst(ctx context.Context, r *Request) (result Result, found bool, err error) {
	if result, err = op.first.Run(ctx, r); err != nil || !r.WantsRows {
		return result, result.Counts.Affected > 0, err
	}
	held, err := rowset.Hold(result.Rows, nil)
	return Result{Rows: held.Rows()}, len(held.Values) > 0, err
}

// query reads the likely shard again with the others, so that its answer comes from one snapshot.
func (op likelyFirst) query(ctx context.Context, r *Request) (Result, error) {
	result, found, err := op.tryFirst(ctx, r)
	if err != nil || found {
		return result, err
	}
	if r.Route, err = r.Plan.Route(r.Args, false); err != nil {
		return Result{}, err
	}
	return runRoute(ctx, r)
}

// write looks before it writes in another shard. Most writes that change nothing have met their row
// already, and would otherwise make their transaction one that has written on several servers.
func (op likelyFirst) write(ctx context.Context, r *Request) (Result, error) {
	result, found, err := op.tryFirst(ctx, r)
	if err != nil || found {
		return result, err
	}
	for shard, lock := range op.routes.Others {
		if rows, err := r.fetch(ctx, lock); err != nil {
			return Result{}, err
		} else if len(rows) == 0 {
			continue
		}
		if r.Route, err = op.routes.On(shard); err != nil {
			return Result{}, err
		}
		return runRoute(ctx, r)
	}
	return result, nil
}

func runRoute(ctx context.Context, r *Request) (Result, error) {
	op, err := forShards(ctx, r, r.Route)
	if err != nil {
		return Result{}, err
	}
	return op.Run(ctx, r)
}
