package plan

import (
	"cmp"
	"database/sql/driver"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A renderer writes the statements of a Plan for one set of bound values. It copies the caller's
// text and applies the plan's edits; those who use it write the text around that.
type renderer struct {
	// mainOnly is the plan's, unless the renderer writes the reads of a Side.
	mainOnly bool

	plan  *Plan
	text  *sqltext.Text // the plan's
	args  []driver.NamedValue
	route *Route
	errs  *firstError // the route's

	out    writer
	shards placement
	unions unions
	lists  map[*valueList]cutList
	found  foundValues
	// Where in out the last shard was named.
	nameFrom, nameTo int

	explaining bool
	copying    bool      // it writes rows that were selected
	written    string    // the physical table being written, if its qualifiers are renamed
	rootLock   string    // for the root block, if it has no locking clause
	innerLock  string    // likewise for the other blocks
	streamPart []int     // the shards of the root's driving source that this part of a Stream reads
	gathering  bool      // branches become inputs
	inputs     []Input   // of the statement being written
	page       *Page     // whose start and offset take the place of the root's own offset
	orderHint  string    // the plan's, while the caller's own query is being written
	unhinted   bool      // that is left out
	shared     []*source // the imports that an enclosing CTE has defined
}

// newRenderer takes values that checkArgs has accepted.
func newRenderer(p *Plan, args []driver.NamedValue, explain bool) *renderer {
	route := &Route{errs: firstError{plan: p}}
	r := &renderer{plan: p, text: p.text, args: args, route: route, errs: &route.errs, explaining: explain}
	route.renderer = r
	r.out = writer{errs: r.errs, charset: p.env.Charset}
	r.shards = placement{plan: p, errs: r.errs, route: r.route, states: make([]sourceState, len(p.sources))}
	r.unions = unions{errs: r.errs}
	for i, s := range p.sources {
		r.shards.states[i].shards = r.matcher(s).eval(s.filter)
		if p.imports.of != nil {
			r.shards.states[i].shards.Intersect(new(p.imports.shards(s)))
		}
	}
	r.mainOnly = p.mainOnly
	return r
}

func (r *renderer) matcher(s *source) matcher { return r.plan.matcher(s.table, r.args) }

// attempt returns what body writes, whichever servers that needs. It calls body
// again if a pass shows that ENUM columns need ranking or values inlining.
func (r *renderer) attempt(body func()) Statement {
	out := &r.out
	out.inline = inlineNothing
	for {
		r.inputs = nil
		out.reset(len(r.text.SQL), len(r.args))
		if r.mainOnly {
			out.runOn(layout.MainServer)
		}
		known := r.unions.count()
		body()
		switch {
		case r.errs.err != nil:
			return Statement{}
		case r.unions.count() > known && r.checkEnumUses():
		case len(out.bound) > maxPlaceholders && out.inline < inlineStrings:
			out.inline++
		case len(out.bound) > maxPlaceholders:
			r.errs.refuse("over all its shards the statement is past the limit of %d placeholders; narrow it by the key, or send less at once", maxPlaceholders)
			return Statement{}
		default:
			callersValues := r.shards.picked == nil && !r.copying && out.inline == inlineNothing && r.plan.imports.of == nil && r.page == nil && r.found.byShard == nil
			once := r.page != nil || r.found.byShard != nil || r.plan.env.Mode.MariaDB && r.mustBePreparedAnew()
			return Statement{
				SQL: out.sql.String(), Args: out.bound, Server: cmp.Or(out.server, r.plan.imports.server),
				CallersValues: callersValues, Once: once, star: out.star,
			}
		}
	}
}

// mustBePreparedAnew reports whether MariaDB may fail at the second run of the prepared statement. It can then
// lose the columns of an import, and it can crash on a subquery in a derived table that it has merged.
func (r *renderer) mustBePreparedAnew() bool {
	return r.plan.imports.of != nil || r.plan.nests && r.unions.count() > 0
}

// checkEnumUses checks the columns that have come through a UNION, and reports whether an ordering must be written anew.
func (r *renderer) checkEnumUses() (again bool) {
	for _, use := range r.plan.enumUses {
		if r.unions.passed(use.column) {
			use.check(r.args, r.route, r.errs)
			again = again || use.ordering
		}
	}
	return again
}

// statement returns what body writes, which must need only one server.
func (r *renderer) statement(body func()) Statement {
	statement := r.attempt(body)
	if r.out.otherServer != "" {
		r.refuseApart(r.out.server, r.out.otherServer)
	}
	return statement
}

// framed is like statement, and keeps the comments that surround the caller's.
func (r *renderer) framed(body func()) Statement { return r.statement(func() { r.frame(body) }) }

// query is like statement, for a read that may be spread over servers. Its branches then become Inputs.
func (r *renderer) query(body func()) Statement {
	statement := r.attempt(body)
	first, second := r.out.server, r.out.otherServer
	if second == "" || r.errs.err != nil {
		return statement
	}
	if !r.mainOnly {
		r.gathering = true
		statement = r.attempt(body)
		r.gathering, statement.Inputs = false, r.inputs
	}
	if r.out.server != "" { // something besides the inputs still needs a server
		r.refuseApart(first, second)
	}
	return statement
}

// describe returns what body writes for one shard of each table, or nil if no one server has such shards.
func (r *renderer) describe(body func()) *Statement {
	merged, branched, explaining := r.unions.merged, r.unions.branched, r.explaining
	r.shards.describing, r.unions.merged, r.unions.branched, r.explaining = true, nil, nil, false
	r.shards.tablesOnly = true
	statement := r.attempt(body)
	r.shards.tablesOnly = false
	r.shards.describing, r.unions.merged, r.unions.branched, r.explaining = false, merged, branched, explaining
	if r.out.otherServer != "" {
		return nil
	}
	return &statement
}

// describeQuery is describe for a query of the caller's, which it makes give no rows.
func (r *renderer) describeQuery(query span, routed Statement) *Statement {
	r.shards.describeOn = routed.Flat()[0].Server
	if r.plan.hasPlainSource() {
		r.shards.describeOn = layout.MainServer
	}
	return r.describe(func() {
		r.emit(span{From: query.From, To: closingAt(r.text, query)})
		r.out.write(" LIMIT 0")
	})
}

// closingAt returns where a query's own LIMIT or locking clause starts.
func closingAt(text *sqltext.Text, query span) int {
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

// nested writes another statement while one is being written.
func (r *renderer) nested(body func(*renderer)) Statement {
	sub := *r
	sub.out.sql, sub.gathering = strings.Builder{}, false
	return sub.statement(func() { body(&sub) })
}

func (r *renderer) refuseApart(first, second string) {
	r.errs.add(&Apart{r.plan.serversRefusal(first, second), r})
}
