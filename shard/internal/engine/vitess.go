package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// delegate runs a query or a change that Vitess routes.
type delegate struct{ plan *plan.Delegation }

func forVitess(ctx context.Context, r *Request) (Op, error) {
	d, err := r.Plan.Delegate(r.Args, r.Explaining)
	if err != nil {
		return nil, err
	}
	r.Route = d.Route
	return delegate{d}, checkRoute(ctx, r, d.Route)
}

func (op delegate) Explain(r *Request, e *Explanation) error {
	if !op.plan.OneRow || op.plan.Idle {
		for _, probe := range op.plan.Route.Probes {
			e.reads(probe.Statement)
		}
	}
	if op.plan.GoesKeyByKey() {
		e.reads(op.plan.Keys(false))
	}
	statement, err := op.plan.Statement()
	if r.Plan.IsQuery() {
		e.reads(statement)
	} else if !op.plan.Idle {
		e.writes(statement)
	}
	return err
}

func (op delegate) Run(ctx context.Context, r *Request) (result Result, err error) {
	d := op.plan
	table, touch := d.Touch()
	earlier := r.Session.Touch(table, touch)
	if !d.OneRow || d.Idle {
		if err := probe(ctx, r, d.Route.Probes); err != nil || d.Idle {
			return r.written(rowset.Counts{}, rowset.Held{}), err
		}
	}
	if d.GoesKeyByKey() {
		return op.keyByKey(ctx, r, earlier != 0 && d.NeedsNewestEntries(), touch.MayWaitFor(earlier))
	}
	statement, err := op.statement(ctx, r, earlier)
	if err != nil {
		return result, err
	}
	if r.Plan.IsQuery() || r.WantsRows {
		if result.Rows, err = r.Session.Query(ctx, statement, 0); err == nil && !r.WantsRows {
			return Result{}, result.Rows.Close()
		}
		return result, err
	}
	result.Counts, err = writeOnVitess(ctx, r, statement, touch.MayWaitFor(earlier))
	if err == nil && d.OneRow && result.Counts.Affected == 0 { // a guard may have left the row out
		err = probe(ctx, r, d.Route.Probes)
	}
	return result, err
}

// keyByKey sends an UPDATE for the rows of each key, so that Vitess sees a clash between two of them.
func (op delegate) keyByKey(ctx context.Context, r *Request, blind, mayWait bool) (Result, error) {
	var total rowset.Counts
	err := r.Session.Atomic(ctx, func() error {
		keys, err := r.fetch(ctx, op.plan.Keys(blind))
		if err != nil {
			return err
		}
		statements, err := op.plan.ForEachKey(keys)
		for i := 0; i < len(statements) && err == nil; i++ {
			var counts rowset.Counts
			counts, err = writeOnVitess(ctx, r, statements[i], mayWait)
			total.Affected += counts.Affected
		}
		return err
	})
	if err != nil {
		return Result{}, err
	}
	return r.written(total, rowset.Held{}), nil
}

// statement names the rows by their keys if the transaction has used a lookup before, whose view may be old by now.
func (op delegate) statement(ctx context.Context, r *Request, earlier plan.Touch) (plan.Statement, error) {
	d := op.plan
	if earlier == 0 || !d.NeedsNewestEntries() {
		return d.Statement()
	}
	keys, err := r.fetch(ctx, d.Keys(!d.OneRow))
	if err == nil && d.OneRow && len(keys) == 0 {
		keys, err = r.fetch(ctx, d.Keys(true))
	}
	if err != nil {
		return plan.Statement{}, err
	}
	return d.StatementFor(keys)
}

// ownLockWait is how many milliseconds a write may take if it could be waiting for its own transaction. No server sees that deadlock.
const ownLockWait = 3000

func writeOnVitess(ctx context.Context, r *Request, s plan.Statement, mayWaitForItself bool) (rowset.Counts, error) {
	if !mayWaitForItself {
		return r.Session.Exec(ctx, s)
	}
	counts, err := r.Session.Exec(ctx, s.Within(ownLockWait))
	if errors.Is(err, fault.ErrTimeLimit) {
		err = fault.New(fault.ErrUnsupported, "table %s: Vitess cannot both take and free one unique value or ID in a transaction, and this write has waited %d s "+
			"as it would for that; the transaction is lost, so use two", r.Table, ownLockWait/1000)
	}
	return counts, err
}

// A vitessInsert writes the rows of an insertion to a table that Vitess shards.
type vitessInsert struct {
	in *insertion
	// mayWait is true if its transaction has freed unique values, or if the insertion itself may.
	mayWait bool
}

