package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/lookup"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A locator is a source whose conditions pin every column of a global unique index.
type locator struct {
	source     *source
	unique     layout.Unique
	conditions []span
}

// A Locate asks a lookup for the slots of the rows that a statement can match.
type Locate struct {
	Statement
	// RowPerEntry is true if the statement reads nothing else, and gives one row at most for each entry found.
	RowPerEntry bool
}

func foldEqual(a, b string) bool { return strings.EqualFold(a, b) }

func (p *Plan) findLocators() {
	for _, s := range p.sources {
		if p.Kind == Insert || p.setVars.bound != "" || p.text.FindWord(s.block.lock, "SKIP", "NOWAIT") < s.block.lock.To {
			continue
		}
		for _, u := range s.table.Uniques {
			l := locator{source: s, unique: u}
			for _, column := range u.Columns {
				if at := slices.IndexFunc(s.pushed, func(condition span) bool { return p.pinsColumn(condition, column) }); at >= 0 {
					l.conditions = append(l.conditions, s.pushed[at])
				}
			}
			if u.Ready && len(l.conditions) == len(u.Columns) {
				p.locators = append(p.locators, l)
			}
		}
	}
}

// pinsColumn reports whether a condition is "column = value" or "column IN (values)".
func (p *Plan) pinsColumn(condition span, column string) bool {
	text := p.text
	isColumn := func(s span) bool {
		return (s.To == s.From+1 || s.To == s.From+3 && text.Is(s.From+1, ".")) && text.IsName(s.To-1) && foldEqual(text.Value(s.To-1), column)
	}
	isValue := func(s span) bool { _, ok := p.operandAt(s); return ok }
	at := text.FindWord(condition, "=", "IN")
	left, right := span{From: condition.From, To: at}, span{From: at + 1, To: condition.To}
	if text.Is(at, "IN") && at < condition.To {
		return isColumn(left) && text.Is(right.From, "(") && text.After(right.From) == right.To &&
			!slices.ContainsFunc(text.List(text.Inside(right.From)), func(s span) bool { return !isValue(s) })
	}
	return at < condition.To && (isColumn(left) && isValue(right) || isValue(left) && isColumn(right))
}

// locate sets the Route's Locate, if a lookup can narrow a source that its keys do not.
func (r *renderer) locate() bool {
	for i := range r.locators {
		l := &r.locators[i]
		everywhere := r.route.Everywhere
		spans := r.spansShards(l.source)
		if r.route.Everywhere = everywhere; !spans {
			continue
		}
		lock := r.lock(l.source.block)
		if !r.isQuery {
			lock = " FOR UPDATE"
		} else if lock != "" && r.text.FindWord(l.source.block.lock, "UPDATE") < l.source.block.lock.To {
			lock = " FOR UPDATE"
		} else if lock != "" {
			lock = " LOCK IN SHARE MODE"
		}
		// The caller's own conditions, on columns of the same types, match as they would in the table.
		statement := r.statement(func() {
			r.write("SELECT ", r.setVars.hint, lookup.SlotColumn, " FROM ", r.HomePrefix(), sqltext.Quote(l.unique.Table), " AS ", sqltext.Quote(l.source.alias))
			where := conditions{renderer: r}
			for _, condition := range l.conditions {
				where.andSpan(condition)
			}
			r.write(lock)
		})
		oneTable := len(r.sources) == 1 && len(r.Uses) == 1
		b := l.source.block
		statement.Locks = lock != ""
		r.located, r.route.Locate = l.source, &Locate{statement, oneTable && b == r.root && !b.aggregated && len(b.sources) == 1}
		if r.explaining {
			r.route.Tables = append(r.route.Tables, l.unique.Table)
		}
		return true
	}
	return false
}

// Located completes a Route with the rows that its Locate gave.
func (route *Route) Located(slots [][]driver.Value) error {
	r := route.renderer
	l := r.located.table.Layout
	var shards bitset
	for _, row := range slots {
		shards.add(l.Shard(lookup.Entry(row).Slot()))
	}
	state := &r.states[r.located.index]
	if shards.intersect(&state.shards); len(shards.members(l.Shards)) == 0 {
		// Any shard gives the shape of an empty answer, and the main server has just answered.
		shards.add(max(slices.Index(l.On, layout.MainServer), 0) % l.Shards)
	}
	state.shards = shards
	return route.Unlocated()
}

// Unlocated completes a Route without the help of its Locate.
func (route *Route) Unlocated() error {
	route.renderer.routeStatement()
	return route.renderer.err
}
