package router

import (
	"context"
	"database/sql/driver"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/internal/sqlrows"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/clock"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/health"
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
	case text.Is(0, "EXECUTE") && text.Is(1, "IMMEDIATE") && text.Len() > 2 && !text.Is(2, "USING") && text.Mode.MariaDB && len(d.script.call.Args) == 0:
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
	case text.Is(0, "CALL"):
		err = d.checkCall(ctx)
	case text.Is(0, "CREATE", "ALTER"):
		d.script.router.routines.Clear()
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
	table := d.script.router.Table(ref.Name)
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
	if !d.text.Mode.MariaDB && (source.To > source.From+1 || d.text.Kind(source.From) != sqltext.String && d.text.Kind(source.From) != sqltext.Variable) && len(d.script.call.Args) == 0 {
		return d.script.call.Pass(ctx) // only MariaDB takes an expression
	}
	statement, variable, err := d.evaluate(ctx, source)
	if err != nil {
		return nil, nil, err
	}
	delete(session.Named, name)
	onServer := d.with(source, variable)
	if d.needsRouting(statement) { // the server keeps the name, for DEALLOCATE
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

// needsRouting is false for a text that a server can run by itself.
func (d dynamic) needsRouting(statement string) bool {
	r := d.script.router
	return r.mentionsSharded(statement) != "" || names.Mentioned(statement) || !sqltext.IsOneDML(statement) && (r.watch.Mentioned(statement) || indirect.Mentioned(statement))
}

// execute runs a text that the caller has prepared, or else has the server do so by onServer.
func (d dynamic) execute(ctx context.Context, statement string, onServer script) (driver.Rows, driver.Result, error) {
	prepared, _ := sqltext.Scan(statement, d.text.Mode) // the server reports a fault
	// In a transaction over several servers EXECUTE is refused, as it could be anything.
	spans := d.script.call.State().InTransaction && len(d.script.router.Config.Cluster.Servers) > 1
	if !d.script.router.watch.Mentioned(statement) && !d.needsRouting(statement) && !spans {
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

var (
	changesSchema = regexp.MustCompile(`(?i)\b(ALTER|CREATE|DROP|RENAME)\s+(\w+\s+){0,2}?(TABLE|INDEX)\b`)
	temporary     = regexp.MustCompile(`(?i)\b(CREATE|DROP)\s+(OR\s+REPLACE\s+)?TEMPORARY\s+TABLE\b`)
	runsText      = sqltext.NewWatchlist("execute")
)

func mayChangeSchema(sql string) bool {
	return changesSchema.MatchString(temporary.ReplaceAllString(sql, ""))
}

// checkProgram refuses SQL that the server would run by itself, if it is certain to run and may be DDL on a sharded table.
func (d dynamic) checkProgram(sql string, runs bool) error {
	table := d.script.router.mentionsSharded(sql)
	if table == "" || !runs || !mayChangeSchema(sql) {
		return nil
	}
	return fault.New(fault.ErrUnsupported, "table %s: DDL in a stored program or a compound statement would not reach its shards; "+
		"send the DDL by itself, or choose it with SET @s = IF(..) and run it with PREPARE and EXECUTE", table)
}

// checkCall looks at a procedure, those that it calls, and its arguments. One that cannot run DDL is not read again for a while.
func (d dynamic) checkCall(ctx context.Context) error {
	r, text := d.script.router, d.text
	if !slices.ContainsFunc(r.catalog.Views(), func(table *catalog.View) bool { return table.State != "" }) {
		return nil
	}
	name := calledAt(text, 0)
	if at, known := r.routines.Load(name); known && clock.Now()-at.(time.Duration) < health.Interval {
		return nil
	}
	var bodies []string
	for names, i := []string{name}, 0; i < len(names); i++ {
		found, err := sqlrows.Strings(ctx, r.Config.Cluster.Main(), "SELECT IFNULL(routine_definition, '') FROM information_schema.routines "+
			"WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE' AND routine_name = ?", names[i])
		if err != nil {
			return r.Config.Cluster.Main().Failed(err)
		}
		bodies = append(bodies, found...)
		body, _ := sqltext.Scan(strings.Join(found, " "), text.Mode) // it has the tokens even so
		for at := range body.Len() {
			if body.Is(at, "CALL") && !slices.Contains(names, calledAt(body, at)) {
				names = append(names, calledAt(body, at))
			}
		}
	}
	all := strings.Join(bodies, " ")
	if !mayChangeSchema(all) && !runsText.Mentioned(all) {
		if len(bodies) > 0 {
			r.routines.Store(name, clock.Now())
		}
		return nil
	}
	given := lists.Map(d.script.call.Args, func(arg driver.NamedValue) string { return exact.Printed(arg.Value) })
	for i := range text.Len() {
		if text.Kind(i) == sqltext.Variable {
			value, err := d.read(ctx, text.Token(i))
			if err != nil {
				return err
			}
			given = append(given, value)
		}
	}
	return d.checkProgram(strings.Join(append(given, text.SQL, all), " "), true)
}

// calledAt returns the procedure that the CALL at a token names, in lower case.
func calledAt(text *sqltext.Text, call int) string {
	if text.Is(call+2, ".") {
		call += 2
	}
	return strings.ToLower(text.Value(call + 1))
}
