package dispatch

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

// checkCall looks at a procedure, those that it calls, and its arguments. One that cannot run DDL is not read again for a while.
func (d dynamic) checkCall(ctx context.Context) error {
	r, text := d.script.dispatcher, d.text
	if !slices.ContainsFunc(r.config.Catalog.Views(), func(table *catalog.View) bool { return table.State != "" }) {
		return nil
	}
	name := calledAt(text, 0)
	if at, known := r.routines.Load(name); known && clock.Now()-at.(time.Duration) < health.Interval {
		return nil
	}
	var bodies []string
	for names, i := []string{name}, 0; i < len(names); i++ {
		found, err := sqlrows.Strings(ctx, r.config.Cluster.Main(), "SELECT IFNULL(routine_definition, '') FROM information_schema.routines "+
			"WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE' AND routine_name = ?", names[i])
		if err != nil {
			return r.config.Cluster.Main().Failed(err)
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
		r.routines.Store(name, clock.Now())
		return nil
	}
	given := d.arguments()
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

func (d dynamic) arguments() []string {
	return lists.Map(d.script.call.Args, func(arg driver.NamedValue) string { return exact.Printed(arg.Value) })
}

// calledAt returns the procedure that the CALL at a token names, in lower case.
func calledAt(text *sqltext.Text, call int) string {
	if text.Is(call+2, ".") {
		call += 2
	}
	return strings.ToLower(text.Value(call + 1))
}
