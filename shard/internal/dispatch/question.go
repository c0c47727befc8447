package dispatch

import (
	"context"
	"database/sql/driver"

	"github.com/gormshard/gormshard/internal/anyshard"
	"github.com/gormshard/gormshard/shard/internal/names"
	"github.com/gormshard/gormshard/shard/internal/plan"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/session"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// answer runs a statement that may ask about the schema, so that it sees the logical tables.
func (r *Dispatcher) answer(ctx context.Context, call session.Call) (driver.Rows, driver.Result, error) {
	if anyshard.Allowed(ctx) {
		return r.config.Route(ctx, call, r.config.Watch.Mentioned(call.SQL))
	}
	text, _ := sqltext.Scan(call.SQL, r.config.Sessions.Env().Mode) // it has the tokens even so, and the server reports a fault
	if err := (dynamic{script{r, call}, text}).checkRoutines(ctx); err != nil {
		return nil, nil, err
	}
	// run sends other text in the caller's session. It never leaves the preparing to database/sql, which would start over.
	run := func(sql string, args []driver.NamedValue, wantsRows bool) (driver.Rows, driver.Result, error) {
		other := session.Call{Session: call.Session, SQL: sql, Args: args, WantsRows: wantsRows}
		if call.Prepared != nil || len(call.Args) > 0 {
			other.Prepared = &session.Prepared{}
		}
		return r.config.Route(ctx, other, r.config.Watch.Mentioned(sql))
	}
	question := names.Statement{SQL: call.SQL, Args: call.Args, Env: r.config.Sessions.Env()}
	question.OwnEnv = func() (plan.Env, error) {
		env, err := call.Session.Env(ctx)
		if env.CutsResults { // no read of the plugin's goes through the session, so the limit does only what the caller wants
			return env, nil
		}
		return env, err
	}
	rewritten, err := r.names.Rewrite(ctx, question)
	switch {
	case err != nil:
		return nil, nil, err
	case rewritten.SQL == "":
		return r.config.Route(ctx, call, r.config.Watch.Mentioned(call.SQL))
	case rewritten.Header.SQL == "" || !call.WantsRows:
		return run(rewritten.SQL, call.Args, call.WantsRows)
	}
	rows, _, err := run(rewritten.Header.SQL, rewritten.Header.Args, true)
	header, err := rowset.Hold(rows, err)
	if err != nil {
		return nil, nil, err
	}
	rows, _, err = run(rewritten.SQL, call.Args, true)
	if err != nil {
		return nil, nil, err
	}
	return rowset.Relabel(rows, header.Columns), nil, nil
}
