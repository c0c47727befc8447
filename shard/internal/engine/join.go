package engine

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// fewRows is how many rows of a side are read on the chance that they are all. Beyond that they are counted first.
const fewRows = 100

// sizes are the limits under which the sides are tried in turn, so that a small one is found before a large one is counted far.
var sizes = []int{fewRows, 3000, plan.MaxImportedRows}

// join runs a statement that may need rows of several servers at once. While it does,
// join imports the smallest side that it can find, and plans again. See package plan.
type join struct {
	// If apart is nil, the statement can at least begin as op.
	op    Op
	apart *plan.Apart
}

// Explain lists the read of the side that is tried first. All that follows depends on its rows.
func (op join) Explain(r *Request, e *Explanation) error {
	err := error(op.apart)
	if op.apart == nil {
		err = op.op.Explain(r, e)
	}
	apart, ok := errors.AsType[*plan.Apart](err)
	if !ok {
		return err
	}
	for _, side := range apart.Sides() {
		if side.IsResult() { // its query depends on the types that a server gives
			continue
		}
		var rows plan.Statement
		if rows, err = side.Rows(fewRows + 1); err == nil {
			err = checkStrict(r, side.Route)
		}
		if err == nil {
			r.Route = side.Route
			e.reads(rows)
			break
		}
	}
	return err
}

func (op join) Run(ctx context.Context, r *Request) (result Result, err error) {
	if op.apart == nil {
		// A later step may be the first to need both servers. The statement has then been undone.
		if result, err = op.op.Run(ctx, r); !errors.As(err, &op.apart) {
			return result, err
		}
	}
	if r.Plan.IsQuery() {
		reach := op.apart.Reach()
		reach.Snapshot = !reach.Locks // a snapshot must not be older than the locks, so each read then takes its own
		result.Rows, err = r.Session.Together(ctx, reach, func() (driver.Rows, error) {
			result, err := importAndRun(ctx, r)
			return result.Rows, err
		})
	} else {
		err = r.Session.Atomic(ctx, func() (err error) {
			if result, err = importAndRun(ctx, r); err != nil || result.Rows == nil {
				return err
			}
			held, err := rowset.Hold(result.Rows, nil)
			result.Rows = held.Rows()
			return err
		})
	}
	const outOfRangeInJSONTable = 3669
	if fault.Is(err, outOfRangeInJSONTable) {
		err = fault.New(fault.ErrUnsupported, "table %s: a joined row has a zero date, which this sql_mode keeps from being brought to another server; leave that column out", r.Table)
	}
	return result, err
}

// importAndRun starts anew, so that even what a lookup tells is read together with the rest.
func importAndRun(ctx context.Context, r *Request) (result Result, err error) {
	r.Session.NoteSnapshot()
	for {
		var op Op
		if op, err = forPlan(ctx, r); err == nil {
			result, err = op.Run(ctx, r)
		}
		apart, ok := errors.AsType[*plan.Apart](err)
		if !ok {
			return result, err
		}
		next, err := importSmallest(ctx, r, apart)
		if err != nil {
			return Result{}, err
		}
		r.Plan = next
	}
}

// importSmallest returns the plan with one more side imported.
func importSmallest(ctx context.Context, r *Request, apart *plan.Apart) (*plan.Plan, error) {
	sides := apart.Sides()
	if len(sides) == 0 {
		return nil, apart.Unwrap()
	}
	var refusal error // of a side; another may still serve
	for _, size := range sizes {
		for i, side := range sides {
			if side == nil || side.IsResult() && !side.Bounded() && size < plan.MaxImportedRows {
				continue
			}
			switch next, err := importSide(ctx, r, side, size); {
			case errors.Is(err, errTooManyBytes), side.IsResult() && next == nil && (err == nil || errors.Is(err, fault.ErrUnsupported)):
				sides[i] = nil // the tables of a result are still among the sides
			case errors.Is(err, fault.ErrUnsupported) || errors.Is(err, fault.ErrNoKey):
				sides[i], refusal = nil, cmp.Or(refusal, err)
			case err != nil || next != nil:
				return next, err
			}
		}
	}
	return nil, cmp.Or(refusal, apart.TooLarge())
}

var errTooManyBytes = errors.New("a side is past the limit of bytes")

// importSide returns no plan if the side has more rows than size.
func importSide(ctx context.Context, r *Request, side *plan.Side, size int) (*plan.Plan, error) {
	room, bytesLeft := side.Room()
	if size = min(size, room); side.IsResult() {
		if err := describeResult(ctx, r, side); err != nil {
			return nil, err
		}
		size = room
	}
	query, err := side.Rows(size + 1)
	if err = cmp.Or(err, checkRoute(ctx, r, side.Route)); err != nil {
		return nil, err
	}
	if !side.IsResult() && (size > fewRows || side.Locks) { // rows that are not used must not be locked
		if count, err := countSide(ctx, r, side, size+1); err != nil || count > size {
			return nil, err
		}
	}
	result, err := r.query(ctx, query, plan.Exact)
	if err != nil {
		return nil, err
	}
	var rows [][]driver.Value
	bytes, width, current := 0, len(result.Columns()), true
	for len(rows) <= size && bytes <= bytesLeft && err == nil {
		var row []driver.Value
		if row, err = rowset.Next(result, width); row == nil {
			break
		}
		err = exact.CarryRow(query.Reads, row)
		row, agrees := side.Witnessed(row)
		rows, bytes, current = append(rows, row), bytes+textSize(row), current && agrees && err == nil
	}
	switch err = cmp.Or(err, result.Close()); {
	case !current && r.Schemas.Changed(ctx): // another process has just changed a column
		return nil, ErrReplan
	case err != nil || len(rows) > size:
		return nil, err
	case bytes > bytesLeft:
		return nil, errTooManyBytes
	}
	next, err := side.Import(rows, bytes, query.Flat()[0].Server)
	if err != nil && r.Schemas.Changed(ctx) { // a value may not fit because another process has just widened its column
		return nil, ErrReplan
	}
	return next, err
}

// describeResult has a server make an empty table of a subquery's result, for its types.
func describeResult(ctx context.Context, r *Request, side *plan.Side) error {
	shape, err := side.Shape()
	if err == nil {
		err = r.Session.OpenScratch(ctx, shape.Server)
	}
	if err != nil {
		return err
	}
	defer r.Session.DropScratch(ctx, []string{shape.Table})
	if err := r.Session.ExecScratch(ctx, shape.Create(shape.Table, 0, shape.Columns)); fault.Server(err) != nil && !errors.Is(err, fault.ErrQueued) {
		return fault.ErrUnsupported // if the fault is the caller's, the statement itself will show it
	} else if err != nil {
		return err
	}
	columns, err := r.Session.ScratchColumns(ctx, shape.Table)
	if err != nil {
		return err
	}
	return side.SetColumns(columns[1:]) // after the row number
}

// textSize is about how many bytes a row has as text.
func textSize(row []driver.Value) (size int) {
	const perValue = 8
	for _, value := range row {
		carried, _ := value.(exact.Value)
		size += perValue + len(carried.Data)
	}
	return size
}

func countSide(ctx context.Context, r *Request, side *plan.Side, limit int) (total int, err error) {
	query, err := side.Count(limit)
	if err != nil {
		return 0, err
	}
	counts, err := r.fetch(ctx, query)
	for _, row := range counts {
		count, _ := layout.ParseInt(row[0])
		total += int(count.Abs)
	}
	return total, err
}
