package engine

import (
	"context"
	"errors"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// viaLookup asks a lookup which shards can have a statement's rows, and then runs it on those.
// Between the two reads a value can go to a row in another shard, unless they lock or share a snapshot.
type viaLookup struct{ route *plan.Route }

func (op viaLookup) Explain(r *Request, e *Explanation) error {
	if op.usesLookup(e.state) {
		e.reads(op.route.Locate.Statement)
		return nil
	}
	if err := op.route.Unlocated(); err != nil {
		return err
	}
	return read(op).Explain(r, e)
}

// usesLookup is false for a read without locks in a transaction that has updated rows.
// Those rows are visible to it even if their entries are newer than its snapshot.
func (op viaLookup) usesLookup(state plan.SessionState) bool {
	return op.route.Locate.Statement.Locks || !state.Updated
}

func (op viaLookup) Run(ctx context.Context, r *Request) (result Result, err error) {
	locate := op.route.Locate
	attempt := func() (err error) {
		result, _, err = op.locateAndRun(ctx, r, false)
		return err
	}
	switch err := r.Schemas.CheckLookups(ctx, locate.Table); {
	case errors.Is(err, fault.ErrLookupInDoubt) && ctx.Err() == nil:
		return op.withoutLookup(ctx, r)
	case err != nil:
		return result, err
	}
	switch {
	case locate.Statement.Locks:
		err = r.Session.Atomic(ctx, attempt)
		return result, err
	case !op.usesLookup(r.Session.State()):
		return op.withoutLookup(ctx, r)
	case locate.RowPerEntry && r.WantsRows:
		// Nearly always each entry leads to its row. Then nothing has moved, and no transaction is needed.
		r.Session.NoteSnapshot()
		if result, complete, err := op.locateAndRun(ctx, r, true); err != nil || complete {
			return result, err
		}
		if op.route, err = r.Plan.Route(r.Args, false); err != nil {
			return Result{}, err
		}
	}
	if ran, err := r.Session.InOneSnapshot(ctx, attempt); ran || err != nil {
		return result, err
	}
	return op.withoutLookup(ctx, r)
}

// locateAndRun reads the rows into memory, so that a transaction can end after it.
// It reports whether they are surely all that one snapshot has: none for no entry, or one for each value that was asked for.
// If onlyComplete is true, it stops as soon as they cannot be.
func (op viaLookup) locateAndRun(ctx context.Context, r *Request, onlyComplete bool) (result Result, complete bool, err error) {
	entries, err := r.fetch(ctx, op.route.Locate.Statement)
	if err != nil || onlyComplete && len(entries) > 0 && len(entries) < op.route.Locate.Values {
		return result, false, err
	}
	if err := op.route.Located(entries); err != nil {
		return result, false, err
	}
	next, err := forShards(ctx, r, op.route)
	if err != nil {
		return result, false, err
	}
	if result, err = next.Run(ctx, r); err != nil || !r.WantsRows {
		return result, false, err
	}
	held, err := rowset.Hold(result.Rows, nil)
	return Result{Rows: held.Rows()}, len(held.Values) == len(entries), err
}

// withoutLookup goes to every shard. Strict mode allows that here, as the caller did narrow the statement.
func (op viaLookup) withoutLookup(ctx context.Context, r *Request) (Result, error) {
	if err := op.route.Unlocated(); err != nil {
		return Result{}, err
	}
	if r.Plan.Kind == plan.Read {
		return read(op).Run(ctx, r)
	}
	next, err := forChange(r, op.route)
	if err != nil {
		return Result{}, err
	}
	return next.Run(ctx, r)
}
