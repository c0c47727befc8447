package router

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"time"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/engine"
	"github.com/gormshard/gormshard/shard/internal/health"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/session"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Call is a context that carries what the plugin knows about one GORM call.
type Call struct {
	context.Context
	// AllShards exempts the call from strict mode.
	AllShards bool
	// Tracer, if set, is told of each physical statement.
	Tracer session.Tracer
	// Created, if set, receives the IDs of an INSERT.
	Created *engine.Created
}

type callKey struct{}

// Value implements context.Context.
func (c *Call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

var noCall = &Call{}

// CallOf returns the innermost Call of ctx, or an empty one. It must not be changed.
func CallOf(ctx context.Context) *Call {
	if call, ok := ctx.Value(callKey{}).(*Call); ok {
		return call
	}
	return noCall
}

// A statement is one of the caller's that may name a sharded table, from its text to its outcome.
type statement struct {
	router  *Router
	call    session.Call
	options *Call
	// explaining is nil if the statement is run. Otherwise it is the state of the session for which it is explained.
	explaining *plan.SessionState

	// These two are of the latest attempt.
	planned *planned
	request engine.Request
	retried bool // after a table was missing
	// checkedAt is how new the catalog was at the last CheckWrite. It is 0 before the first.
	checkedAt time.Duration
	// writesOn is the server whose word CheckWrite takes: the main one if it has been written, or else the last.
	writesOn *cluster.Server

	// One of these is the outcome.
	rows        driver.Rows
	result      driver.Result
	explanation *engine.Explanation
}

// route runs one statement that is neither DDL on a sharded table nor a question about the schema.
// mentioned says that it has the name of a configured table.
func (r *Router) route(ctx context.Context, call session.Call, mentioned bool) (driver.Rows, driver.Result, error) {
	if !mentioned {
		return call.Pass(ctx)
	}
	s := &statement{router: r, call: call, options: CallOf(ctx)}
	s.call.Guard, s.call.Tracer, s.call.Began = s, s.options.Tracer, r.Config.Telemetry.Now()
	err := s.call.Route(ctx, func() error { return s.untilCurrent(ctx) })
	if route := s.request.Route; route != nil && s.call.Seen != nil {
		s.call.Seen.Touches(route.Shards())
	}
	s.call.Seen.End(err)
	return s.rows, s.result, err
}

// Explain takes a statement the way that it would go in a new session, but explains its Op and does not run it.
// If tx is not nil, what that transaction has written so far counts too. The transaction itself is not used.
func (r *Router) Explain(ctx context.Context, tx *sql.Tx, text string, values []any) (*engine.Explanation, error) {
	var state plan.SessionState
	if tx != nil {
		err := visitSession(ctx, tx, func(s *session.Session) error {
			state = (&session.Call{Session: s}).State()
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	own := r.sessions.New()
	defer own.Close()
	args := make([]driver.NamedValue, len(values))
	for i, value := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
		if err := own.CheckNamedValue(&args[i]); err != nil {
			return nil, err
		}
	}
	s := &statement{router: r, call: session.Call{Session: own, SQL: text, Args: args}, options: CallOf(ctx), explaining: &state}
	if err := s.untilCurrent(ctx); err != nil {
		return nil, err
	}
	return s.explanation, r.sessions.CheckWrites(s.explanation.WritesOn...)
}

// attempt plans the statement and runs it once.
func (s *statement) attempt(ctx context.Context) error {
	r, call := s.router, &s.call
	env, err := call.Session.Env(ctx)
	if err != nil {
		return err
	}
	p := r.plan(ctx, call.Session, planKey{call.SQL, env})
	s.planned = p
	s.request = engine.Request{
		Plan: p.plan, Env: env, SQL: call.SQL, Args: call.Args, WantsRows: call.WantsRows, Explaining: s.explaining != nil,
		Strict: r.Config.Strict && !s.options.AllShards, IDs: p.ids, Memory: p.memory, Created: s.options.Created, Session: call, Schemas: s, Logger: r.Config.Logger,
	}
	if len(p.tables) > 0 {
		s.request.Table = p.tables[0].Name
		if r.Config.Telemetry != nil && call.Seen == nil && s.explaining == nil {
			call.Seen = r.Config.Telemetry.Begin(ctx, operationOf(call.SQL), s.request.Table, call.Began)
		}
	}
	if err := cmp.Or(r.steward.admit(ctx, s), p.err); err != nil {
		return err
	}
	if err := call.Admit(p.plan, p.tables); err != nil {
		return err
	}
	switch {
	case p.plan.Kind != plan.Plain:
		return engine.BlameNames(ctx, &s.request, s.runPlan(ctx))
	case s.explaining != nil:
		s.explanation = &engine.Explanation{Statements: []plan.Statement{{SQL: call.SQL, Args: call.Args}}}
		err = call.CheckPass(ctx)
	default:
		s.rows, s.result, err = call.Pass(ctx)
	}
	return err
}

func (s *statement) runPlan(ctx context.Context) error {
	maxAge := health.Interval
	if s.planned.plan.NeedsFreshColumns() {
		maxAge = 0
	}
	if s.router.schemas.changed(ctx, s.call.Session, s.planned.schemas, maxAge) {
		return engine.ErrReplan
	}
	op, err := engine.For(ctx, &s.request)
	if err != nil {
		return err
	}
	if s.explaining != nil {
		s.explanation, err = engine.Explain(&s.request, op, *s.explaining)
		return err
	}
	if route := s.request.Route; route != nil && route.Everywhere != "" && !s.request.Env.Vitess && s.planned.plan.WaitsForRows() {
		if err := s.call.TakeTurn(ctx, route.Everywhere); err != nil {
			return err
		}
	}
	s.call.LosesFoundRows = s.request.Route != nil && s.request.Route.Page != nil
	s.call.OpensAll = s.router.altering.Load()
	s.call.Revocable = slices.ContainsFunc(s.planned.written, s.planned.mayGainLookup)
	result, err := op.Run(ctx, &s.request)
	if err == nil && s.call.Revocable {
		err = s.afterWrite(ctx)
	}
	if err == nil && s.call.WantsRows {
		s.rows = result.Rows
	} else if err == nil {
		s.result = result.Counts
	}
	return err
}

// Changed implements engine.Schemas.
func (s *statement) Changed(ctx context.Context) bool {
	return s.router.schemas.changed(ctx, s.call.Session, s.planned.schemas, 0)
}

// CheckLookups implements engine.Schemas. A lookup can be dropped and filled again under its name, so an old copy of the
// catalog proves nothing of it. If the upkeep has fallen behind, the statement waits for it. Both need the main server.
func (s *statement) CheckLookups(ctx context.Context, table *schema.Table) error {
	r := s.router
	if err := s.call.Session.Reach(ctx); err != nil {
		return err
	}
	if !r.onReplica { // a replica asks its own catalog, in the snapshot of the read
		r.catalog.AwaitFresh(ctx)
	}
	if slices.ContainsFunc(s.planned.tables, (*catalog.View).Superseded) {
		return engine.ErrReplan
	}
	if !r.several() {
		return nil
	}
	return r.ledger.Check(ctx, table.Layout, s.planned.plan.IsQuery())
}

// operationOf names a statement for metrics, which must have few distinct labels.
func operationOf(sql string) string {
	switch verb := sqltext.Verb(sql); verb {
	case "SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "TRUNCATE", "WITH":
		return verb
	}
	return "OTHER"
}
