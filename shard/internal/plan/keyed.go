package plan

import (
	"database/sql/driver"
	"slices"
)

// longestKeyed bounds the text of which a plan keeps a second copy.
const longestKeyed = 2 << 10

// keyedText is a query as it is sent to any one shard, cut around the shard's name.
// Most statements are such reads, and this spares them a renderer.
type keyedText struct {
	source        *source
	charset       string
	before, after string
}

// newKeyedText writes the query once, or returns nil if more than that name depends on its values.
func newKeyedText(p *Plan) *keyedText {
	cutsList := func(at *edit) bool { return at != nil && at.list != nil }
	if !p.isQuery || len(p.sources) != 1 || len(p.text.SQL) > longestKeyed ||
		p.mainOnly || slices.Contains(p.needsMain, true) || slices.ContainsFunc(p.edits, cutsList) {
		return nil
	}
	r := newRenderer(p, make([]driver.NamedValue, p.text.Params), false)
	r.shards.states[0].fixed = 1
	sql := r.framed(func() { r.emit(r.text.All()) }).SQL
	if r.errs.err != nil || r.nameTo == 0 {
		return nil
	}
	return &keyedText{p.sources[0], p.env.Charset, sql[:r.nameFrom], sql[r.nameTo:]}
}

// route returns nil unless the values name one shard.
func (k *keyedText) route(args []driver.NamedValue) *Route {
	s := k.source
	shards := matcher{table: s.table, charset: k.charset, args: args}.eval(s.filter)
	shard, ok := shards.Only()
	if !ok {
		return nil
	}
	sql := k.before + qualifier(s.prefix, s.table, shard) + s.table.Physical(shard) + k.after
	return &Route{Steps: []Statement{{SQL: sql, Args: args, Server: s.table.Layout.Server(shard), CallersValues: true}}, touched: shards}
}
