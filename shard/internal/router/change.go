package router

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/plan"
)

// A tally sums what the steps of a write have done.
type tally struct {
	counts
	returned heldRows
}

// change runs an UPDATE, a DELETE or a TRUNCATE.
func (j *job) change(route *plan.Route) error {
	if err := j.checkChange(route); err != nil {
		return err
	}
	var total tally
	body := func() error { return j.blameRewrite(route, j.changeSteps(route, &total)) }
	var err error
	if len(route.Steps) == 1 && len(route.Probes) == 0 {
		err = body()
	} else {
		err = j.atomically(body)
	}
	if err != nil {
		return err
	}
	if j.planned.Kind == plan.Truncate {
		total.affected = 0
	}
	j.finish(total.counts, &total.returned)
	return nil
}

// checkChange finds the errors that one table would give and the rewritten steps would not.
func (j *job) checkChange(route *plan.Route) error {
	if j.planned.Kind == plan.Truncate {
		return j.checkTruncate()
	}
	if j.env.SafeUpdates && route.Pick != nil && route.Everywhere != "" {
		return fault.New(fault.ErrUnsupported, "table %s: sql_safe_updates cannot check a write that picks its rows first; add a condition on the key", route.Everywhere)
	}
	if route.Describe == nil {
		return nil
	}
	return j.prepareOnly(*route.Describe)
}

// prepareOnly has a server check a statement without running it.
func (j *job) prepareOnly(s plan.Statement) error {
	l, err := j.link(j.ctx, j.router.Cluster.Server(s.Server))
	if err != nil {
		return err
	}
	stmt, err := l.prepareAnew(j.ctx, s.SQL)
	if err != nil {
		return j.noteError(l, err)
	}
	return stmt.Close()
}

// checkTruncate refuses as the server does; the DELETEs in its place would cascade.
func (j *job) checkTruncate() error {
	l := j.planned.Target.Layout
	referrers, err := j.fetch(plan.Statement{
		SQL: "SELECT constraint_name FROM information_schema.referential_constraints WHERE unique_constraint_schema = IF(?, ?, DATABASE()) " +
			"AND referenced_table_name = ? AND table_name <> referenced_table_name AND @@foreign_key_checks LIMIT 1",
		Args: []driver.NamedValue{
			{Ordinal: 1, Value: l.Server(0) == j.router.Cluster.Main().Name}, {Ordinal: 2, Value: j.env.Home}, {Ordinal: 3, Value: l.Name(0)},
		},
		Server: l.Server(0),
	})
	if err != nil || len(referrers) == 0 {
		return err
	}
	return &mysql.MySQLError{
		Number: fault.TruncateReferenced, SQLState: [5]byte([]byte("42000")),
		Message: fmt.Sprintf("Cannot truncate a table referenced in a foreign key constraint (`%s`)", text(referrers[0][0])),
	}
}

func (j *job) changeSteps(route *plan.Route, total *tally) error {
	slices.SortStableFunc(route.Probes, func(a, b plan.Probe) int { return j.compareServers(a.Server, b.Server) })
	for _, probe := range route.Probes {
		found, err := j.fetch(probe.Statement)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			return probe.Refusal
		}
	}
	if route.Pick == nil {
		return j.writeSteps(route, route.Steps, total)
	}
	picked, err := j.fetch(*route.Pick)
	if err != nil {
		return err
	}
	steps, err := route.Picked(picked)
	if err != nil {
		return err
	} else if route.LookupChange == nil {
		return j.writeSteps(route, steps, total)
	}
	return j.changeWithLookups(route.LookupChange, picked, func() error { return j.writeSteps(route, steps, total) })
}

func (j *job) writeSteps(route *plan.Route, steps []plan.Statement, total *tally) error {
	if !route.Ordered {
		slices.SortStableFunc(steps, func(a, b plan.Statement) int { return j.compareServers(a.Server, b.Server) })
	}
	for _, step := range steps {
		done, returned, err := j.write(step)
		if err != nil {
			return err
		}
		total.affected += done.affected
		if done.insertID != 0 || route.Ordered {
			total.insertID = done.insertID
		}
		if returned != nil {
			total.returned.columns, total.returned.values = returned.columns, append(total.returned.values, returned.values...)
		}
		if len(total.returned.values) > plan.MaxHeldRows {
			return tooManyRows()
		}
	}
	return nil
}

// write runs one step, and returns its rows if it has RETURNING.
func (j *job) write(step plan.Statement) (counts, *heldRows, error) {
	if !j.planned.Returning {
		done, err := j.exec(step)
		return done, nil, err
	}
	result, err := j.query(step, true, j.binary())
	if err != nil {
		return counts{}, nil, err
	}
	returned, err := hold(result)
	return counts{affected: int64(len(returned.values))}, returned, err
}
