package dispatch

import (
	"context"
	"database/sql/driver"
	"fmt"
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
	"github.com/gormshard/gormshard/shard/internal/names"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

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
	table := d.script.dispatcher.mentionsSharded(sql)
	if table == "" || !runs || !mayChangeSchema(sql) {
		return nil
	}
	return fault.New(fault.ErrUnsupported, "table %s: DDL in a stored program or a compound statement would not reach its shards; "+
		"send the DDL by itself, or choose it with SET @s = IF(..) and run it with PREPARE and EXECUTE", table)
}

// routines are the stored procedures and functions of the home database.
type routines struct {
	bodies map[string]*sqltext.Text // by name, in lower case
	readAt time.Duration
}

// knownRoutines reads them again once a second, and for a procedure that may have been created just now.
func (r *Dispatcher) knownRoutines(ctx context.Context, procedure string) (*routines, error) {
	known := r.routines.Load()
	if known != nil && clock.Now()-known.readAt < catalog.RefreshInterval && (procedure == "" || known.bodies[procedure] != nil) {
		return known, nil
	}
	known = &routines{bodies: map[string]*sqltext.Text{}, readAt: clock.Now()}
	const query = "SELECT LOWER(routine_name), IFNULL(routine_definition, '') FROM information_schema.routines WHERE routine_schema = DATABASE()"
	var name, body string
	main := r.config.Cluster.Main()
	err := sqlrows.Each(ctx, main, query, nil, []any{&name, &body}, func() {
		if namesake := known.bodies[name]; namesake != nil { // a procedure and a function
			body += " " + namesake.SQL
		}
		known.bodies[name], _ = sqltext.Scan(body, r.config.Sessions.Env().Mode) // it has the tokens even so
	})
	if err != nil {
		return nil, main.Failed(fmt.Errorf("read the stored routines: %w", err))
	}
	r.routines.Store(known)
	return known, nil
}

// called returns the names, in lower case, of the procedures and functions that a text may call.
func called(text *sqltext.Text) (routines []string) {
	for i := range text.Len() {
		isProcedure := text.Is(i-1, "CALL") && !text.Is(i+1, ".") || text.Is(i-1, ".") && text.Is(i-3, "CALL")
		if text.IsName(i) && (isProcedure || text.Is(i+1, "(") && text.MayBeStored(i)) {
			routines = append(routines, strings.ToLower(text.Value(i)))
		}
	}
	return routines
}

// checkRoutines refuses a statement that has a routine change a sharded table or ask about it, as a migration
// would then skip its change. The table's name may be in the statement, in one of its variables, or in a routine.
func (d dynamic) checkRoutines(ctx context.Context) error {
	r, reached := d.script.dispatcher, called(d.text)
	if names.DefinesProgram(d.text) {
		r.routines.Store(nil)
		return nil
	}
	if len(reached) == 0 || !slices.ContainsFunc(r.config.Catalog.Views(), func(table *catalog.View) bool { return table.State != "" }) {
		return nil
	}
	procedure := ""
	if d.text.Is(0, "CALL") && !d.text.Is(2, ".") {
		procedure = reached[0]
	}
	known, err := r.knownRoutines(ctx, procedure)
	if err != nil {
		return err
	}
	var asking, bodies string
	for i := 0; i < len(reached); i++ {
		body := known.bodies[reached[i]]
		if body == nil || slices.Index(reached, reached[i]) < i {
			continue
		}
		reached, bodies = append(reached, called(body)...), bodies+" "+body.SQL
		if names.Asks(body) {
			asking = reached[i]
		}
	}
	changes := mayChangeSchema(bodies) || runsText.Mentioned(bodies)
	if asking == "" && !changes {
		return nil
	}
	given, err := d.given(ctx)
	if err != nil {
		return err
	}
	if err := d.checkProgram(given+bodies, changes); err != nil {
		return err
	}
	if table := r.mentionsSharded(given + bodies); table != "" && asking != "" {
		return fault.New(fault.ErrUnsupported, "table %s: the stored routine %s looks at the schema, where it would not find a sharded table as it is; "+
			"ask outside the routine, as in SET @s = IF((SELECT COUNT(*) FROM information_schema..) = 0, 'ALTER TABLE ..', 'DO 0'), then PREPARE and EXECUTE @s",
			table, asking)
	}
	return nil
}

// given returns what a statement can pass to a routine: its strings, its bound values and those of its variables.
func (d dynamic) given(ctx context.Context) (string, error) {
	values := d.arguments()
	for i := range d.text.Len() {
		switch token := d.text.Token(i); {
		case d.text.Kind(i) == sqltext.String:
			values = append(values, d.text.Value(i))
		case d.text.Kind(i) == sqltext.Variable && !strings.HasPrefix(token, "@@"):
			value, err := d.read(ctx, token)
			if err != nil {
				return "", err
			}
			values = append(values, value)
		}
	}
	return strings.Join(values, " "), nil
}

func (d dynamic) arguments() []string {
	return lists.Map(d.script.call.Args, func(arg driver.NamedValue) string { return exact.Printed(arg.Value) })
}
