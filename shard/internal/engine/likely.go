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
		return op.run(ctx, r)
	}
	err = r.Session.Atomic(ctx, func() (err error) {
		result, err = op.run(ctx, r)
		return err
	})
	return result, err
}

func (op likelyFirst) run(ctx context.Context, r *Request) (Result, error) {
	result, err := op.first.Run(ctx, r)
	if err != nil || result.Counts.Affected > 0 {
		return result, err
	}
	if r.WantsRows {
		if held, err := rowset.Hold(result.Rows, nil); err != nil || len(held.Values) > 0 {
			return Result{Rows: held.Rows()}, err
		}
	}
	if r.Route, err = op.routes.Rest(); err != nil {
		return Result{}, err
	}
	rest, err := forShards(ctx, r, r.Route)
	if err != nil {
		return Result{}, err
	}
	return rest.Run(ctx, r)
}
