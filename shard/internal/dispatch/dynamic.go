package dispatch

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/names"
	"github.com/gormshard/gormshard/shard/internal/rowset"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A dynamic is a statement by which the server would run SQL that the router has not seen.
//
// The text of a PREPARE is fetched and kept, so that EXECUTE can route it. The body of a
// stored program cannot be routed, so one that may change the schema of a sharded table is refused.
type dynamic struct {
	script script
	text   *sqltext.Text
}

func (d dynamic) run(ctx context.Context) (driver.Rows, driver.Result, error) {
	text, session := d.text, d.script.call.Session
	var err error
	switch {
	case text.Is(0, "PREPARE") && text.Is(2, "FROM") && text.Len() > 3:
		return d.prepare(ctx, strings.ToLower(text.Value(1)))
	case text.Is(0, "EXECUTE") && text.Is(1, "IMMEDIATE") && text.Len() > 2 && !text.Is(2, "USING") && text.Mode.MariaDB:
		if len(d.script.call.Args) > 0 { // its parts cannot be sent one by one
			err = d.checkProgram(text.SQL+" "+strings.Join(d.arguments(), " "), true)
			break
		}
		source := sqltext.Span{From: 2, To: text.FindWord(text.All(), "USING")}
		statement, asked, err := d.evaluate(ctx, source)
		if err != nil {
			return nil, nil, err
		}
		return d.execute(ctx, statement, d.with(source, asked))
	case text.Is(0, "EXECUTE"):
		if statement, known := session.Named[strings.ToLower(text.Value(1))]; known {
			return d.execute(ctx, statement, d.script)
		}
	case text.Is(1, "PREPARE"):
		delete(session.Named, strings.ToLower(text.Value(2)))
	case text.Is(0, "CALL"): // its routine is checked on the way
	case text.Is(0, "CREATE", "ALTER"):
		err = d.checkProgram(text.SQL, slices.ContainsFunc(text.Tables(), d.isSharded))
	default:
		err = d.checkProgram(text.SQL, true)
	}
	if err != nil {
		return nil, nil, err
	}
	return d.script.asWritten(ctx)
}

func (d dynamic) isSharded(ref sqltext.TableRef) bool {
	table := d.script.dispatcher.table(ref.Name)
	return table != nil && table.State != ""
}

// with returns the statement with other SQL in place of some tokens, or as it is if that is empty.
func (d dynamic) with(tokens sqltext.Span, sql string) script {
	if sql == "" {
		return d.script
	}
	text := d.text
	return d.script.inner(text.SQL[:text.Start(tokens.From)]+sql+text.SQL[text.End(tokens.To-1):], d.script.call.WantsRows)
}

// evaluate returns the text that an expression gives. If it has had to compute that, it also returns the variable that holds it.
func (d dynamic) evaluate(ctx context.Context, source sqltext.Span) (value, variable string, err error) {
	text, expression := d.text, d.text.Slice(source)
	switch single := source.To == source.From+1; {
	case single && text.Kind(source.From) == sqltext.String:
		return text.Value(source.From), "", nil
	case !single || text.Kind(source.From) != sqltext.Variable:
		variable = "@gormshard_statement"
		if _, _, err := d.script.inner("SET "+variable+" = "+expression, false, d.script.call.Args...).route(ctx); err != nil {
			return "", "", err
		}
		expression = variable
	}
	value, err = d.read(ctx, expression)
	return value, variable, err
}

// read returns the value of an expression on user variables, in the character set in which the caller writes.
func (d dynamic) read(ctx context.Context, expression string) (string, error) {
	env, err := d.script.call.Session.Env(ctx)
	if err != nil && !env.CutsResults {
		return "", err
	}
	query := d.script.inner("SELECT CAST(CONVERT("+expression+" USING "+env.Charset+") AS BINARY) LIMIT 1", true)
	rows, _, err := query.call.Pass(ctx)
	held, err := rowset.Hold(rows, err)
	if err != nil || len(held.Values) == 0 {
		return "", err
	}
	return exact.Printed(held.Values[0][0]), nil
}

func (d dynamic) prepare(ctx context.Context, name string) (driver.Rows, driver.Result, error) {
	session, source := d.script.call.Session, sqltext.Span{From: 3, To: d.text.Len()}
	statement, variable, err := d.evaluate(ctx, source)
	if err != nil {
		return nil, nil, err
	}
	delete(session.Named, name)
	onServer := d.with(source, variable)
	// DDL has no placeholders, and a text that has some may still be the server's to run.
	if prepared, _ := sqltext.Scan(statement, d.text.Mode); prepared.Params == 0 && d.needsRouting(statement) {
		onServer = d.with(source, "'DO 0'")
	}
	rows, result, err := onServer.call.Pass(ctx)
	if err == nil {
		if session.Named == nil {
			session.Named = map[string]string{}
		}
		session.Named[name] = statement
	}
	return rows, result, err
}

// needsRouting is false for a text that the server can run by itself, whether or not its tables are split later.
func (d dynamic) needsRouting(statement string) bool {
	config := d.script.dispatcher.config
	return config.Keyspace != nil || config.Watch.Mentioned(statement) || names.Mentioned(statement) || indirect.Mentioned(statement) && !sqltext.IsOneDML(statement)
}

// execute runs a text that the caller has prepared, or else has the server do so by onServer.
func (d dynamic) execute(ctx context.Context, statement string, onServer script) (driver.Rows, driver.Result, error) {
	prepared, _ := sqltext.Scan(statement, d.text.Mode) // the server reports a fault
	r := d.script.dispatcher
	routed := r.mentionsSharded(statement) != "" || names.Mentioned(statement)
	if prepared.Params == 0 { // in a transaction over several servers an EXECUTE is refused, as it could be anything
		routed = d.needsRouting(statement) || d.script.call.State().InTransaction && len(r.config.Cluster.Servers) > 1
	}
	if !routed {
		return onServer.call.Pass(ctx)
	}
	const wrongArguments, syntaxError = 1210, 1064
	values := d.text.List(sqltext.Span{From: d.text.FindWord(d.text.All(), "USING") + 1, To: d.text.Len()})
	if len(values) != prepared.Params {
		return nil, nil, fault.AsServer(wrongArguments, "HY000", "Incorrect arguments to EXECUTE")
	}
	if _, rest := sqltext.Cut(statement, d.text.Mode, 0); hasStatement(rest, d.text.Mode, 0) {
		return nil, nil, fault.AsServer(syntaxError, "42000", "You have an error in your SQL syntax: a prepared statement cannot be several")
	}
	for i := prepared.Len() - 1; i >= 0; i-- {
		if prepared.Kind(i) == sqltext.Param {
			statement = statement[:prepared.Start(i)] + "(" + d.text.Slice(values[prepared.Ordinal(i)]) + ")" + statement[prepared.End(i):]
		}
	}
	return d.script.inner(statement, d.script.call.WantsRows).route(ctx)
}
