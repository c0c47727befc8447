package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A Route is what a Plan comes to for one set of bound values. The parts are
// run in the order of the fields; a write runs them in one transaction.
type Route struct {
	// Locate, if set, is all there is until Located or Unlocated is called.
	Locate *Locate
	// Describe is the statement on one shard of each table. For a query it gives
	// no rows, but the column names, types and errors that one table would give.
	// For a write it is only prepared, for its errors.
	Describe *Statement
	// Columns names the columns that * was expanded to; others are empty.
	Columns []string
	// SkipLocked, if set, can replace Steps inside a transaction.
	SkipLocked *SkipLocked
	// Probes must find no row.
	Probes []Probe
	// Pick finds the rows to change; Picked then gives the Steps.
	Pick  *Statement
	Steps []Statement
	// Ordered is true if the Steps must run in the order given. The Pick has locked their rows.
	Ordered bool
	// LookupChange, if set, says how the lookups must follow.
	LookupChange *LookupChange

	// Everywhere names a table whose shards no key narrows, if there is one.
	Everywhere string
	// RanksMembers is true if an order relies on the members of an ENUM or SET.
	RanksMembers bool
	// Tables and Scans are set when explaining: the physical tables, and the
	// logical ones of which every row is read.
	Tables, Scans []string

	renderer *renderer
	touched  bitset
}

// Shards counts the shards that the statements so far have named. Those of the same number in different tables count once.
func (route *Route) Shards() int { return len(route.touched.members(layout.MaxSlots)) }

// A Probe looks for a row that makes a statement wrong.
type Probe struct {
	Statement
	// Refusal is the error if it finds one.
	Refusal error
}

// Route picks the shards and writes the statements.
func (p *Plan) Route(args []driver.NamedValue, explain bool) (*Route, error) {
	if route := p.keyedRoute(args); route != nil && !explain {
		return route, nil
	}
	r, err := p.newRenderer(args)
	if err != nil {
		return nil, err
	}
	r.explaining, r.route.renderer = explain, r
	if !r.locate() {
		r.routeStatement()
	}
	return r.route, r.err
}

func (r *renderer) routeStatement() {
	switch r.Kind {
	case Change:
		r.routeChange()
	case Truncate:
		r.route.Everywhere = r.Target.Name
		for shard := range r.Target.Layout.Shards {
			r.route.Steps = append(r.route.Steps, r.statement(func() {
				r.noteTable(r.Target, shard)
				r.write("DELETE FROM ", r.InHome(r.Target, shard))
			}))
		}
		for _, u := range r.Target.Uniques {
			r.route.Steps = append(r.route.Steps, Statement{SQL: lookup.SQL{Unique: u, Prefix: r.HomePrefix()}.Clear()})
		}
	default:
		r.routeRead()
	}
}

func (r *renderer) routeRead() {
	if r.Target != nil {
		r.written = r.Target.Physical(0)
	}
	whole := func() { r.frame(func() { r.emit(r.all()) }) }
	step, streams := r.streamed()
	if !r.isQuery {
		step = r.statement(whole)
	} else if !streams {
		step = r.query(whole)
	}
	r.route.Steps, r.describeOn = []Statement{step}, step.Flat()[0].Server
	if !r.isQuery || len(r.merged)+len(r.branched) == 0 {
		return
	}
	r.route.Describe = r.describe(func() {
		r.emit(span{From: 0, To: r.closingAt(r.all())})
		r.write(" LIMIT 0")
	})
	if b := r.root; r.branched[b] {
		r.route.Columns = make([]string, len(b.fields))
		for i, field := range b.fields {
			if field.span.Empty() {
				r.route.Columns[i] = field.name
			}
		}
		if b.skipLocked != nil && r.setVars.bound == "" {
			if rows, known := r.rowsNeeded(b); known && rows <= MaxHeldRows {
				r.route.SkipLocked = &SkipLocked{Rows: int(rows), plan: r.Plan, args: r.args}
			}
		}
	}
}

func (r *renderer) describe(body func()) *Statement {
	merged, branched, explaining := r.merged, r.branched, r.explaining
	r.describing, r.merged, r.branched, r.explaining = true, nil, nil, false
	statement := r.attempt(body)
	r.describing, r.merged, r.branched, r.explaining = false, merged, branched, explaining
	if r.otherServer != "" {
		return nil
	}
	return &statement
}

// closingAt returns where a query's own LIMIT or locking clause starts.
func (r *renderer) closingAt(query span) int {
	text := r.text
	at := query.To
	for i := query.From; i < query.To; i = text.After(i) {
		switch {
		case text.Is(i, "UNION", "EXCEPT", "INTERSECT"):
			at = query.To
		case text.Is(i, "LIMIT", "LOCK", "FETCH"), text.Is(i, "FOR") && text.Is(i+1, "UPDATE", "SHARE"):
			at = min(at, i)
		}
	}
	return at
}

func (r *renderer) noteTable(t *schema.Table, shard int) {
	if r.runOn(t.Layout.Server(shard)); !r.describing {
		r.route.touched.add(shard)
	}
	if r.explaining && !slices.Contains(r.route.Tables, t.Layout.Name(shard)) {
		r.route.Tables = append(r.route.Tables, t.Layout.Name(shard))
	}
}

func (r *renderer) noteScan(s *source) {
	if r.explaining && !slices.Contains(r.route.Scans, s.table.Name) {
		r.route.Scans = append(r.route.Scans, s.table.Name)
	}
}

// MaxHeldRows bounds the rows that are held between the steps of one statement.
const MaxHeldRows = 1_000_000

// Identity returns text that is the same for equal rows of one query.
func Identity(row []driver.Value) string { return fmt.Sprintf("%#v", row) }
