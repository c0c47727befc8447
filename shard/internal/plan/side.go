package plan

import (
	"cmp"
	"database/sql/driver"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/merge"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// Apart is the refusal of a statement that needs rows of two servers at once. Importing one of its Sides may mend that.
type Apart struct {
	error
	failed *renderer
}

func (a *Apart) Unwrap() error { return a.error }

// A Side is a source whose rows can be read before the statement, as far as they can matter to it, or the result of a subquery.
type Side struct {
	// Route tells which shards it is read from.
	Route *Route
	// Locks is true if reading the rows locks them.
	Locks bool

	block      *block // whose result it is; the next six are then not set
	source     *source
	lock       string
	conditions []span
	keys       []join // whose other columns have been read
	leading    uint64 // if not zero, only that many rows matter, the first in the source's leadingOrder
	inPlace    bool   // only its keys are wanted
	columns    []*column
	fields     []exact.Field
	// instants are the TIMESTAMP columns for which the two passes of a repeated hour must be told apart.
	instants []*column
}

// Sides returns what can be imported next. Those that are likely to have few rows come first.
func (a *Apart) Sides() (sides []*Side) {
	p := a.failed.plan
	for _, b := range p.summaries {
		if !p.imports.covers(b.span.From) {
			sides = append(sides, a.resultSide(b))
		}
	}
	for _, s := range p.joinable {
		if p.imports.of[s] == nil && !p.imports.covers(s.span.From) {
			if side := a.side(s); !side.inPlace || len(side.columns) > 0 {
				sides = append(sides, side)
			}
		}
	}
	slices.SortStableFunc(sides, func(x, y *Side) int { return cmp.Compare(x.breadth(), y.breadth()) })
	return sides
}

// Reach returns all that the statement may read.
func (a *Apart) Reach() (reach Reach) {
	r := a.renderer()
	for _, s := range r.plan.joinable {
		servers := []string{layout.MainServer}
		if s.sharded() {
			servers = lists.Map(r.shards.byServer(s), func(shards []int) string { return s.table.Layout.Server(shards[0]) })
		}
		for _, server := range servers {
			reach.add(server, !s.block.lock.Empty())
		}
	}
	return reach
}

// TooLarge returns the refusal for when none of the sides is within the limits.
func (a *Apart) TooLarge() error {
	p := a.failed.plan
	var names []string
	for _, s := range p.joinable {
		if !p.imports.replaces(s) && !p.imports.covers(s.span.From) {
			names = including(names, s.table.Name)
		}
	}
	return p.unsupported("the rows of %s that it needs are on different servers, and bringing them together would move over %d rows or %d MiB; "+
		"narrow one side by a condition, select fewer columns, or do the work in batches", strings.Join(names, " and "), MaxImportedRows, MaxImportedBytes>>20)
}

// renderer returns a new one, which knows what a lookup has told the one that failed.
func (a *Apart) renderer() *renderer {
	failed := a.failed
	r := newRenderer(failed.plan, failed.args, failed.explaining)
	r.mainOnly = false
	if s := failed.route.located; s != nil {
		r.shards.states[s.index].shards.Intersect(&failed.route.found)
	}
	return r
}

func (a *Apart) side(s *source) *Side {
	r := a.renderer()
	p, b := r.plan, s.block
	side := &Side{Route: r.route, source: s, columns: s.exposed, lock: r.lock(b), inPlace: staysInPlace(p, s)}
	if p.change != nil && slices.Contains(p.change.targets, s) {
		side.lock = " FOR UPDATE"
	} else if !p.isQuery && side.lock == "" { // as the server locks what a write reads
		side.lock = " LOCK IN SHARE MODE"
	}
	side.Locks = side.lock != ""
	side.conditions = slices.DeleteFunc(slices.Clone(s.pushed), func(c span) bool { return slices.Contains(p.needsMain[c.From:c.To], true) })
	for _, j := range s.feeds {
		if rows := p.imports.of[j.other.source]; rows != nil && slices.Contains(rows.columns, j.other) {
			side.keys = append(side.keys, j)
		}
	}
	if s.leadingOrder != "" && !side.inPlace && b.pushdown != nil && len(side.conditions) == len(s.pushed) {
		side.leading = b.limit.rowsNeeded(r.args)
	}
	if side.inPlace {
		side.columns = keysFor(p, s)
	}
	for _, c := range side.columns {
		side.fields = append(side.fields, p.env.Session().Field(sqltext.Quote(c.name), c.def.Type, c.def.Collation))
		if c.def.IsTimestamp() && !side.inPlace && tellsInstants(p, c) {
			side.instants = append(side.instants, c)
		}
	}
	return side
}

// staysInPlace reports whether the statement needs the table itself, and not only its rows.
func staysInPlace(p *Plan, s *source) bool {
	for i := range p.text.Len() {
		if p.text.Is(i, "DEFAULT") && p.text.Is(i+1, "(") {
			return true
		}
	}
	return s.inPlace || slices.ContainsFunc(s.exposed, func(c *column) bool { return embedsJSON(p, c.def) }) || p.change != nil && slices.Contains(p.change.targets, s) || p.text.Contains(s.block.lock, "OF")
}

// jsonBuilders put a value into a document. MariaDB embeds it as JSON, and not as a string, only if it comes from a JSON column.
var jsonBuilders = []string{"JSON_OBJECT", "JSON_ARRAY", "JSON_SET", "JSON_INSERT", "JSON_REPLACE", "JSON_ARRAY_APPEND", "JSON_ARRAY_INSERT", "JSON_ARRAYAGG", "JSON_OBJECTAGG"}

// embedsJSON reports whether the statement may do that with a column, which looks like any other LONGTEXT.
func embedsJSON(p *Plan, c *schema.Column) bool {
	return p.env.Mode.MariaDB && c.Is("longtext") && slices.ContainsFunc(jsonBuilders, func(name string) bool { return p.text.Mentions(p.text.All(), name) })
}

// keysFor returns the columns of s whose values could narrow a source that has yet to be imported.
func keysFor(p *Plan, s *source) (keys []*column) {
	for _, other := range p.joinable {
		for _, j := range other.feeds {
			if j.other.source == s && p.imports.of[other] == nil && !staysInPlace(p, other) {
				keys = including(keys, j.other)
			}
		}
	}
	return keys
}

// tellsInstants reports whether two values of a TIMESTAMP column with the same local time may differ for the statement.
func tellsInstants(p *Plan, c *column) bool {
	all := p.text.All()
	return !p.isQuery || p.text.Mentions(all, "UNIX_TIMESTAMP") || p.text.Mentions(all, "OVER") || c.source.block != p.root && p.text.Mentions(all, "ORDER") ||
		slices.ContainsFunc(c.source.block.orders, func(it *item) bool { return it.target().column == c })
}

// breadth ranks a side by how many rows it is likely to have.
func (side *Side) breadth() int {
	s, r := side.source, side.Route.renderer
	switch {
	case side.IsResult() && side.Bounded():
		return -1
	case side.IsResult():
		return 5
	case s.sharded() && len(r.shards.states[s.index].shards.Members(s.table.Layout.Shards)) < s.table.Layout.Shards:
		return 0
	case len(side.keys) > 0 || side.leading > 0:
		return 1
	case len(side.conditions) > 0:
		return 2
	case !s.sharded():
		return 3
	}
	return 4
}

// Room returns what the statement's imports so far have left of the limits.
func (side *Side) Room() (rows, bytes int) {
	used := side.Route.renderer.plan.imports
	return MaxImportedRows - used.rows, MaxImportedBytes - used.bytes
}

// Count returns a query that gives, for each server, how many of the rows it has. None counts past limit. It locks nothing.
func (side *Side) Count(limit int) (Statement, error) {
	return side.query("COUNT(*)", "1", "", limit)
}

// Rows returns a query for the rows, of which each server gives up to limit.
func (side *Side) Rows(limit int) (Statement, error) {
	if side.IsResult() {
		return side.resultRows(limit)
	}
	s, session := side.source, side.Route.renderer.plan.env.Session()
	var reads []string
	var types []exact.Type
	for i, f := range side.fields {
		reads, types = append(reads, f.Read(side.columns[i].qualified())), append(types, f.Type)
	}
	columns := columnList(s.exposed)
	for i, c := range side.instants { // beside the table, as a UNION can lose the instant
		t, name := c.def.Carried(session), "_gs_instant"+strconv.Itoa(i)
		columns, reads, types = columns+","+t.Read(c.qualified())+" AS "+name, append(reads, name), append(types, t)
	}
	reads, types = append(reads, side.witness()), append(types, session.Column("tinyint", ""))
	statement, err := side.query(strings.Join(reads, ","), columns, side.lock, limit)
	statement.Reads = types
	return statement, err
}

// witness is 1 if the columns have the collations with which they will be imported. A value that
// does not fit shows most changes of a type, but under an old collation the join would just match other rows.
func (side *Side) witness() string {
	var actual []string
	expected := ""
	for _, c := range side.columns {
		// A number has the collation "binary". As text, its digits would fit the old type and lose their form.
		if c.def.Collation != "" || c.def.Bits > 0 || c.def.Is("decimal", "float", "double") {
			actual, expected = append(actual, "COLLATION("+c.qualified()+")"), expected+cmp.Or(c.def.Collation, "binary")
		}
	}
	if actual == nil {
		return "1"
	}
	return "CAST(CONCAT(" + strings.Join(actual, ",") + ") AS BINARY)=X'" + hex.EncodeToString([]byte(expected)) + "'"
}

// Witnessed takes the witness off a row of Rows, and reports whether it agrees with the schema.
func (side *Side) Witnessed(row []driver.Value) (_ []driver.Value, agrees bool) {
	if side.IsResult() { // its types have come from the server
		return row, true
	}
	last := len(row) - 1
	agrees = exact.Printed(row[last]) == "1"
	for i, c := range side.columns {
		if value, ok := row[i].(exact.Value); ok && c.def.Kind == "float" { // the import would round a DOUBLE without a word
			number, err := strconv.ParseFloat(value.Data, 64)
			agrees = agrees && err == nil && number == float64(float32(number))
		}
	}
	return row[:last], agrees
}

// query selects from the rows of each server.
func (side *Side) query(fields, columns, lock string, limit int) (Statement, error) {
	r, s := side.Route.renderer, side.source
	r.errs.add(r.plan.checkSetVarsOfMerge())
	groups := [][]int{nil}
	if s.sharded() {
		groups = r.shards.byServer(s)
	}
	if len(side.conditions)+len(side.keys) == 0 && side.leading == 0 {
		r.noteScan(s)
	}
	// A server need not send more than the first rows of all its shards together, if a UNION keeps their order.
	order := ""
	if side.leading > 0 && columns != "1" && !slices.ContainsFunc(totalOrder(s.block.orders, s), func(it *item) bool {
		return it.column.def.Enumerated() || it.column.def.IsTimestamp()
	}) {
		order = " ORDER BY " + s.leadingOrder
	}
	stream := &Stream{Order: merge.Order{Limit: math.MaxUint64}}
	for _, shards := range groups {
		part := r.statement(func() {
			side.defineKeys()
			r.out.write("SELECT ", r.plan.hint, fields, " FROM (")
			if !s.sharded() {
				side.branch(0, columns, lock, limit)
			} else {
				r.shards.each(s, shards, func(i int) { side.branch(i, columns, lock, limit) })
			}
			if order == "" && len(shards) > 1 {
				r.out.write(" LIMIT ", strconv.Itoa(limit))
			}
			r.out.write(") AS ", sqltext.Quote(s.alias))
			if order != "" {
				r.out.write(order, " LIMIT ", strconv.FormatUint(min(side.leading, uint64(limit)), 10))
			}
		})
		part.Locks = lock != ""
		stream.Parts = append(stream.Parts, part)
	}
	return Statement{Stream: stream, Server: stream.Parts[0].Server}, r.errs.err
}

func keysName(i int) string { return "_gs_keys" + strconv.Itoa(i) }

// defineKeys writes a CTE with the values on the other side of each join. They keep their types, so the server matches them as the join would.
func (side *Side) defineKeys() {
	r, separator := side.Route.renderer, "WITH "
	for i, j := range side.keys {
		field, values, _ := r.plan.imports.values(j.other)
		table, err := r.plan.env.Session().Table([]exact.Field{field}, lists.Map(values, func(value driver.Value) []driver.Value { return []driver.Value{value} }))
		if err != nil {
			r.errs.refuse("the keys of %s cannot be brought to another server: %v", j.other.source.table.Name, err)
		}
		r.out.expr(table.Between(separator+keysName(i)+" AS (", ") "))
		separator = ","
	}
}

func (side *Side) branch(i int, columns, lock string, limit int) {
	r, s := side.Route.renderer, side.source
	if i > 0 {
		r.out.write(" UNION ALL ")
	}
	r.out.write("(SELECT ", columns, " FROM ")
	r.source(s)
	where := newWhere(r, side.conditions...)
	for n, j := range side.keys {
		where.and(func() { r.out.write(j.own.qualified(), " IN (SELECT * FROM ", keysName(n), ")") })
	}
	rows := uint64(limit)
	if side.leading > 0 {
		r.out.write(" ORDER BY ", s.leadingOrder)
		rows = min(rows, side.leading)
	}
	r.out.write(" LIMIT ", strconv.FormatUint(rows, 10), lock, ")")
}

// Import returns the plan in which the side stands for all the rows that Rows has given. They have that many bytes, and came from a server.
func (side *Side) Import(rows [][]driver.Value, bytes int, server string) (_ *Plan, err error) {
	p, name := side.Route.renderer.plan, "a subquery"
	if !side.IsResult() {
		name = side.source.table.Name
	}
	for i, c := range side.instants {
		if slices.ContainsFunc(rows, func(row []driver.Value) bool { v, _ := row[len(side.fields)+i].(exact.Value); return v.Later() }) {
			return nil, p.unsupported("%s.%s has a time in the hour that repeats, which cannot be brought to another server; SET time_zone = '+00:00' first", name, c.name)
		}
	}
	read := &imported{columns: side.columns, fields: side.fields, rows: rows}
	if !side.inPlace {
		if read.table, err = p.env.Session().Table(side.fields, rows); err != nil {
			return nil, p.unsupported("the rows of %s cannot be brought to another server: %v; leave that column out", name, err)
		}
	}
	next := *p
	next.imports = p.imports.with(side, read, bytes, server)
	return &next, nil
}
