package plan

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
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
	// Page, if set, can rewrite Steps so that they pass fewer rows.
	Page *Page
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
	// HintsIndex is true if Steps name an index that the caller has not. See Unhinted.
	HintsIndex bool
	// Tables and Scans are set when explaining: the physical tables, and the
	// logical ones of which every row is read.
	Tables, Scans []string

	renderer *renderer
	errs     firstError
	located  *source    // that Locate narrows
	found    layout.Set // the shards that it has found
	touched  layout.Set
}

// Shards counts the shards that the statements so far have named. Those of the same number in different tables count once.
func (route *Route) Shards() int { return route.touched.Len() }

// A Probe looks for a row that makes a statement wrong.
type Probe struct {
	Statement Statement
	// Refusal is the error if it finds one.
	Refusal error
}

// Route picks the shards and writes the statements.
func (p *Plan) Route(args []driver.NamedValue, explain bool) (*Route, error) {
	if err := p.checkArgs(args); err != nil {
		return nil, err
	}
	if p.keyed != nil && !explain {
		if route := p.keyed.route(args); route != nil {
			return route, nil
		}
	}
	r := newRenderer(p, args, explain)
	if r.route.locate() {
		return r.route, r.errs.err
	}
	return r.route, r.route.Unlocated()
}

// Unlocated completes a Route without the help of its Locate.
func (route *Route) Unlocated() error {
	switch r := route.renderer; r.plan.Kind {
	case Change:
		r.plan.change.fill(r)
	case Truncate:
		route.truncate()
	default:
		route.read()
	}
	return route.errs.err
}

func (route *Route) truncate() {
	r, p := route.renderer, route.renderer.plan
	route.Everywhere = p.Target.Name
	for shard := range p.Target.Layout.Shards {
		route.Steps = append(route.Steps, r.statement(func() {
			r.noteTable(p.Target, shard)
			r.out.write("DELETE FROM ", p.InHome(p.Target, shard))
		}))
	}
	for _, u := range p.Target.Uniques {
		route.Steps = append(route.Steps, Statement{SQL: lookup.SQL{Unique: u, Prefix: p.HomePrefix()}.Clear()})
	}
}

func (route *Route) read() {
	r, p := route.renderer, route.renderer.plan
	if p.Target != nil {
		r.written = p.Target.Physical(0)
	}
	whole := func() { r.frame(func() { r.emit(r.text.All()) }) }
	if !p.isQuery {
		route.Steps = []Statement{r.statement(whole)}
		return
	}
	r.orderHint = p.orderHint
	step, streams := p.stream.statement(r)
	if !streams {
		step = r.query(whole)
	}
	route.Steps = []Statement{step}
	if r.unions.count() > 0 {
		route.Describe = r.describeQuery(r.text.All(), step)
	}
	b := p.root
	if !r.unions.branched[b] {
		return
	}
	if route.Page == nil {
		route.Page = newPage(r)
	}
	route.Columns = make([]string, len(b.fields))
	for i, field := range b.fields {
		if field.span.Empty() {
			route.Columns[i] = field.name
		}
	}
	if b.skipLocked != nil && p.setVars.unpassed == "" {
		if rows := b.limit.rowsNeeded(r.args); 0 < rows && rows <= MaxHeldRows {
			route.SkipLocked = &SkipLocked{Rows: int(rows), plan: p, args: r.args, lock: r.lock(b)}
		}
	}
}

// NameCheck returns the statement on one shard of each table, if it has a name that could not be resolved and one
// server has such shards. Preparing it tells a misspelt name from a form that cannot be routed. It must not be run.
func (p *Plan) NameCheck(args []driver.NamedValue) *Statement {
	if !p.unknownName || len(p.sources) == 0 || p.checkArgs(args) != nil {
		return nil
	}
	for _, server := range p.sources[0].table.Layout.Servers() {
		r := newRenderer(p, args, false)
		r.shards.describeOn = server
		check := r.describe(func() {
			switch {
			case p.insert != nil:
				r.emit(p.insert.query)
			case p.change != nil:
				p.change.writeAsQuery(r)
			default:
				r.emit(p.text.All())
			}
		})
		if check != nil && r.errs.err == nil {
			return check
		}
	}
	return nil
}

// MaxHeldRows bounds the rows that are held between the steps of one statement.
const MaxHeldRows = fault.MaxHeldRows

// Identity returns text that is the same for equal rows of one query.
func Identity(row []driver.Value) string { return fmt.Sprintf("%#v", row) }

// longestKeyed bounds the text of which a plan keeps a second copy.
const longestKeyed = 2 << 10

// keyedText is a query as it is sent to any one shard, cut around the shard's name.
// Most statements are such reads, and this spares them a renderer.
type keyedText struct {
	source        *source
	plan          *Plan
	before, after string
}

// newKeyedText writes the query once, or returns nil if more than that name depends on its values.
func newKeyedText(p *Plan) *keyedText {
	cutsList := func(at *edit) bool { return at != nil && at.list != nil }
	if !p.isQuery || len(p.sources) != 1 || len(p.text.SQL) > longestKeyed ||
		p.MayImport() || slices.ContainsFunc(p.edits, cutsList) {
		return nil
	}
	r := newRenderer(p, make([]driver.NamedValue, p.text.Params), false)
	r.shards.states[0].fixed = 1
	sql := r.framed(func() { r.emit(r.text.All()) }).SQL
	if r.errs.err != nil || r.nameTo == 0 {
		return nil
	}
	return &keyedText{p.sources[0], p, sql[:r.nameFrom], sql[r.nameTo:]}
}

// route returns nil unless the values name one shard.
func (k *keyedText) route(args []driver.NamedValue) *Route {
	shards := k.plan.matcher(k.source.table, args).eval(k.source.filter)
	if shard, ok := shards.Only(); ok {
		return k.routeTo(shard, args)
	}
	return nil
}

func (k *keyedText) routeTo(shard int, args []driver.NamedValue) *Route {
	s := k.source
	sql := k.before + qualifier(s.prefix, s.table, shard) + s.table.Physical(shard) + k.after
	route := &Route{Steps: []Statement{{SQL: sql, Args: args, Server: s.table.Layout.Server(shard), CallersValues: true}}}
	route.touched.Add(shard)
	return route
}
