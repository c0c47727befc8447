package plan

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/merge"
	"github.com/gormshard/gormshard/shard/internal/schema"
)

// A Stream is a query that each server answers for its own shards, to be merged row by row.
type Stream struct {
	Order merge.Order
	Parts []Statement
}

// A streamShape is a query that can be streamed: the pushdown of its block, with its sort keys after its fields.
type streamShape struct {
	pushdown *pushdown
	keys     []merge.Key
}

// newStreamShape returns nil unless the statement is a query that only filters and sorts by columns.
func newStreamShape(p *Plan) *streamShape {
	b := p.root
	if p.mainOnly || !p.isQuery || b == nil || b.pushdown == nil || b.span != p.text.All() ||
		b.aggregated || b.windowed || b.distinct || b.having != nil || b.ranked {
		return nil
	}
	orders := b.orders
	if len(orders) == 0 {
		orders = b.naturalOrder(p.env.Mode)
	}
	own := *b.pushdown
	s := &streamShape{pushdown: &own}
	own.fields = slices.Clone(own.fields)
	for _, order := range orders {
		c := order.target().column
		if c == nil || c.source.table == nil {
			return nil
		}
		atom, known := own.atomOf[atomKey{column: c, instant: c.def.IsTimestamp()}]
		columns := sortColumns(c.def, atomRef(atom))
		if !known || columns == nil {
			return nil
		}
		for _, column := range columns {
			own.fields = append(own.fields, textPiece(column+" AS _gs_key"+strconv.Itoa(len(own.fields))))
		}
		s.keys = append(s.keys, merge.Key{Text: len(columns) == 2, Descending: order.desc})
	}
	return s
}

// weighable matches the collations that sort as their weights do, given the
// padding: those with one level of weights, and MySQL's that do not pad.
// MariaDB's NO PAD collations are not among them: its sorts ignore a trailing NUL.
var weighable = regexp.MustCompile(`^(utf8(mb[34])?|latin1|ascii)_(\w*0900_\w+|(general|unicode|unicode_520|swedish)_ci|bin|uca1400_ai_ci)$`)

// sortColumns returns the columns of a merge.Key for a value, or nil if its type has none.
func sortColumns(def *schema.Column, value string) []string {
	name, _, _ := strings.Cut(def.Type, "(")
	name, _, _ = strings.Cut(name, " ")
	switch {
	case def.Enumerated():
		return []string{rank(def, value)}
	case def.Bits > 0 || slices.Contains([]string{"decimal", "date", "datetime", "timestamp", "time", "year"}, name):
		return []string{value + "+0"}
	case name == "float" || name == "double":
		return []string{value + "+0e0"}
	case def.Length > 0 && def.Collation == "":
		return []string{value, "NULL"}
	case def.Length > 0 && weighable.MatchString(def.Collation):
		space := fmt.Sprintf("_%s X'20' COLLATE %s", def.Charset(), def.Collation)
		return []string{"WEIGHT_STRING(" + value + ")", fmt.Sprintf("IF(%s = _%s X'2020',WEIGHT_STRING(%[1]s),NULL)", space, def.Charset())}
	}
	return nil
}

// statement returns the query as a Stream, if it needs several servers. s may be nil.
func (s *streamShape) statement(r *renderer) (Statement, bool) {
	if s == nil {
		return Statement{}, false
	}
	b := r.plan.root
	d := r.shards.drivingSource(b)
	if d == nil {
		return Statement{}, false
	}
	stream, cut := &Stream{Order: merge.Order{Keys: s.keys, Limit: math.MaxUint64}}, b.cutoff(r.args)
	if b.limit != nil {
		stream.Order.Limit, stream.Order.Offset, _ = b.limit.values(r.args)
		cut.outer = textPiece(" LIMIT " + strconv.FormatUint(cut.rows, 10))
	}
	groups := r.shards.byServer(d)
	if len(groups) == 1 || b.limit != nil && cut.rows == 0 {
		return Statement{}, false
	}
	r.errs.add(r.plan.checkSetVarsOfMerge())
	for _, shards := range groups {
		r.streamPart = shards
		part := r.framed(func() { r.branches(b, s.pushdown, cut, r.lock(b)) })
		part.Locks = !b.lock.Empty()
		stream.Parts = append(stream.Parts, part)
	}
	r.streamPart = nil
	return Statement{Stream: stream, Server: stream.Parts[0].Server}, true
}
