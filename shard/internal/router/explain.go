package router

import (
	"cmp"
	"context"
	"database/sql/driver"
	"math"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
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
	if err := cmp.Or(r.admit(ctx, j.planned), j.planned.err); err != nil {
		return nil, err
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
	if err := j.check(route); err != nil || j.planned.Kind == plan.Read || j.planned.Kind == plan.Insert {
		return err
	}
	writes := route.Steps
	if route.LookupChange != nil && route.LookupChange.Deletes && route.Pick != nil && len(route.Pick.Flat()) == 1 {
		// A row that is found there is deleted there, and its entries on the main server.
		writes = []plan.Statement{*route.Pick, {Server: layout.MainServer}}
	}
	return j.checkOneServer(writes)
}

// checkOneServer returns the refusal that Config.OneServerWrites would give the second of these writes' servers.
func (j *job) checkOneServer(writes []plan.Statement) error {
	if !j.router.OneServerWrites || len(writes) == 0 {
		return nil
	}
	first := j.router.Cluster.Server(writes[0].Server)
	for _, write := range writes {
		if server := j.router.Cluster.Server(write.Server); server != first {
			return secondServerRefused(first, server)
		}
	}
	return nil
}

func (j *job) explainInsert(e *Explanation) error {
	selection, err := j.planned.Selection(j.args, true)
	if err != nil {
		return err
	} else if selection != nil {
		return j.explainRoute(e, selection.Route)
	}
	in := &insertion{job: j, table: j.planned.Target, ids: j.planned.ids()}
	if in.InsertRows, err = j.planned.InsertRows(j.args, nil, true); err != nil {
		return err
	}
	samples := make([]int64, len(in.Rows))
	for i := range samples {
		samples[i] = int64(i + 1)
	}
	if err := assign(in.InsertRows, samples, math.MaxInt64); err != nil {
		return err
	}
	e.Statements = in.explainLookups()
	for _, g := range in.groups() {
		statement, err := in.Statement(g.rows, g.form)
		if err != nil {
			return err
		}
		e.Statements = append(e.Statements, statement)
	}
	e.Tables = in.Route.Tables
	writes := e.Statements
	if slices.ContainsFunc(in.lookupWriters(in.table.Uniques), func(k lookupWriter) bool { _, known := in.offeredEntries(k); return !known }) {
		writes = append(slices.Clip(writes), plan.Statement{Server: layout.MainServer}) // once the server has worked the values out
	}
	return j.checkOneServer(writes)
}

// explainLookups returns the statements that add the entries of an INSERT's values before its rows are written.
func (in *insertion) explainLookups() (statements []plan.Statement) {
	for _, k := range in.lookupWriters(in.table.Uniques) {
		entries, _ := in.offeredEntries(k)
		size, insertEntries := lookup.BatchSize, k.sql.Insert
		if in.Conflict != plan.Fail {
			size, insertEntries = 1, k.sql.Offer
		}
		for batch := range slices.Chunk(entries, size) {
			statements = append(statements, statementOf(insertEntries(batch...), ""))
		}
	}
	return statements
}
