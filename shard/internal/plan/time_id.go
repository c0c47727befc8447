package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// An ID tells its period only modulo 1,024, and not whether that period has a shard of its own. So its row can be in
// three shards or more, but nearly always it is in the latest one that is no open end. No two rows have the same ID.
// A statement that finds its row in that shard is therefore done, however many periods the table has.

// byTimeID returns the only source of a statement, if that is placed by time and the statement does nothing without a row of it.
func byTimeID(p *Plan, calls calls) *source {
	b := p.root
	if p.change != nil {
		b = p.change.block
	} else if !p.isQuery || b == nil || b.span != p.text.All() {
		return nil
	}
	if len(p.sources) != 1 || len(b.sources) != 1 || b.sources[0] != p.sources[0] || !canRunInParts(p, b, calls) {
		return nil
	}
	table := p.sources[0].table
	if !table.Layout.ByTime() || !slices.EqualFunc(table.Primary, []string{table.Layout.ID}, strings.EqualFold) {
		return nil
	}
	return p.sources[0]
}

// Likely gives the routes of such a statement, when its conditions allow only one ID.
type Likely struct {
	plan    *Plan
	args    []driver.NamedValue
	explain bool
	id      layout.Int
	shard   int
	allowed layout.Set // by the conditions
}

// Likely reports false unless the statement is one of those, and one shard is likelier than the others.
func (p *Plan) Likely(args []driver.NamedValue, explain bool) (Likely, bool) {
	s := p.byTimeID
	if s == nil || p.checkArgs(args) != nil {
		return Likely{}, false
	}
	id, pinned := s.filter.onlyID(args)
	if !pinned {
		return Likely{}, false
	}
	shard, found := s.table.Layout.LatestCarrying(id)
	allowed := p.matcher(s.table, args).eval(s.filter)
	return Likely{p, args, explain, id, shard, allowed}, found && allowed.Len() > 1 && allowed.Has(shard)
}

// onlyID returns the ID that every row has which passes f.
func (f *filter) onlyID(args []driver.NamedValue) (id layout.Int, ok bool) {
	switch {
	case f == nil:
	case f.kind == allOf:
		for i := 0; i < len(f.parts) && !ok; i++ {
			id, ok = f.parts[i].onlyID(args)
		}
	case f.kind == oneOf && f.byID && len(f.values) == 1:
		return layout.ParseInt(f.values[0].value(args))
	}
	return id, ok
}

// First returns the route to the likely shard.
func (l Likely) First() (*Route, error) { return l.On(l.shard) }

// On returns the route to one shard.
func (l Likely) On(shard int) (*Route, error) {
	if l.plan.keyed != nil && !l.explain {
		return l.plan.keyed.routeTo(shard, l.args), nil
	}
	var only layout.Set
	only.Add(shard)
	return l.plan.routeWithin(l.plan.byTimeID, only, l.args, l.explain)
}

// Others yields each further shard that can have the row, with a query that locks the row if it is there.
func (l Likely) Others(yield func(shard int, lock Statement) bool) {
	table := l.plan.byTimeID.table
	for _, shard := range l.allowed.Members(0) {
		if shard == l.shard {
			continue
		}
		r := newRenderer(l.plan, l.args, false)
		lock := r.statement(func() {
			r.out.runOn(table.Layout.Server(shard))
			r.out.write("SELECT ", l.plan.setVars.hint, "1 FROM ", l.plan.InHome(table, shard), " WHERE ", sqltext.Quote(table.Layout.ID), " = ")
			r.out.bind(l.id.Value())
			r.out.write(" FOR UPDATE")
		})
		if !yield(shard, lock) {
			return
		}
	}
}