func storeOnVitess(ctx context.Context, in *insertion, groups []group) error {
	if len(groups) == 0 {
		return nil
	}
	table, touch := in.rows.Touch()
	v := vitessInsert{in, touch.MayWaitFor(in.r.Session.Touch(table, touch) | touch)}
	for _, g := range groups {
		var err error
		switch first := in.rows.Rows[g.rows[0]]; {
		case in.rows.MeetsOtherShards() && (in.table.OtherUnique || !first.NeedsID):
			err = v.meet(ctx, g.rows[0])
		case g.form == plan.OnlyNew || in.rows.Conflict == plan.Fail:
			err = v.addRuns(ctx, in.rows.Runs(g.rows))
		default:
			err = in.storeGroup(ctx, g)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addRuns inserts all the rows or none, with a statement for each run.
func (v vitessInsert) addRuns(ctx context.Context, runs [][]int) error {
	if len(runs) == 1 {
		return v.addRun(ctx, runs[0])
	}
	return v.in.r.Session.Atomic(ctx, func() (err error) {
		for i := 0; i < len(runs) && err == nil; i++ {
			err = v.addRun(ctx, runs[i])
		}
		return err
	})
}

// addRun falls back on single rows if Vitess has tried to enter a NULL in a lookup.
// It does that when another row of the statement meets an entry there, even a leftover.
func (v vitessInsert) addRun(ctx context.Context, rows []int) error {
	const cannotBeNull = 1048
	err := v.add(ctx, rows)
	if refusal := fault.Server(err); len(rows) > 1 && refusal != nil && refusal.Number == cannotBeNull && slices.ContainsFunc(v.in.table.Layout.Vitess.Lookups, func(l layout.Lookup) bool { return l.Apart }) {
		return v.addRuns(ctx, slices.Collect(slices.Chunk(rows, 1)))
	}
	return err
}

// add inserts rows, and fails if one clashes.
func (v vitessInsert) add(ctx context.Context, rows []int) error {
	in := v.in
	statement, err := in.rows.Statement(rows, plan.OnlyNew)
	if err != nil {
		return err
	}
	counts, err := writeOnVitess(ctx, in.r, statement, v.mayWait)
	if fault.Is(err, fault.DuplicateKey) && v.pruneIDs(ctx, rows, err) {
		counts, err = writeOnVitess(ctx, in.r, statement, v.mayWait)
	}
	if err != nil {
		return in.blameAssignedID(ctx, err, rows)
	}
	in.affected += counts.Affected
	for _, i := range rows {
		in.outcomes[i] = rowOutcome{stored: in.rows.Rows[i].ID, inserted: true, changed: true}
	}
	return nil
}

// pruneIDs deletes the entries of the caller's own IDs that no row has, and reports whether it has deleted any.
func (v vitessInsert) pruneIDs(ctx context.Context, rows []int, clash error) (pruned bool) {
	r := v.in.r
	for _, i := range rows {
		holder, prune, ok := v.in.rows.PruneID(i)
		if !ok || !fault.Names(clash, r.Plan.Target.Layout.Vitess.Of(r.Plan.Target.Layout.ID)[0].Table) {
			continue
		}
		// If this fails, the clash is the error to report.
		_ = r.Session.Atomic(ctx, func() error {
			found, err := r.fetch(ctx, holder)
			if err != nil || len(found) > 0 {
				return err
			}
			counts, err := r.Session.Exec(ctx, prune)
			pruned = pruned || counts.Affected > 0
			return err
		})
	}
	return pruned
}

// meet inserts a row, or deals with the stored one that it clashes with. Only after a clash does it lock or ask every shard.
func (v vitessInsert) meet(ctx context.Context, i int) (err error) {
	const attempts = 4 // each after the second needs another transaction to delete the row in the way
	search := plan.Quick
	for range attempts {
		for _, m := range v.in.rows.Meetings(i) {
			if met, err := v.update(ctx, i, m, search); met || err != nil {
				return err
			}
		}
		if err = v.add(ctx, []int{i}); !fault.Is(err, fault.DuplicateKey) {
			return err
		}
		search = plan.Thorough
	}
	return fault.New(fault.ErrUnsupported, "insert %s: a row clashes with one that cannot be found on Vitess; bind the values of its unique indexes, "+
		"rather than leave them to expressions or defaults", v.in.table.Name)
}

// update reports whether it has met a stored row in one index.
func (v vitessInsert) update(ctx context.Context, i int, m plan.Meeting, search plan.Search) (met bool, err error) {
	in := v.in
	found, err := in.r.fetch(ctx, m.Find(search, nil))
	if err != nil || len(found) == 0 {
		return false, err
	}
	var statement plan.Statement
	var probes []plan.Probe
	var counts rowset.Counts
	if in.rows.Conflict == plan.Update {
		statement, probes, err = m.Update(found[0])
	}
	if err == nil && statement.SQL != "" {
		counts, err = writeOnVitess(ctx, in.r, statement, v.mayWait)
	}
	if err == nil && counts.Affected == 0 {
		err = probe(ctx, in.r, probes)
	}
	if err == nil && counts.Affected == 0 && search == plan.Quick { // the row may have gone since the snapshot
		found, err = in.r.fetch(ctx, m.Find(plan.Thorough, found[0]))
	}
	if err != nil || len(found) == 0 {
		return false, err
	}
	if in.rows.Conflict == plan.Update {
		in.affected += 2 * counts.Affected // as MySQL counts an updated row
		in.outcomes[i] = rowOutcome{stored: idOf(found[0]), changed: counts.Affected > 0}
	}
	return true, nil
}

func idOf(keyAndID []driver.Value) (id layout.Int) {
	if len(keyAndID) > 1 {
		id, _ = layout.ParseInt(keyAndID[1])
	}
	return id
}
