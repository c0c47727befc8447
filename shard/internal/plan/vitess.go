package plan

import (
	"database/sql/driver"
	"slices"
	"strconv"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A Touch says what a statement does, or a transaction has done, to the lookups of a table that Vitess keeps apart.
type Touch uint8

// The kinds of Touch, which combine with |.
const (
	Consults Touch = 1 << iota
	Adds
	Removes
)

// MayWaitFor reports whether a statement can wait for a lock that its own transaction holds, after what that has done.
func (t Touch) MayWaitFor(earlier Touch) bool {
	return t&Adds != 0 && earlier&Removes != 0 || t&Removes != 0 && earlier&Adds != 0
}

// A Delegation is a query or a change that Vitess routes. It is the caller's text, unless Vitess would
// refuse that or miss rows: it takes no assignment to a key, and sends a value that it cannot read to no shard.
type Delegation struct {
	// Route says what Strict and Explain need. Its Probes look for a row whose key or ID the statement would change.
	Route *Route
	// OneRow is true if the statement names one row by its ID.
	OneRow bool
	// Idle is true for an UPDATE that assigns only keys and IDs, and so has nothing to send.
	Idle bool

	plan    *Plan
	r       *renderer
	subject *source // the only table that the root block reads or writes, if that is sharded
	sets    []span  // the assignments that are sent, unless they are the caller's as written
	guards  []guard
	blind   bool // the WHERE is hidden from Vitess's routing
}

// Delegate is Route for a plan on Vitess.
func (p *Plan) Delegate(args []driver.NamedValue, explain bool) (*Delegation, error) {
	if err := p.checkArgs(args); err != nil {
		return nil, err
	}
	r := newRenderer(p, args, explain)
	d := &Delegation{Route: r.route, plan: p, r: r}
	if b := p.root; b != nil && len(b.sources) == 1 && b.sources[0].sharded() && (p.isQuery || p.change != nil) {
		d.subject = b.sources[0]
		d.OneRow = d.subject.filter.namesOneID(d.subject.table.Layout)
	}
	if p.Target != nil {
		r.noteTable(p.Target, 0)
	}
	if p.Kind == Truncate {
		r.route.Everywhere = p.Target.Name
	}
	for _, s := range p.sources {
		d.inspect(s)
	}
	d.checkEquations()
	d.checkIgnore()
	if p.change != nil && p.Updates() {
		d.readAssignments()
	}
	d.checkHazard()
	return d, r.errs.err
}

func (d *Delegation) inspect(s *source) {
	r, b := d.r, s.block
	r.noteTable(s.table, 0)
	if b.where.Empty() && b.limit == nil && len(s.joins) == 0 {
		r.noteScan(s)
	}
	isNarrowed := func(t *source) bool { return t.filter.narrows(true) || narrowedByLookup(r.text, t, t.block.where) }
	if r.route.Everywhere == "" && !slices.ContainsFunc(s.neighbours(), isNarrowed) {
		r.route.Everywhere = s.table.Name
	}
}

// checkEquations keeps Vitess from routing by a value that it cannot read, or else refuses the statement.
func (d *Delegation) checkEquations() {
	for _, e := range d.plan.hazard.equations {
		switch {
		case !e.unreadable(d.r):
		case e.hideable && e.column.source == d.subject:
			d.blind = true
		default:
			d.r.errs.refuse("Vitess would look in the wrong shard of %s for a value that may not be of the type of %s; "+
				"bind an integer for an integer and text for text, or CAST the value to SIGNED or CHAR", e.column.source.table.Name, e.column.name)
		}
	}
}

// Touch says what the statement does to the lookups of the table that it names, which is "" if there are none to mind.
func (d *Delegation) Touch() (table string, touch Touch) {
	t := d.plan.Target
	if t == nil && len(d.plan.sources) > 0 {
		t = d.plan.sources[0].table
	}
	if t == nil || !slices.ContainsFunc(t.Layout.Vitess.Lookups, isApart) {
		return "", 0
	}
	switch c := d.plan.change; {
	case c == nil || d.plan.Target == nil:
	case c.sets.Empty():
		touch = Removes
	case slices.ContainsFunc(c.assigned, func(a assigned) bool {
		return !t.Layout.Places(a.column.name) && slices.ContainsFunc(t.Layout.Vitess.Of(a.column.name), isApart)
	}):
		touch = Adds | Removes
	}
	return t.Name, touch | Consults
}

func isApart(l layout.Lookup) bool { return l.Apart }

// NeedsNewestEntries reports whether Vitess may choose rows to lock through a lookup that it keeps apart. It reads that in
// one of the further transactions, whose snapshot may be old and which may not see the entries of the rows' own.
func (d *Delegation) NeedsNewestEntries() bool {
	s := d.subject
	if s == nil || d.blind || d.plan.change == nil && s.block.lock.Empty() || s.filter.narrows(false) ||
		slices.ContainsFunc(d.guards, func(g guard) bool { return g.namesKey }) {
		return false
	}
	return slices.ContainsFunc(d.plan.hazard.equations, func(e equation) bool {
		return e.column.source == s && slices.ContainsFunc(s.table.Layout.Vitess.Of(e.column.name), func(l layout.Lookup) bool { return l.Routes && l.Apart })
	})
}

// Keys returns a query that locks the statement's rows and gives their keys. Unless it is blind, it may miss the newest.
func (d *Delegation) Keys(blind bool) Statement {
	r := d.r
	return r.statement(func() {
		d.writeSelect(d.subject.table.Layout.Key)
		d.writeWhere(blind || d.blind)
		if lock := d.subject.block.lock; lock.Empty() {
			r.out.write(" FOR UPDATE")
		} else {
			r.out.write(" ", r.text.Slice(lock))
		}
	})
}

// Statement returns what to send.
func (d *Delegation) Statement() (Statement, error) {
	if !d.blind && d.sets == nil && d.guards == nil {
		return Statement{SQL: d.r.text.SQL, Args: d.r.args, CallersValues: true}, nil
	}
	return d.rewrite(d.blind, nil)
}

// StatementFor returns what to send in the place of Statement, given the rows of Keys.
func (d *Delegation) StatementFor(keys [][]driver.Value) (Statement, error) {
	if keys = distinctKeys(keys); len(keys) == 0 {
		keys = [][]driver.Value{{nil}}
	}
	statement, err := d.rewrite(true, keys)
	statement.CallersValues = false
	return statement, err
}

func distinctKeys(keys [][]driver.Value) [][]driver.Value {
	distinct := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(keys), func(row []driver.Value) (seen bool) {
		seen, distinct[Identity(row)] = distinct[Identity(row)], true
		return seen
	})
}

