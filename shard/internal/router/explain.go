package router

import (
	"context"
	"database/sql/driver"
	"math"

	"github.com/gormshard/gormshard/shard/internal/plan"
)

// An Explanation is what a statement would do.
type Explanation struct {
	Tables, Scans []string
	Statements    []plan.Statement
}

// Explain plans a statement on a connection of its own, and does not run it.
func (r *Router) Explain(ctx context.Context, sql string, values []any) (*Explanation, error) {
	c := r.newConn()
	defer c.Close()
	args := make([]driver.NamedValue, len(values))
	for i, value := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
		if err := c.CheckNamedValue(&args[i]); err != nil {
			return nil, err
		}
	}
	r.keepFresh(ctx)
	c.env = r.Env()
	j := &job{conn: c, ctx: ctx, sql: sql, args: args, call: CallOf(ctx), planned: c.plan(ctx, sql)}
	if j.planned.err != nil {
		return nil, j.planned.err
	}
	e := &Explanation{}
	switch j.planned.Kind {
	case plan.Plain:
		e.Statements = []plan.Statement{{SQL: sql, Args: args}}
		return e, nil
	case plan.Insert:
		return e, j.explainInsert(e)
	}
	route, err := j.planned.Route(args, true)
	if err != nil {
		return nil, err
	}
	return e, j.explainRoute(e, route)
}

func (j *job) explainRoute(e *Explanation, route *plan.Route) error {
	if route.Locate != nil {
		e.Statements = append(e.Statements, route.Locate.Statement)
	}
	for _, probe := range route.Probes {
		e.Statements = append(e.Statements, probe.Statement)
	}
	if route.Pick != nil {
		e.Statements = append(e.Statements, route.Pick.Flat()...)
	}
	for _, step := range route.Steps {
		e.Statements = append(e.Statements, step.Flat()...)
	}
	e.Tables, e.Scans = route.Tables, route.Scans
	return j.check(route)
}

func (j *job) explainInsert(e *Explanation) error {
	selection, err := j.planned.Selection(j.args, true)
	if err != nil {
		return err
	} else if selection != nil {
		return j.explainRoute(e, selection)
	}
	in := &insertion{job: j, table: j.planned.Target, ids: j.planned.ids()}
	if in.Batch, err = j.planned.Batch(j.args, nil, true); err != nil {
		return err
	}
	samples := make([]int64, len(in.Rows))
	for i := range samples {
		samples[i] = int64(i + 1)
	}
	if err := assign(in.Batch, samples, math.MaxInt64); err != nil {
		return err
	}
	for _, g := range in.groups() {
		statement, err := in.Statement(g.rows, g.form)
		if err != nil {
			return err
		}
		e.Statements = append(e.Statements, statement)
	}
	e.Tables = in.Route.Tables
	return nil
}
