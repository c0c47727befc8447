package plan

import (
	"slices"
	"strconv"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

// When the clocks go back, two instants have one local time. MySQL copies a TIMESTAMP into a UNION
// through its local time, so it comes out as either of them. Where a query can tell the two apart, it
// therefore reads the column's instant: its UNIX_TIMESTAMP, taken beside the physical table.

// An instantCall is UNIX_TIMESTAMP(column) in the caller's text.
type instantCall struct {
	span   span
	column *column
}

// instantUse returns the part of the text that the instant of the column written there can replace, if there is one.
func (w *walker) instantUse(c *column, written span) span {
	if !c.def.IsTimestamp() || w.env.Mode.MariaDB {
		return span{}
	}
	switch parent := w.parent(1).(type) {
	case *ast.FuncCallExpr:
		call := span{From: written.From - 2, To: written.To + 1}
		if parent.FnName.L == ast.UnixTimestamp && w.text.Is(call.From, "UNIX_TIMESTAMP") {
			w.edits.at(call.From).instant = &instantCall{call, c}
			c.exposeInstant()
			return call
		}
	case *ast.ByItem:
		_, ordered := w.parent(2).(*ast.OrderByClause)
		window, inWindow := w.parent(3).(*ast.WindowSpec)
		// A RANGE frame may count in intervals, which needs a time. It can also be added where a named window is used.
		if ordered && inWindow && (window.Frame == nil || window.Frame.Type == ast.Rows) && (window.Name.L == "" || !w.mentions("RANGE")) {
			return written
		}
	}
	return span{}
}

func (p *Plan) mentions(word string) bool {
	for i := range p.text.Len() {
		if p.text.Is(i, word) {
			return true
		}
	}
	return false
}

// exposeInstant has the union of the source's shards, should there be one, give the column's instant too.
func (c *column) exposeInstant() {
	if s := c.source; s != nil && s.sharded() && !slices.Contains(s.instants, c) {
		s.instants = append(s.instants, c)
	}
}

// instantAtom returns a reference to the atom that holds a column's instant.
func (s *pushdownBuilder) instantAtom(c *column) string {
	if !s.env.Mode.MariaDB {
		c.exposeInstant()
	}
	atom := s.pushdown.instantAtom(c)
	if atom < 0 {
		atom, s.atoms = len(s.atoms), append(s.atoms, piece{{instantOf: c}})
	}
	return atomRef(atom)
}

// instantAtom returns the atom that holds a column's instant, or -1.
func (s *pushdown) instantAtom(c *column) int {
	return slices.IndexFunc(s.atoms, func(p piece) bool { return p[0].instantOf == c })
}

// sortsByInstant reports whether an item of ORDER BY is a TIMESTAMP column that one table would sort by its instant.
// Groups are made by local time there too.
func (s *pushdownBuilder) sortsByInstant(it *item) bool {
	return it.column != nil && it.column.def.IsTimestamp() && !s.block.aggregated && !s.block.distinct
}

// exposedInstants returns the columns whose instants the union of a source's shards gives. A block
// that is not pushed down gets none, as its * would show them.
func (s *source) exposedInstants() []*column {
	if s.block.pushdown == nil {
		return nil
	}
	return s.instants
}

func instantName(s *source, i int) string {
	return "_gs_instant" + strconv.Itoa(s.index) + "_" + strconv.Itoa(i)
}

func seconds(c *column) string { return "UNIX_TIMESTAMP(" + c.qualified() + ")" }
