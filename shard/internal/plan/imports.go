package plan

import (
	"database/sql/driver"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// A server can join only rows that it has. If a statement needs rows of several servers at once, the rows of one source
// are read first, and written into the statement in place of its table: an import. That is repeated until what is
// left can be routed. This file writes a statement with its imports, and side.go reads them.

// The limits on all the imports of one statement.
const (
	MaxImportedRows  = 100_000
	MaxImportedBytes = 8 << 20
)

// An imported holds the rows of a source that can matter to a statement.
type imported struct {
	columns []*column
	fields  []exact.Field
	rows    [][]driver.Value
	// table gives the rows. It is empty if the source stays in place, and only its keys were read to narrow another.
	table exact.Expr
}

// imports are those of one statement. They never change.
type imports struct {
	of          map[*source]*imported
	results     map[*block]*imported
	rows, bytes int
	// server is one that the statement has used, and so can run it if it is left with no table.
	server string
}

// with returns the imports and that of a side, which has that many bytes and has come from a server.
func (m imports) with(side *Side, read *imported, bytes int, server string) imports {
	next := imports{of: map[*source]*imported{}, results: map[*block]*imported{}, rows: m.rows + len(read.rows), bytes: m.bytes + bytes, server: server}
	maps.Copy(next.of, m.of)
	maps.Copy(next.results, m.results)
	if side.IsResult() {
		next.results[side.block] = read
	} else {
		next.of[side.source] = read
	}
	return next
}

// covers reports whether a token is inside a block whose result has been imported.
func (m imports) covers(token int) bool {
	for b := range m.results {
		if b.span.Has(token) {
			return true
		}
	}
	return false
}

// replaces reports whether a source is written as its imported rows.
func (m imports) replaces(s *source) bool { return m.of[s] != nil && m.of[s].table.SQL != "" }

// values returns the different values other than NULL that a column was read with, or false if it was not.
func (m imports) values(c *column) (field exact.Field, values []driver.Value, known bool) {
	rows := m.of[c.source]
	if rows == nil || !slices.Contains(rows.columns, c) {
		return field, nil, false
	}
	at, seen := slices.Index(rows.columns, c), map[driver.Value]bool{nil: true}
	for _, row := range rows.rows {
		if !seen[row[at]] {
			seen[row[at]], values = true, append(values, row[at])
		}
	}
	return rows.fields[at], values, true
}

// shards returns those of s that can hold a row which joins with the imported ones.
func (m imports) shards(s *source) layout.Set {
	set, l := layout.Set{All: true}, s.table.Layout
	for _, j := range s.feeds {
		own, other := j.own.def, j.other.def
		comparesAlike := own.Bits > 0 && other.Bits > 0 || own.Collation == other.Collation && strings.HasPrefix(own.Collation, "utf8")
		if !l.Places(own.Name) || !comparesAlike {
			continue
		}
		_, values, known := m.values(j.other)
		if !known {
			continue
		}
		keys := &filter{kind: oneOf, byID: !strings.EqualFold(own.Name, l.Key), values: lists.Map(values, func(value driver.Value) operand {
			if text, ok := value.(exact.Value); ok {
				return literal(text.Data)
			}
			return literal(value)
		})}
		set.Intersect(new(matcher{table: s.table, charset: "utf8mb4"}.eval(keys)))
	}
	return set
}

// findJoinable lists the sources that are tables. It gives each plain one its place in the text, so that it can be replaced too.
func findJoinable(p *Plan, blocks []*block, mentioned map[string]bool) (joinable []*source) {
	refs := map[int]sqltext.TableRef{}
	for ref := range p.text.EachTable() {
		refs[ref.At] = ref
	}
	for _, b := range blocks {
		at := b.from.From
		for _, s := range b.sources {
			if s.table == nil {
				continue
			}
			for at < b.from.To && !p.env.SameName(refs[at].Name, s.table.Name) {
				if p.text.Is(at, "(") && p.text.Contains(p.text.Inside(at), "SELECT", "WITH", "FROM") { // its names are not this block's tables
					at = p.text.After(at)
				} else {
					at++
				}
			}
			if !s.sharded() && at < b.from.To {
				s.span, s.hints = s.writtenAt(p.text, at)
				s.exposed = s.neededColumns(mentioned)
				s.classifyJoins()
				p.edits.at(s.span.From).source = s
			}
			if at++; !s.span.Empty() {
				joinable = append(joinable, s)
			}
		}
	}
	return joinable
}

// writeImport writes a source as its imported rows.
func writeImport(r *renderer, s *source) {
	r.unions.merge(s)
	if slices.Contains(r.shared, s) {
		r.out.write(importName(r.plan, s))
	} else {
		writeImportedRows(r, r.plan.imports.of[s])
	}
	r.out.write(" AS ", sqltext.Quote(s.alias))
}

func importName(p *Plan, s *source) string {
	return "_gs_import" + strconv.Itoa(slices.Index(p.joinable, s))
}

func writeImportedRows(r *renderer, rows *imported) {
	table := rows.table
	if r.shards.describing {
		table, _ = r.plan.env.Session().Table(rows.fields, nil) // only a value can fail
	}
	r.out.expr(table.Between("(", ")"))
}

// sharingImports writes the imports inside a block as CTEs, so that the branches which body writes need not each repeat them.
func sharingImports(r *renderer, b *block, body func()) {
	if r.plan.env.Mode.MariaDB && slices.ContainsFunc([]span{b.span, b.from, b.where}, func(s span) bool { return r.text.Mentions(s, "WITH") }) {
		body() // a CTE of the caller's inside a branch would not see those around the branches
		return
	}
	before, separator := r.shared, "WITH "
	for _, s := range r.plan.joinable {
		inside := b.span.Has(s.span.From) || b.from.Has(s.span.From) || b.where.Has(s.span.From)
		if inside && r.shards.imported(s) && !r.plan.imports.covers(s.span.From) && !slices.Contains(r.shared, s) {
			r.out.write(separator, importName(r.plan, s), " AS ")
			writeImportedRows(r, r.plan.imports.of[s])
			r.out.write(" ")
			r.shared, separator = append(slices.Clip(r.shared), s), ","
		}
	}
	body()
	r.shared = before
}