func (d *Delegation) rewrite(blind bool, keys [][]driver.Value) (Statement, error) {
	r, b, c := d.r, d.subject.block, d.plan.change
	statement := r.framed(func() {
		rest := b.where.To
		switch {
		case d.sets != nil:
			copyText(r, span{To: c.sets.From})
			r.out.write(" ")
			for i := range r.out.list(",", len(d.sets)) {
				writeSet(r, d.subject.table, d.sets[i], func(value span) { copyText(r, value) })
			}
			rest = c.order.From
		case c != nil:
			copyText(r, c.head)
			rest = c.order.From
		default:
			copyText(r, span{To: b.where.From - 1})
		}
		where := d.writeWhere(blind)
		for _, g := range d.guards {
			where.and(g.write)
		}
		if keys != nil {
			where.and(func() {
				r.out.write(sqltext.Quote(d.subject.table.Layout.Key), " IN (")
				for i := range r.out.list(",", len(keys)) {
					r.out.bind(keys[i][0])
				}
				r.out.write(")")
			})
		}
		r.out.write(" ")
		copyText(r, span{From: rest, To: r.text.Len()})
	})
	return statement, r.errs.err
}

func (d *Delegation) writeSelect(column string) {
	if d.plan.change != nil {
		copyText(d.r, d.plan.change.with)
	}
	d.r.out.write(" SELECT ", sqltext.Quote(column), " FROM ")
	copyText(d.r, d.subject.block.from)
}

// everyShard ends a condition by which Vitess must not route. MySQL still uses its indexes. Vitess would drop an OR FALSE.
const everyShard = " OR NULL"

// writeWhere starts with the caller's conditions.
func (d *Delegation) writeWhere(blind bool) *whereClause {
	r, where := d.r, newWhere(d.r)
	if conditions := d.subject.block.where; !conditions.Empty() {
		where.and(func() {
			r.out.write("(")
			copyText(r, conditions)
			r.out.write(map[bool]string{true: ")" + everyShard, false: ")"}[blind])
		})
	}
	return &where
}

// copyText writes a part of the caller's text with its values, and without the plan's edits.
func copyText(r *renderer, s span) {
	if s.Empty() {
		return
	}
	text := r.text
	copied := text.Start(s.From)
	for i := s.From; i < s.To; i++ {
		if text.Kind(i) == sqltext.Param {
			r.out.write(text.SQL[copied:text.Start(i)])
			r.out.bind(r.args[text.Ordinal(i)].Value)
			copied = text.End(i)
		}
	}
	r.out.write(text.SQL[copied:text.End(s.To-1)])
}

// selectionOnVitess is Selection for Vitess, where the query is sent as it is written.
func selectionOnVitess(p *Plan, args []driver.NamedValue, explain bool) (*Selection, error) {
	d, err := p.Delegate(args, explain)
	if err != nil {
		return nil, err
	}
	r, query := d.r, p.insert.query
	s := &Selection{Route: d.Route, AsWritten: true}
	s.Route.Steps = []Statement{r.statement(func() {
		copyText(r, query)
		if root := p.root; root != nil && root.lock.Empty() && root.span.To == query.To {
			r.out.write(" LOCK IN SHARE MODE")
		}
	})}
	return s, r.errs.err
}

// CheckAsWritten refuses the rows of a Selection that is AsWritten, given the types of its columns, if they would not be stored as they were.
func (s *Selection) CheckAsWritten(resultTypes []string) error {
	p := s.Route.renderer.plan
	if len(resultTypes) != p.insert.width {
		return wrongWidth(1)
	}
	for at, from := range resultTypes {
		switch into := p.Target.Column(p.insert.names[at]); {
		case from == "FLOAT", from == "JSON", from == "TIMESTAMP", from == "BIT" && !into.Is("bit"):
			return p.unsupported("a value of type %s changes on its way through Vitess; select the rows, and insert them from Go", from)
		case (from == "DATE" || from == "DATETIME" || from == "TIME") && !into.Is("date", "datetime", "timestamp", "time"):
			return p.unsupported("a %s cannot be converted for %s on its way through Vitess; CAST it in the query", from, into.Name)
		}
	}
	return nil
}

// Within returns a write that Vitess ends after a time.
func (s Statement) Within(milliseconds int) Statement {
	text, _ := sqltext.Scan(s.SQL, sqltext.Mode{}) // it has the tokens even so
	if verb := text.FindWord(text.All(), "INSERT", "UPDATE", "DELETE"); verb < text.Len() {
		s.SQL = s.SQL[:text.End(verb)] + " /*vt+ QUERY_TIMEOUT_MS=" + strconv.Itoa(milliseconds) + " */" + s.SQL[text.End(verb):]
	}
	return s
}
