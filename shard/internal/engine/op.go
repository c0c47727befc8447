// Package engine runs a planned statement, or explains it.
//
// The caller's statement names logical tables. Its plan gives physical statements, which name shards and
// lookups. For turns a plan and its bound values into an Op, which says which physical statements to send,
// in which order, and what to do with their rows. Running and explaining use that same Op.
//
// An Op reaches the servers only through a Session, so it never chooses a connection. It gives what
// one table would give, or fails and leaves nothing changed.
package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"time"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
)

// An Op is one way to run a statement, or a part of one.
type Op interface {
	Run(ctx context.Context, r *Request) (Result, error)
	// Explain lists the physical statements that do not depend on the rows found.
	Explain(r *Request, e *Explanation) error
}

// A Result has Rows if the Request wants them, and otherwise Counts.
type Result struct {
	Rows   driver.Rows
	Counts rowset.Counts
}

// ErrReplan ends an attempt whose plan no longer fits the tables. Nothing has been changed.
var ErrReplan = errors.New("shard: the tables kept changing while the statement was planned; run it again")

// For returns the Op of a Request, or the refusal that running and explaining it would both get.
func For(ctx context.Context, r *Request) (Op, error) {
	op, err := forPlan(ctx, r)
	if apart, _ := errors.AsType[*plan.Apart](err); apart != nil || err == nil && r.Plan.MayImport() {
		return join{op, apart}, nil
	}
	return op, err
}

func forPlan(ctx context.Context, r *Request) (op Op, err error) {
	if r.Plan.Kind == plan.Insert {
		return forInsert(ctx, r)
	}
	if r.Env.Vitess {
		return forVitess(ctx, r)
	}
	if routes := r.Plan.Leading(r.Args, r.Explaining, time.Now); routes != nil {
		return forLeading(ctx, r, routes)
	}
	if routes, ok := r.Plan.Likely(r.Args, r.Explaining); ok {
		return forLikely(ctx, r, routes)
	}
	if r.Route, err = r.Plan.Route(r.Args, r.Explaining); err != nil {
		return nil, err
	}
	if r.Route.Locate != nil {
		return viaLookup{r.Route}, nil
	}
	return forShards(ctx, r, r.Route)
}

// forShards returns the Op of a route whose shards are known.
func forShards(ctx context.Context, r *Request, route *plan.Route) (Op, error) {
	if err := checkRoute(ctx, r, route); err != nil {
		return nil, err
	}
	if route.Page != nil {
		return deepPage{route}, nil
	} else if r.Plan.Kind == plan.Read {
		return read{route}, nil
	}
	return forChange(r, route)
}

// checkRoute applies strict mode, and makes sure of what a route takes from the schema.
func checkRoute(ctx context.Context, r *Request, route *plan.Route) error {
	if err := checkStrict(r, route); err != nil {
		return err
	}
	if route.RanksMembers && r.Schemas.Changed(ctx) {
		return ErrReplan
	}
	return nil
}

func checkStrict(r *Request, route *plan.Route) error {
	if route.Everywhere != "" && r.Strict {
		return fault.New(fault.ErrNoKey, "table %s: the statement would touch every shard, which strict mode refuses; "+
			"add a condition on the key, or db.Clauses(shard.AllShards{})", route.Everywhere)
	}
	return nil
}

// compareServers gives the order in which every statement takes its locks, since no server sees a
// deadlock between two. The main server, which has the lookups, is first, and the others follow by name.
func compareServers(a, b string) int {
	if a == layout.MainServer {
		a = ""
	}
	if b == layout.MainServer {
		b = ""
	}
	return strings.Compare(a, b)
}

func byServer(a, b plan.Statement) int { return compareServers(a.Server, b.Server) }

// An Explanation is what a statement would do.
type Explanation struct {
	// Tables are the shards that it touches, and Scans the logical tables of which it reads every row.
	Tables, Scans []string
	Statements    []plan.Statement
	// WritesOn names the server of each write in turn, even of one whose text depends on the rows found.
	WritesOn []string

	state plan.SessionState
}

// Explain lists what the Op of a Request would do in a session with that state.
func Explain(r *Request, op Op, state plan.SessionState) (*Explanation, error) {
	e := &Explanation{state: state}
	if state.WroteOn != "" {
		e.WritesOn = []string{state.WroteOn}
	}
	if err := op.Explain(r, e); err != nil {
		return nil, err
	}
	e.Tables, e.Scans = r.Route.Tables, r.Route.Scans
	return e, nil
}

func (e *Explanation) reads(s plan.Statement) { e.Statements = append(e.Statements, s.Flat()...) }

func (e *Explanation) writes(statements ...plan.Statement) {
	for _, s := range statements {
		e.Statements, e.WritesOn = append(e.Statements, s), append(e.WritesOn, s.Server)
	}
}
