package plan

import (
	"database/sql/driver"
	"slices"
)

// longestKeyed bounds the text of which a plan keeps a second copy.
const longestKeyed = 2 << 10

// keyedText is a query as it is sent to any one shard, cut around the shard's name.
// Most statements are such reads, and this spares them a renderer.
type keyedText struct{ before, after string }

// planKeyed writes the query once, if nothing but that name depends on its values.
func (p *Plan) planKeyed() {
	cutsList := func(at *site) bool { return at != nil && at.list != nil }
	if !p.isQuery || len(p.sources) != 1 || len(p.text.SQL) > longestKeyed ||
		p.mainOnly || slices.Contains(p.anchors, true) || slices.ContainsFunc(p.sites, cutsList) {
		return
	}
	r := &renderer{Plan: p, args: make([]driver.NamedValue, p.text.Params), route: &Route{}, states: []sourceState{{fixed: 1}}}
	if sql := r.framed(func() { r.emit(r.all()) }).SQL; r.err == nil && r.nameTo > 0 {
		p.keyed = &keyedText{sql[:r.nameFrom], sql[r.nameTo:]}
	}
}

// keyedRoute returns nil unless the plan has a keyedText and the values name one shard.
func (p *Plan) keyedRoute(args []driver.NamedValue) *Route {
	if p.keyed == nil || p.checkArgs(args) != nil {
		return nil
	}
	s := p.sources[0]
	l := s.table.Layout
	shards := s.filter.eval(p, s.table, args, l.Shards)
	shard, ok := shards.only()
	if !ok {
		return nil
	}
	sql := p.keyed.before + qualifier(s.prefix, s.table, shard) + s.table.Physical(shard) + p.keyed.after
	return &Route{Steps: []Statement{{SQL: sql, Args: args, Server: l.Server(shard), CallersValues: true}}, touched: shards}
}
