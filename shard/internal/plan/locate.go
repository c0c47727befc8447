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
	Statement Statement
	// RowPerEntry is true if the statement reads nothing else, and gives one row at most for each entry found.
	RowPerEntry bool
}

func findLocators(p *Plan) (locators []locator) {
	for _, s := range p.sources {
		if p.Kind == Insert || p.setVars.unpassed != "" || p.text.Contains(s.block.lock, "SKIP", "NOWAIT") {
			continue
		}
		for _, u := range s.table.Uniques {
			l := locator{source: s, unique: u}
			for _, column := range u.Columns {
				if at := slices.IndexFunc(s.pushed, func(condition span) bool { return pinsColumn(p.text, condition, column) }); at >= 0 {
					l.conditions = append(l.conditions, s.pushed[at])
				}
			}
			if u.Ready && len(l.conditions) == len(u.Columns) {
				locators = append(locators, l)
			}
		}
	}
	return locators
}

// pinsColumn reports whether a condition is "column = value" or "column IN (values)".
func pinsColumn(text *sqltext.Text, condition span, column string) bool {
	isColumn := func(s span) bool {
		return (s.To == s.From+1 || s.To == s.From+3 && text.Is(s.From+1, ".")) && text.IsName(s.To-1) && strings.EqualFold(text.Value(s.To-1), column)
	}
	isValue := func(s span) bool { _, ok := operandAt(text, s); return ok }
	at := text.FindWord(condition, "=", "IN")
	left, right := span{From: condition.From, To: at}, span{From: at + 1, To: condition.To}
	if text.Is(at, "IN") && at < condition.To {
		return isColumn(left) && text.Parenthesized(right) &&
			!slices.ContainsFunc(text.List(text.Inside(right.From)), func(s span) bool { return !isValue(s) })
	}
	return at < condition.To && (isColumn(left) && isValue(right) || isValue(left) && isColumn(right))
}

// locate sets the Route's Locate, if a lookup can narrow a source that its keys do not.
func (route *Route) locate() bool {
	r, p := route.renderer, route.renderer.plan
	at := slices.IndexFunc(p.locators, func(l locator) bool { return r.shards.several(l.source) })
	route.Everywhere = "" // asking about a source is not yet reading it
	if at < 0 {
		return false
	}
	l, b := p.locators[at], p.locators[at].source.block
	lock := ""
	if !p.isQuery || r.text.Contains(b.lock, "UPDATE") {
		lock = " FOR UPDATE"
	} else if !b.lock.Empty() {
		lock = " LOCK IN SHARE MODE"
	}
	// The caller's own conditions, on columns of the same types, match as they would in the table.
	statement := r.statement(func() {
		r.out.write("SELECT ", p.setVars.hint, lookup.SlotColumn, " FROM ", p.HomePrefix(), sqltext.Quote(l.unique.Table), " AS ", sqltext.Quote(l.source.alias))
		newWhere(r, l.conditions...)
		r.out.write(lock)
	})
	statement.Locks = lock != ""
	oneTable := len(p.sources) == 1 && len(p.Uses) == 1
	route.located, route.Locate = l.source, &Locate{statement, oneTable && b == p.root && !b.aggregated && len(b.sources) == 1}
	if r.explaining {
		route.Tables = append(route.Tables, l.unique.Table)
	}
	return true
}

// Located completes a Route with the rows that its Locate gave.
func (route *Route) Located(slots [][]driver.Value) error {
	l, shards := route.located.table.Layout, &route.renderer.shards.states[route.located.index].shards
	var found layout.Set
	for _, row := range slots {
		found.Add(l.Shard(lookup.Entry(row).Slot()))
	}
	shards.Intersect(&found)
	if shards.Len() == 0 {
		// Any shard gives the shape of an empty answer, and the main server has just answered.
		shard, _ := l.ShardOn(layout.MainServer)
		shards.Add(shard)
	}
	return route.Unlocated()
}
