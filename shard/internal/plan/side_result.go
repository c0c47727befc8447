package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A subquery that aggregates or has a LIMIT may read many rows and give few. Its result is then imported, and not its tables' rows.

// findSummaries returns the subqueries and derived tables of that kind that can run by themselves.
func findSummaries(blocks []*block) []*block {
	return slices.DeleteFunc(slices.Clone(blocks), func(b *block) bool {
		names := lists.Map(b.fields, func(field *item) string { return field.name })
		hasNoName := func(field *item) bool {
			return !field.named && field.constant() || strings.TrimSpace(field.name) != field.name || field.name == ""
		}
		return b.depth == 0 || b.pushdown == nil || b.usesOuterCTE || !b.aggregated && !b.distinct && b.limit == nil ||
			!allDiffer(names) || slices.ContainsFunc(b.fields, hasNoName)
	})
}

// resultSide returns the Side for the result of such a block.
func (a *Apart) resultSide(b *block) *Side {
	r := a.renderer()
	if !r.plan.isQuery {
		r.innerLock = " LOCK IN SHARE MODE"
	}
	return &Side{Route: r.route, block: b}
}

// IsResult reports whether the side is a subquery's result. Counting that costs as much as reading it, and only a server
// can tell its types: Shape and then SetColumns must come before Rows.
func (side *Side) IsResult() bool { return side.block != nil }

// Bounded reports whether a result is known to have few rows.
func (side *Side) Bounded() bool {
	b := side.block
	return b.aggregated && len(b.groups) == 0 || b.limit != nil
}

// Shape returns an Input without parts, whose table has the columns of the result.
func (side *Side) Shape() (Input, error) {
	b, outer := side.block, side.Route.renderer
	r := newRenderer(outer.plan, outer.args, false)
	r.shards.describing, r.shards.describeOn = true, serverFor(b)
	shape := r.statement(func() {
		r.out.write("SELECT ")
		for i := range r.out.list(",", len(b.fields)) {
			r.out.write(sqltext.Quote(b.fields[i].name), " AS ", atomName(i))
		}
		r.out.write(" FROM (")
		r.branches(b, b.pushdown, cutoff{outer: textPiece(" LIMIT 0")}, "")
		r.out.write(") AS _gs_result")
	})
	p := r.plan
	return Input{Table: "_gs_shape", Server: shape.Server, Columns: len(b.fields), shape: shape, setVars: p.setVars.hint, mariaDB: p.env.Mode.MariaDB}, r.errs.err
}

// SetColumns takes the columns of Shape's table.
func (side *Side) SetColumns(columns []schema.Column) error {
	p := side.Route.renderer.plan
	side.fields = nil
	for i, c := range columns {
		if c.IsTimestamp() && (!p.isQuery || p.text.Mentions(p.text.All(), "UNIX_TIMESTAMP")) || embedsJSON(p, &c) {
			return p.unsupported("a subquery's %s cannot be brought to another server exactly; select it first, and bind it", side.block.fields[i].name)
		}
		side.fields = append(side.fields, p.env.Session().Field(sqltext.Quote(side.block.fields[i].name), c.Type, c.Collation))
	}
	return nil
}

func (side *Side) resultRows(limit int) (Statement, error) {
	r, b := side.Route.renderer, side.block
	r.errs.add(r.plan.checkSetVarsOfMerge())
	statement := r.query(func() {
		r.out.write("SELECT ", strings.Join(lists.Map(side.fields, func(f exact.Field) string { return f.Read(f.Name) }), ","), " FROM (")
		r.branches(b, b.pushdown, b.cutoff(r.args), r.lock(b))
		if b.limit == nil { // without one the server need not keep the order
			r.out.write(noLimit)
		}
		r.out.write(") AS _gs_result LIMIT ", strconv.Itoa(limit))
	})
	statement.Reads = lists.Map(side.fields, func(f exact.Field) exact.Type { return f.Type })
	return statement, r.errs.err
}

// writeResult writes a block as its imported result.
func writeResult(r *renderer, b *block) {
	mark(&r.unions.branched, b, true)
	r.out.write("SELECT _gs_result.* FROM ")
	writeImportedRows(r, r.plan.imports.results[b])
	r.out.write(" AS _gs_result")
	if b.searched {
		r.out.write(oneRow)
	}
}

// serverFor returns a server that is likely to have a table for each source of a block.
func serverFor(b *block) string {
	if slices.ContainsFunc(b.sources, func(s *source) bool { return s.table != nil && !s.sharded() }) {
		return layout.MainServer
	}
	return first(b.sources, (*source).sharded).table.Layout.Server(0)
}
