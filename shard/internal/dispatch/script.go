package dispatch

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/names"
	"github.com/gormshard/gormshard/shard/internal/session"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// indirect has the verbs by which a text can reach a table that it does not mention.
var indirect = sqltext.NewWatchlist("prepare", "execute", "call")

// A script is a text of the caller's that may be more than one query or one change of rows: DDL, several
// statements, or one that runs another. Each of its statements goes the way that it would go alone.
type script struct {
	dispatcher *Dispatcher
	call       session.Call
}

func (s script) run(ctx context.Context) (driver.Rows, driver.Result, error) {
	mode, err := s.mode(ctx)
	if err != nil {
		return nil, nil, err
	}
	version := 0
	if sqltext.HasConditional(s.call.SQL) {
		if version, err = s.dispatcher.config.Cluster.Main().Version(ctx); err != nil {
			return nil, nil, err
		}
	}
	first, rest := sqltext.Cut(s.call.SQL, mode, version)
	if !hasStatement(rest, mode, version) {
		return s.one(ctx, first, mode)
	}
	if s.dispatcher.config.Keyspace == nil && !s.needsCutting(mode, version) {
		return s.asWritten(ctx)
	}
	// Without multiStatements the server refuses the second statement, and runs none.
	probe := s.inner("DO 0; DO 0", false)
	if _, _, err := probe.call.Pass(ctx); err != nil || s.call.Prepared != nil {
		return nil, nil, s.refuseSeveral(ctx, rest, err)
	}
	return s.several(ctx, version)
}

func hasStatement(text string, mode sqltext.Mode, version int) bool {
	statement, _ := sqltext.Cut(text, mode, version)
	return statement != ""
}

// mode says how the session reads text now. A sql_select_limit is in the way only of statements that are planned.
func (s script) mode(ctx context.Context) (sqltext.Mode, error) {
	env, err := s.call.Session.Env(ctx)
	if env.CutsResults {
		err = nil
	}
	return env.Mode, err
}

func (s script) asWritten(ctx context.Context) (driver.Rows, driver.Result, error) {
	return s.dispatcher.runOne(ctx, s.call, s.dispatcher.config.Watch.Mentioned(s.call.SQL))
}

// inner returns a script for another text in the same session.
func (s script) inner(sql string, wantsRows bool, args ...driver.NamedValue) script {
	call := session.Call{Session: s.call.Session, SQL: sql, Args: args, WantsRows: wantsRows}
	if len(args) > 0 { // database/sql cannot prepare it and call again
		call.Prepared = &session.Prepared{}
	}
	return script{s.dispatcher, call}
}

// route runs the text as if the caller had sent it.
func (s script) route(ctx context.Context) (driver.Rows, driver.Result, error) {
	return s.dispatcher.Run(ctx, s.call)
}

// one runs a text that has one statement, which is given as sqltext.Cut returns it.
func (s script) one(ctx context.Context, statement string, mode sqltext.Mode) (driver.Rows, driver.Result, error) {
	switch verb := sqltext.Verb(statement); {
	case statement == "": // it is all comments, which only seem to name a table
		return s.call.Pass(ctx)
	case verb == "PREPARE", verb == "EXECUTE", verb == "DEALLOCATE", verb == "CALL", sqltext.IsProgram(statement, mode):
		text, _ := sqltext.Scan(statement, mode) // the server reports a fault
		return dynamic{s, text}.run(ctx)
	case verb == "DROP", verb == "CREATE", verb == "ALTER", verb == "RENAME", verb == "SET", verb == "ANALYZE", verb == "OPTIMIZE", verb == "CHECK", verb == "REPAIR":
		text, _ := sqltext.Scan(statement, mode)
		if text.Is(1, "PREPARE") {
			return dynamic{s, text}.run(ctx)
		} else if d := text.DDL(); s.dispatcher.config.Keyspace != nil {
			return s.defineOnVitess(ctx, d)
		} else if d != nil {
			return s.define(ctx, d)
		} else if verb == "SET" && mayChangeSchema(statement) {
			if err := s.finishInterrupted(ctx); err != nil {
				return nil, nil, err
			}
		}
	}
	return s.asWritten(ctx)
}

// needsCutting is false for several statements that the main server can have at once, as none needs routing.
func (s script) needsCutting(mode sqltext.Mode, version int) bool {
	for statement, rest := sqltext.Cut(s.call.SQL, mode, version); statement != ""; statement, rest = sqltext.Cut(rest, mode, version) {
		if !slices.Contains([]string{"SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE"}, sqltext.Verb(statement)) {
			return true
		}
	}
	return s.dispatcher.mentionsSharded(s.call.SQL) != "" || names.Mentioned(s.call.SQL)
}

// refuseSeveral gets the server's own error for a second statement where it takes only one.
func (s script) refuseSeveral(ctx context.Context, rest string, probed error) error {
	const syntaxError = 1064
	if s.call.Prepared == nil && !fault.Is(probed, syntaxError) {
		return probed
	}
	prepared, err := session.Prepare(ctx, s.call.Session, "DO 0;"+rest)
	if err == nil {
		err = cmp.Or(prepared.Close(), probed, errors.New("shard: a prepared statement cannot be several"))
	}
	return err
}
