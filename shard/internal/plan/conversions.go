package plan

import (
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// checkConversions looks at the columns that an INSERT .. SELECT copies into columns of other types. The server
// converts some by the column's definition, and a row that passes through this process has only the value.
func (a *insertAnalyzer) checkConversions(selected []*column) {
	target, listed := a.target, a.statement.Columns
	into := visible(target.columns)
	if len(listed) > 0 {
		into = nil
		for _, name := range listed {
			into = append(into, target.column(nameOf(name.Name)))
		}
	}
	for i, c := range selected[:min(len(selected), len(into))] {
		if c.def == nil || into[i] == nil {
			continue
		}
		if into[i].def.Collation == "" {
			a.queries.noteNumber(c)
		}
		if target.sharded() && convertedByDefinition(c.def, into[i].def, a.plan.env) {
			a.errs.refuse("the server copies %s into %s by the column's definition and not by its value; select %[1]s+0 or CONCAT(%[1]s)", c.name, into[i].name)
		}
	}
}

// convertedByDefinition reports whether copying a column can store something else than copying its value does.
func convertedByDefinition(from, to *schema.Column, env Env) bool {
	switch kind := from.Carried(env.Session()).Kind; {
	case from.Enumerated(): // anything but text takes the member's number
		return to.Collation == ""
	case strings.HasSuffix(to.Type, "text") || strings.HasSuffix(to.Type, "blob"): // these take the column as it is displayed
		return kind == exact.Bit || kind == exact.Float && !strings.HasPrefix(from.Type+" ", "double ") || strings.Contains(from.Type, "zerofill")
	case env.Mode.MariaDB:
		return false
	case strings.HasPrefix(to.Type, "year"):
		return kind == exact.Date || kind == exact.DateTime || kind == exact.Timestamp || kind == exact.Time || kind == exact.JSON
	default: // an integer gets six more zeros
		return kind == exact.Date && to.Bits > 0
	}
}
